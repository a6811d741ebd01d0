//! Verdicts on whether the subject does its job.

use brownout_journal::{EndReason, Event, Exit, Task, WorkStage};
use brownout_verdict::JudgedOn;
use brownout_verdict::Verdict::{Fail, Inconclusive, Pass};

use crate::rig::Rig;

const OUTAGE: &str = "faults: [{name: outage, target: api, inject: refuse, for: 10s}]\n";
const REQUIRED: &str = "expect: [survives, noPanic, recovers, reconciles]";
const RECONCILES: usize = 3;

fn work(rig: &Rig, stage: WorkStage) {
    rig.engine.record(Event::Work { run: rig.run, stage });
}

fn recovered(expect: &str) -> Rig {
    let mut rig = Rig::new(&format!("{OUTAGE}{expect}"));
    rig.dial();
    rig.at(11.0).request("list pods");
    rig
}

fn given_work(expect: &str) -> Rig {
    let rig = recovered(expect);
    work(&rig, WorkStage::Available);
    work(
        &rig,
        WorkStage::Given { expectation: RECONCILES, what: "a copy of a".into(), name: None },
    );
    rig
}

#[test]
fn work_is_due_once_the_subject_has_recovered_and_until_it_is_given() {
    let mut rig = Rig::new(OUTAGE);
    work(&rig, WorkStage::Available);
    rig.dial();
    assert_eq!(rig.at(20.0).progress().due, []);
    rig.request("list pods");
    assert_eq!(rig.progress().due, [Task::Reconciles(RECONCILES)]);
    work(
        &rig,
        WorkStage::Given { expectation: RECONCILES, what: "a copy of a".into(), name: None },
    );
    assert_eq!(rig.at(22.0).progress().due, []);
    work(&rig, WorkStage::ActedOn { expectation: RECONCILES, call: "create pods".into() });
    let report = rig.ends_in(Pass, "acted on new work after 2.0 s: create pods");
    assert_eq!((report.judged_on, report.caveat()), (Some(JudgedOn::Work), None));
}

#[test]
fn an_idle_subject_is_given_work() {
    let mut rig = Rig::new("faults: [{target: api, inject: {latency: {delay: 1s}}, for: 5s}]");
    work(&rig, WorkStage::Available);
    rig.request("list pods");
    assert_eq!(rig.at(5.0).progress().due, [Task::Reconciles(RECONCILES)]);
}

#[test]
fn no_reaction_fails_only_if_the_subject_reacts_with_no_faults() {
    for (expect, reacted, verdict, said) in [
        ("", Some(true), Fail, "did not act on new work within 75.0 s (a copy of a)"),
        ("", Some(false), Pass, "not judged on work"),
        ("", None, Pass, "no control run"),
        (REQUIRED, Some(true), Fail, "as it does with no faults"),
        (REQUIRED, Some(false), Inconclusive, "nor does it with no faults"),
        (REQUIRED, None, Inconclusive, "no control run"),
    ] {
        let mut rig = given_work(expect);
        assert_eq!(rig.at(87.0).waiting_for(), None);
        rig.end(EndReason::Finished);
        if let Some(reacted) = reacted {
            work(&rig, WorkStage::Control { expectation: RECONCILES, reacted });
        }
        let report = rig.ends_in(verdict, said);
        assert_eq!(report.judged_on == Some(JudgedOn::Work), verdict == Fail);
        assert_eq!(report.evidence().is_some(), verdict == Fail);
    }
}

#[test]
fn without_work_a_pass_says_that_it_rests_on_traffic() {
    let mut rig = recovered("");
    assert_eq!(rig.progress().due, []);
    let report = rig.ends_in(Pass, "seed 0), on traffic only; --work PATH");
    assert_eq!((report.expectations.len(), report.notes.len()), (3, 0));
    recovered(REQUIRED).ends_in(Inconclusive, "pass --work PATH");

    for (expect, verdict) in [("", Pass), (REQUIRED, Inconclusive)] {
        let mut rig = recovered(expect);
        work(&rig, WorkStage::Available);
        work(&rig, WorkStage::Refused { expectation: RECONCILES, reason: "403".into() });
        rig.ends_in(verdict, "no work could be given: 403");
    }
}

#[test]
fn an_unfit_subject_is_broken_and_a_failed_probe_is_a_restart() {
    let mut rig = Rig::new(OUTAGE);
    rig.engine.record(Event::Unfit { run: rig.run, reason: "port 9443 is taken".into() });
    assert_eq!(rig.waiting_for(), None);
    let report = rig.end(EndReason::Finished);
    assert_eq!((report.verdict, report.subject_broken), (Inconclusive, true));
    assert_eq!(report.summary, "port 9443 is taken");

    let mut rig = recovered("");
    rig.engine.record(Event::LivenessFailed { run: rig.run, detail: "GET /healthz: 500".into() });
    rig.exit(137);
    rig.ends_in(Fail, "liveness probe restarted the subject at 11.0 s: GET /healthz: 500");
}

#[test]
fn holds_is_polled_during_the_faults_and_fails_at_once() {
    let polled = |results: &[(f64, i32)]| {
        let mut rig = Rig::new(&format!("{OUTAGE}expect: [holds: {{command: c}}]"));
        rig.dial();
        assert_eq!(rig.progress().due, [Task::Holds(0)]);
        for &(at, code) in results {
            let exit = Exit { code: Some(code), signal: None };
            let run = rig.at(at).run;
            rig.engine.record(Event::Command {
                run,
                task: Task::Holds(0),
                exit,
                output: "".into(),
            });
        }
        rig.at(12.0);
        rig
    };
    polled(&[(1.0, 0), (11.0, 0)]).ends_in(Pass, "succeeded 2 times in a row");
    polled(&[(1.0, 0), (2.0, 1), (11.0, 0)]).ends_in(Fail, "exited with code 1 at 2.0 s");
    polled(&[(1.0, 127)]).ends_in(Inconclusive, "could not be run");
    polled(&[(1.0, 0)]).ends_in(Inconclusive, "undecided");
}
