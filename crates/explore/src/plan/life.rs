//! The stages that the work goes through.

use std::path::PathBuf;

use brownout_end_state::Size;
use brownout_profiles::{Stage, StageAction};

/// Each size costs two stages, and every call is tried in each.
pub(crate) const MAX_SIZES: usize = 3;
pub(crate) const DELETE: &str = "delete";
pub(super) const RECREATE: &str = "recreate";

pub(crate) fn only_start() -> Vec<Stage> {
    vec![Stage::new("start", None)]
}

/// Create, each change, delete, and create again.
pub(crate) fn whole(changes: Vec<Stage>) -> Vec<Stage> {
    let end = [
        Stage::new(DELETE, Some(StageAction::Delete {})),
        Stage::new(RECREATE, Some(StageAction::Create {})),
    ];
    only_start().into_iter().chain(changes).chain(end).collect()
}

pub(crate) fn given_changes(paths: &[PathBuf]) -> Vec<Stage> {
    let stage = |(number, path): (u32, &PathBuf)| {
        let path = path.display().to_string();
        Stage::new(format!("change-{number}"), Some(StageAction::Apply { path }))
    };
    (1..).zip(paths).map(stage).collect()
}

/// Raises each size and lowers it again. One that is at its maximum goes the other way round.
pub(crate) fn resizings(sizes: &[Size]) -> Vec<Stage> {
    let mut stages = Vec::new();
    for (number, size) in (1..).zip(sizes.iter().take(MAX_SIZES)) {
        let moves = match (size.above, size.below) {
            (Some(above), _) => [("raise", above), ("lower", size.value)],
            (None, Some(below)) => [("lower", below), ("raise", size.value)],
            (None, None) => continue,
        };
        stages.extend(moves.map(|(verb, to)| {
            let name = if number == 1 { verb.into() } else { format!("{verb}-{number}") };
            let action =
                StageAction::Set { object: size.object.clone(), field: size.field.clone(), to };
            Stage::new(name, Some(action))
        }));
    }
    stages
}

#[test]
fn a_size_at_its_maximum_is_lowered_first() {
    let size = |above, below| Size {
        object: "K/a".into(),
        field: "/spec/size".into(),
        value: 3,
        above,
        below,
    };
    let life = whole(resizings(&[size(Some(4), Some(2)), size(None, Some(2)), size(None, None)]));
    let names: Vec<_> = life.iter().map(|stage| stage.name.as_str()).collect();
    assert_eq!(names, ["start", "raise", "lower", "lower-2", "raise-2", "delete", "recreate"]);
}
