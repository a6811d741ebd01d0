//! Subjects that cannot work whatever the faults do, and real servers that fail by themselves.

use brownout_journal::{Call, Event, Exit, Rejection, Reply};
use brownout_verdict::Verdict::{Fail, Inconclusive, Pass};

use crate::rig::Rig;
use crate::traffic::errors;

const QUIET: &str = "expect: [survives]";
const LATE_FAULT: &str = "faults: [{target: api, inject: reset, after: 60s, for: 1s}]";

fn rejection(code: u16, rejection: Option<Rejection>) -> Reply {
    Reply { rejection, ..Reply::answer(false, code).with_detail("the server's words") }
}

fn forbidden() -> Reply {
    rejection(403, Some(Rejection::MissingPermission))
}

fn turned_down(rig: &mut Rig, what: &str, reply: &Reply, times: u32) {
    (0..times).for_each(|second| rig.at(second.into()).open(what).end(reply.clone()));
}

#[test]
fn a_missing_permission_or_crd_ends_the_run_with_one_line() {
    let unknown = rejection(404, Some(Rejection::UnknownResource));
    for (what, reply, said) in [
        (
            "list pods",
            forbidden(),
            "lacks the permission `list` on `pods`: the server says 403 the server's words",
        ),
        ("create pods", forbidden(), "lacks the permission `create` on `pods`"),
        ("list widgets", unknown, "the cluster has no CRD for `widgets`"),
    ] {
        let mut rig = Rig::new(LATE_FAULT);
        turned_down(&mut rig, what, &reply, 9);
        assert_eq!(rig.waiting_for(), None);
        let report = rig.ends_in(Inconclusive, said);
        assert!(report.subject_broken);
        assert_eq!(report.to_text(|_, word| word).lines().count(), 2);
    }
}

#[test]
fn writes_that_the_server_keeps_rejecting_keep_a_run_from_passing() {
    for (has_worked, said) in [(false, "never got to work"), (true, "cannot do all of its work")] {
        let mut rig = Rig::new(QUIET);
        has_worked.then(|| rig.request("update widgets"));
        turned_down(&mut rig, "create pods", &rejection(422, None), 4);
        let said =
            format!("{said}: the server keeps rejecting create pods: 422 the server's words");
        assert!(!rig.ends_in(Inconclusive, &said).subject_broken);
    }
}

#[test]
fn ordinary_rejections_are_no_hindrance() {
    let unknown = rejection(404, Some(Rejection::UnknownResource));
    for (what, reply, times, then) in [
        ("list nodes", forbidden(), 1, "list pods"),
        ("create events", forbidden(), 9, "list pods"),
        ("delete pods", rejection(404, None), 9, "list pods"),
        ("get pods", rejection(404, None), 9, "list pods"),
        ("update pods", rejection(409, None), 9, "list pods"),
        ("patch pods", rejection(404, None), 4, "create pods"),
        ("list widgets", unknown.clone(), 4, "list widgets"),
        ("list servicemonitors", unknown, 9, "create pods"),
    ] {
        let mut rig = Rig::new(QUIET);
        turned_down(&mut rig, what, &reply, times);
        rig.request(then);
        rig.ends_in(Pass, "");
    }
}

#[test]
fn a_subject_that_never_wins_its_lease_is_not_judged() {
    let named = |call: &mut Call| {
        call.namespace = Some("ops".into());
        call.name = Some("lead".into());
    };
    for (wins, verdict, said) in [
        (
            false,
            Inconclusive,
            "never got to work: it never won the Lease ops/lead: another holds it",
        ),
        (true, Fail, "no request to `api` succeeded"),
    ] {
        let mut rig = errors("times: 1", "recovers");
        (0..5).for_each(|second| _ = rig.at(second.into()).request_as("get leases", named));
        wins.then(|| rig.request_as("update leases", named));
        rig.at(90.0).ends_in(verdict, said);
    }
}

#[test]
fn an_exit_before_any_hit_is_told_by_its_most_telling_line() {
    for (output, said) in [
        (
            "starting\nlisten tcp :8080: bind: address already in use\nerror: stopped\nbye",
            "already in use",
        ),
        (
            "WATCH_NAMESPACE must be set\nUsage:\n  -x  fails on an error",
            "WATCH_NAMESPACE must be set",
        ),
        (
            "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\nKeyError: 'TOKEN'",
            "KeyError: 'TOKEN'",
        ),
        (
            "panic: no CRD\n\ngoroutine 1 [running]:\nmain.main()\n\t/src/main.go:9 +0x1",
            "panic: no CRD",
        ),
    ] {
        let mut rig = Rig::new(LATE_FAULT);
        rig.say(output);
        rig.exit(1);
        assert_eq!(rig.judge().suspicious_death(), None);
        let report = rig.ends_in(Inconclusive, "exited with code 1 before any fault hit it: ");
        assert!(report.subject_broken && report.summary.ends_with(said), "{}", report.summary);
    }
    let mut rig = Rig::new(&format!("{LATE_FAULT}\nsteps: [{{run: c, after: 1s}}]"));
    rig.at(2.0).exit(1);
    rig.ends_in(Fail, "exited with code 1");
}

#[test]
fn an_exit_after_an_outage_is_checked_against_a_start_with_no_faults() {
    for (last_call, is_suspicious) in [("get namespaces", true), ("create pods", false)] {
        let mut rig = errors("times: 1", "survives");
        ["get namespaces", last_call].iter().for_each(|what| _ = rig.request(what));
        rig.exit(1);
        assert_eq!(rig.judge().suspicious_death().is_some(), is_suspicious);
    }
    let mut rig = errors("times: 1", "survives");
    rig.request("get namespaces");
    rig.exit(1);
    rig.engine.record(Event::Control {
        run: rig.run,
        exit: Some(Exit { code: Some(1), signal: None }),
        last_words: vec!["no matches for kind Widget".into(), "stopping".into()],
    });
    rig.ends_in(Inconclusive, "with no faults too: no matches for kind Widget");
}

#[test]
fn a_frozen_server_is_not_the_subjects_fault() {
    for exits in [true, false] {
        for (is_frozen, verdict) in [(true, Inconclusive), (false, Fail)] {
            let mut rig = errors("times: 1", "survives, recovers");
            rig.request("list pods");
            for start in [1.0, 6.0] {
                let renewal = rig.at(start).open("update leases");
                (!is_frozen).then(|| renewal.end(Reply::answer(true, 200)));
                rig.at(start + 5.0);
            }
            exits.then(|| rig.exit(1));
            let said = if is_frozen { "has stopped answering by itself" } else { "" };
            rig.at(90.0).ends_in(verdict, said);
        }
    }
}
