//! Verdicts on the subject's life, and the rules that keep any verdict from flattering.

use brownout_journal::{EndReason, Event, Exit, Task};
use brownout_verdict::Verdict::{Fail, Inconclusive, Pass};

use crate::rig::{Rig, Setup};

const OUTAGE: &str = "faults: [{name: outage, target: api, inject: refuse, for: 10s}]\n";

fn recovered(setup: Setup) -> Rig {
    let mut rig = setup.start(OUTAGE);
    rig.dial();
    rig.at(11.0).request("list pods");
    rig
}

#[test]
fn a_run_lasts_until_all_is_decided_and_has_settled() {
    let mut rig = Rig::new(OUTAGE);
    rig.dial();
    let waits = |rig: &mut Rig, time| rig.at(time).waiting_for();
    assert_eq!(waits(&mut rig, 9.0).unwrap(), "`outage` to end");
    assert_eq!(waits(&mut rig, 30.0).unwrap(), "a request to `api` to succeed");
    rig.request("list pods");
    assert_eq!([30.0, 39.9, 40.0].map(|time| waits(&mut rig, time).is_some()), [true, true, false]);
    assert_eq!(rig.ends_in(Pass, "back at work 20.0 s after").faults[0].hits, Some(1));
}

#[test]
fn a_fail_names_the_moment_the_fault_the_requests_and_the_last_words() {
    let mut rig = Rig::new(OUTAGE);
    rig.at(2.0).dial();
    rig.say("cannot connect \x1b[2J");
    rig.exit(1);
    assert_eq!(rig.waiting_for(), None);
    let evidence =
        rig.ends_in(Fail, "cannot connect \\u{1b}[2J").expectations.remove(0).evidence.unwrap();
    assert_eq!((evidence.at_seconds, evidence.active_faults), (2.0, vec!["outage".into()]));
    assert_eq!(evidence.last_requests, ["2.0 s  dial api: refused (injected)"]);
}

#[test]
fn any_exit_or_restart_fails_survives_unless_it_was_asked_for() {
    let mut rig = recovered(Setup::default());
    rig.exit(0);
    rig.ends_in(Fail, "pass --job");

    for (asked, verdict) in [(true, Pass), (false, Fail)] {
        let mut rig = recovered(Setup::default());
        if asked {
            rig.engine.record(Event::SubjectStopping { run: rig.run });
            rig.exit(143);
        }
        rig.engine.record(Event::SubjectStarted { run: rig.run, output: true });
        rig.ends_in(verdict, "survives");
    }
}

#[test]
fn a_job_must_exit_zero_in_time() {
    let mut rig = recovered(Setup { job: true, ..Setup::default() });
    rig.exit(0);
    rig.ends_in(Pass, "succeeds");
    let mut rig = Rig::new(&format!("{OUTAGE}expect: [succeeds: {{within: 5s}}]"));
    rig.at(6.0).exit(0);
    rig.ends_in(Fail, "still running after 5.0 s");
}

#[test]
fn fails_needs_the_code_the_time_and_the_cause() {
    for (time, line, code, verdict, said) in [
        (1.0, "the api is down", 1, Pass, "exited with code 1"),
        (1.0, "error", 1, Fail, "no line of its output matches"),
        (1.0, "the api is down", 0, Fail, "reported no failure"),
        (6.0, "the api is down", 1, Fail, "still running"),
    ] {
        let mut rig = Rig::new(&format!("{OUTAGE}expect: [fails: {{within: 5s, output: api}}]"));
        rig.dial();
        rig.at(time).say(line);
        rig.exit(code);
        rig.ends_in(verdict, said);
    }
}

#[test]
fn a_rule_that_hit_nothing_is_inconclusive_and_shows_the_nearest_traffic() {
    let profile = "faults: [{target: api, inject: reset, match: {verb: create, resource: pods}, after: 1s, for: 1s}]";
    let mut rig = Rig::new(profile);
    ["list nodes", "create pods", "get pods"].iter().for_each(|what| _ = rig.request(what));
    let report = rig.at(3.0).ends_in(Inconclusive, "hit nothing");
    let expected = [
        "create pods: matches, but came at 0.0 s, while the rule was not active",
        "get pods: differs in verb",
        "list nodes: differs in verb and resource",
    ];
    assert_eq!(report.faults[0].nearest_traffic, expected);

    let mut rig = Rig::new(&profile.replace("for:", "optional: true, for:"));
    rig.at(3.0).request("get pods");
    rig.ends_in(Pass, "0 hits");
}

#[test]
fn fail_outranks_inconclusive() {
    let mut rig = Rig::new(&OUTAGE.replace("}]", "}, {target: api, inject: reset, for: 1s}]"));
    rig.dial();
    rig.exit(1);
    assert_eq!(rig.ends_in(Fail, "").faults[1].hits, Some(0));
}

