//! Learning, planning, judging and merging, on the journals in `tests/journals`.
//!
//! Each is a run of the controller-runtime subject through `start`, `raise` and `delete`, without etcd's traffic.

mod findings;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use brownout_end_state::Baseline;
use brownout_journal::Event;
use brownout_report::exploration::{Reason, Severity};
use brownout_verdict::Verdict;
use serde_json::json;

use crate::Policy;
use crate::judge::{Agenda, Attempt, NextRun, Outcome, Ran, attempt};
use crate::learn::{self, Calls, KnownCall, Signature};
use crate::merge::{Entry, Exploration};
use crate::plan::{self, Aim, Case, Choice, Family, Manner, Profiles};
use crate::trace::{EndedStage, Trace};

const RANDOM_NAME: &str = "500 on create configmaps default/* in `start`";
const FIRST_PART: &str = "500 on create configmaps default/a-0 in `start`";
const SECOND_PART: &str = "500 on create configmaps default/a-1 in `raise`";
const FINALIZER: &str = "loseResponse on update widgets.brownout.example default/a in `start`";

fn ran(name: &str) -> Ran {
    let path = PathBuf::from(format!("{}/tests/journals/{name}.jsonl", env!("CARGO_MANIFEST_DIR")));
    let mut trace = Trace::default();
    let mut profile = None;
    brownout_journal::read_journal(&path, |record| {
        trace.observe(&record);
        if let Event::Armed { setup, .. } = record.event {
            profile = Some(setup.profile.clone());
        }
    })
    .unwrap();
    let report = brownout_report::replay(&path).unwrap().runs.remove(0);
    Ran { profile: profile.unwrap(), report, trace }
}

fn calls(skip: serde_json::Value) -> Calls {
    let skip: Vec<_> = serde_json::from_value(skip).unwrap();
    learn::calls(&[ran("clean-1").trace, ran("clean-2").trace], &skip)
}

fn profiles() -> Profiles {
    let mut base = ran("clean-1").profile;
    base.expect = None;
    Profiles {
        life: std::mem::take(&mut base.stages),
        base,
        only_reads: false,
        end_states: "end-states.json".into(),
        within: Duration::from_secs(75),
        busy: Duration::ZERO,
        vocabulary: Default::default(),
        habits: Vec::new(),
    }
}

fn choice(families: &[Family]) -> Choice {
    Choice { families: families.into(), samples: true, consistent: Vec::new() }
}

fn cases(families: &[Family]) -> Vec<Case> {
    plan::cases(&calls(json!([])).known, &profiles().life, &Baseline::default(), &choice(families))
}

fn case(title: &str) -> Case {
    cases(&Family::ALL).into_iter().find(|case| case.title() == title).expect(title)
}

/// Runs an agenda to its end. Each case is answered by the journal beside it, and a clean check by `clean`.
fn decide(answers: &[(&str, &str)], clean: &str) -> (Vec<NextRun>, Vec<Entry>) {
    let entry = |(title, _): &(&str, &str)| Entry { case: case(title), outcome: Outcome::Untried };
    let mut entries: Vec<_> = answers.iter().map(entry).collect();
    let cases = entries.iter().map(|entry| entry.case.clone()).enumerate();
    let mut agenda = Agenda::new(cases, Baseline::default());
    let mut errands = Vec::new();
    while let Some(next) = agenda.next_run(|_| true) {
        errands.push(next);
        match next {
            NextRun::Try(index, manner) => {
                let mut ran = ran(answers[index].1);
                let is_void = |(seen, _): (&[_], bool)| !agenda.baseline.counts(&seen[0]);
                if ran.differences().is_some_and(is_void) {
                    ran = self::ran("retried");
                }
                agenda.finish_try(
                    index,
                    manner,
                    attempt(&entries[index].case, manner, &profiles(), &ran),
                );
            }
            NextRun::Replay(..) => unreachable!("no worker is spare"),
            NextRun::CleanCheck => {
                let ran = ran(clean);
                let seen = ran.differences().map_or(&[][..], |(differences, _)| differences);
                let new: Vec<_> =
                    seen.iter().filter(|it| agenda.baseline.counts(it)).cloned().collect();
                agenda.finish_clean_check(Some(&new));
            }
        }
        for (index, outcome) in agenda.take_decisions() {
            entries[index].outcome = outcome;
        }
    }
    (errands, entries)
}

