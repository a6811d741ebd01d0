//! Stages, and the rules and the expectation that go with them.

use super::{Checked, exists, forbid};
use crate::{Expectation, Profile, StageAction, is_valid_name};

pub(super) fn check(profile: &Profile) -> Checked {
    let stages = &profile.stages;
    let expectations = profile.expect.as_deref().unwrap_or_default();
    let end_states = expectations.iter().filter(|e| matches!(e, Expectation::EndState(_))).count();
    forbid(end_states > 1, "expect", "there is more than one `endState`", "keep one of them")?;
    forbid(
        (end_states == 0) != stages.is_empty(),
        if stages.is_empty() { "expect" } else { "stages" },
        "`stages` and the expectation `endState` need each other",
        "write both; the least is `stages: [{name: start}]` and `endState: {file: F}`",
    )?;
    for (index, stage) in stages.iter().enumerate() {
        let at = |key: &str| format!("stages/{index}/{key}");
        forbid(
            !is_valid_name(&stage.name) || stages[..index].iter().any(|s| s.name == stage.name),
            &at("name"),
            format!("`{}` cannot name this stage", stage.name),
            "give each stage a name of its own, of at most 63 letters, digits, - and _",
        )?;
        forbid(
            index == 0 && stage.action.is_some(),
            &at("do"),
            "the first stage is the subject's start, and does nothing else",
            "put `{name: start}` before it",
        )?;
        if let Some(StageAction::Set { object, field, .. }) = &stage.action {
            forbid(
                !object.contains('/') || !field.starts_with('/'),
                &at("do"),
                "`set` names no field of an object",
                "write it like {object: Widget/a, field: /spec/replicas, to: 3}",
            )?;
        }
    }
    forbid(
        stages.last().is_some_and(|last| !last.compare),
        "stages",
        "the last stage is not compared, so nothing would check what it did",
        "add a stage with only a name after it",
    )?;
    (0..profile.faults.len()).try_for_each(|index| during(profile, index))
}

fn during(profile: &Profile, index: usize) -> Checked {
    let rule = &profile.faults[index];
    let Some(during) = &rule.during else { return Ok(()) };
    let path = format!("faults/{index}/during");
    let names: Vec<_> = profile.stages.iter().map(|stage| &*stage.name).collect();
    during.iter().try_for_each(|name| exists("stage", name, &names, &path))?;
    forbid(
        !names.windows(during.len()).any(|run| *run == **during),
        &path,
        "these stages do not follow each other",
        "list them in their order, or write a rule for each",
    )?;
    forbid(
        rule.trigger.is_some() || rule.length.is_some() || !rule.after.0.is_zero(),
        &path,
        "`during` alone says when the window opens and closes",
        "remove `trigger`, `after` and `for`",
    )
}
