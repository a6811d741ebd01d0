//! Which failures are one finding, on recorded runs with other names and differences put in.

use brownout_journal::{Difference, DifferenceKind, StageResult};
use brownout_report::exploration::{Excuse, Finding};

use super::*;
use crate::plan::{Aim, life};

/// `VERB PLURAL NAMESPACE/NAME STAGE`, which gets a 500.
fn error_on(call: &str) -> Case {
    let [verb, plural, namespace, name, in_stage] = call.split([' ', '/']).collect::<Vec<_>>()[..]
    else {
        panic!("{call}")
    };
    let Case { fault, mut aim, .. } = case(FIRST_PART);
    if let Aim::Call { call, stage, is_write, .. } = &mut aim {
        let resource = call.resource.as_mut().unwrap();
        (resource.plural, resource.namespace) = (plural.into(), namespace.into());
        (call.verb, call.name, *stage) = (verb.into(), name.into(), in_stage.into());
        *is_write = !["get", "list"].contains(&verb);
    }
    Case::new(fault, aim, call.into())
}

fn judged(case: Case, ran: &Ran) -> Entry {
    let outcome = match attempt(&case, Manner::Patient, &profiles(), ran) {
        Attempt::Failed(failure) => Outcome::Found(failure),
        Attempt::Passed { .. } => Outcome::Passed,
        other => panic!("{other:?}"),
    };
    Entry { case, outcome }
}

/// A run of `journal` that ends with this one difference, at `RESOURCE OBJECT PATH`.
fn differing(journal: &str, place: &str, kind: DifferenceKind) -> Ran {
    let mut parts = place.split(' ').map(String::from);
    let [resource, object, path] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let differences = vec![Difference { resource, object, path, kind }];
    let mut ran = ran(journal);
    let result = StageResult::Different { differences, lacks_watches: false };
    ran.trace.stages = vec![EndedStage { at: Duration::ZERO, result, lull: Duration::ZERO }];
    ran
}

fn missing(place: &str) -> Entry {
    let kind = DifferenceKind::Missing { expected: json!(null) };
    judged(case(FINALIZER), &differing("doubled", place, kind))
}

fn exit_on(call: &str) -> Entry {
    judged(error_on(call), &ran("exit"))
}

fn findings_under(policy: &Policy, entries: &[Entry]) -> Vec<Finding> {
    let life = life::whole(Vec::new());
    Exploration { entries: entries.into(), life, ..Exploration::default() }.report(policy).findings
}

fn findings(entries: &[Entry]) -> Vec<Finding> {
    findings_under(&Policy::default(), entries)
}

fn grouped(entries: &[Entry]) -> Vec<Vec<usize>> {
    findings(entries).into_iter().map(|finding| finding.cases).collect()
}

#[test]
fn a_node_that_is_deleted_after_a_failed_read_is_data_loss_and_the_advice_says_why() {
    // The subject may give up or die as well, which is the lesser harm.
    for journal in ["gave-up", "exit"] {
        let ran = differing(journal, "nodes worker", DifferenceKind::Destroyed);
        let advice = |call| {
            let finding = findings(&[judged(error_on(call), &ran)]).remove(0);
            assert_eq!(finding.severity, Severity::DataLoss);
            finding.run.hints().concat()
        };
        assert!(advice("get machines default/worker start").starts_with("It took a failed read"));
        assert!(advice("patch nodes /worker start").starts_with("It answered a failed write"));
    }
}

#[test]
fn one_difference_is_one_finding_whatever_the_names() {
    let entries = [
        "secrets red/token",
        "secrets blue/key",
        "configmaps red/token",
        "namespaces red /status/copies/name=red/state",
        "namespaces blue /status/copies/name=blue/state",
        "namespaces blue /status/phase",
    ];
    assert_eq!(grouped(&entries.map(missing)), [vec![0, 1], vec![2], vec![3, 4], vec![5]]);
    let destroyed = ["nodes left", "nodes right"].map(|place| {
        judged(case(FIRST_PART), &differing("gave-up", place, DifferenceKind::Destroyed))
    });
    assert_eq!(grouped(&destroyed), [[0, 1]]);
    let exits = ["get secrets red/a start", "get secrets blue/b start", "get pods red/a start"];
    assert_eq!(grouped(&exits.map(exit_on)), [vec![0, 1], vec![2]]);
}

#[test]
fn exits_in_the_clean_up_are_one_finding() {
    let calls = [
        "list configmaps default/ delete",
        "delete configmaps default/a delete",
        "delete secrets default/a delete",
        "update widgets default/a delete",
        "get namespaces /default start",
    ];
    assert_eq!(grouped(&calls.map(exit_on)), [vec![0, 1, 2, 3], vec![4]]);
}

#[test]
fn exits_in_mid_run_are_one_finding_only_if_no_error_is_survived() {
    let calls = [
        "create secrets default/a start",
        "create secrets default/a recreate",
        "update widgets default/a recreate",
    ];
    let mut entries = Vec::from(calls.map(exit_on));
    assert_eq!(grouped(&entries), [[0, 1, 2]]);
    entries.push(judged(error_on("create services default/a recreate"), &ran("retried")));
    assert_eq!(grouped(&entries), [vec![0, 1], vec![2]]);
}

#[test]
fn a_cause_keeps_its_id_until_it_merges_and_either_id_accepts_it() {
    let [red, blue] = ["secrets red/token", "secrets blue/token"].map(missing);
    let id = |entries: &[Entry]| findings(entries).remove(0).id;
    let (alone, both) = ([red.clone()], [red.clone(), blue.clone()]);
    assert_eq!(id(&alone), red.failure().unwrap().cause.id());
    assert_eq!(id(&both), id(&[blue, red]));
    for (known, entries) in [(id(&alone), &both[..]), (id(&both), &alone[..])] {
        let excuse = findings_under(&Policy::knowing(known), entries)[0].excuse;
        assert_eq!(excuse, Some(Excuse::Known));
    }
}

#[test]
fn the_case_that_is_replayed_is_not_the_one_that_happened_to_be_proven_first() {
    let mut entries = vec![missing("secrets a/x"), missing("secrets a/x")];
    if let Outcome::Found(failure) = &mut entries[0].outcome {
        failure.is_proven = false;
    }
    let groups = Exploration { entries, ..Exploration::default() }.groups();
    assert_eq!((&groups[0].cases[..], groups[0].plainest), (&[1, 0][..], 0));
}
