//! The usual fix for a failure, by what was expected and what the subject met.

use brownout_profiles::{Expectation, Fault, Release};

use super::facts::Facts;

pub(super) fn usual_fix(expectation: &Expectation, detail: &str, facts: &Facts) -> &'static str {
    let met =
        facts.rules().filter(|(_, state)| state.hits() != Some(0)).map(|(rule, _)| rule).last();
    let (fault, is_for_good) =
        (met.map(|rule| &rule.inject), met.is_some_and(|rule| rule.release == Release::Never));
    let is_about_leases = detail.starts_with("lost leadership");
    match (expectation, fault) {
        (_, Some(Fault::Hang(_))) if is_about_leases => {
            "Give each Lease request a timeout of at most half the renew deadline, so that a second try fits in."
        }
        _ if is_about_leases => {
            "Make the renew deadline outlast the outage; OpenShift uses 137 s, 107 s and 26 s for lease, deadline and retry. If the exit is by design, allow `lostLeadership`."
        }
        (Expectation::Reconciles(_), _) => {
            "Keep the worker alive through any error, and make the watch feed it again once it is back."
        }
        (Expectation::BacksOff(_), _) => {
            "Wait between tries, and double the wait up to a cap, with jitter."
        }
        (Expectation::HonorsRetryAfter(_), _) => {
            "Wait at least as long as the Retry-After header says."
        }
        (Expectation::Fails(_), _) => {
            "Bound the wait, and exit non-zero with a message that names the dependency and its last error."
        }
        (Expectation::Never(_), _) => {
            "Wait for the earlier write to succeed before making the later one."
        }
        (_, Some(Fault::Patch(_))) => {
            "Check the optional field before using it, and go on with a default rather than an error."
        }
        (_, Some(Fault::HideApi(_))) => {
            "Wait for the CRD: treat an unknown kind as temporary, and run discovery again."
        }
        (_, Some(Fault::StaleApi(_))) => {
            "Accept partial discovery: ignore failed groups that you do not use."
        }
        (Expectation::NoPanic(_), _) => "Handle the failed call's error before using its result.",
        _ if facts.setup.profile.steps.iter().any(|step| step.restart) => {
            "A restart can come between any two writes. Make each safe to repeat, and record that the work is done only after the last."
        }
        (_, Some(Fault::LoseResponse(_))) => {
            "A failed write may have happened. Use a fixed name and accept AlreadyExists, or look before trying again."
        }
        (Expectation::Converges(_), _) if detail.contains("unlike a clean run, there are") => {
            "A retry or a stale cache repeats a create. Use a fixed name and accept AlreadyExists."
        }
        (_, Some(Fault::WatchExpire(_))) => {
            "After 410 Gone, list again and watch from the new resourceVersion."
        }
        (Expectation::Survives(_) | Expectation::Succeeds(_), _) => {
            "Retry the call with back-off instead of exiting. Calls at start-up come before a framework's own retries."
        }
        (_, Some(Fault::WatchStall(_))) => {
            "Give each watch a deadline on the client's side, and watch again when it passes."
        }
        (_, Some(Fault::Blackhole(_) | Fault::Hang(_))) if is_for_good => {
            "Give every call a timeout, and turn on HTTP/2 pings or TCP keep-alive, so that a dead connection is dropped."
        }
        (_, Some(Fault::Nxdomain(_) | Fault::Nodata(_))) => {
            "Resolve the name again on each try. Resolvers stop at the first NXDOMAIN, so put the right nameserver first."
        }
        (Expectation::Retries(_) | Expectation::Converges(_), _) => {
            "Return the error, or requeue, so that the work is tried again."
        }
        _ => {
            "Retry after any error, and open a watch again whenever it ends. Give each call a timeout."
        }
    }
}
