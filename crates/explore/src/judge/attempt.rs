//! What one run of a case showed.

use std::time::Duration;

use brownout_end_state::calls::changes_state;
use brownout_journal::{Difference, DifferenceKind, Kind, StageResult};
use brownout_profiles::{Expectation, Profile};
use brownout_report::RunReport;
use brownout_report::exploration::{Deed, Severity, Vocabulary};
use brownout_verdict::Verdict;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cause::{Cause, Trigger};
use crate::plan::{Aim, Case, Family, IDLE, Manner, Profiles};
use crate::trace::Trace;

/// A finished run.
pub(crate) struct Ran {
    pub profile: Profile,
    pub report: RunReport,
    pub trace: Trace,
}

#[derive(Clone, Debug)]
pub(crate) enum Attempt {
    /// `slowly` says that a first try would have given up on it.
    Passed {
        slowly: bool,
    },
    Failed(Box<Failure>),
    /// The fault found nothing to hit.
    Unreached,
    /// The cluster differed before any fault.
    Unsteady(Vec<Difference>),
    /// There is no verdict, or the run could not be made.
    Unknown(String),
}

/// It is stored: add to it, never rename.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Failure {
    pub cause: Cause,
    /// No further time would have changed it. Otherwise it only looks like one that is.
    pub is_proven: bool,
    /// Beside the runs that confirmed it, it has failed in a replay.
    #[serde(default)]
    pub has_replayed: bool,
    /// What replays it.
    pub profile: Value,
    /// Where that has been written.
    pub file: Option<String>,
    pub report: RunReport,
    pub differences: Vec<Difference>,
    pub deeds: Vec<Deed>,
    /// Explorations of earlier releases have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scene: Option<Scene>,
}

impl Failure {
    /// Where `profile` has been waited out already, a replay need only show that the failure comes again.
    pub fn replay_manner(&self) -> Manner {
        if self.is_proven && self.cause.may_heal() { Manner::Brief } else { Manner::Patient }
    }
}

/// What a title and a report need of the run. It is stored: add to it, never rename.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Scene {
    /// The call that was hit, in words.
    pub deed: String,
    /// The last that the run reached.
    pub stage: String,
    pub log: Vec<String>,
}

impl Scene {
    pub fn of(trace: &Trace, words: &Vocabulary) -> Self {
        let deed = trace.deed_at_fault(words).unwrap_or_else(|| "connects".into());
        Self { deed, stage: trace.stage.clone(), log: trace.log.0.clone() }
    }
}

impl Ran {
    /// Those of the stage that ended wrong, and whether the subject lacked watches then.
    pub fn differences(&self) -> Option<(&[Difference], bool)> {
        self.trace.stages.iter().find_map(|stage| match &stage.result {
            StageResult::Different { differences, lacks_watches } => {
                Some((&differences[..], *lacks_watches))
            }
            _ => None,
        })
    }

    fn failed(&self) -> Vec<Expectation> {
        let has_failed = |expectation: &Expectation| {
            // A job's `survives` is reported as `succeeds`.
            let names = [
                expectation.name(),
                if expectation.name() == "survives" { "succeeds" } else { "" },
            ];
            self.report
                .expectations
                .iter()
                .any(|it| it.verdict == Verdict::Fail && names.contains(&&*it.name))
        };
        self.profile.expectations(false).into_iter().filter(has_failed).collect()
    }
}

pub(crate) fn attempt(case: &Case, manner: Manner, profiles: &Profiles, ran: &Ran) -> Attempt {
    let is_untouched = ran.trace.first_hit.is_none();
    let differences = ran.differences().map(|(differences, _)| differences.to_vec());
    match (ran.report.verdict, differences) {
        (Verdict::Pass, _) => {
            Attempt::Passed { slowly: is_slow(&ran.trace, profiles.patience(Manner::Brief)) }
        }
        (_, Some(differences)) if is_untouched => Attempt::Unsteady(differences),
        (Verdict::Fail, _) if is_untouched => {
            Attempt::Unknown(format!("before the fault, {}", ran.report.summary))
        }
        (Verdict::Fail, differences) => {
            let cause = cause(case, ran);
            Attempt::Failed(Box::new(Failure {
                is_proven: manner == Manner::Patient
                    || profiles.is_always_patient()
                    || !cause.may_heal(),
                has_replayed: false,
                cause,
                profile: profiles.case(case, Manner::Patient),
                file: None,
                report: ran.report.clone(),
                differences: differences.unwrap_or_default(),
                deeds: ran.trace.deeds(&profiles.vocabulary),
                scene: Some(Scene::of(&ran.trace, &profiles.vocabulary)),
            }))
        }
        _ if is_untouched && is_whole(ran) => Attempt::Unreached,
        _ => Attempt::Unknown(ran.report.summary.clone()),
    }
}