#[test]
fn a_name_that_differs_in_each_run_is_a_pattern_that_spares_the_others() {
    let calls = calls(json!([]));
    let random = calls.known.iter().find(|call| call.signature.name == "*").unwrap();
    assert_eq!(random.label, "create configmaps default/*");
    assert_eq!(random.spared, ["a-0", "a-1"]);
}

#[test]
fn a_call_that_is_not_tried_has_its_reason() {
    let calls = calls(json!([{"verb": ["delete"]}]));
    let reasons: Vec<_> = calls.not_tried.iter().map(|it| (&*it.call, &it.reason)).collect();
    assert!(reasons.contains(&("delete configmaps default/a-0", &Reason::Skipped)), "{reasons:?}");
    let left_out = plan::left_out(&calls.known, &cases(&[Family::Crash]), &choice(&[]));
    let read = left_out.iter().find(|it| it.call == "get namespaces default").unwrap();
    assert_eq!(read.reason, Reason::NoFaultSuits);
}

#[test]
fn a_write_is_tried_in_each_stage_and_the_likeliest_cases_go_first() {
    let crashes: Vec<_> = cases(&[Family::Crash]).iter().map(Case::title).collect();
    for stage in ["start", "delete"] {
        let title = format!("crash on update widgets.brownout.example default/a in `{stage}`");
        assert!(crashes.contains(&title), "{crashes:?}");
    }
    let all = cases(&Family::ALL);
    assert_eq!(all[0].fault.family, Family::StaleRead);
    let first = |family| all.iter().position(|case| case.fault.family == family).unwrap();
    let last = |family| all.iter().rposition(|case| case.fault.family == family).unwrap();
    let last_crash = last(Family::Crash);
    assert!(first(Family::Hang) < last_crash && last_crash < last(Family::WatchError));
}

#[test]
fn every_kind_of_fault_comes_before_a_second_of_any_and_then_every_stage() {
    let all = cases(&Family::ALL);
    let families = |cases: &[Case]| BTreeSet::from_iter(cases.iter().map(|it| it.fault.family));
    let count = families(&all).len();
    assert_eq!(families(&all[..count]).len(), count);
    for stage in ["start", "raise", "delete"] {
        let is_in_stage =
            |case: &Case| matches!(&case.aim, Aim::Call { stage: it, .. } if it == stage);
        assert!(all[..count + 2].iter().any(is_in_stage), "{stage}");
    }
}

/// The recorded subject, with forty more ConfigMaps, which it makes three times in `start` and in `recreate`.
fn large_operator() -> Vec<KnownCall> {
    let mut known = calls(json!([])).known;
    let model = known.iter().find(|call| call.signature.name == "a-0").unwrap().clone();
    for stage in ["start", "recreate"] {
        known.extend((0..40).map(|number| {
            let name = format!("part-{number}");
            let signature = Signature { name: name.clone(), ..model.signature.clone() };
            KnownCall { signature, label: name, stage: stage.into(), times: 3, ..model.clone() }
        }));
    }
    known
}

#[test]
fn a_large_operators_repeats_get_one_fault_and_their_repeats_none() {
    let (known, usual) = (large_operator(), choice(&Family::ALL));
    let everywhere = [Family::Status, Family::Crash, Family::LoseResponse];
    let faults_on = |choice: &Choice, label: &str| {
        let cases = plan::cases(&known, &profiles().life, &Baseline::default(), choice);
        let is_on = |it: &&Case| it.label.starts_with(label) && it.fault.code != Some(429);
        let families = cases.iter().filter(is_on).map(|it| it.fault.family);
        Vec::from_iter(families.filter(|it| everywhere.contains(it)))
    };
    assert_eq!(faults_on(&usual, "part-7 in `start`").len(), 1);
    assert_eq!(faults_on(&usual, "part-7 in `recreate`"), []);
    assert_eq!(faults_on(&usual, "part-0 in `recreate`").len(), 1);
    assert_eq!(faults_on(&usual, "create configmaps default/a-1 in `raise`").len(), 3);
    assert_eq!(BTreeSet::from_iter(faults_on(&usual, "part-")), everywhere.into());
    let named = Choice { samples: false, ..choice(&everywhere) };
    assert_eq!(faults_on(&named, "part-7 in `recreate`").len(), 9);

    let cases = plan::cases(&known, &[], &Baseline::default(), &usual);
    let left_out = plan::left_out(&known, &cases, &usual);
    assert!(left_out.iter().any(|it| it.call == "part-7" && it.reason == Reason::Repeat));
}

