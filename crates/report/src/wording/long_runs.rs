//! The expectations of long runs and of replicas, and the records that they rest on.

use brownout_base::count;
use brownout_journal::{ClockUse, ReplicaChange, Sighting};
use brownout_verdict::checks::no_leaks::Gauge;
use brownout_verdict::checks::{always, fails_over, no_leaks, rests, steady};

use super::led_by;

pub(super) fn rests(reason: &rests::Reason) -> String {
    use rests::Reason::*;
    match reason {
        AwaitsPause => "a run of writes to end".into(),
        NoLoop { limit, hot_anyway } => {
            let anyway = (*hot_anyway > 0).then(|| {
                format!("{} with no fault too", count(*hot_anyway, "that is", "that are"))
            });
            format!(
                "no object was written to more than {limit} times a second for long{}",
                led_by(", but for ", anyway)
            )
        }
        Loops { call, at, rate, limit } => {
            format!("{call} was made {rate:.1} times a second until {at}, and the limit is {limit}")
        }
    }
}

pub(super) fn no_leaks(reason: &no_leaks::Reason) -> String {
    use no_leaks::Reason::*;
    let name = |gauge: &Gauge| match gauge {
        Gauge::Watches => "surplus watches",
        Gauge::Sockets => "sockets",
        Gauge::Threads => "threads",
        Gauge::Goroutines => "goroutines",
        Gauge::Memory => "memory",
    };
    match reason {
        AwaitsRounds => "the last round".into(),
        TooFewRounds { rounds, least } => {
            format!(
                "a trend needs readings from {least} rounds that hit one life of the subject, which had {rounds}; give a rule `every` and `repeat`, or raise them"
            )
        }
        Level { rounds, gauges } => format!(
            "no growth over {rounds} rounds in {}",
            Vec::from_iter(gauges.iter().map(name)).join(", ")
        ),
        Grows { gauge: Gauge::Memory, from, to, rounds } => {
            format!(
                "its memory grew steadily from {} MiB to {} MiB over {rounds} rounds",
                from >> 20,
                to >> 20
            )
        }
        Grows { gauge, from, to, rounds } => {
            format!("its {} grew steadily from {from} to {to} over {rounds} rounds", name(gauge))
        }
    }
}

pub(super) fn steady(reason: &steady::Reason) -> String {
    use steady::Reason::*;
    match reason {
        NoHealthyWork => "no work was seen to be Ready, Available or not Degraded".into(),
        AwaitsHealth { object } => format!("{object} to be healthy again"),
        Healthy { lapses: 0 } => "healthy work stayed healthy".into(),
        Healthy { lapses } => format!(
            "the work is healthy again, after {} in an outage",
            count(*lapses, "lapse", "lapses")
        ),
        Flipped { object, quote, at, read } => {
            format!("{object} turned {quote} at {at}, for one failed {read}")
        }
        StaysBad { object, quote, within } => {
            format!("{object} was still {quote} {within} after the faults")
        }
    }
}

pub(super) fn always(reason: &always::Reason) -> String {
    use always::Reason::*;
    match reason {
        NeverEvaluated => {
            "it was never evaluated: that needs `brownout run`, with a local cluster or with --work"
                .into()
        }
        Unevaluated(why) => format!("it cannot be evaluated: {why}"),
        Held { times } => format!("true in all {}", count(*times, "state", "states")),
        Broken { at, write } => format!("false at {at}{}", led_by(", after ", write.as_ref())),
    }
}

pub(super) fn fails_over(reason: &fails_over::Reason) -> String {
    use fails_over::Reason::*;
    match reason {
        OneReplica => {
            "there was only one replica; `brownout run --replicas 2` starts another".into()
        }
        NoLease => "no replica won a Lease; turn the subject's leader election on".into(),
        LeaderUntroubled => "no fault or step reached the leader".into(),
        LeaderStayed => {
            "the leader was back before its Lease ran out; make the fault longer than the Lease"
                .into()
        }
        AwaitsSuccessor => "another replica to win the Lease".into(),
        AwaitsWork { replica } => format!("replica {replica} to do some work"),
        TookOver { replica, after, has_worked } => {
            format!(
                "replica {replica} won the Lease after {after}{}",
                if *has_worked { ", and did the work" } else { "" }
            )
        }
        NoSuccessor { within } => format!("no other replica won the Lease within {within}"),
    }
}

pub(super) fn replica(number: u8, change: ReplicaChange) -> String {
    match change {
        ReplicaChange::Started => format!("replica {number} started"),
        ReplicaChange::Stopping => format!("stopping replica {number}"),
        ReplicaChange::Exited { exit } => format!("replica {number} {exit}"),
        ReplicaChange::Frozen => format!("replica {number} frozen"),
        ReplicaChange::Thawed => format!("replica {number} thawed"),
    }
}

pub(super) fn sighting(what: &Sighting) -> String {
    match what {
        Sighting::Healthy { object, condition } => format!("{condition} of {object} is good"),
        Sighting::Unhealthy { object, quote, .. } => format!("{object} turned {quote}"),
        Sighting::Evaluated { holds, .. } => format!("the expression of `always` is {holds}"),
        Sighting::Unevaluated { reason, .. } => format!("`always` cannot be evaluated: {reason}"),
    }
}

pub fn clock(what: &ClockUse) -> String {
    match what {
        ClockUse::Fast { real_seconds } => {
            format!("Times are on the fast clock. The run took {real_seconds:.1} s of real time.")
        }
        ClockUse::Real { reason } => format!("The run was in real time, since {reason}."),
        ClockUse::Superseded => "The run is made again.".into(),
        ClockUse::Unconfirmed { reason } => format!("With no faults, on the same clock: {reason}"),
    }
}
