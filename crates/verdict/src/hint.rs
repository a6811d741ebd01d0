//! The usual fix for a failure. No hint is better than one that the evidence does not support.

use brownout_profiles::{Fault, Release};

use super::diagnose::Crash;
use super::facts::Facts;
use super::failed_calls::FailedCall;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hint {
    TimeOutLeaseRequests,
    OutlastOutage,
    KeepLivenessLocal,
    StopWithLease,
    KeepWorkerAlive,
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
}

impl Hint {
    /// For a fault that only one mistake is known to trip over, if it was the last to hit.
    pub fn for_fault(facts: &Facts) -> Option<Self> {
        let rule = facts.last_hitter()?;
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
    pub fn for_death(facts: &Facts, crash: Option<&Crash>) -> Option<Self> {
        Self::for_fault(facts).or_else(|| {
            let has_failed_call = facts.failed_calls.any_owed().is_some()
                || facts.rules.iter().any(|rule| rule.blind && rule.active);
            has_failed_call.then_some(match facts.subject.was_hit_under_way {
                _ if crash.is_some_and(Crash::uses_missing_value) => Self::HandleError,
                true => Self::RetryInMidRun,
                false => Self::RetryAtStartUp,
            })
        })
    }

    /// For a subject that lives, and has not done what was expected.
    pub fn for_stall(facts: &Facts) -> Option<Self> {
        let holds_for_good = facts
            .last_hitter()
            .is_some_and(|rule| rule.inject.holds_traffic() && rule.release == Release::Never);
        (Self::for_fault(facts).or(holds_for_good.then_some(Self::TimeOutCalls)))
            .or_else(|| facts.failed_calls.latest().and_then(Self::for_unmade))
    }

    /// For a cluster that was left in the wrong state.
    pub fn for_wrong_state(facts: &Facts) -> Option<Self> {
        let mut steps = facts.setup.profile.steps.iter().take(facts.steps.len());
        if steps.any(|step| step.restart || step.crash) {
            return Some(Self::SurviveRestart);
        }
        match facts.last_hitter()?.inject {
            Fault::LoseResponse(ref lost) if !lost.then.holds_traffic() => {
                Some(Self::AcceptLostResponse)
            }
            _ => Self::for_stall(facts),
        }
    }

    /// For a call that failed and never succeeded.
    pub fn for_unmade(failed: &FailedCall) -> Option<Self> {
        match failed.repeats {
            // It is slow by design, and nothing needs fixing.
            _ if failed.next_try().is_some() => None,
            _ if failed.hangs => Some(Self::TimeOutCalls),
            0 => Some(Self::ReturnError),
            _ => Some(Self::KeepTrying),
        }
    }

    pub fn text(self) -> &'static str {
        match self {
            Self::TimeOutLeaseRequests => {
                "Give each Lease request a timeout of at most half the renew deadline, so that a second try fits in."
            }
            Self::OutlastOutage => {
                "Make the renew deadline outlast the outage; OpenShift uses 137 s, 107 s and 26 s for lease, deadline and retry. If the exit is by design, allow `lostLeadership`."
            }
            Self::KeepLivenessLocal => {
                "Let the liveness probe check only the process itself. A restart does not bring a dependency back."
            }
            Self::StopWithLease => {
                "Stop every worker as soon as a renewal misses its deadline, or exit at once with no graceful shutdown."
            }
            Self::KeepWorkerAlive => {
                "Keep the worker alive through any error, and make the watch feed it again once it is back."
            }
            Self::BackOff => "Wait between tries, and double the wait up to a cap, with jitter.",
            Self::HonorRetryAfter => "Wait at least as long as the Retry-After header says.",
            Self::GiveUpAndSayWhy => {
                "Bound the wait, and exit non-zero with a message that names the dependency and its last error."
            }
            Self::KeepOrder => "Wait for the earlier write to succeed before making the later one.",
            Self::CheckOptionalField => {
                "Check the optional field before using it, and go on with a default rather than an error."
            }
            Self::WaitForCrd => {
                "Wait for the CRD: treat an unknown kind as temporary, and run discovery again."
            }
            Self::AcceptPartialDiscovery => {
                "Accept partial discovery: ignore failed groups that you do not use."
            }
            Self::HandleError => "Handle the failed call's error before using its result.",
            Self::SurviveRestart => {
                "A restart can come between any two writes. Make each safe to repeat, and record that the work is done only after the last."
            }
            Self::AcceptLostResponse => {
                "A failed write may have happened. Use a fixed name and accept AlreadyExists, or look before trying again."
            }
            Self::ListAgain => {
                "When the server no longer has a resourceVersion, list again and watch from the new one."
            }
            Self::RetryAtStartUp => {
                "Retry the call with back-off instead of exiting. Calls at start-up come before a framework's own retries."
            }
            Self::RetryInMidRun => {
                "Treat a failed call as temporary: retry it with back-off instead of exiting."
            }
            Self::TimeOutWatches => {
                "Give each watch a deadline on the client's side, and watch again when it passes."
            }
            Self::TimeOutCalls => {
                "Give every call a timeout, and turn on HTTP/2 pings or TCP keep-alive, so that a dead connection is dropped."
            }
            Self::ResolveAgain => {
                "Resolve the name again on each try. Resolvers stop at the first NXDOMAIN, so put the right nameserver first."
            }
            Self::ReturnError => "Return the error, or requeue, so that the work is tried again.",
            Self::KeepTrying => {
                "It tried again, and then gave up. Limit the pause between tries, not their number."
            }
            Self::ReopenWatches => "Open a watch again whenever it ends, for whatever reason.",
        }
    }
}
