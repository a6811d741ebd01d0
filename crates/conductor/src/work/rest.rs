//! In a run with no faults: waits until the subject has done what it does about a step.

use std::collections::BTreeSet;
use std::time::Duration;

use brownout_base::Error;
use brownout_end_state::{Snapshot, StageState};
use brownout_journal::{Deed, MARK};
use serde_json::Value;
use tokio::time::Instant;

use super::effect::Progress;
use super::moves::{Move, tag_of};
use super::script::Step;
use super::supplier::Supplier;
use crate::observer::Recording;

/// For the subject to serve its webhooks, or to install its CRDs.
pub(super) const START_PATIENCE: Duration = Duration::from_secs(30);
/// The right state must last this long before more work follows.
const HOLD: Duration = Duration::from_millis(200);
/// Many operators look again 10 s after they have made something that is not ready.
const LONGEST_WAIT_FOR_READINESS: Duration = Duration::from_secs(12);
const LONGEST_WAIT_AFTER_ERROR: Duration = Duration::from_secs(3);

/// Since when the state has been right.
#[derive(Default)]
pub(super) struct Hold(Option<Instant>);

impl Hold {
    pub fn has_lasted(&mut self, is_right: bool) -> bool {
        self.0 = is_right.then(|| self.0.unwrap_or_else(Instant::now));
        self.0.is_some_and(|since| since.elapsed() >= HOLD)
    }
}

/// How long to wait, and for what.
#[derive(Clone, Copy)]
pub(super) struct Wait<'a> {
    /// So long without a call is rest, once the subject is as far as `goals`.
    pub quiet: Duration,
    /// For a subject that does nothing, in all of a rehearsal.
    pub patience: Duration,
    /// For each move. With none, some move must be done, and none be left half done.
    pub goals: Option<&'a [Progress]>,
    /// What an earlier rehearsal came to. Once that is reached, there is nothing to wait for.
    pub known: Option<&'a StageState>,
}

impl Supplier<'_> {
    /// `moves` have been given. It gives `None` if the server has not taken them in time.
    pub(super) async fn come_to_rest(
        &mut self,
        moves: &[Move],
        wait: Wait<'_>,
    ) -> Result<Option<Step>, Error> {
        let given_at = Instant::now();
        while !self.is_all_given() {
            if given_at.elapsed() > START_PATIENCE {
                return Ok(None);
            }
            self.tick().await?;
        }
        for object in moves.iter().map(Move::object) {
            let object = self.observer.mirror.scope().marked(object);
            if let Ok(collection) = self.ledger.client().collection_of(&object).await {
                self.follow(&collection).await?;
            }
        }
        let mut recording = Recording::begin(&mut self.observer).await?;
        self.observer.activity.note();
        let (mut began, mut needed, mut hold) = (Instant::now(), wait.quiet, Hold::default());
        let mut is_known = None;
        loop {
            let has_changed = self.tick().await?;
            let is_news = self.follow_written().await?;
            if has_changed || is_news {
                recording.update(&mut self.observer, is_news).await?;
                is_known = None;
            }
            let (activity, snapshot) = (&self.observer.activity, self.observer.mirror.snapshot());
            let is_known = *is_known.get_or_insert_with(|| {
                wait.known.is_some_and(|it| it.differences(snapshot).is_empty())
            });
            let has_held = hold.has_lasted(is_known);
            let may_yet_call = given_at.elapsed() < START_PATIENCE + wait.patience;
            if activity.is_starting() && (activity.has_called || may_yet_call) {
                began = Instant::now();
                continue;
            }
            let is_overdue = began.elapsed() > wait.patience + START_PATIENCE;
            if activity.idle() < wait.quiet {
                needed = wait.quiet;
            }
            if !is_overdue && !has_held && activity.idle() < needed {
                continue;
            }
            let mut reached = Vec::new();
            for made in moves {
                reached.push(self.progress_of(made).await?);
            }
            needed = wait.rest_after(&reached);
            // A sidecar's news of a write can come later than the cluster's.
            let is_as_known = has_held && !wait.misses_work(&reached);
            if is_overdue || is_as_known || activity.idle() >= needed {
                let (moves, state) = (moves.to_vec(), recording.state);
                return Ok(Some(Step { moves, reached, state, deeds: BTreeSet::new() }));
            }
        }
    }
}

impl Wait<'_> {
    /// Whether the subject is not seen to have done anything about a move for which it did before.
    pub fn misses_work(&self, reached: &[Progress]) -> bool {
        let mut pairs = self.goals.unwrap_or_default().iter().zip(reached);
        pairs.any(|(then, now)| *then > Progress::Noted && *now <= Progress::Noted)
    }

    /// How long a subject that has got this far must rest before it is taken to have finished.
    fn rest_after(&self, reached: &[Progress]) -> Duration {
        let is_untouched = reached.iter().all(|it| *it == Progress::Ignored);
        let goal = |index: usize, progress| match (self.goals, progress) {
            (Some(goals), _) => goals[index],
            (None, Progress::Ignored) if !is_untouched => Progress::Ignored,
            (None, _) => Progress::Done,
        };
        let short = reached.iter().enumerate().filter(|(index, it)| **it < goal(*index, **it));
        let waits = short.map(|(_, progress)| match progress {
            Progress::Failed => LONGEST_WAIT_AFTER_ERROR.min(self.patience / 3),
            Progress::UnderWay => LONGEST_WAIT_FOR_READINESS.min(self.patience / 2),
            _ => self.patience / 3,
        });
        waits.fold(self.quiet, Duration::max)
    }
}

impl Step {
    /// Keeps the deeds that a subject which did nothing would be caught at. `before` is the cluster before them.
    pub(super) fn find_deeds(&mut self, before: &Snapshot) {
        let differences = self.state.differences(before);
        let changes = self.moves.iter().filter(|it| matches!(it, Move::Change { .. }));
        let changed = BTreeSet::from_iter(changes.map(|it| it.object().to_string()));
        // Brownout's own patch makes one difference in each object.
        let reacts_to_change = |object: &Value| match tag_of(object) {
            Some(tag) => {
                differences.iter().filter(|it| it.object.contains(tag) || it.object == "*").count()
                    > 1
            }
            None => {
                differences.iter().filter(|it| !it.object.contains(MARK)).count() > changed.len()
            }
        };
        let shows = |&(made, reached): &(&Move, &Progress)| match made {
            Move::Change { object, .. } => reacts_to_change(object),
            Move::Delete(_) => true,
            _ => *reached > Progress::Ignored,
        };
        let shown = self.moves.iter().zip(&self.reached).filter(shows);
        self.deeds = shown.map(|(made, _)| made.deed()).collect();
        if !self.deeds.contains(&Deed::Created) {
            self.deeds.remove(&Deed::Deleted);
        }
    }
}

#[test]
fn work_that_looks_unfinished_is_awaited_for_longer() {
    use Progress::*;
    let rest = |goals, reached: &[Progress]| {
        let (quiet, patience) = (Duration::from_secs(1), Duration::from_secs(24));
        Wait { quiet, patience, goals, known: None }.rest_after(reached).as_secs()
    };
    assert_eq!(rest(None, &[Done, Ignored]), 1, "a fixture beside the work");
    assert_eq!(rest(None, &[Ignored, Ignored]), 8);
    assert_eq!(rest(None, &[Done, Noted]), 8);
    assert_eq!(rest(None, &[UnderWay]), 12);
    assert_eq!(rest(Some(&[UnderWay]), &[UnderWay]), 1, "its model never got further");
}
