//! The JSON report. It is a stored format: add to it, never rename.

use brownout_journal::{ClockUse, Egress};
use brownout_verdict::observations::Timeline;
use brownout_verdict::{JudgedOn, Verdict};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub version: u32,
    pub verdict: Verdict,
    pub runs: Vec<RunReport>,
}

impl Report {
    pub fn new(runs: Vec<RunReport>) -> Self {
        let verdict = runs.iter().map(|run| run.verdict).max().unwrap_or(Verdict::Inconclusive);
        Self { version: 1, verdict, runs }
    }

    /// What every format puts beside an overall PASS of which some part has a caveat.
    pub fn caveat(&self) -> Option<String> {
        let mut caveats = self.runs.iter().filter_map(RunReport::caveat);
        let caveat = caveats.next().filter(|_| self.verdict == Verdict::Pass)?;
        let (some, all) = (caveats.filter(|other| *other == caveat).count() + 1, self.runs.len());
        Some(match caveat.strip_prefix("but ") {
            _ if some == all => caveat.into(),
            Some(objection) => format!("but in {some} of {all} {objection}"),
            None => format!("{some} of {all} {caveat}"),
        })
    }

    /// Says why it is worse than its runs, if it is.
    pub fn shortfall(&self) -> Option<&'static str> {
        let is_worse = self.runs.iter().all(|run| run.verdict < self.verdict);
        is_worse.then_some("Not every profile that was planned has run.")
    }

    /// Runs that were planned and never started keep the whole from passing.
    pub fn of_planned(self, planned: usize) -> Self {
        let least = if self.runs.len() < planned { Verdict::Inconclusive } else { Verdict::Pass };
        Self { verdict: self.verdict.max(least), ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunReport {
    pub profile: String,
    /// The server that judged it, where `ctl verify` asked several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    pub seed: u64,
    pub verdict: Verdict,
    /// The main reason for the verdict, in one line.
    pub summary: String,
    /// Absent from reports that are older than the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judged_on: Option<JudgedOn>,
    /// Why a PASS on this work is worth little.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weakness: Option<String>,
    /// On the subject's clock.
    pub seconds: f64,
    /// Under `brownout run`: the fast one, or why it was the real one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock: Option<ClockUse>,
    pub faults: Vec<FaultReport>,
    pub expectations: Vec<ExpectationReport>,
    /// Under capture: each that a fault hit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub programs: Vec<ProgramReport>,
    pub notes: Vec<String>,
    /// On a local cluster: what the subject tried to reach beyond this machine.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub egress: Vec<Egress>,
    /// The subject fails with no faults too, so nothing was learned about them.
    pub subject_broken: bool,
    /// The function in which the subject first panicked, if its stack was seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub panicked_in: Option<String>,
    /// What repeats the run, for a shell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// For drawing. It travels from a server to `ctl`, and is no part of the stored report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Timeline>,
}

impl RunReport {
    /// What every format puts on the first line of a PASS that rests on traffic alone, or on little work.
    pub fn caveat(&self) -> Option<&str> {
        let on_traffic = match self.programs.is_empty() {
            true => "on traffic only; --work PATH lets `reconciles` check that it does its job",
            false => "on traffic only; `converges` can check that the programs do their job",
        };
        let on_traffic = (self.judged_on == Some(JudgedOn::Traffic)).then_some(on_traffic);
        self.weakness.as_deref().or(on_traffic).filter(|_| self.verdict == Verdict::Pass)
    }

    /// The summary, with its caveat.
    pub fn cause(&self) -> String {
        self.caveat()
            .map_or_else(|| self.summary.clone(), |caveat| format!("{}, {caveat}", self.summary))
    }

    /// Each once.
    pub fn hints(&self) -> Vec<String> {
        let mut hints: Vec<_> = self.expectations.iter().filter_map(|e| e.hint.clone()).collect();
        hints.dedup();
        hints
    }

    /// For a run whose end is missing. Even a failure might have been excused by what came next.
    pub fn cut_off(self) -> Self {
        let so_far = if self.verdict == Verdict::Fail {
            format!("; until then, {}", self.summary)
        } else {
            String::new()
        };
        Self {
            verdict: Verdict::Inconclusive,
            summary: format!("the journal was cut off at {:.1} s{so_far}", self.seconds),
            ..self
        }
    }

    /// The earliest failure's.
    pub fn evidence(&self) -> Option<&Evidence> {
        self.expectations
            .iter()
            .filter_map(|e| e.evidence.as_ref())
            .min_by(|a, b| a.at_seconds.total_cmp(&b.at_seconds))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FaultReport {
    pub name: String,
    pub target: String,
    pub inject: String,
    /// `null` where dials were not observed.
    pub hits: Option<u64>,
    /// For a rule that hit nothing: what came closest, and why it was spared.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nearest_traffic: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExpectationReport {
    pub name: String,
    pub verdict: Verdict,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
    /// On a FAIL: the usual fix.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProgramReport {
    pub name: String,
    /// `null` for a client that came and went, which is not judged.
    pub verdict: Option<Verdict>,
    pub detail: String,
}

/// The state of things at the moment of a failure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    pub at_seconds: f64,
    pub active_faults: Vec<String>,
    pub ended_faults: Vec<String>,
    pub last_requests: Vec<String>,
    pub last_words: Vec<String>,
}

/// The stored JSON report.
pub fn json(report: &Report) -> serde_json::Value {
    let runs = report.runs.iter().map(|run| RunReport { timeline: None, ..run.clone() }).collect();
    serde_json::json!(Report { runs, ..*report })
}
