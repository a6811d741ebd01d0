//! What holds for any history. The rig also checks each time that a replay agrees with the live verdict.

use brownout_journal::{EndReason, Event, Exit};
use brownout_report::RunReport;
use brownout_verdict::Verdict;
use proptest::prelude::*;

use crate::rig::Rig;

const PROFILE: &str = "faults: [{target: api, inject: {status: {code: 429, retryAfter: 1s}}, after: 1s, for: 5s}]
expect: [survives, noPanic, recovers: {within: 5s}, retries: {within: 5s}, backsOff: {maxRate: 2, grace: 0s}, honorsRetryAfter]";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Request(bool),
    Watch,
    CloseWatch,
    Wait(u16),
    Exit,
    Panic,
    Gap,
}

fn history() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        30 => any::<bool>().prop_map(Step::Request),
        40 => (0..2500u16).prop_map(Step::Wait),
        4 => Just(Step::Watch),
        2 => Just(Step::CloseWatch),
        1 => Just(Step::Exit),
        1 => Just(Step::Panic),
        1 => Just(Step::Gap),
    ];
    prop::collection::vec(step, 0..40)
}

/// With `is_watched`, someone asks for progress all the time, as a live run does.
fn play(history: &[Step], is_watched: bool) -> RunReport {
    let mut rig = Rig::new(PROFILE);
    let mut millis = 0;
    let mut watches = Vec::new();
    for step in history {
        match step {
            Step::Request(is_pod) => {
                drop(rig.request(if *is_pod { "get pods" } else { "get nodes" }))
            }
            Step::Watch => watches.push(rig.watch("pods")),
            Step::CloseWatch => drop(watches.pop()),
            Step::Wait(length) => {
                for passed in (0..u32::from(*length)).step_by(100).filter(|_| is_watched) {
                    rig.at(f64::from(millis + passed) / 1000.0).progress();
                }
                millis += u32::from(*length);
                rig.at(f64::from(millis) / 1000.0);
            }
            Step::Exit => rig.exit(1),
            Step::Panic => rig.say("panic: boom"),
            Step::Gap => rig.target.gap("evidence is missing"),
        }
    }
    rig.end(EndReason::Timeout)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_verdict_never_flatters(history in history()) {
        let report = play(&history, false);
        if report.subject_broken {
            prop_assert!(history.contains(&Step::Exit) && report.faults[0].hits == Some(0));
        } else if history.contains(&Step::Exit) || history.contains(&Step::Panic) {
            prop_assert_eq!(report.verdict, Verdict::Fail);
        }
        if history.contains(&Step::Gap) || report.faults[0].hits == Some(0) {
            prop_assert_ne!(report.verdict, Verdict::Pass);
        }
        prop_assert!(report.expectations.iter().all(|e| e.verdict <= report.verdict && (e.hint.is_none() || e.verdict == Verdict::Fail)));
    }

    #[test]
    fn looking_does_not_change_the_outcome(history in history()) {
        let outcome = |report: RunReport| (report.verdict, report.expectations.into_iter().map(|e| e.verdict).collect::<Vec<_>>());
        prop_assert_eq!(outcome(play(&history, true)), outcome(play(&history, false)));
    }

    #[test]
    fn a_patient_subject_passes_at_any_pace(pauses in prop::collection::vec(1001..3000u16, 12)) {
        let history: Vec<_> = pauses.into_iter().flat_map(|pause| [Step::Wait(pause), Step::Request(true)]).collect();
        let report = play(&history, false);
        prop_assert_eq!(report.verdict, Verdict::Pass, "{}", report.summary);
    }
}

#[test]
fn an_exit_that_is_reported_late_is_judged_at_its_own_time_and_only_once() {
    let mut rig = Rig::new(
        "faults: [{name: outage, target: api, inject: reset, after: 3s, for: 20s}]\nexpect: [survives]",
    );
    rig.at(2.0).request("update leases");
    rig.at(4.0).request("update leases");
    rig.at(40.0).request("update leases");
    let run = rig.run;
    let line = "leaderelection lost".to_owned();
    let life = [
        Event::SubjectOutput { run, line },
        Event::SubjectExited { run, exit: Exit { code: Some(1), signal: None } },
    ];
    life.iter().chain(&life).for_each(|event| {
        rig.engine
            .record(Event::Late { happened_micros: 14_000_000, what: Box::new(event.clone()) })
    });
    let report = rig.ends_in(Verdict::Fail, "lost leadership after 12 s");
    assert_eq!(
        report.evidence().map(|evidence| (
            evidence.at_seconds,
            &evidence.active_faults,
            evidence.last_words.len()
        )),
        Some((14.0, &vec!["outage".into()], 1))
    );
}

#[test]
fn many_watches_that_each_back_off_are_no_hot_loop() {
    for (watches, objects, verdict) in [
        (1, 0, Verdict::Fail),
        (50, 0, Verdict::Pass),
        (1, 2, Verdict::Fail),
        (2, 4, Verdict::Pass),
    ] {
        let mut rig = Rig::new(
            "faults: [{target: api, inject: refuse, after: 1s, for: 6s}]\nexpect: [backsOff]",
        );
        let _open: Vec<_> = (0..watches).map(|_| rig.watch("pods")).collect();
        let stage = brownout_journal::WorkStage::GivenEarly { what: "copies".into(), objects };
        rig.engine.record(brownout_journal::Event::Work { run: rig.run, stage });
        for step in 0..=300 {
            rig.at(1.0 + f64::from(step) / 51.0).progress();
            rig.dial();
        }
        rig.at(8.0).ends_in(verdict, "backsOff");
    }
}
