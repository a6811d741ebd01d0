use std::time::Duration;

use brownout_journal::fake::{FakeRun, RUN};
use brownout_journal::{Event, Record, StageResult, Tolerances};
use brownout_profiles::TimeSpan;
use serde_json::{Value, json};

use crate::checks::State;
use crate::doubts::{Broken, Doubt};
use crate::fake::{outcome, standing};
use crate::outcome::Verdict;
use crate::{Patience, Verdicts, Wait};

fn gap() -> Event {
    Event::Gap { target: None, reason: "lost".into() }
}

fn faulted(run: FakeRun) -> FakeRun {
    run.fault_starts().fails("get pods", 503).at(10.0).fault_ends()
}

#[test]
fn a_different_state_fails_only_once_a_fault_has_hit() {
    let verdict = |lead: fn(FakeRun) -> FakeRun| {
        let run = FakeRun::with_setup("survives", |setup| {
            let staged = json!({
                "faults": setup.profile.faults,
                "stages": [{"name": "start"}],
                "expect": [{"endState": {"file": "states.json"}}],
            });
            setup.profile = serde_json::from_value(staged).unwrap();
        });
        let result = StageResult::Different { differences: Vec::new(), lacks_watches: false };
        let ended =
            Event::StageEnded { run: RUN, stage: "start".into(), result, lull_seconds: 0.0 };
        let outcome = outcome(lead(run).record(ended).end());
        (outcome.verdict, outcome.expectations[0].standing.doubt.as_deref().cloned())
    };
    assert_eq!(verdict(faulted), (Verdict::Fail, None));
    let outdated = (Verdict::Inconclusive, Some(Doubt::RecordingOutdated));
    assert_eq!(verdict(FakeRun::fault_starts), outdated);
}

#[test]
fn the_gravest_doubt_about_a_run_is_given() {
    let idle = || FakeRun::expecting("survives").fault_starts().fault_ends();
    let unfit = Event::Unfit { run: RUN, reason: "no port".into() };
    for (run, doubt) in [
        (idle(), Doubt::RuleHitNothing("fault".into())),
        (idle().record(gap()), Doubt::Gap("lost".into())),
        (idle().record(gap()).record(unfit), Doubt::Broken(Broken::Unfit("no port".into()))),
    ] {
        let outcome = outcome(run.end());
        assert_eq!((outcome.verdict, outcome.doubt), (Verdict::Inconclusive, Some(doubt)));
    }
}

#[test]
fn a_gap_excuses_what_was_not_seen_but_not_what_was() {
    let run = faulted(FakeRun::expecting("recovers, survives")).record(gap());
    let outcome = outcome(run.at(90.0).exits(1).end());
    let [recovers, survives] = [0, 1].map(|index| &outcome.expectations[index].standing);
    assert_eq!(recovers.state, State::Unknown);
    assert_eq!(recovers.doubt.as_deref(), Some(&Doubt::Gap("lost".into())));
    assert_eq!((survives.state, outcome.verdict), (State::Fail, Verdict::Fail));
}

/// A subject that recovers `after` the fault, as read from a journal whose `armed` was edited.
fn recovery(after: f64, edit: impl FnOnce(&mut Value)) -> State {
    let brief = TimeSpan(Duration::from_secs(5));
    let run = FakeRun::with_setup("recovers", |setup| setup.tolerances.within = brief);
    let mut stored = json!(faulted(run).at(10.0 + after).succeeds("get pods").end());
    edit(&mut stored[0]);
    standing(serde_json::from_value::<Vec<Record>>(stored).expect("records")).state
}

#[test]
fn a_run_is_judged_by_the_tolerances_that_it_recorded() {
    assert_eq!([4.0, 6.0].map(|after| recovery(after, |_| {})), [State::Pass, State::Fail]);
}

#[test]
fn what_a_journal_lacks_of_them_is_as_released() {
    let lacks_all = |armed: &mut Value| _ = armed.as_object_mut().map(|it| it.remove("tolerances"));
    let lacks_some = |armed: &mut Value| armed["tolerances"] = json!({"grace": "1s"});
    for edit in [lacks_all, lacks_some] {
        assert_eq!([74.0, 76.0].map(|after| recovery(after, edit)), [State::Pass, State::Fail]);
    }
}

/// To change a default, change `Tolerances::default`. This list may only grow.
#[test]
fn the_released_tolerances_never_change() {
    let released = r#"{
        "within": "1m15s", "maxRate": 10.0, "grace": "2s", "rateSample": "2s",
        "longPause": "20s", "growingPausePercent": 150, "longestPause": "16m40s",
        "pauseJitter": "10s", "longestLookup": "10s", "steadyWatch": "1s", "watchRenewal": "2s",
        "afterLease": "3s", "failedRenewals": 2, "electionTries": 2, "serverSilence": "3s",
        "unansweredRequests": 2, "earnestWait": "1s", "probeTime": "8s", "outageAftermath": "15s",
        "manyRefusals": 3, "manyRefusalsBurst": "1s", "fewRefusalsBurst": "5s", "secondLook": "12s",
        "settledIn": "500ms", "linesAfterTraceback": 12, "maxWriteRate": 2.5, "hotLoop": "4s",
        "flip": "3s", "leastRounds": 8, "backOffMemory": "2m30s", "slowdown": "10s"
    }"#;
    let released: Value = serde_json::from_str(released).expect("JSON");
    assert_eq!(json!(Tolerances::released()), released);
}

#[test]
fn a_crash_before_any_hit_is_given_time_to_end_in_an_exit() {
    let awaited_two_seconds_later = |run: FakeRun| {
        let mut records = run.at(20.0).says("panic: no CRD").at(22.0).says("exiting").end();
        records.pop();
        let mut verdicts = Verdicts::default();
        let waits = records.iter().map(|record| {
            verdicts.observe(record);
            verdicts.progress(RUN, Patience::FULL).unwrap().waiting_for
        });
        Vec::from_iter(waits).pop().unwrap()
    };
    let run = || FakeRun::expecting("noPanic");
    assert_eq!(awaited_two_seconds_later(run()), Some(Wait::LastWords));
    assert_eq!(awaited_two_seconds_later(faulted(run())), None);
}
