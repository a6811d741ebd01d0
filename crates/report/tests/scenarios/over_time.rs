//! Expectations that cover a span of time.

use brownout_journal::LeaseClaim;
use brownout_verdict::Verdict::{Fail, Inconclusive, Pass};

use crate::rig::Rig;
use crate::traffic::errors;

#[test]
fn after_moves_the_moment_from_which_traffic_counts() {
    for (time, never, sees) in [(4.9, Pass, Fail), (5.1, Fail, Pass)] {
        for (kind, verdict) in [("never", never), ("sees", sees)] {
            let expect = format!("{kind}: {{match: {{verb: patch}}, from: f.start, after: 3s}}");
            let mut rig = errors("match: {verb: get}, after: 2s, for: 1s", &expect);
            rig.at(2.0).request("get pods");
            rig.at(time).request("patch pods");
            rig.at(90.0).ends_in(verdict, kind);
        }
    }
    let mut rig = Rig::new("expect: [never: {match: {verb: patch}, after: 30s}]");
    assert_eq!(rig.at(29.0).waiting_for().unwrap(), "the moment that `never` counts from");
}

#[test]
fn at_most_limits_the_count() {
    for (within, times, verdict, said) in [
        ("", &[1.0, 2.0][..], Pass, "2 matching requests, and the limit is 2"),
        ("", &[1.0, 2.0, 80.0], Fail, "list pods at 80.0 s is one more than the limit of 2"),
        (", within: 10s", &[1.0, 2.0, 11.0], Pass, "2 matching requests"),
        (", within: 10s", &[1.0, 2.0, 9.0], Fail, "one more than the limit"),
        ("", &[], Fail, "no matching request"),
    ] {
        let mut rig =
            Rig::new(&format!("expect: [sees: {{match: {{verb: list}}, atMost: 2{within}}}]"));
        times.iter().for_each(|time| _ = rig.at(*time).request("list pods"));
        rig.at(90.0).ends_in(verdict, said);
    }
}

/// Its Lease of 4 s was last renewed at 1 s, by a patch that does not repeat the duration.
fn cut_off(keys: &str) -> Rig {
    let mut rig = errors(&format!("match: {{resource: leases}}, after: 2s{keys}"), "stepsDown");
    for (time, verb, seconds) in
        [(0.0, "create", Some(4)), (1.0, "patch", None), (2.0, "patch", None)]
    {
        let claim = LeaseClaim { holder: Some("me".into()), seconds };
        rig.at(time).request_as(&format!("{verb} leases"), |call| call.lease = Some(claim));
    }
    rig
}

#[test]
fn steps_down_allows_no_write_once_the_lease_has_run_out() {
    for (time, what, verdict, said) in [
        (4.9, "patch pods", Pass, "wrote nothing after its Lease ran out at 5.0 s"),
        (5.5, "patch pods", Fail, "patch pods came at 5.5 s, 0.5 s after its Lease ran out"),
        (5.5, "create events", Pass, "wrote nothing"),
        (5.5, "list pods", Pass, "wrote nothing"),
    ] {
        let mut rig = cut_off("");
        rig.at(time).request(what);
        rig.at(10.0).ends_in(verdict, said);
    }
    let mut rig = cut_off("");
    rig.at(4.0).exit(1);
    rig.ends_in(Pass, "exited at 4.0 s");
    cut_off(", times: 1").at(3.0).ends_in(Inconclusive, "its Lease never ran out");
    Rig::new("expect: [stepsDown]").ends_in(Inconclusive, "held no Lease");
}