#[test]
fn a_subject_that_only_streams_its_lists_gets_no_stale_cache_and_is_told_so() {
    let mut known = calls(json!([])).known;
    known.retain(|call| call.signature.verb != "list");
    let watches = known.iter_mut().filter(|call| call.signature.verb == "watch");
    watches.flat_map(|call| &mut call.signature.resource).for_each(|it| it.from_scratch = true);
    let usual = choice(&Family::ALL);
    let cases = plan::cases(&known, &profiles().life, &Baseline::default(), &usual);
    assert!(cases.iter().all(|case| case.fault.family != Family::StaleRead));
    assert_eq!(plan::left_out(&known, &cases, &usual)[0].reason, Reason::ReadsConsistently);
}

#[test]
fn of_many_calls_a_sample_hangs() {
    let known = large_operator();
    let count = |choice: &Choice, title: &str| {
        let cases = plan::cases(&known, &[], &Baseline::default(), choice);
        cases.iter().filter(|case| case.title().starts_with(title)).count()
    };
    let usual = choice(&Family::ALL);
    assert!(
        count(&Choice { samples: false, ..choice(&[Family::Status]) }, "500 on") >= known.len()
    );
    assert_eq!(count(&usual, "hang on"), 12);
    assert!(count(&Choice { samples: false, ..choice(&[Family::Hang]) }, "hang on") > 40);
    let cases = plan::cases(&known, &[], &Baseline::default(), &usual);
    assert!(
        plan::left_out(&known, &cases, &usual).iter().any(|it| it.reason == Reason::NotSampled)
    );
}

#[test]
fn every_case_is_a_profile_that_loads() {
    let with_stages = profiles();
    let without = Profiles { life: Vec::new(), ..profiles() };
    let plain =
        plan::cases(&calls(json!([])).known, &[], &Baseline::default(), &choice(&Family::ALL));
    for (profiles, cases) in [(with_stages, cases(&Family::ALL)), (without, plain)] {
        for case in cases {
            let text = profiles.case(&case, Manner::Patient).to_string();
            brownout_profiles::LoadedProfile::read("case", text.as_bytes(), &Default::default())
                .unwrap_or_else(|error| panic!("{}: {error}", case.title()));
        }
    }
}

#[test]
fn each_run_gets_its_cause() {
    let judged =
        |title, journal| match attempt(&case(title), Manner::Brief, &profiles(), &ran(journal)) {
            Attempt::Failed(failure) => Some((failure.cause.severity(), failure.is_proven)),
            Attempt::Passed { slowly: false } => None,
            other => panic!("{other:?}"),
        };
    assert_eq!(judged(SECOND_PART, "retried"), None);
    assert_eq!(judged(RANDOM_NAME, "exit"), Some((Severity::Crash, true)));
    assert_eq!(judged(SECOND_PART, "gave-up"), Some((Severity::Stuck, false)));
    assert_eq!(judged(FINALIZER, "doubled"), Some((Severity::WrongState, false)));
}

#[test]
fn a_cause_is_waited_out_once_and_is_one_finding() {
    let (errands, entries) =
        decide(&[(SECOND_PART, "gave-up"), (FIRST_PART, "gave-up")], "clean-1");
    let count = |is_such: fn(&&NextRun) -> bool| errands.iter().filter(is_such).count();
    assert_eq!(count(|it| matches!(it, NextRun::Try(_, Manner::Patient))), 1);
    assert_eq!(count(|it| **it == NextRun::CleanCheck), 4);
    let report = Exploration { entries, ..Exploration::default() }.report(&Policy::default());
    assert_eq!(report.findings.len(), 1);
    assert_eq!(report.findings[0].cases, [0, 1]);
}

