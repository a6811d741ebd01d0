//! Verdicts on traffic.

use brownout_journal::{Event, Reply};
use brownout_verdict::Verdict::{Fail, Inconclusive, Pass};

use crate::rig::{Rig, Setup};

pub fn errors(keys: &str, expect: &str) -> Rig {
    Rig::new(&format!(
        "faults: [{{name: f, target: api, inject: {{status: {{code: 500}}}}, {keys}}}]\nexpect: [{expect}]"
    ))
}

#[test]
fn recovers_needs_real_work_in_time() {
    for (what, time, verdict) in [
        ("list pods", 84.0, Pass),
        ("list pods", 86.0, Fail),
        ("update leases", 11.0, Fail),
        ("create events", 11.0, Fail),
    ] {
        let mut rig = errors("for: 10s", "recovers");
        rig.request("list pods");
        rig.at(time).request(what);
        rig.at(90.0).ends_in(verdict, "recovers");
    }
}

#[test]
fn recovers_takes_not_found_for_an_answer_but_not_forbidden() {
    for (code, verdict) in [(404, Pass), (403, Fail)] {
        let mut rig = errors("times: 1", "recovers");
        rig.request("get pods");
        rig.at(1.0).open("get pods").end(Reply::answer(false, code));
        rig.at(90.0).ends_in(verdict, "recovers");
    }
}

#[test]
fn recovers_needs_every_watch_back() {
    for (reopened, verdict, said) in [
        (&["pods", "nodes", "nodes"][..], Pass, "3 watches open again"),
        (&["pods", "nodes"], Fail, "watch nodes"),
    ] {
        let mut rig = Rig::new("faults: [{target: api, inject: refuse, after: 1s, for: 5s}]");
        let watches = ["pods", "nodes", "nodes"].map(|resource| rig.watch(resource));
        rig.at(2.0).dial();
        watches.iter().for_each(|watch| watch.end(Reply::failed("connection reset")));
        rig.at(7.0);
        let _open: Vec<_> = reopened.iter().map(|resource| rig.watch(resource)).collect();
        rig.at(90.0).ends_in(verdict, said);
    }
}

#[test]
fn a_watch_that_stays_dead_is_not_open() {
    for (release, verdict) in [("onEnd", Pass), ("never", Fail)] {
        let mut rig = Rig::new(&format!(
            "faults: [{{target: api, inject: watchStall, after: 1s, for: 5s, release: {release}}}]"
        ));
        let watch = rig.watch("pods");
        rig.at(1.0);
        assert_eq!(watch.decide(|offer| offer.was_open).len(), 1);
        rig.at(7.0).request("get pods");
        rig.at(90.0).ends_in(verdict, "recovers");
    }
}

#[test]
fn an_idle_subject_that_lost_nothing_is_not_accused() {
    let slow = "faults: [{target: api, inject: {latency: {delay: 1s}}, for: 5s}]";
    let mut rig = Rig::new(slow);
    rig.request("list pods");
    let _watch = rig.watch("pods");
    rig.at(90.0).ends_in(Pass, "its watches are open");

    let mut rig = Rig::new(slow);
    rig.request("list pods");
    rig.at(90.0).ends_in(Inconclusive, "sent no request");

    let mut rig = Setup { job: true, ..Setup::default() }.start(slow);
    rig.request("list pods");
    rig.exit(0);
    rig.ends_in(Pass, "the job finished");

    let mut rig = errors("match: {verb: create}, for: 5s", "recovers");
    let _watch = rig.watch("pods");
    rig.request("create pods");
    rig.at(90.0).ends_in(Fail, "no request to `api` succeeded");
}

#[test]
fn a_server_that_is_really_down_is_not_the_subjects_fault() {
    let mut rig = errors("for: 1s", "recovers");
    let upstream = rig.open("get pods").call().upstream.clone();
    rig.request("get pods");
    rig.target.record(Event::Upstream { target: "api".into(), upstream, reachable: false });
    rig.at(90.0).ends_in(Inconclusive, "is down by itself");
}

#[test]
fn a_short_real_outage_may_still_explain_a_late_recovery() {
    let mut rig = errors("for: 1s", "recovers");
    let upstream = rig.open("get pods").call().upstream.clone();
    rig.request("get pods");
    for (at, reachable) in [(2.0, false), (4.0, true)] {
        let upstream = upstream.clone();
        rig.at(at).target.record(Event::Upstream { target: "api".into(), upstream, reachable });
    }
    rig.at(90.0).ends_in(Inconclusive, "had just been down by itself");
}

