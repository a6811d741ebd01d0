//! A stage of a faulted run: ends as soon as the evidence says that the cluster is right, or will stay wrong.

use std::time::Duration;

use brownout_base::Error;
use brownout_end_state::StageState;
use brownout_end_state::calls::is_replaceable;
use brownout_journal::{Difference, DifferenceKind, StageResult};
use brownout_profiles::StageAction;
use tokio::time::Instant;

use super::StageRunner;

/// How long the right state must last with no call. After a fault, a retry may yet spoil it.
const HOLD: Duration = Duration::from_millis(250);
const HOLD_AFTER_FAULT: Duration = Duration::from_secs(2);
/// For a reaction that is due, while the state is right without it.
const REACTION_TIME: Duration = Duration::from_secs(3);

impl StageRunner<'_> {
    /// That of this stage, or of the last before it that was recorded.
    fn expected(&self, index: usize) -> Option<&StageState> {
        let stages = &self.script.profile.stages[..=index];
        stages.iter().rev().find_map(|stage| self.script.baseline.stage(&stage.name))
    }

    /// Clean runs rest this long in mid-stage, with a margin.
    fn usual_pause(&self, index: usize) -> Duration {
        let seconds = self.expected(index).map_or(0.0, |state| state.pause_seconds * 1.5);
        Duration::try_from_secs_f64(seconds).unwrap_or_default().min(self.script.within)
    }

    fn lacks_watches(&self, index: usize) -> bool {
        self.expected(index)
            .is_some_and(|state| self.observer.activity.open_watches() < state.watches)
    }

    /// Whether the subject has done what it would do about this stage, and then nothing for `hold`.
    fn is_at_rest(&self, index: usize, hold: Duration) -> bool {
        let stage = &self.script.profile.stages[index];
        let recorded = self.script.baseline.stage(&stage.name).filter(|_| stage.compare);
        let owes_reaction = self.lacks_watches(index)
            || (recorded.is_some_and(|state| state.has_writes)
                && !self.observer.activity.has_written);
        let reaction_time = REACTION_TIME + self.usual_pause(index);
        let needed = match self.script.idle {
            // A call that is made now and then came within the time that clean runs rested.
            None if self.observer.activity.awaits_hit(&stage.name) => reaction_time.max(
                Duration::try_from_secs_f64(self.script.baseline.quiet_seconds).unwrap_or_default(),
            ),
            _ if owes_reaction || self.observer.activity.awaits_hit(&stage.name) => reaction_time,
            _ => hold,
        };
        !self.observer.activity.is_starting() && self.observer.activity.idle() >= needed
    }

    fn is_late(&self, start: Instant) -> bool {
        let since = start.max(self.observer.activity.last_hit.unwrap_or(start));
        since.max(self.observer.activity.last_due).elapsed() >= self.script.within
    }

    pub(super) async fn pass_over(&mut self, index: usize) -> Result<StageResult, Error> {
        let start = Instant::now();
        while !self.is_at_rest(index, HOLD_AFTER_FAULT) && !self.is_late(start) {
            self.look().await;
        }
        Ok(StageResult::NotCompared)
    }

    pub(super) async fn compare(&mut self, index: usize) -> Result<StageResult, Error> {
        let start = Instant::now();
        let follows_fault = index > 0 && !self.script.profile.stages[index - 1].compare;
        let mut differences = self.differences(index);
        loop {
            if self.look().await {
                let latest = self.differences(index);
                if !latest.iter().map(place).eq(differences.iter().map(place)) {
                    self.observer.activity.note();
                }
                differences = latest;
            }
            if !differences.is_empty() && !self.observer.activity.is_starting() {
                self.lull = self
                    .lull
                    .max(self.observer.activity.idle().saturating_sub(self.usual_pause(index)));
            }
            let is_faulted = follows_fault || self.observer.activity.last_hit.is_some();
            let hold = if is_faulted { HOLD_AFTER_FAULT } else { HOLD };
            let is_over = match differences.first() {
                None => self.is_at_rest(index, hold),
                // No wait brings it back.
                Some(first) if first.kind == DifferenceKind::Destroyed => {
                    self.is_at_rest(index, hold)
                }
                Some(_) => self.script.idle.is_some_and(|idle| {
                    !self.observer.activity.is_starting()
                        && self.observer.activity.idle() >= idle + self.usual_pause(index)
                }),
            };
            let is_late = self.is_late(start);
            if !is_over && !is_late {
                continue;
            }
            if differences.is_empty() {
                self.observer.mirror.mark();
                return Ok(StageResult::Same);
            }
            self.observer.mirror.refresh().await?;
            let latest = self.differences(index);
            if !latest.is_empty()
                && (is_late || latest.iter().map(place).eq(differences.iter().map(place)))
            {
                let lacks_watches = self.lacks_watches(index);
                return Ok(StageResult::Different { differences: latest, lacks_watches });
            }
            self.observer.activity.note();
            differences = latest;
        }
    }

    fn differences(&self, index: usize) -> Vec<Difference> {
        const MOST: usize = 50;
        let state =
            self.expected(index).map(|state| state.differences(self.observer.mirror.snapshot()));
        let mut state = state.unwrap_or_default();
        if let Some(before) = self.before_unseen_stages(index) {
            let also_then = before.differences(self.observer.mirror.snapshot());
            state.retain(|difference| {
                also_then.iter().any(|other| place(other) == place(difference))
            });
        }
        if self.is_cut_short(index) {
            state.retain(Difference::is_surplus);
        }
        let all = self.observer.stray_deletions().chain(self.destroyed(index)).chain(state);
        all.filter(|difference| self.script.baseline.counts(difference)).take(MOST).collect()
    }

    /// Work that is deleted before it was ever done need not leave what finished work does.
    fn is_cut_short(&self, index: usize) -> bool {
        let earlier = &self.script.profile.stages[..index];
        earlier.iter().all(|stage| !stage.compare)
            && earlier.iter().any(|stage| stage.action == Some(StageAction::Delete {}))
    }

    /// Two stages that are passed over may undo each other, so it is right too to act as if neither had come.
    fn before_unseen_stages(&self, index: usize) -> Option<&StageState> {
        let stages = &self.script.profile.stages[..index];
        let compared = stages.iter().rposition(|stage| stage.compare)?;
        let unseen = stages[compared + 1..]
            .iter()
            .filter(|stage| self.script.baseline.stage(&stage.name).is_some());
        self.expected(compared).filter(|_| unseen.count() > 1)
    }

    /// What was there after the last comparison, or at the start, and has been deleted, unlike in any clean run.
    fn destroyed(&self, index: usize) -> Vec<Difference> {
        let stages = &self.script.profile.stages;
        let compared = stages[..index].iter().rposition(|stage| stage.compare);
        let since = stages[compared.map_or(0, |compared| compared + 1)..=index].iter();
        let since: Vec<_> =
            since.filter_map(|stage| self.script.baseline.stage(&stage.name)).collect();
        let unusual = self.observer.mirror.deleted().iter().filter(|place| {
            self.expected(compared.unwrap_or(index)).is_some_and(|before| before.names(place))
                && !since.iter().any(|state| state.deleted.contains(place))
        });
        let (replaceable, lasting): (Vec<_>, Vec<_>) =
            unusual.partition(|place| is_replaceable(&place.resource));
        (lasting.into_iter().chain(replaceable))
            .map(|place| Difference {
                resource: place.resource.clone(),
                object: place.object.clone(),
                path: String::new(),
                kind: DifferenceKind::Destroyed,
            })
            .collect()
    }
}

fn place(difference: &Difference) -> (&str, &str, &str) {
    (&difference.resource, &difference.object, &difference.path)
}
