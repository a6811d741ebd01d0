//! Explorations that the first release wrote. They can be reported on and merged, but not resumed.

use std::collections::BTreeMap;

use brownout_report::RunReport;
use brownout_report::exploration::Severity;
use brownout_verdict::Verdict;
use serde::Deserialize;
use serde_json::Value;

use super::{Entry, Exploration, Origin};
use crate::judge::{Cause, Failure, Outcome};
use crate::plan::{Aim, Case, Family, Fault};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Stored {
    started_with: BTreeMap<String, Value>,
    notes: Vec<String>,
    entries: Vec<StoredEntry>,
}

#[derive(Deserialize)]
struct StoredEntry {
    case: StoredCase,
    outcome: StoredOutcome,
}

#[derive(Deserialize)]
struct StoredCase {
    call: String,
    fault: String,
    family: Family,
    is_write: bool,
    rules: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum StoredOutcome {
    OtherShard,
    Untried,
    Passed,
    Inconclusive { detail: String },
    Flaky { detail: String },
    Found { cause: String, profile: Value, report: Box<RunReport> },
}

impl From<Stored> for Exploration {
    fn from(mut stored: Stored) -> Self {
        let shard =
            stored.started_with.remove("shard").and_then(|it| serde_json::from_value(it).ok());
        Self {
            entries: stored.entries.iter().map(|entry| entry.convert(&stored.entries)).collect(),
            origin: Origin {
                options: stored.started_with,
                shard: shard.unwrap_or((0, 1)),
                ..Origin::default()
            },
            notes: stored.notes.into_iter().collect(),
            ..Self::default()
        }
    }
}

impl StoredEntry {
    fn convert(&self, all: &[Self]) -> Entry {
        let StoredCase { call, fault, family, rules, .. } = &self.case;
        let outcome = match &self.outcome {
            StoredOutcome::OtherShard => Outcome::OtherShard,
            StoredOutcome::Untried => Outcome::Untried,
            StoredOutcome::Passed => Outcome::Passed,
            StoredOutcome::Inconclusive { detail } => {
                Outcome::Inconclusive { detail: detail.clone() }
            }
            StoredOutcome::Flaky { detail } => Outcome::Flaky { detail: detail.clone() },
            StoredOutcome::Found { cause, profile, report } => {
                let roots = all.iter().filter(|other| self.follows_from(other));
                let root = roots.max_by_key(|root| root.field().map(str::len));
                let text = root.and_then(Self::cause).unwrap_or(cause).into();
                Outcome::Found(Box::new(Failure {
                    cause: Cause::Text { text, severity: root.unwrap_or(self).severity() },
                    is_proven: root.is_none(),
                    has_replayed: false,
                    profile: profile.clone(),
                    file: None,
                    report: (**report).clone(),
                    differences: Vec::new(),
                    deeds: Vec::new(),
                    scene: None,
                }))
            }
        };
        let fault = Fault { family: *family, code: fault.parse().ok() };
        Entry { case: Case::new(fault, Aim::Rules(rules.clone()), call.clone()), outcome }
    }

    fn cause(&self) -> Option<&str> {
        if let StoredOutcome::Found { cause, .. } = &self.outcome { Some(cause) } else { None }
    }

    /// The first expectation that failed.
    fn failed(&self) -> Option<&str> {
        let StoredOutcome::Found { report, .. } = &self.outcome else { return None };
        report.expectations.iter().find(|it| it.verdict == Verdict::Fail).map(|it| it.name.as_str())
    }

    fn field(&self) -> Option<&str> {
        self.case.rules[0]["inject"]["patch"]["remove"][0].as_str()
    }

    fn severity(&self) -> Severity {
        match self.failed() {
            Some("survives" | "succeeds" | "noPanic") => Severity::Crash,
            _ if self.case.family == Family::Hang => Severity::Advice,
            Some("recovers") => Severity::Stuck,
            _ => Severity::WrongState,
        }
    }

    /// As that release merged: a field with one inside it, and a refusal at a read with one at a write.
    fn follows_from(&self, other: &Self) -> bool {
        fn symptom(entry: &StoredEntry) -> Option<&str> {
            let is_refusal =
                entry.case.family == Family::Refuse && entry.failed() == Some("endState");
            entry.cause().filter(|_| is_refusal)?.strip_prefix(&entry.case.call)
        }
        let holds_its_field = self.field().zip(other.field()).is_some_and(|(ours, theirs)| {
            self.case.rules[0]["match"] == other.case.rules[0]["match"]
                && theirs.starts_with(&format!("{ours}/"))
        });
        let leads_to_it = !self.case.is_write
            && other.case.is_write
            && symptom(self).is_some_and(|it| Some(it) == symptom(other));
        other.cause().is_some() && (holds_its_field || leads_to_it)
    }
}