#[test]
fn retries_wants_the_same_call_again() {
    for (next, verdict) in [("create pods", Pass), ("create nodes", Fail), ("get pods", Fail)] {
        let mut rig = errors("times: 1", "retries");
        rig.request("create pods");
        rig.at(1.0).request(next);
        rig.at(90.0).ends_in(verdict, "retries");
    }
    for (tries, verdict, said) in [(4, Pass, "tried again"), (3, Fail, "only 2 of 3 times")] {
        let mut rig = errors("for: 200s", "retries: {atLeast: 3}");
        (0..tries).for_each(|_| _ = rig.request("get pods"));
        rig.at(90.0).ends_in(verdict, said);
    }
}

#[test]
fn one_recovery_does_not_excuse_giving_up_the_next_time() {
    let mut rig = errors("for: 1s, every: 5s, repeat: 2", "retries");
    [0.0, 2.0, 5.0].into_iter().for_each(|time| _ = rig.at(time).request("get pods"));
    rig.at(90.0).ends_in(Fail, "failed at 5.0 s");
}

#[test]
fn a_call_that_began_before_the_failure_is_no_repeat() {
    let mut rig = errors("times: 1", "retries");
    let _earlier = rig.open("get pods");
    rig.request("get pods");
    rig.at(90.0).ends_in(Fail, "was not tried again");
}

#[test]
fn backs_off_measures_the_rate_after_the_grace() {
    let repeat = |gap: fn(u32) -> f64, length: u32| {
        let mut rig = errors(&format!("for: {length}s"), "backsOff: {maxRate: 2}");
        let times = (0..).scan(0.0, |time, nth| Some(std::mem::replace(time, *time + gap(nth))));
        times
            .take_while(|time| *time < length.into())
            .for_each(|time| _ = rig.at(time).request("get pods"));
        rig.at(30.0);
        rig
    };
    repeat(|nth| 0.005 * 2f64.powi(nth as i32), 20).ends_in(Pass, "the limit is 2");
    repeat(|_| 0.55, 20).ends_in(Pass, "the limit is 2");
    repeat(|_| 0.4, 20).ends_in(Fail, "repeated 2.5 times a second");
    repeat(|_| 0.01, 1).ends_in(Inconclusive, "a rate needs a fault that lasts 4.0 s");
}

#[test]
fn a_loop_of_refused_dials_fails_backs_off() {
    let mut rig = Rig::new("faults: [{target: api, inject: refuse, for: 9s}]\nexpect: [backsOff]");
    (0..200).for_each(|nth| rig.at(f64::from(nth) * 0.02).dial());
    rig.ends_in(Fail, "dial api was repeated");
}

#[test]
fn honors_retry_after_compares_with_what_was_told() {
    let profile = "faults: [{target: api, inject: {status: {code: 429, retryAfter: 2s}}, times: 1}]\nexpect: [honorsRetryAfter]";
    for (time, verdict, said) in
        [(2.0, Pass, "absorbed by client-go"), (1.9, Fail, "came back after 1900 ms")]
    {
        let mut rig = Rig::new(profile);
        rig.request("get pods");
        rig.at(time).request("get pods");
        rig.ends_in(verdict, said);
    }
    let mut rig = errors("times: 1", "honorsRetryAfter");
    ["get pods"; 2].iter().for_each(|what| _ = rig.request(what));
    assert_eq!(rig.ends_in(Inconclusive, "no response carried Retry-After").notes, [""; 0]);
}

#[test]
fn sees_leaves_out_start_up_traffic_and_the_faulted_request() {
    for (repeated, verdict) in [(true, Pass), (false, Fail)] {
        let mut rig = errors("skip: 1, times: 1", "sees: {match: {verb: list}, within: 5s}");
        (0..2 + u8::from(repeated)).for_each(|_| _ = rig.request("list pods"));
        rig.at(6.0).request("list pods");
        rig.ends_in(verdict, "sees");
    }
    let mut rig = errors("for: 5s", "sees: {match: {verb: get, outcome: ok}, from: f.end}");
    rig.request("get pods");
    rig.at(6.0).request("get pods");
    rig.ends_in(Pass, "get pods at 6.0 s");
}

#[test]
fn never_holds_until_what_it_waits_for() {
    for (order, verdict) in
        [(["create nodes", "create pods"], Pass), (["create pods", "create nodes"], Fail)]
    {
        let mut rig = Rig::new(
            "expect: [never: {match: {resource: pods}, before: {resource: nodes, outcome: ok}}]",
        );
        order.iter().for_each(|what| _ = rig.request(what));
        rig.ends_in(verdict, "never");
    }
}
