//! The results of an exploration, in every format.

mod html;
mod issue;
mod matrix;
mod mistake;
mod sequence;
mod story;
mod text;
mod vocabulary;

use std::fmt;
use std::str::FromStr;

use brownout_base::count;
use brownout_journal::{Difference, DifferenceKind};
use brownout_verdict::Verdict;
pub use mistake::Mistake;
pub use sequence::{Deed, DeedKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub use story::{Harm, Mishap, Story};
pub use vocabulary::{Detail, Vocabulary};

use crate::sarif::{self, Alert};
use crate::stored::{Report, RunReport};
use crate::{Format, junit, markdown};

pub struct ExplorationReport {
    pub verdict: Verdict,
    /// In the order that their cases are tried.
    pub findings: Vec<Finding>,
    pub cases: Vec<CaseReport>,
    pub not_tried: Vec<NotTried>,
    pub notes: Vec<String>,
}

/// The failures with one cause.
pub struct Finding {
    pub id: String,
    pub severity: Severity,
    pub title: String,
    /// The case and its outcome, exactly.
    pub summary: String,
    /// Explorations of earlier releases lack it, and the log.
    pub mishap: Option<Mishap>,
    /// The subject's, from the moment of the fault.
    pub log: Vec<String>,
    /// The file that replays it.
    pub profile: Option<String>,
    /// By their index. The first stands for them all, in what follows.
    pub cases: Vec<usize>,
    pub run: RunReport,
    pub differences: Vec<Difference>,
    pub clean: Vec<Deed>,
    pub faulted: Vec<Deed>,
    /// Why it does not fail the exploration.
    pub excuse: Option<Excuse>,
}

/// The gravest is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Advice,
    Stuck,
    Crash,
    WrongState,
    DataLoss,
}

impl Severity {
    pub const ALL: [Self; 5] =
        [Self::DataLoss, Self::WrongState, Self::Crash, Self::Stuck, Self::Advice];

    pub fn name(self) -> &'static str {
        match self {
            Self::Advice => "advice",
            Self::Stuck => "stuck",
            Self::Crash => "crash",
            Self::WrongState => "wrongState",
            Self::DataLoss => "dataLoss",
        }
    }
}

impl FromStr for Severity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found =
            Self::ALL.into_iter().find(|severity| severity.name().eq_ignore_ascii_case(text));
        found.ok_or_else(|| format!("choose from: {}", Self::ALL.map(Self::name).join(", ")))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Excuse {
    Known,
    BelowFailOn,
}

pub struct CaseReport {
    pub call: String,
    pub fault: String,
    pub result: CaseResult,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaseResult {
    Pass,
    Fail,
    Flaky,
    Inconclusive,
    Unreached,
    Untried,
    OtherShard,
}

impl CaseResult {
    const ALL: [Self; 7] = [
        Self::Pass,
        Self::Fail,
        Self::Flaky,
        Self::Inconclusive,
        Self::Unreached,
        Self::Untried,
        Self::OtherShard,
    ];

    pub fn word(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "FAIL",
            Self::Flaky => "flaky",
            Self::Inconclusive => "inconclusive",
            Self::Unreached => "unreached",
            Self::Untried => "untried",
            Self::OtherShard => "other shard",
        }
    }
}

impl CaseReport {
    pub fn title(&self) -> String {
        format!("{} on {}", self.fault, self.call)
    }

    fn json(&self) -> Value {
        let outcome = self.result.word().to_lowercase();
        json!({"call": self.call, "fault": self.fault, "outcome": outcome, "detail": self.detail})
    }
}

/// A call that was seen and got no fault. It is stored: add to it, never rename.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NotTried {
    pub reason: Reason,
    pub call: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reason {
    NotInEveryRun,
    DidNotCome,
    FailsAnyway,
    BeforeTimeZero,
    LaterOccurrences { tried: usize },
    ReadsConsistently,
    AllowsNoBookmarks,
    MoreDiscovery,
    NotSampled,
    Repeat,
    Skipped,
    BestEffort,
    NoFaultSuits,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotInEveryRun => "not every clean run makes it",
            Self::DidNotCome => "it did not come when its case ran",
            Self::FailsAnyway => "it fails with no fault too",
            Self::BeforeTimeZero => "it comes before --start-when",
            Self::LaterOccurrences { tried } => {
                return write!(
                    f,
                    "it comes more than {} in a stage, and the rest get no fault",
                    count(*tried, "time", "times")
                );
            }
            Self::ReadsConsistently => "the subject made no list that a cache may answer",
            Self::AllowsNoBookmarks => "no watch allows a bookmark",
            Self::MoreDiscovery => "three other calls for discovery stand for it",
            Self::NotSampled => {
                "the faults that its client library deals with went to a sample of other calls"
            }
            Self::Repeat => "where it repeats another call, it got one fault or none",
            Self::Skipped => "`skip` names it",
            Self::BestEffort => "events are sent on a best-effort basis",
            Self::NoFaultSuits => "none of --faults suits it",
        })
    }
}

