//! What rehearsals have taught: the work to give, step by step, and what each step leads to.

use std::collections::BTreeSet;
use std::time::Duration;

use brownout_end_state::{IgnoredPath, Snapshot, StageState};
use brownout_journal::{Deed, Difference, MARK, Weakness};

use super::effect::{Progress, Reaction};
use super::moves::Move;

const MOST_DIFFERENCES: usize = 50;

#[derive(Clone)]
pub(crate) enum Lesson {
    Script(Script),
    /// The subject does no work even with no faults, for this reason.
    Ignores(String),
    /// There was no rehearsal.
    Assumed,
}

#[derive(Clone, Default)]
pub(crate) struct Script {
    /// The first is the user's own work. The last two each try the subject in every way that it reacts to.
    pub(super) steps: Vec<Step>,
    /// So long without a call is rest.
    pub(super) quiet: Duration,
    pub(super) has_election: bool,
    pub(crate) lease_duration: Option<Duration>,
    /// It wrote nothing invalid until Brownout changed its work, as when it passes on an immutable field.
    pub(crate) has_harmful_change: bool,
    /// Kinds of write that it repeats without end.
    pub(super) loops: BTreeSet<String>,
    pub(crate) weakness: Option<Weakness>,
    pub(crate) reactions: Vec<Reaction>,
    pub(crate) ignored: Vec<IgnoredPath>,
}

#[derive(Clone)]
pub(super) struct Step {
    pub moves: Vec<Move>,
    /// How far the subject got with each move.
    pub reached: Vec<Progress>,
    pub state: StageState,
    /// Those of its moves that the subject was seen to act on.
    pub deeds: BTreeSet<Deed>,
}

/// How a run stood when it ended with work undone.
pub(crate) struct Shortfall {
    pub(super) step: usize,
    pub(super) snapshot: Snapshot,
    /// What the subject had deleted of resources that no rehearsal wrote to.
    pub(super) strays: Vec<Difference>,
    pub(super) is_steered: bool,
}

impl Script {
    pub(super) fn is_full(&self, step: usize) -> bool {
        step + 2 >= self.steps.len()
    }

    /// Otherwise the subject takes no second object of a kind.
    pub(super) fn has_copies(&self) -> bool {
        self.steps.iter().any(|step| step.deeds.contains(&Deed::Deleted))
    }

    pub(super) fn counts(&self, difference: &Difference) -> bool {
        !self.ignored.iter().any(|path| path.covers(difference))
    }

    /// `is_steered` says that the profile's own steps may have changed the cluster, as no rehearsal's did.
    pub(super) fn differences(
        &self,
        step: usize,
        snapshot: &Snapshot,
        is_steered: bool,
    ) -> Vec<Difference> {
        let is_beyond_steps = |it: &Difference| match self.has_copies() {
            true => it.object.contains(MARK),
            false => step > 0 && !it.is_left_over(),
        };
        // Work that was not ready yet in the rehearsal may have got further since.
        let was_unready = matches!(self.weakness, Some(Weakness::ErrorCondition { .. }));
        let mut all = self.steps[step].state.differences(snapshot);
        all.retain(|it| {
            self.counts(it)
                && (!is_steered || is_beyond_steps(it))
                && !(was_unready && snapshot.is_progress(it))
        });
        all.truncate(MOST_DIFFERENCES);
        all
    }

    /// Whether clean runs have since been seen to differ in all the same places.
    pub(crate) fn excuses(&self, shortfall: &Shortfall) -> bool {
        let Shortfall { step, snapshot, strays, is_steered } = shortfall;
        strays.is_empty() && self.differences(*step, snapshot, *is_steered).is_empty()
    }
}

#[test]
fn no_rehearsal_excuses_a_deletion_of_what_none_wrote_to() {
    let (moves, reached, state, deeds) = Default::default();
    let script = Script { steps: vec![Step { moves, reached, state, deeds }], ..Script::default() };
    let mut shortfall =
        Shortfall { step: 0, snapshot: Snapshot::default(), strays: Vec::new(), is_steered: false };
    assert!(script.excuses(&shortfall));
    shortfall.strays.push(Difference {
        resource: "nodes".into(),
        object: "worker".into(),
        path: String::new(),
        kind: brownout_journal::DifferenceKind::Destroyed,
    });
    assert!(!script.excuses(&shortfall));
}
