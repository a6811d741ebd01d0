//! The usual fix for a failure.

use brownout_verdict::Hint;

pub(super) fn hint(hint: Hint) -> &'static str {
    use Hint::*;
    match hint {
        TimeOutLeaseRequests => {
            "Give each Lease request a timeout of at most half the renew deadline, so that a second try fits in."
        }
        OutlastOutage => {
            "Make the renew deadline outlast the outage; OpenShift uses 137 s, 107 s and 26 s for lease, deadline and retry. If the exit is by design, allow `lostLeadership`."
        }
        KeepLivenessLocal => {
            "Let the liveness probe check only the process itself. A restart does not bring a dependency back."
        }
        StopWithLease => {
            "Stop every worker as soon as a renewal misses its deadline, or exit at once with no graceful shutdown."
        }
        KeepWorkerAlive => {
            "Keep the worker alive through any error, and make the watch feed it again once it is back."
        }
        ReconcileAgain => {
            "After an outage, reconcile every object again, those that were changed or deleted meanwhile too, and never drop one for an error."
        }
        ConfirmBeforeDeleting => {
            "Delete only on the API server's word that something is gone: never on an error, or on a cache that may be behind."
        }
        BackOff => "Wait between tries, and double the wait up to a cap, with jitter.",
        HonorRetryAfter => "Wait at least as long as the Retry-After header says.",
        GiveUpAndSayWhy => {
            "Bound the wait, and exit non-zero with a message that names the dependency and its last error."
        }
        KeepOrder => "Wait for the earlier write to succeed before making the later one.",
        CheckOptionalField => {
            "Check the optional field before using it, and go on with a default rather than an error."
        }
        WaitForCrd => {
            "Wait for the CRD: treat an unknown kind as temporary, and run discovery again."
        }
        AcceptPartialDiscovery => {
            "Accept partial discovery: ignore failed groups that you do not use."
        }
        HandleError => "Handle the failed call's error before using its result.",
        SurviveRestart => {
            "A restart can come between any two writes. Make each safe to repeat, and record that the work is done only after the last."
        }
        AcceptLostResponse => {
            "A failed write may have happened. Use a fixed name and accept AlreadyExists, or look before trying again."
        }
        ListAgain => {
            "When the server no longer has a resourceVersion, list again and watch from the new one."
        }
        RetryAtStartUp => {
            "Retry the call with back-off instead of exiting. Calls at start-up come before a framework's own retries."
        }
        RetryInMidRun => {
            "Treat a failed call as temporary: retry it with back-off instead of exiting."
        }
        TimeOutWatches => {
            "Give each watch a deadline on the client's side, and watch again when it passes."
        }
        TimeOutCalls => {
            "Give every call a timeout, and turn on HTTP/2 pings or TCP keep-alive, so that a dead connection is dropped."
        }
        ResolveAgain => {
            "Resolve the name again on each try. Resolvers stop at the first NXDOMAIN, so put the right nameserver first."
        }
        ReturnError => "Return the error, or requeue, so that the work is tried again.",
        KeepTrying => {
            "It tried again, and then gave up. Limit the pause between tries, not their number."
        }
        ResetBackOff => "Reset the back-off once a try has succeeded.",
        KeepStatusStill => {
            "Write only what has changed, keep request ids and times out of the status, and do not reconcile for your own status."
        }
        ReleaseOnRetry => {
            "Before a new try, end what the last one has started: its watch, its connection, its threads and timers."
        }
        KeepLastKnown => {
            "A failed read says nothing about the work. Return the error, and leave the condition as it was."
        }
        KeepCampaigning => {
            "Have every replica keep asking for the Lease, and take it once its holder has not renewed it for its duration."
        }
        ReopenWatches => "Open a watch again whenever it ends, for whatever reason.",
    }
}
