//! A run's verdict, and what it rests on.

use std::fmt;

use brownout_journal::Exit;
use serde::{Deserialize, Serialize};

use crate::checks::{ProgramName, Standing, State};
use crate::doubts::Doubt;
use crate::observations::{ProgramLane, Snapshot};

/// Ordered so that the worst is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Inconclusive,
    Fail,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "PASS",
            Self::Inconclusive => "INCONCLUSIVE",
            Self::Fail => "FAIL",
        })
    }
}

impl State {
    /// A waived expectation has none.
    pub fn verdict(self) -> Option<Verdict> {
        match self {
            Self::Pass => Some(Verdict::Pass),
            Self::Fail => Some(Verdict::Fail),
            Self::Open | Self::Unknown => Some(Verdict::Inconclusive),
            Self::Waived => None,
        }
    }
}

/// What a verdict rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JudgedOn {
    /// Whether the subject did its job was decided.
    Work,
    /// Only its requests and its life were seen.
    Traffic,
}

#[derive(Debug)]
pub struct Outcome {
    pub verdict: Verdict,
    /// What makes the run INCONCLUSIVE, unless an expectation does.
    pub doubt: Option<Doubt>,
    pub judged_on: JudgedOn,
    pub expectations: Vec<ExpectationOutcome>,
    /// Under capture: each that a fault hit.
    pub programs: Vec<ProgramOutcome>,
}

#[derive(Debug)]
pub struct ExpectationOutcome {
    pub name: String,
    pub standing: Standing,
    /// At its failure, or at what would be one if the subject were not broken.
    pub snapshot: Option<Snapshot>,
}

/// All the processes of one name.
#[derive(Debug)]
pub struct ProgramOutcome {
    pub name: ProgramName,
    /// For each that was judged, the expectation that decides its verdict, if any applies.
    pub judged: Vec<Option<ExpectationOutcome>>,
    pub counts: ProgramCounts,
    pub lane: ProgramLane,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ProgramCounts {
    pub hits: usize,
    pub failed_calls: usize,
    pub processes: usize,
    pub failed_exits: usize,
    pub last_failed_exit: Option<Exit>,
}