/// Whether Brownout did its own part.
fn is_whole(ran: &Ran) -> bool {
    let is_unknown = |result: &StageResult| matches!(result, StageResult::Unknown { .. });
    !ran.report.subject_broken && !ran.trace.stages.iter().any(|stage| is_unknown(&stage.result))
}

pub(crate) fn cause(case: &Case, ran: &Ran) -> Cause {
    let trace = &ran.trace;
    let failed = ran.failed();
    let has_failed =
        |kinds: &[&str]| failed.iter().any(|expectation| kinds.contains(&expectation.kind()));
    let target = case.target().to_owned();
    // Lost data is graver than a death that follows.
    if let Some(([first, ..], _)) = ran.differences()
        && Cause::of_difference(first).severity() == Severity::DataLoss
    {
        return Cause::of_difference(first);
    }
    if let Some(site) =
        ran.report.panicked_in.clone().filter(|_| has_failed(&["noPanic", "survives", "succeeds"]))
    {
        return Cause::Panic { site };
    }
    if has_failed(&["noPanic", "survives"]) || (has_failed(&["succeeds"]) && trace.exit.is_some()) {
        return Cause::Exit(Trigger::of(case));
    }
    // Whatever differs then follows from it.
    if let Some(name) = ["stepsDown", "failsOver"].into_iter().find(|name| has_failed(&[name]))
        && case.fault.family == Family::HandOver
    {
        return Cause::Expectation { name: name.into(), trigger: Trigger::HandOver };
    }
    let still_hangs =
        trace.exchanges.iter().any(|exchange| exchange.is_hit && exchange.reply.is_none());
    let wrote_again = trace.after_fault().any(|it| changes_state(&it.call) && it.succeeded());
    let refuses_write = case.is_outage() && matches!(case.aim, Aim::Call { is_write: true, .. });
    match ran.differences() {
        Some(([first, ..], _)) if first.kind == DifferenceKind::Destroyed => {
            Cause::of_difference(first)
        }
        _ if case.fault.family == Family::Hang && still_hangs => match &case.aim {
            Aim::Call { call, .. } if call.protocol.is_any_api() => {
                Cause::WaitsForService { target }
            }
            _ => Cause::NoTimeout { target },
        },
        _ if has_failed(&["rests"])
            || (case.fault.family == Family::Errors && has_failed(&["backsOff"])) =>
        {
            Cause::HotLoop { target }
        }
        Some(([first, ..], _)) if first.service().is_some() && first.is_surplus() => {
            Cause::of_leak(first, case)
        }
        Some((_, false)) if refuses_write && !wrote_again => Cause::OutOfRetries(Trigger::of(case)),
        Some((_, lacks_watches)) if case.fault.family.shows_as_error() && !wrote_again => {
            Cause::GivesUp { target, lacks_watches }
        }
        Some(([first, ..], _)) => Cause::of_difference(first),
        _ if has_failed(&["recovers"]) => Cause::GivesUp { target, lacks_watches: true },
        _ => {
            let name = failed.first().map(Expectation::name).unwrap_or_default().into();
            Cause::Expectation { name, trigger: Trigger::of(case) }
        }
    }
}

/// Whether the subject rested, or took, about as long as a first try allows.
fn is_slow(trace: &Trace, brief: Duration) -> bool {
    let Some(hit) = trace.first_hit else { return false };
    let successes = || trace.after_fault().filter(|exchange| exchange.succeeded());
    let last_watch = successes().filter(|exchange| exchange.call.kind == Kind::Watch).last();
    let recovered = last_watch.or(successes().next()).map(|exchange| exchange.at);
    let ends = trace.stages.iter().map(|stage| stage.at).filter(|end| *end > hit);
    let ends: Vec<_> = [hit].into_iter().chain(ends).collect();
    let waits = ends.windows(2).map(|pair| pair[1] - pair[0]).chain(recovered.map(|at| at - hit));
    let longest_lull = trace.stages.iter().map(|stage| stage.lull).max();
    longest_lull >= Some(IDLE * 3 / 4) || waits.max() >= Some(brief * 3 / 4)
}
