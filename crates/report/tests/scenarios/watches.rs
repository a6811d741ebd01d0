//! Which watches a subject owes, and for how long.

use brownout_journal::{Call, Reply};
use brownout_rules::Flow;
use brownout_verdict::Verdict::{Fail, Inconclusive, Pass};

use crate::rig::{Rig, Setup};

const OUTAGE: &str = "faults: [{target: api, inject: refuse, after: 1s, for: 5s}]";

fn lasting(seconds: u64) -> impl FnOnce(&mut Call) {
    move |call| call.timeout_seconds = Some(seconds)
}

/// At 7 s, after an outage that broke its watches of pods and nodes.
fn after_an_outage() -> Rig {
    let mut rig = Rig::new(OUTAGE);
    let watches = ["pods", "nodes"].map(|resource| rig.watch(resource));
    rig.at(2.0).dial();
    watches.iter().for_each(|watch| watch.end(Reply::failed("connection reset")));
    rig.at(7.0);
    rig
}

#[test]
fn a_watch_that_comes_back_must_stay() {
    for (renews, verdict, said) in
        [(true, Pass, "back at work 1.0 s"), (false, Fail, "came back, but ended at 27.0 s")]
    {
        let mut rig = after_an_outage();
        let _nodes = rig.watch("nodes");
        let pods = rig.watch_as("pods", lasting(20));
        rig.progress();
        assert_eq!(rig.at(26.0).waiting_for().unwrap(), "a short watch to be renewed");
        rig.at(27.0);
        pods.end(Reply::OK);
        assert!(rig.at(60.0).waiting_for().unwrap().contains("watch pods"));
        let _renewed = renews.then(|| rig.watch("pods"));
        rig.at(110.0).ends_in(verdict, said);
    }
}

#[test]
fn a_run_that_ends_between_two_watches_passes() {
    let mut rig = after_an_outage();
    let watches = ["pods", "nodes"].map(|resource| rig.watch(resource));
    rig.at(20.0);
    watches[0].end(Reply::OK);
    rig.ends_in(Pass, "back at work");
}

#[test]
fn a_watch_that_fails_as_soon_as_it_opens_is_not_back() {
    let mut rig = after_an_outage();
    let _nodes = rig.watch("nodes");
    for second in 8..100 {
        let pods = rig.at(second.into()).watch("pods");
        assert!(rig.waiting_for().is_some() || second > 80);
        pods.end(Reply::answer(false, 410));
    }
    rig.ends_in(Fail, "watch pods");
}

#[test]
fn a_watch_that_the_subject_closes_on_purpose_is_not_owed() {
    let mut rig =
        Rig::new("faults: [{target: api, inject: reset, match: {verb: get}, after: 1s, for: 5s}]");
    let _pods = rig.watch("pods");
    let [closed, expiring] = [rig.watch("secrets"), rig.watch_as("jobs", lasting(9))];
    rig.at(2.0).request("get pods");
    drop(closed);
    rig.at(7.0).request("get pods");
    rig.at(9.0);
    expiring.end(Reply::OK);
    rig.at(200.0).ends_in(Pass, "back at work");
}

#[test]
fn a_subject_that_closes_its_last_watch_must_go_on_somehow() {
    for (polls, verdict) in [(true, Pass), (false, Fail)] {
        let mut rig = Rig::new("faults: [{target: api, inject: refuse, for: 5s}]");
        rig.dial();
        let only = rig.at(6.0).watch("pods");
        rig.at(9.0);
        drop(only);
        polls.then(|| rig.at(12.0).request("list pods"));
        rig.at(200.0).ends_in(verdict, "recovers");
    }
}

fn stalled(within: &str) -> (Rig, Flow) {
    let mut rig = Rig::new(&format!(
        "faults: [{{target: api, inject: watchStall, after: 1s, for: 1s, release: never}}]\nexpect: [recovers: {{within: {within}}}]"
    ));
    let watch = rig.watch_as("pods", lasting(290));
    rig.at(1.0);
    assert_eq!(watch.decide(|offer| offer.was_open).len(), 1);
    (rig, watch)
}

#[test]
fn a_client_that_is_slow_by_design_is_called_slow() {
    let (mut rig, _watch) = stalled("2m");
    rig.at(130.0).ends_in(Fail, "it may only be slow, since it asked for a watch of 290.0 s");

    let (mut rig, watch) = stalled("330s");
    rig.at(295.0);
    drop(watch);
    let _renewed = rig.watch("pods");
    rig.at(400.0).ends_in(Pass, "The subject is slow: it took 293.0 s to recover.");

    let (mut rig, watch) = stalled("2m");
    rig.at(30.0);
    drop(watch);
    rig.request("get pods");
    rig.at(130.0).ends_in(Fail, "not open again 120.0 s after the fault ended: watch pods");
}

#[test]
fn lists_again_wants_the_whole_of_the_same_collection() {
    type Adjust = fn(&mut Call);
    let cases: [(&str, Adjust, _); 6] = [
        ("list pods", |_| {}, Pass),
        ("watch pods", |call| call.whole_state = true, Pass),
        ("watch pods", |_| {}, Fail),
        ("list secrets", |_| {}, Fail),
        ("list pods", |call| call.label_selector = Some("a=b".into()), Fail),
        ("list pods", |call| call.whole_state = false, Fail),
    ];
    let profile =
        "faults: [{target: api, inject: watchExpire, after: 1s, times: 1}]\nexpect: [listsAgain]";
    for (next, adjust, verdict) in cases {
        let mut rig = Rig::new(profile);
        let watch = rig.watch("pods");
        rig.at(1.0);
        watch.end(watch.decide(|_| true)[0].reply().with_code(410));
        rig.at(2.0).request_as(next, adjust);
        rig.at(90.0).ends_in(verdict, "listsAgain");
    }
    Rig::new("expect: [listsAgain]").ends_in(Inconclusive, "no watch expired");
}

#[test]
fn only_the_subject_must_have_as_many_watches_as_before() {
    for (indirect, verdict, said) in [(true, Pass, "back at work"), (false, Fail, "not open again")]
    {
        let mut rig = Setup { indirect, ..Setup::default() }.start(OUTAGE);
        let watches = ["pods", "pods"].map(|resource| rig.watch(resource));
        rig.at(2.0).dial();
        watches.iter().for_each(|watch| watch.end(Reply::failed("connection reset")));
        let _one = rig.at(7.0).watch("pods");
        rig.at(110.0).ends_in(verdict, said);
    }
}
