//! An exploration as it stands. The file is a stored format: add to it, never rename.

use std::path::{Path, PathBuf};

use brownout_engine::verdict::{Report, RunReport, Verdict};
use brownout_server::Error;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::cases::{Case, Family};
use crate::state::DIFFERENCE;
use brownout_host::files;

/// A folder of its own, so that `--out` holds nothing but profiles.
const FOLDER: &str = "exploration";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exploration {
    /// What it was started with. Only the same can resume it.
    pub(super) started_with: Value,
    pub(super) has_end_state: bool,
    pub(super) busy_seconds: f64,
    pub(super) notes: Vec<String>,
    pub(super) entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub case: Case,
    pub outcome: Outcome,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Outcome {
    OtherShard,
    Untried,
    Passed,
    Inconclusive { detail: String },
    Flaky { detail: String },
    Found(Box<Failure>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Failure {
    pub cause: String,
    pub profile: Value,
    pub report: RunReport,
}

/// The cases with one cause. The first stands for them.
pub(super) struct Finding<'a> {
    pub failure: &'a Failure,
    pub cases: Vec<&'a Case>,
}

impl Outcome {
    pub fn word(&self) -> &'static str {
        match self {
            Self::OtherShard => "other shard",
            Self::Untried => "untried",
            Self::Passed => "pass",
            Self::Inconclusive { .. } => "inconclusive",
            Self::Flaky { .. } => "flaky",
            Self::Found(_) => "FAIL",
        }
    }

    pub fn detail(&self) -> &str {
        match self {
            Self::Inconclusive { detail } | Self::Flaky { detail } => detail,
            Self::Found(failure) => &failure.report.summary,
            _ => "",
        }
    }

    pub fn verdict(&self) -> Verdict {
        match self {
            Self::OtherShard | Self::Passed => Verdict::Pass,
            Self::Found(_) => Verdict::Fail,
            _ => Verdict::Inconclusive,
        }
    }
}

impl Exploration {
    pub(super) fn file(out: &Path, name: &str) -> PathBuf {
        out.join(FOLDER).join(name)
    }

    pub(super) fn load(out: &Path) -> Result<Self, Error> {
        files::read_stored(&Self::file(out, "cases.json"), "an exploration")
    }

    pub(super) fn save(&self, out: &Path) -> Result<(), Error> {
        files::write_stored(&Self::file(out, "cases.json"), self)
    }

    /// A case that no shard here has tried is untried.
    pub fn merge(folders: &[PathBuf]) -> Result<Self, Error> {
        let mut shards =
            folders.iter().map(|folder| Self::load(folder)).collect::<Result<Vec<_>, _>>()?;
        let entries: Vec<_> =
            shards.iter_mut().flat_map(|shard| std::mem::take(&mut shard.entries)).collect();
        let mut merged = shards.into_iter().next().ok_or_else(|| {
            Error::invalid("there is nothing to report on", "name a journal or a folder")
        })?;
        for Entry { case, outcome } in entries {
            let outcome =
                if matches!(outcome, Outcome::OtherShard) { Outcome::Untried } else { outcome };
            match merged.entries.iter_mut().find(|known| known.case.title() == case.title()) {
                Some(known)
                    if matches!(known.outcome, Outcome::Untried)
                        || outcome.verdict() == Verdict::Fail =>
                {
                    known.outcome = outcome
                }
                Some(_) => {}
                None => merged.entries.push(Entry { case, outcome }),
            }
        }
        Ok(merged)
    }

    pub(super) fn findings(&self) -> Vec<Finding<'_>> {
        let mut findings = Vec::<Finding<'_>>::new();
        let mut failures: Vec<_> = self
            .entries
            .iter()
            .filter_map(|Entry { case, outcome }| {
                if let Outcome::Found(failure) = outcome { Some((case, &**failure)) } else { None }
            })
            .collect();
        // Removing a field removes those inside it, so the innermost that fails is the cause.
        failures.sort_by_key(|(case, _)| {
            (
                case.family,
                std::cmp::Reverse(if case.family == Family::Patch { case.call.len() } else { 0 }),
            )
        });
        for (case, failure) in failures {
            let holds = |inner: &Case| {
                case.family == Family::Patch && inner.call.starts_with(&format!("{}/", case.call))
            };
            // A refusal that starts at a read does its harm at a write that follows, if a race lets it.
            let follows = |finding: &Finding<'_>| {
                case.family == Family::Refuse
                    && !case.is_write
                    && finding.cases.iter().any(|c| c.family == Family::Refuse && c.is_write)
                    && finding.failure.cause.strip_prefix(&finding.cases[0].call)
                        == failure.cause.strip_prefix(&case.call)
                    && failure.report.summary.contains(DIFFERENCE)
            };
            match findings.iter_mut().find(|finding| {
                finding.failure.cause == failure.cause
                    || holds(finding.cases[0])
                    || follows(finding)
            }) {
                Some(finding) => finding.cases.push(case),
                None => findings.push(Finding { failure, cases: vec![case] }),
            }
        }
        findings
    }

    /// Its runs are the findings.
    pub fn report(&self) -> Report {
        let verdict = self
            .entries
            .iter()
            .map(|entry| entry.outcome.verdict())
            .max()
            .unwrap_or(Verdict::Inconclusive);
        let run = |finding: &Finding<'_>| {
            let mut run = finding.failure.report.clone();
            run.notes.extend(
                finding.cases[1..].iter().map(|case| format!("The same cause: {}.", case.title())),
            );
            run
        };
        Report { verdict, ..Report::new(self.findings().iter().map(run).collect()) }
    }

    /// For the JSON report.
    pub fn cases(&self) -> Value {
        let case = |Entry { case, outcome }: &Entry| json!({"call": case.call, "fault": case.fault, "outcome": outcome.word().to_lowercase(), "detail": outcome.detail()});
        self.entries.iter().map(case).collect()
    }
}
