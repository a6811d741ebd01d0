//! The usual fix for a failure. No hint is better than one that the evidence does not support.

use brownout_journal::{Difference, DifferenceKind};
use brownout_profiles::{Fault, Release};

use crate::observations::{Crash, FailedCall, Observations};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    TimeOutLeaseRequests,
    OutlastOutage,
    KeepLivenessLocal,
    StopWithLease,
    KeepWorkerAlive,
    ReconcileAgain,
    ConfirmBeforeDeleting,
    BackOff,
    HonorRetryAfter,
    GiveUpAndSayWhy,
    KeepOrder,
    CheckOptionalField,
    WaitForCrd,
    AcceptPartialDiscovery,
    HandleError,
    SurviveRestart,
    AcceptLostResponse,
    ListAgain,
    RetryAtStartUp,
    RetryInMidRun,
    TimeOutWatches,
    TimeOutCalls,
    ResolveAgain,
    ReturnError,
    KeepTrying,
    ReopenWatches,
    ResetBackOff,
    KeepStatusStill,
    ReleaseOnRetry,
    KeepLastKnown,
    KeepCampaigning,
}

impl Hint {
    /// For a fault that only one mistake is known to trip over, if it was the last to hit.
    pub(crate) fn for_fault(seen: &Observations) -> Option<Self> {
        let rule = seen.run.last_hitter()?;
        let is_for_good = rule.release == Release::Never;
        match rule.inject {
            Fault::Patch(_) => Some(Self::CheckOptionalField),
            Fault::HideApi(_) => Some(Self::WaitForCrd),
            Fault::StaleApi(_) => Some(Self::AcceptPartialDiscovery),
            Fault::WatchExpire(_) => Some(Self::ListAgain),
            Fault::WatchStall(_) if is_for_good => Some(Self::TimeOutWatches),
            Fault::Nxdomain(_) | Fault::Nodata(_) => Some(Self::ResolveAgain),
            _ => None,
        }
    }

    /// For a subject that exited with an error, or crashed.
    pub(crate) fn for_death(seen: &Observations, crash: Option<&Crash>) -> Option<Self> {
        Self::for_fault(seen).or_else(|| {
            let has_failed_call = seen.failed_calls.any_owed().is_some()
                || seen.run.rules.iter().any(|rule| rule.blind && rule.active);
            has_failed_call.then_some(match seen.subject.was_hit_under_way {
                _ if crash.is_some_and(Crash::uses_missing_value) => Self::HandleError,
                true => Self::RetryInMidRun,
                false => Self::RetryAtStartUp,
            })
        })
    }

    /// For a subject that lives, and has not done what was expected.
    pub(crate) fn for_stall(seen: &Observations) -> Option<Self> {
        let holds_for_good = seen
            .run
            .last_hitter()
            .is_some_and(|rule| rule.inject.holds_traffic() && rule.release == Release::Never);
        (Self::for_fault(seen).or(holds_for_good.then_some(Self::TimeOutCalls)))
            .or_else(|| seen.failed_calls.latest().and_then(Self::for_unmade))
    }

    /// For a subject that deleted what no clean run does.
    pub(crate) fn for_loss(differences: &[Difference]) -> Option<Self> {
        let is_lost = differences.first()?.kind == DifferenceKind::Destroyed;
        is_lost.then_some(Self::ConfirmBeforeDeleting)
    }

    /// For a subject that made more than any clean run does.
    pub(crate) fn for_surplus(differences: &[Difference], seen: &Observations) -> Option<Self> {
        let was_lost = matches!(seen.run.last_hitter()?.inject, Fault::LoseResponse(_));
        (was_lost && differences.first()?.is_surplus()).then_some(Self::AcceptLostResponse)
    }

    /// For a cluster that was left in the wrong state.
    pub(crate) fn for_wrong_state(seen: &Observations) -> Option<Self> {
        let mut steps = seen.run.setup.profile.steps.iter().take(seen.run.steps.done);
        if steps.any(|step| step.restart || step.crash) {
            return Some(Self::SurviveRestart);
        }
        match seen.run.last_hitter()?.inject {
            Fault::LoseResponse(ref lost) if !lost.then.holds_traffic() => {
                Some(Self::AcceptLostResponse)
            }
            _ => Self::for_stall(seen),
        }
    }

    /// For a call that failed and never succeeded.
    pub(crate) fn for_unmade(failed: &FailedCall) -> Option<Self> {
        match failed.repeats {
            // It is slow by design, and nothing needs fixing.
            _ if failed.next_try().is_some() => None,
            _ if failed.hangs => Some(Self::TimeOutCalls),
            0 => Some(Self::ReturnError),
            _ => Some(Self::KeepTrying),
        }
    }
}
