//! A case and its cause, in the terms that the report has words for.

use brownout_report::exploration::{Harm, Mishap, Mistake, Story, Vocabulary};

use crate::judge::{Cause, Failure};
use crate::plan::{Aim, Case, Family, life};

pub(super) fn title(
    case: &Case,
    cause: &Cause,
    failure: &Failure,
    words: &Vocabulary,
) -> Option<String> {
    let scene = failure.scene.as_ref()?;
    let harm = match cause {
        Cause::Panic { site } => Harm::Panics(site),
        Cause::Exit(_) => Harm::Exits,
        Cause::NoTimeout { .. } | Cause::WaitsForService { .. } => Harm::Waits,
        Cause::HotLoop { .. } => Harm::Hammers,
        Cause::GivesUp { .. } => Harm::GivesUp,
        Cause::OutOfRetries(_) => Harm::OutOfRetries,
        Cause::Expectation { name, .. } if name == "steady" => Harm::Flips,
        Cause::Expectation { name, .. } if name == "stepsDown" => Harm::LeadsTwice,
        Cause::Expectation { name, .. } if name == "failsOver" => Harm::StaysLeaderless,
        Cause::Expectation { name, .. } => Harm::Expectation(name),
        _ => Harm::State(failure.differences.first()?),
    };
    // These end in a stage of their own, in which nothing is done to the work.
    let stage = match &case.aim {
        Aim::Watches { stages, .. } => stages.last()?,
        Aim::Past { after, .. } => after,
        Aim::Abandoned { .. } => life::DELETE,
        _ => &scene.stage,
    };
    Some(Story { mishap: &mishap(case), deed: &scene.deed, stage, harm }.title(words))
}

pub(super) fn mishap(case: &Case) -> Mishap {
    match (case.fault.family, &case.aim) {
        (_, Aim::Field { pointer, .. }) => {
            Mishap::MissingField(pointer.trim_start_matches('/').replace('/', "."))
        }
        (_, Aim::AfterWrite { .. }) => Mishap::StaleService,
        (_, Aim::Abandoned { .. }) => Mishap::LostReplies,
        (Family::Status, _) => case.fault.code.map_or(Mishap::Error, Mishap::Status),
        (Family::Servfail | Family::Nxdomain | Family::Patch, _) => Mishap::Error,
        (Family::StaleRead, _) => Mishap::StaleCache,
        (Family::MissedEvents, _) => Mishap::MissedEvents,
        (Family::Crash, _) => Mishap::Crash,
        (Family::Restart, _) => Mishap::Restart,
        (Family::HandOver, _) => Mishap::HandOver,
        (Family::LoseResponse, _) => Mishap::LostReply,
        (Family::Refuse, _) => Mishap::Outage,
        (Family::Hang, _) => Mishap::Hang,
        (Family::Errors, _) => Mishap::Errors,
        (Family::WatchExpire | Family::WatchError, _) => Mishap::WatchEnds,
        (Family::WatchBookmark | Family::WatchSplit, _) => Mishap::OddEvents,
        (Family::ExpireToken, _) => Mishap::TokenExpires,
    }
}

/// What makes a subject delete under this fault.
pub(super) fn mistake(case: &Case) -> Mistake {
    match (case.fault.family, &case.aim) {
        (Family::Crash | Family::Restart | Family::HandOver, _) => Mistake::DeletesAfterRestart,
        (Family::WatchExpire | Family::WatchError, _) => Mistake::TrustsCache,
        (_, Aim::Call { is_write: true, .. }) => Mistake::DeletesAfterFailedWrite,
        (_, Aim::Call { .. }) => Mistake::TakesErrorForAbsence,
        _ => Mistake::TrustsCache,
    }
}

pub(super) fn effect(cause: &Cause, failure: &Failure) -> String {
    match (cause, failure.differences.first()) {
        (Cause::Panic { site }, _) => format!("the subject panics in {site}"),
        (Cause::Exit(_), _) => "the subject dies".into(),
        (Cause::NoTimeout { .. } | Cause::WaitsForService { .. }, _) => {
            "the subject keeps waiting for the answer".into()
        }
        (Cause::HotLoop { .. }, _) => "the subject calls again and again with no pause".into(),
        (Cause::GivesUp { .. }, Some(first)) => {
            format!("the subject writes nothing more, and {first}")
        }
        (Cause::OutOfRetries(_), Some(first)) => {
            format!("the outage outlasts the subject's retries, and {first}")
        }
        (Cause::GivesUp { .. }, None) => "the subject does not recover".into(),
        (_, Some(first)) => first.to_string(),
        (_, None) => failure.report.summary.clone(),
    }
}
