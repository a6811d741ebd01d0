//! What a subject does about new work when there are no faults.

use std::collections::BTreeSet;

use serde_json::Value;

use super::new_work::Recipe;
use super::writes::Shape;

#[derive(Clone)]
pub(crate) enum Habits {
    Reacts(Vec<Habit>),
    /// With the reason.
    Ignores(String),
    /// There was no rehearsal.
    Assumed(Vec<Habit>),
}

#[derive(Clone)]
pub(crate) struct Habit {
    pub(super) recipe: Recipe,
    pub(super) reactions: BTreeSet<Shape>,
}

impl Habits {
    pub fn assumed(models: &[Value]) -> Self {
        let habit = |model: &Value| Habit {
            recipe: Recipe::Copy(model.clone()),
            reactions: BTreeSet::new(),
        };
        Self::Assumed(models.last().map(habit).into_iter().collect())
    }

    /// Whether the subject was seen to act on new work. It is `None` if nobody looked.
    pub fn observed_reaction(&self) -> Option<bool> {
        match self {
            Self::Reacts(_) => Some(true),
            Self::Ignores(_) => Some(false),
            Self::Assumed(_) => None,
        }
    }
}