#[test]
fn unobserved_dials_are_null_and_may_still_pass() {
    let report = recovered(Setup { blind: true, ..Setup::default() })
        .ends_in(Pass, "Dials were not observed");
    assert!(serde_json::to_value(report).unwrap()["faults"][0].get("hits").unwrap().is_null());
    for expectation in ["retries", "backsOff"] {
        let mut rig = Setup { blind: true, ..Setup::default() }
            .start(&format!("{OUTAGE}expect: [{expectation}]"));
        rig.at(11.0).request("list pods");
        rig.ends_in(Inconclusive, "CAP_NET_RAW");
    }
}

#[test]
fn missing_evidence_is_never_a_pass() {
    recovered(Setup { no_subject: true, ..Setup::default() })
        .ends_in(Inconclusive, "no subject to watch");
    assert_eq!(recovered(Setup::default()).end(EndReason::Interrupted).verdict, Inconclusive);
    assert_eq!(recovered(Setup::default()).report().verdict, Inconclusive);
    let mut rig = recovered(Setup::default());
    rig.target.gap("the disk is full");
    rig.ends_in(Inconclusive, "the disk is full");

    let mut rig = Rig::new(&format!("{OUTAGE}expect: [survives]"));
    rig.dial();
    assert!(
        rig.at(5.0).end(EndReason::Timeout).summary.contains("had not ended when time ran out")
    );
}

#[test]
fn a_flood_that_outruns_the_journal_leaves_a_gap() {
    let rig = Rig::new(OUTAGE);
    (0..300_000).for_each(|_| rig.say("x"));
    rig.exit(1);
    let (records, _) = rig.engine.take_records();
    assert!(matches!(
        records.last_chunk().unwrap().clone().map(|record| record.event),
        [Event::Gap { .. }, Event::SubjectExited { .. }]
    ));
}

#[test]
fn a_subject_that_dies_the_same_way_without_faults_is_broken_by_itself() {
    for (control, verdict) in [(Some(1), Inconclusive), (Some(0), Fail), (None, Fail)] {
        let mut rig = Rig::new(OUTAGE);
        rig.dial();
        rig.exit(1);
        rig.end(EndReason::Finished);
        let exit = control.map(|code| Exit { code: Some(code), signal: None });
        rig.engine.record(Event::Control { run: rig.run, exit, last_words: Vec::new() });
        let report = rig.report();
        assert_eq!((report.verdict, report.subject_broken), (verdict, verdict == Inconclusive));
    }
}

#[test]
fn steps_come_in_order_and_converges_is_polled_only_after_them() {
    let profile = format!(
        "{OUTAGE}steps: [{{run: a, from: outage.end, after: 1s}}, {{run: b}}]\nexpect: [converges: {{command: c, within: 5s}}]"
    );
    let finish = |rig: &Rig, task, code| {
        rig.engine.record(Event::Command {
            run: rig.run,
            task,
            exit: Exit { code: Some(code), signal: None },
            output: "no".into(),
        })
    };
    let after_steps = || {
        let mut rig = Rig::new(&profile);
        rig.dial();
        assert_eq!(rig.at(10.9).progress().due, []);
        for index in 0..2 {
            assert_eq!(rig.at(11.0).progress().due, [Task::Step(index)]);
            finish(&rig, Task::Step(index), 0);
        }
        assert_eq!(rig.progress().due, [Task::Converges(0)]);
        rig
    };
    for (code, verdict, said) in [
        (0, Pass, "succeeded"),
        (1, Fail, "did not succeed within 5.0 s"),
        (127, Inconclusive, "could not be run"),
    ] {
        let mut rig = after_steps();
        finish(&rig, Task::Converges(0), code);
        rig.at(17.0).ends_in(verdict, said);
    }
    after_steps().at(60.0).ends_in(Inconclusive, "undecided");
    let mut rig = Rig::new(&profile);
    finish(rig.at(11.0), Task::Step(0), 1);
    rig.ends_in(Inconclusive, "step 1 exited with code 1");
}

#[test]
fn an_exit_after_failed_renewals_is_lost_leadership() {
    let exit_after = |expect: &str, words: &str| {
        let mut rig = Rig::new(&format!(
            "faults: [{{target: api, inject: refuse, after: 2s, for: 20s}}]\nexpect: [{expect}]"
        ));
        rig.at(1.0).request("update leases");
        rig.at(3.0).dial();
        rig.at(13.0).say(words);
        rig.exit(1);
        rig
    };
    exit_after("survives", "leader election lost").ends_in(Fail, "lost leadership after 12 s");
    let allowed = "survives: {allow: [lostLeadership]}";
    exit_after(allowed, "cannot list pods").ends_in(Fail, "the subject exited with code 1");
    exit_after(allowed, "leader election lost\npanic: oops")
        .ends_in(Fail, "the subject exited with code 1");
    exit_after(allowed, "leader election lost").ends_in(Inconclusive, "to be started again");
    let mut rig = exit_after(allowed, "leader election lost");
    assert!(rig.progress().restart_subject);
    rig.engine.record(Event::SubjectStarted { run: rig.run, output: true });
    rig.at(30.0).ends_in(Pass, "which is allowed");
}
