//! Rules that keep to stages, and `endState`.

use brownout_journal::{Difference, DifferenceKind, Event, StageResult};
use brownout_verdict::Verdict;

use crate::rig::Rig;

fn life(rule: &str) -> Rig {
    let rig = Rig::new(&format!(
        "stages: [{{name: start}}, {{name: gone, do: delete}}, {{name: back, do: create}}]
expect: [{{endState: {{file: f}}}}]
faults: [{{target: api, inject: {{status: {{code: 500}}}}, {rule}}}]"
    ));
    rig.engine.enter_stage(rig.run, Some("start"));
    rig
}

fn end(rig: &Rig, stage: &str, result: StageResult, next: Option<&str>) {
    rig.engine.record(Event::StageEnded {
        run: rig.run,
        stage: stage.into(),
        result,
        lull_seconds: 0.0,
    });
    rig.engine.enter_stage(rig.run, next);
}

#[test]
fn a_rule_counts_and_hits_only_during_its_stage() {
    for keys in ["during: gone, skip: 1", "match: {stage: gone}, skip: 1, times: 1"] {
        let mut rig = life(keys);
        let hits = |rig: &Rig| [(); 2].map(|()| rig.is_hit("get pods"));
        assert_eq!(hits(&rig), [false, false]);
        end(&rig, "start", StageResult::Same, Some("gone"));
        assert_eq!(hits(&rig), [false, true]);
        end(&rig, "gone", StageResult::Same, Some("back"));
        assert_eq!(hits(&rig), [false, false]);
        assert!(rig.waiting_for().is_some_and(|what| what.contains("`back`")));
        end(&rig, "back", StageResult::Same, None);
        rig.ends_in(Verdict::Pass, "as in a clean run, through 3 stages");
    }
}

#[test]
fn a_difference_fails_and_a_check_that_could_not_be_made_does_not() {
    let differences = vec![Difference {
        resource: "secrets".into(),
        object: "default/a".into(),
        path: String::new(),
        kind: DifferenceKind::Destroyed,
    }];
    for (result, verdict, said) in [
        (
            StageResult::Different { differences, lacks_watches: false },
            Verdict::Fail,
            "after `start`, unlike a clean run, secrets default/a was deleted",
        ),
        (StageResult::Unknown { reason: "no answer".into() }, Verdict::Inconclusive, "no answer"),
    ] {
        let mut rig = life("during: start");
        assert!(rig.is_hit("get pods"));
        end(&rig, "start", result, None);
        rig.ends_in(verdict, said);
    }
}

#[test]
fn a_run_does_not_wait_for_a_step_whose_rule_has_ended_without_a_hit() {
    let mut rig = Rig::new(
        "stages: [{name: start}, {name: gone, do: delete}]
expect: [endState: {file: f}]
faults: [{name: cue, target: api, inject: hang, during: start}]
steps: [{crash: true, from: cue.hit}]",
    );
    rig.engine.enter_stage(rig.run, Some("start"));
    assert!(rig.waiting_for().is_some());
    end(&rig, "start", StageResult::Same, Some("gone"));
    assert_eq!(rig.waiting_for(), None);
    rig.ends_in(Verdict::Inconclusive, "hit nothing");
}
