//! What a report says beside its verdict: the usual fix, the place of a crash, a near miss.

use brownout_verdict::Verdict::{Fail, Inconclusive};

use crate::rig::Rig;
use crate::traffic::errors;

#[test]
fn advice_on_start_up_is_only_for_a_failure_at_start_up() {
    for (is_under_way, said) in
        [(false, "Calls at start-up"), (true, "Treat a failed call as temporary")]
    {
        let mut rig = errors("times: 1, match: {verb: get}", "survives");
        let _watch = is_under_way.then(|| rig.watch("pods"));
        rig.request("get pods");
        rig.exit(1);
        rig.ends_in(Fail, said);
    }
}

#[test]
fn only_a_crash_on_a_missing_value_is_told_to_check_the_error() {
    for (line, said) in [
        ("panic: runtime error: nil pointer dereference", "before using its result"),
        ("panic: the server is unwell", "Calls at start-up"),
    ] {
        let mut rig = errors("times: 1", "noPanic");
        rig.request("get pods");
        rig.say(line);
        rig.ends_in(Fail, said);
    }
}

#[test]
fn a_subject_that_retried_is_not_told_to() {
    for (tries, said) in [(1, "Return the error"), (3, "It tried again, and then gave up")] {
        for expect in ["retries: {atLeast: 5}", "recovers"] {
            let mut rig = errors("for: 10s", expect);
            (0..tries).for_each(|_| _ = rig.request("create pods"));
            rig.at(90.0).ends_in(Fail, said);
        }
    }
}

#[test]
fn there_is_no_hint_without_evidence_for_one() {
    let mut banned = Rig::new("expect: [never: {match: {verb: delete}}]");
    banned.request("delete pods");
    let mut recovered = errors("times: 1", "survives");
    ["get pods"; 2].iter().for_each(|what| _ = recovered.request(what));
    recovered.exit(1);
    for rig in [&mut banned, &mut recovered] {
        assert_eq!(rig.ends_in(Fail, "").hints(), [""; 0]);
    }
}

#[test]
fn a_crash_is_quoted_with_the_first_frame_in_the_subjects_own_code() {
    let trace = "goroutine 7 [running]:\npanic({0x1, 0x2})\n\t/usr/lib/go/src/runtime/panic.go:783 +0x1\n\
        k8s.io/apimachinery/pkg/util/runtime.Must(...)\n\t/m/k8s.io/apimachinery@v0.34.0/runtime.go:9\n\
        example.com/lib.Get(0x0)\n\t/m/example.com/lib@v1.0.0/get.go:3 +0x1\n\
        example.com/op/internal.(*R).Reconcile(0xc0, {0x1, 0x2})\n\t/op/internal/r.go:41 +0x2a\n\
        main.main()\n\t/op/main.go:5 +0x1";
    let site = "in example.com/op/internal.(*R).Reconcile (/op/internal/r.go:41)";
    let in_json = trace.replace('\n', r"\n").replace('\t', r"\t");
    for (output, message, site) in [
        (format!("panic: nil map\n\n{trace}\nexit status 2"), "panic: nil map", site),
        (format!(r#"{{"msg":"Observed a panic","panic":"nil map","stacktrace":"{in_json}"}}"#), "nil map", site),
        ("thread 'main' panicked at src/main.rs:2:5:\nno such key".into(), "src/main.rs:2:5:", "no such key"),
        (
            "Exception in thread \"main\" Oops\n\tat java.util.Map.of(Map.java:1)\n\tat op.Main.run(Main.java:8)".into(),
            "Oops",
            "in op.Main.run (Main.java:8)",
        ),
    ] {
        let mut rig = Rig::new("expect: [noPanic]");
        rig.say(&output);
        let report = rig.ends_in(Fail, "");
        for said in [&report.summary, report.evidence().unwrap().last_words.last().unwrap()] {
            assert!(said.contains(message) && said.ends_with(site), "{said}");
        }
    }
}

#[test]
fn a_rule_that_hit_nothing_shows_its_near_miss_first() {
    for (keys, said) in [
        (
            "trigger: {resource: secret}",
            "get secrets: the trigger never fired, and differs in resource (`secret` for `secrets`)",
        ),
        ("match: {resource: secret}", "get secrets: differs in resource (`secret` for `secrets`)"),
        (
            "trigger: {resource: secrets, code: '404'}",
            "get secrets: the trigger never fired, and differs in code",
        ),
    ] {
        let mut rig = errors(&format!("{keys}, for: 9s"), "survives");
        ["get pods", "get nodes", "get secrets", "get jobs"]
            .iter()
            .for_each(|what| _ = rig.request(what));
        assert_eq!(
            rig.at(20.0).ends_in(Inconclusive, "hit nothing").faults[0].nearest_traffic[0],
            said
        );
    }
}