impl ExplorationReport {
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Json => format!("{:#}\n", self.json()),
            Format::Html => html::page(self),
            Format::Junit => self.junit(),
            Format::Markdown => {
                format!(
                    "# Brownout: {}\n\n{}",
                    self.verdict,
                    markdown::fenced(&self.to_text(false))
                )
            }
            Format::Sarif => sarif::log(self.ranked().into_iter().map(Finding::alert).collect()),
        }
    }

    /// The gravest first, and last those that are excused.
    fn ranked(&self) -> Vec<&Finding> {
        let mut findings: Vec<_> = self.findings.iter().collect();
        findings
            .sort_by_key(|finding| (finding.excuse.is_some(), std::cmp::Reverse(finding.severity)));
        findings
    }

    fn cases_of<'a>(&'a self, finding: &'a Finding) -> impl Iterator<Item = &'a CaseReport> {
        finding.cases.iter().filter_map(|index| self.cases.get(*index))
    }

    fn tally(&self) -> String {
        let counts = CaseResult::ALL.into_iter().filter_map(|result| {
            let number = self.cases.iter().filter(|case| case.result == result).count();
            (number > 0).then(|| format!("{number} {}", result.word()))
        });
        let counts = counts.collect::<Vec<_>>().join(", ");
        let counts = if counts.is_empty() { counts } else { format!(" ({counts})") };
        let findings = count(self.findings.len(), "finding", "findings");
        format!("{findings} in {}{counts}", count(self.cases.len(), "case", "cases"))
    }

    /// What is neither a pass nor a finding.
    fn doubts(&self) -> Vec<String> {
        let doubtful = self
            .cases
            .iter()
            .filter(|case| matches!(case.result, CaseResult::Flaky | CaseResult::Inconclusive));
        let doubts = doubtful
            .map(|case| format!("{}: {}: {}", case.result.word(), case.title(), case.detail));
        doubts.chain(self.notes.iter().cloned()).collect()
    }

    /// The calls for each reason.
    fn left_out(&self) -> Vec<(Reason, Vec<String>)> {
        let groups = self.not_tried.chunk_by(|one, other| one.reason == other.reason);
        groups
            .map(|group| (group[0].reason, group.iter().map(|it| it.call.clone()).collect()))
            .collect()
    }

    /// Its `runs` are those of the findings.
    fn json(&self) -> Value {
        let run = |finding: &Finding| {
            let mut run = finding.run.clone();
            run.notes.extend(
                self.cases_of(finding)
                    .skip(1)
                    .map(|case| format!("The same cause: {}.", case.title())),
            );
            run
        };
        let finding = |finding: &Finding| {
            let mut fields = json!({
                "id": finding.id,
                "severity": finding.severity,
                "title": finding.title,
                "profile": finding.profile,
                "cases": self.cases_of(finding).map(CaseReport::json).collect::<Vec<_>>(),
                "differences": finding.differences,
                "excuse": finding.excuse,
            });
            if finding.mishap.is_some() {
                (fields["summary"], fields["log"]) = (json!(finding.summary), json!(finding.log));
                fields["steps"] = json!(finding.steps());
            }
            fields
        };
        let not_tried = |it: &NotTried| json!({"call": it.call, "reason": it.reason.to_string()});
        let runs = self.findings.iter().map(run).collect();
        let mut json = crate::json(&Report { verdict: self.verdict, ..Report::new(runs) });
        json["findings"] = self.ranked().into_iter().map(finding).collect();
        json["cases"] = self.cases.iter().map(CaseReport::json).collect();
        json["notTried"] = self.not_tried.iter().map(not_tried).collect();
        json["notes"] = json!(self.notes);
        json
    }

    fn junit(&self) -> String {
        let is_excused =
            |index| self.findings.iter().any(|it| it.excuse.is_some() && it.cases.contains(&index));
        let results = self.cases.iter().enumerate().filter_map(|(index, case)| {
            let verdict = match case.result {
                CaseResult::OtherShard | CaseResult::Unreached => return None,
                CaseResult::Fail if !is_excused(index) => Verdict::Fail,
                CaseResult::Pass | CaseResult::Fail => Verdict::Pass,
                _ => Verdict::Inconclusive,
            };
            Some((verdict, case.title(), format!("{} {}", case.result.word(), case.detail)))
        });
        let mut results: Vec<_> = results.collect();
        if results.iter().all(|(verdict, ..)| *verdict != self.verdict) {
            results.push((self.verdict, "the exploration".into(), self.tally()));
        }
        junit::cases(results.into_iter())
    }
}

/// Where, what clean runs leave there, and what this one did.
fn columns(Difference { resource, object, path, kind }: &Difference) -> [String; 3] {
    let shown = |value: &Value| if value.is_null() { "present".into() } else { value.to_string() };
    let (clean, faulted) = match kind {
        DifferenceKind::Destroyed => ("kept".into(), "deleted".into()),
        DifferenceKind::Missing { expected } => (shown(expected), "absent".into()),
        DifferenceKind::Extra { actual } => ("absent".into(), shown(actual)),
        DifferenceKind::Doubled { actual } => (format!("{actual} once"), "twice".into()),
        DifferenceKind::Changed { expected, actual } => (expected.to_string(), actual.to_string()),
        DifferenceKind::Count { expected, actual } => {
            (format!("{expected} of them"), format!("{actual} of them"))
        }
    };
    [format!("{resource} {object} {path}").trim_end().into(), clean, faulted]
}

impl Finding {
    fn alert(&self) -> Alert {
        Alert {
            rule: self.severity.name().into(),
            id: self.id.clone(),
            level: match (self.excuse, self.severity) {
                (_, Severity::Advice) => "note",
                (Some(_), _) => "warning",
                (None, _) => "error",
            },
            text: self.title.clone(),
            markdown: Some(self.issue()),
            is_accepted: self.excuse == Some(Excuse::Known),
        }
    }

    /// Its severity and id, and why it is excused.
    fn tags(&self) -> String {
        let excuse = match self.excuse {
            None => "",
            Some(Excuse::Known) => ", known",
            Some(Excuse::BelowFailOn) => ", below --fail-on",
        };
        format!("{} {}{excuse}", self.severity.name(), self.id)
    }
}
