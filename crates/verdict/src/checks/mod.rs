//! The second step to a verdict: one check for each expectation, listed in one table.
//!
//! This crate's README walks through one.

pub mod always;
pub mod backs_off;
pub mod converges;
pub mod end_state;
pub mod fails;
pub mod fails_over;
mod focus;
pub mod holds;
pub mod honors_retry_after;
pub mod lists_again;
pub mod never;
pub mod no_leaks;
pub mod no_panic;
pub mod reconciles;
pub mod recovers;
pub mod rests;
pub mod retries;
pub mod sees;
pub mod steady;
pub mod steps_down;
pub mod succeeds;
pub mod survives;

use std::time::Duration;

use brownout_journal::{Task, Tolerances};
use brownout_profiles::Expectation;
use focus::Focus;

use crate::doubts::Doubt;
use crate::flows::Moment;
use crate::hint::Hint;
use crate::observations::Observations;

/// Makes [`Reason`] and [`check_for`] from rows of `Expectation in file: [Property, ...]`.
macro_rules! checks {
    ($($kind:ident in $file:ident: [$($property:ident),*],)*) => {
        /// Why an expectation stands as it does. For one that is open, what it waits for.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Reason {
            Common(Common),
            $($kind($file::Reason),)*
        }

        $(impl From<$file::Reason> for Reason {
            fn from(reason: $file::Reason) -> Self {
                Self::$kind(reason)
            }
        })*

        pub(crate) fn check_for(
            index: usize,
            expectation: &Expectation,
            tolerances: &Tolerances,
        ) -> (Box<dyn Check>, &'static [Property]) {
            let focus = Focus::new(index, expectation.scope(), tolerances);
            match expectation {
                $(Expectation::$kind(options) => {
                    ($file::check(options, focus), &[$(Property::$property),*])
                })*
            }
        }
    };
}

checks! {
    Survives in survives: [PerProgram, AboutLife, ExcusedByOutage],
    NoPanic in no_panic: [PerProgram, AboutLife],
    Succeeds in succeeds: [ShowsWork, ExcusedByOutage],
    Fails in fails: [ShowsWork, NeedsNoServer],
    Recovers in recovers: [PerProgram],
    Retries in retries: [PerProgram],
    BacksOff in backs_off: [PerProgram],
    HonorsRetryAfter in honors_retry_after: [PerProgram],
    ListsAgain in lists_again: [PerProgram],
    StepsDown in steps_down: [PerProgram],
    FailsOver in fails_over: [],
    Rests in rests: [PerProgram],
    NoLeaks in no_leaks: [],
    Steady in steady: [ExcusedByOutage],
    Always in always: [ExcusedByOutage],
    Sees in sees: [],
    Never in never: [],
    Reconciles in reconciles: [ShowsWork],
    Converges in converges: [ShowsWork, Polled],
    Holds in holds: [Polled, ExcusedByOutage],
    EndState in end_state: [ShowsWork, ExcusedByOutage],
}

/// What holds for every expectation of one kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Property {
    /// Under capture, each program must meet it, unless `match` names the traffic.
    PerProgram,
    /// It is about a process, not its traffic. A subject that is reported on stands for the programs.
    AboutLife,
    /// Its result says whether the subject did its job.
    ShowsWork,
    /// Whoever leads the run has to run its command.
    Polled,
    /// A real server's outage may cause what [`Check::observe`] finds.
    ExcusedByOutage,
    /// A real server's outage is no excuse for missing its deadline.
    NeedsNoServer,
}

pub(crate) trait Check: Send {
    /// Looks at a record, which `seen` has taken in. A result settles the expectation for good.
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing>;

    /// Where it stands while nothing has settled it.
    fn standing(&self, seen: &Observations, phase: Phase) -> Standing;

    /// When it is overdue, on the journal's clock.
    fn deadline(&self, _: &Observations) -> Option<Duration> {
        None
    }

    fn needs(&self, _: &Observations) -> Needs {
        Needs::default()
    }
}

/// The answer for `Overdue` or `Ended` is final.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Running,
    Overdue,
    Ended,
}

/// What a check asks of a live run, right now. No verdict depends on it.
#[derive(Default)]
pub(crate) struct Needs {
    pub task: Option<Task>,
    pub restart: bool,
    /// What is about to happen that could overturn its PASS.
    pub more_time: Option<Reason>,
    /// Although it is open, the traffic of new work could not pass for what it awaits.
    pub welcomes_work: bool,
}

/// Where an expectation stands, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub state: State,
    pub reason: Reason,
    /// What turned a pass or a failure into this state.
    pub doubt: Option<Box<Doubt>>,
    /// The usual fix for a failure.
    pub hint: Option<Hint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It keeps the run going.
    Open,
    Pass,
    Fail,
    /// The evidence is lacking.
    Unknown,
    /// It could not be judged, and the run may pass without it.
    Waived,
}

impl State {
    pub(crate) fn because(self, reason: impl Into<Reason>) -> Standing {
        Standing { state: self, reason: reason.into(), doubt: None, hint: None }
    }

    pub fn is_decided(self) -> bool {
        matches!(self, Self::Pass | Self::Fail)
    }
}

impl Standing {
    fn with_hint(self, hint: impl Into<Option<Hint>>) -> Self {
        Self { hint: hint.into(), ..self }
    }

    /// If it is in `state` and there is a doubt, it becomes unknown.
    pub(crate) fn doubted(self, state: State, doubt: impl FnOnce() -> Option<Doubt>) -> Self {
        let Some(doubt) = (self.state == state).then(doubt).flatten() else { return self };
        Self { state: State::Unknown, doubt: Some(Box::new(doubt)), hint: None, ..self }
    }
}

/// The reasons that several expectations have.
#[derive(Clone, Debug, PartialEq)]
pub enum Common {
    NoSubject,
    StartNeverCame,
    DialsUnseen,
    /// Under capture: the programs that decide it, each with its own standing.
    Programs(Vec<(ProgramName, Standing)>),
    HeldForPrograms(usize),
    TooManyPrograms,
    NoProgramMetFault,
    NoProgramOutput,
    ProgramFinished,
    CrashLoop {
        exits: usize,
        first: Box<Reason>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProgramName {
    /// Where the traffic is not attributed, the address that it comes from.
    pub name: String,
    pub is_attributed: bool,
}

impl From<Common> for Reason {
    fn from(reason: Common) -> Self {
        Self::Common(reason)
    }
}