#[test]
fn the_first_case_of_a_slow_cause_is_replayed_once_and_briefly_if_it_is_waited_out_itself() {
    let answers = [(RANDOM_NAME, "exit"), (SECOND_PART, "gave-up"), (FIRST_PART, "gave-up")];
    for (order_of_ends, manner) in [([0, 1, 2], Manner::Brief), ([2, 1, 0], Manner::Patient)] {
        let cases = answers.iter().map(|(title, _)| case(title)).enumerate();
        let mut agenda = Agenda::new(cases, Baseline::default());
        answers.iter().for_each(|_| _ = agenda.next_run(|_| true));
        assert_eq!(agenda.spare_run(), None);
        for index in order_of_ends {
            let (title, journal) = answers[index];
            let failed = attempt(&case(title), Manner::Brief, &profiles(), &ran(journal));
            agenda.finish_try(index, Manner::Brief, failed);
            while agenda.next_run(|_| true).is_some() {}
        }
        assert_eq!(
            [agenda.spare_run(), agenda.spare_run()],
            [Some(NextRun::Replay(1, manner)), None]
        );
    }
}

#[test]
fn an_outage_is_a_finding_of_its_own_only_where_one_error_is_retried() {
    let outage = (&*FIRST_PART.replace("500", "refuse"), "gave-up");
    let titles = |after_one_error| {
        let answers = [(SECOND_PART, "gave-up"), (FIRST_PART, after_one_error), outage];
        let entries = decide(&answers, "clean-1").1;
        let report = Exploration { entries, ..Exploration::default() }.report(&Policy::default());
        Vec::from_iter(report.findings.into_iter().map(|finding| finding.summary))
    };
    assert_eq!(titles("gave-up").len(), 1);
    assert!(titles("retried")[1].contains("outlasts the subject's retries"));
}

#[test]
fn an_outage_on_a_write_that_is_never_retried_is_not_waited_out_again() {
    let outage = (&*FIRST_PART.replace("500", "refuse"), "gave-up");
    let is_waited_out = |after_one_error| {
        let runs = decide(&[(FIRST_PART, after_one_error), outage], "clean-1").0;
        runs.contains(&NextRun::Try(1, Manner::Patient))
    };
    assert!(is_waited_out("retried") && !is_waited_out("gave-up"));
}

#[test]
fn a_single_fault_stands_for_a_finding_even_if_an_outage_showed_it_first() {
    let outage = (&*FINALIZER.replace("loseResponse", "refuse"), "doubled");
    let entries = decide(&[outage, (FINALIZER, "doubled")], "clean-1").1;
    let report = Exploration { entries, ..Exploration::default() }.report(&Policy::default());
    assert_eq!(report.findings[0].cases, [1, 0]);
}

#[test]
fn a_difference_that_a_clean_run_has_too_is_no_finding() {
    let (_, entries) = decide(&[(FINALIZER, "doubled")], "doubled");
    assert!(matches!(entries[0].outcome, Outcome::Passed), "{:?}", entries[0].outcome);
}

#[test]
fn shards_merge_in_any_order_and_an_untried_case_keeps_them_from_passing() {
    let (_, entries) = decide(&[(SECOND_PART, "retried"), (RANDOM_NAME, "exit")], "clean-1");
    let shard = |own: usize| {
        let mut shard = Exploration { entries: entries.clone(), ..Exploration::default() };
        shard.origin.shard = (own as u64, 2);
        shard.entries[1 - own].outcome = Outcome::OtherShard;
        shard
    };
    let merged = |shards: &[usize]| Exploration::merge(shards.iter().copied().map(shard).collect());
    assert_eq!(json!(merged(&[0, 1])), json!(merged(&[1, 0])));
    let verdict = |shards: &[usize]| merged(shards).report(&Policy::default()).verdict;
    assert_eq!(verdict(&[0, 1]), Verdict::Fail);
    assert_eq!(verdict(&[0]), Verdict::Inconclusive);
}
