//! Which calls repeat each other, and how long a repeat may take.

use brownout_journal::{Call, Kind, Reply};
use brownout_profiles::Protocol;
use brownout_verdict::Verdict::{Fail, Pass};

use crate::rig::{Rig, Setup};
use crate::traffic::errors;

#[test]
fn a_create_with_another_prefix_is_no_repeat() {
    for (next, verdict) in [("first-", Pass), ("second-", Fail)] {
        let mut rig = errors("times: 1", "retries");
        for prefix in ["first-", next] {
            rig.request_as("create pods", |call| call.generate_name = Some(prefix.into()));
        }
        rig.at(90.0).ends_in(verdict, "retries");
    }
}

#[test]
fn a_list_with_another_selector_is_no_early_repeat() {
    for (next, verdict) in [("app=b", Pass), ("app=a", Fail)] {
        let mut rig = Rig::new(
            "faults: [{target: api, inject: {status: {code: 429, retryAfter: 2s}}, for: 1s}]\nexpect: [honorsRetryAfter]",
        );
        for selector in ["app=a", next] {
            rig.request_as("list pods", |call| call.label_selector = Some(selector.into()));
        }
        rig.at(5.0).ends_in(verdict, "honorsRetryAfter");
    }
}

#[test]
fn one_early_repeat_is_forgiven_to_a_client_that_had_been_waiting() {
    for (times, verdict) in [([0.0, 2.0, 2.5, 4.5], Pass), ([0.0, 2.0, 2.5, 3.0], Fail)] {
        let mut rig = Rig::new(
            "faults: [{target: api, inject: {status: {code: 429, retryAfter: 2s}}, for: 4s}]\nexpect: [honorsRetryAfter]",
        );
        times.into_iter().for_each(|time| _ = rig.at(time).request("get pods"));
        rig.at(5.0).ends_in(verdict, "honorsRetryAfter");
    }
}

#[test]
fn until_success_fails_a_subject_that_runs_out_of_tries() {
    for (tries, verdict, said) in
        [(12, Pass, "tried again"), (5, Fail, "after 4 repeats was not tried again")]
    {
        let mut rig = errors("for: 10s", "retries: {untilSuccess: true}");
        (0..tries).for_each(|second| _ = rig.at(second.into()).request("update pods"));
        rig.at(100.0).ends_in(verdict, said);
    }
}

/// As controller-runtime's queue does, through 170 s of errors. The next try is due at 328 s.
fn backed_off(expect: &str) -> Rig {
    let mut rig = errors("for: 170s", expect);
    (0..=15).for_each(|nth| _ = rig.at(0.005 * f64::from((1 << nth) - 1)).request("update pods"));
    rig
}

#[test]
fn the_default_time_outlasts_a_back_off_that_is_seen_to_be_longer() {
    for expect in ["recovers", "retries: {untilSuccess: true}", "sees: {match: {outcome: ok}}"] {
        let mut rig = backed_off(expect);
        rig.at(328.0).request("update pods");
        rig.ends_in(Pass, "");
        backed_off(expect).at(340.0).ends_in(Fail, "");
    }
    backed_off("recovers: {within: 30s}").at(210.0).ends_in(Fail, "it is slow: its pauses double");
}

#[test]
fn a_lookup_that_got_an_address_owes_none_of_its_queries() {
    for (queries, verdict) in [
        (&["AAAA db.test !", "A db.test"][..], Pass),
        (&["A db.test", "AAAA db.test !"], Pass),
        (&["A db.ns.svc.local !", "AAAA db.ns.svc.local !", "A db.svc.local"], Pass),
        (&["A db.test !", "AAAA db.test empty"], Fail),
        (&["A api.one.test !", "A api.two.test"], Fail),
        (&["A db.test", "AAAA db.test", "A db.test !", "AAAA db.test !"], Fail),
        (&["SRV db.test !", "A db.test"], Fail),
    ] {
        for expect in ["recovers", "retries"] {
            let mut rig =
                Setup { protocol: Some(Protocol::Dns), ..Setup::default() }.start(&format!(
                    "faults: [{{target: api, inject: servfail, for: 5s}}]\nexpect: [{expect}]"
                ));
            for query in queries {
                let words: Vec<_> = query.split(' ').collect();
                let mut call = Call::on_loopback(Kind::Query, "api", Protocol::Dns);
                call.record_type = Some(words[0].into());
                call.name = Some(words[1].into());
                let flow = rig.target.open(call);
                flow.end(match words.get(2) {
                    Some(&"!") => flow.decide(|_| true)[0].reply().with_code("SERVFAIL"),
                    fate => Reply { no_records: fate.is_some(), ..Reply::answer(true, "NOERROR") },
                });
            }
            rig.at(90.0).ends_in(verdict, expect);
        }
    }
}
