//! The durations and counts that decide verdicts. Each run records its own: add to them, never rename.

use std::time::Duration;

use brownout_profiles::TimeSpan;
use brownout_profiles::expectations::DEFAULT_WITHIN;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default = "Tolerances::released")]
pub struct Tolerances {
    /// For an expectation that sets none.
    pub within: TimeSpan,
    /// For a `backsOff` that sets none, in repeats a second.
    pub max_rate: f64,
    /// For a `backsOff` that sets none.
    pub grace: TimeSpan,
    /// A rate is taken over this long, so that a short burst alone does not fail.
    pub rate_sample: TimeSpan,
    /// A back-off with shorter pauses than this is well inside `within`.
    pub long_pause: TimeSpan,
    /// A back-off still grows if a pause is this much of the one before.
    pub growing_pause_percent: u32,
    /// controller-runtime's queue waits no longer.
    pub longest_pause: TimeSpan,
    /// What a long pause may take beyond twice the last one.
    pub pause_jitter: TimeSpan,
    /// glibc and Go try a DNS query twice, for 5 s each.
    pub longest_lookup: TimeSpan,
    /// A watch that fails sooner than this after it opened was never back.
    pub steady_watch: TimeSpan,
    /// What a client may take between the end of one watch and the next.
    pub watch_renewal: TimeSpan,
    /// How long a subject that outlives its Lease is watched for writes.
    pub after_lease: TimeSpan,
    /// So many, and no other failure, show that an exit was for a lost Lease.
    pub failed_renewals: usize,
    /// So many calls about a Lease, and no win, show that another holds it.
    pub election_tries: usize,
    /// A server that answers nothing for this long while it is asked has frozen.
    pub server_silence: TimeSpan,
    /// One request alone may be slow for a reason of its own, such as a webhook.
    pub unanswered_requests: usize,
    /// A client that gives up sooner was not waiting in earnest.
    pub earnest_wait: TimeSpan,
    /// By then Brownout's own probe has said whether the server answers.
    pub probe_time: TimeSpan,
    /// How long after a real outage a subject may still die of it, by a lost Lease for one.
    pub outage_aftermath: TimeSpan,
    /// So many refusals of one kind are many.
    pub many_refusals: usize,
    /// Many refusals within this time may be one attempt at start-up.
    pub many_refusals_burst: TimeSpan,
    /// The same, for fewer.
    pub few_refusals_burst: TimeSpan,
    /// controller-runtime looks for a missing CRD every 10 s.
    pub second_look: TimeSpan,
    /// A program that is younger at its first hit may be a passing command of a script.
    pub settled_in: TimeSpan,
    /// A fatal Python traceback may be followed by a long message, and warnings at exit.
    pub lines_after_traceback: usize,
    /// For a `rests` that sets none, in writes a second to one object. It is half of the rate to which client-go holds a loop.
    pub max_write_rate: f64,
    /// A loop is hot once it has kept that rate for this long.
    pub hot_loop: TimeSpan,
    /// A condition that turns bad this soon after a failed read does so for that read.
    pub flip: TimeSpan,
    /// Fewer show no trend.
    pub least_rounds: usize,
    /// client-go forgets its back-off after two minutes with no error.
    pub back_off_memory: TimeSpan,
    /// What a late recovery may take beyond three times an early one.
    pub slowdown: TimeSpan,
}

/// What a new run records. This is the place to change one.
impl Default for Tolerances {
    fn default() -> Self {
        Self { within: DEFAULT_WITHIN, ..Self::released() }
    }
}

impl Tolerances {
    /// What stands in for those that a journal lacks. A change here would change old verdicts.
    pub fn released() -> Self {
        let secs = |seconds| TimeSpan(Duration::from_secs(seconds));
        Self {
            within: secs(75),
            max_rate: 10.0,
            grace: secs(2),
            rate_sample: secs(2),
            long_pause: secs(20),
            growing_pause_percent: 150,
            longest_pause: secs(1000),
            pause_jitter: secs(10),
            longest_lookup: secs(10),
            steady_watch: secs(1),
            watch_renewal: secs(2),
            after_lease: secs(3),
            failed_renewals: 2,
            election_tries: 2,
            server_silence: secs(3),
            unanswered_requests: 2,
            earnest_wait: secs(1),
            probe_time: secs(8),
            outage_aftermath: secs(15),
            many_refusals: 3,
            many_refusals_burst: secs(1),
            few_refusals_burst: secs(5),
            second_look: secs(12),
            settled_in: TimeSpan(Duration::from_millis(500)),
            lines_after_traceback: 12,
            max_write_rate: 2.5,
            hot_loop: secs(4),
            flip: secs(3),
            least_rounds: 8,
            back_off_memory: secs(150),
            slowdown: secs(10),
        }
    }
}
