//! The calls that failed and have not succeeded since, and those whose fate is still open.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Event, FlowId};

use super::lookups::{Answers, asks_for_address, is_same_lookup};
use super::run::RunState;
use crate::flows::{Attempt, Moment, Turn};

#[derive(Default)]
pub(crate) struct FailedCalls {
    /// A call that has been repeated this often is owed no more. With none, only a success will do.
    enough_repeats: Option<u32>,
    by_key: BTreeMap<u64, FailedCall>,
    /// Those that are still owed, by target.
    owed: BTreeSet<(Arc<str>, u64)>,
    /// Those of them that have not been repeated since they last failed, oldest first.
    overdue: BTreeSet<(Duration, u64)>,
    /// When each call whose pauses are long and still growing should next be tried.
    backing_off: BTreeSet<(Duration, u64)>,
    /// Hit, with no outcome yet. A rule is over at its last hit, a moment before that call fails.
    undecided: BTreeSet<(Arc<str>, FlowId)>,
    answers: Answers,
    made_good: usize,
}

pub(crate) struct FailedCall {
    pub call: Arc<Call>,
    pub repeats: u32,
    pub failed_at: Duration,
    /// It got no answer, and its client has not given up on it.
    pub hangs: bool,
    awaits_repeat: bool,
    /// Before its last repeat.
    pause: Duration,
    /// Its pauses are long and still growing, so the next one may be this long.
    next_pause: Option<Duration>,
}

impl FailedCall {
    /// When it is tried again at the latest, if it goes on doubling a long pause.
    pub fn next_try(&self) -> Option<Duration> {
        Some(self.failed_at + self.next_pause?)
    }
}

impl FailedCalls {
    pub fn owed_for(enough_repeats: Option<u32>) -> Self {
        Self { enough_repeats, ..Self::default() }
    }

    /// `counts` says whether the record, should it be a failure, is one to keep.
    pub fn observe(&mut self, moment: Moment<'_>, run: &RunState, counts: impl FnOnce() -> bool) {
        let Moment { event, traffic: Some((attempt, turn)), .. } = moment else { return };
        let flow = || (attempt.call.target.clone(), attempt.id);
        match event {
            Event::Hit { .. } if !attempt.call.is_route() && !attempt.established => {
                self.undecided.insert(flow());
            }
            Event::Response { .. } | Event::Closed { .. } if attempt.was_hit => {
                self.undecided.remove(&flow());
                self.by_key.entry(attempt.key).and_modify(|failed| failed.hangs = false);
            }
            _ => {}
        }
        match turn {
            Turn::Began => attempt.repeated_keys().for_each(|key| self.repeat(key, run)),
            Turn::Succeeded => {
                attempt.repeated_keys().for_each(|key| self.succeed(key));
                let has_address =
                    event.reply().is_some_and(|reply| reply.is_accepted() && !reply.no_records);
                if has_address && asks_for_address(&attempt.call) {
                    self.finish_lookup(attempt, run.now);
                }
            }
            Turn::Failed if counts() => self.fail(attempt, event.reply().is_none(), run),
            _ => {}
        }
    }

    fn fail(&mut self, attempt: &Attempt, hangs: bool, run: &RunState) {
        // It has failed for its client, however long Brownout goes on holding it.
        self.undecided.remove(&(attempt.call.target.clone(), attempt.id));
        if self.answers.make_up_for(attempt, run.tolerances().longest_lookup.0) {
            self.made_good += 1;
            return;
        }
        let mut failed = self.take(attempt.key).unwrap_or_else(|| FailedCall {
            call: attempt.call.clone(),
            repeats: 0,
            failed_at: run.now,
            hangs,
            awaits_repeat: false,
            pause: Duration::ZERO,
            next_pause: None,
        });
        if !std::mem::replace(&mut failed.awaits_repeat, true) {
            failed.failed_at = run.now;
        }
        failed.hangs = hangs;
        self.put(attempt.key, failed);
    }

    fn repeat(&mut self, key: u64, run: &RunState) {
        let Some(mut failed) = self.take(key) else { return };
        if std::mem::take(&mut failed.awaits_repeat) {
            let (pause, limits) = (run.since(failed.failed_at).0, run.tolerances());
            let grows = failed.repeats > 0
                && pause >= failed.pause.saturating_mul(limits.growing_pause_percent) / 100;
            failed.next_pause = (grows && pause >= limits.long_pause.0)
                .then(|| (pause * 2).min(limits.longest_pause.0) + limits.pause_jitter.0);
            failed.pause = pause;
            failed.repeats = failed.repeats.saturating_add(1);
            self.made_good += usize::from(Some(failed.repeats) == self.enough_repeats);
        }
        self.put(key, failed);
    }

    fn succeed(&mut self, key: u64) {
        let Some(failed) = self.take(key) else { return };
        // A held request that is answered after all was not tried again, and did not need to be.
        self.made_good += usize::from(failed.repeats > 0 && self.is_owed(&failed));
    }

    fn finish_lookup(&mut self, answered: &Attempt, now: Duration) {
        let of_lookup =
            |(_, failed): &(&u64, &FailedCall)| is_same_lookup(&failed.call, &answered.call);
        let keys: Vec<_> = self.by_key.iter().filter(of_lookup).map(|(key, _)| *key).collect();
        self.made_good += keys.len();
        keys.into_iter().for_each(|key| drop(self.take(key)));
        self.answers.add(answered, now);
    }

    fn take(&mut self, key: u64) -> Option<FailedCall> {
        let failed = self.by_key.remove(&key)?;
        self.owed.remove(&(failed.call.target.clone(), key));
        self.overdue.remove(&(failed.failed_at, key));
        failed.next_try().map(|at| self.backing_off.remove(&(at, key)));
        Some(failed)
    }

    fn is_owed(&self, failed: &FailedCall) -> bool {
        self.enough_repeats.is_none_or(|enough| failed.repeats < enough)
    }

    fn put(&mut self, key: u64, failed: FailedCall) {
        if self.is_owed(&failed) {
            self.owed.insert((failed.call.target.clone(), key));
            self.overdue.extend(failed.awaits_repeat.then_some((failed.failed_at, key)));
            self.backing_off.extend(failed.next_try().map(|at| (at, key)));
        }
        self.by_key.insert(key, failed);
    }

    pub fn count(&self) -> usize {
        self.by_key.len()
    }

    /// How many were repeated enough, or until they succeeded.
    pub fn made_good(&self) -> usize {
        self.made_good
    }

    pub fn any_undecided(&self) -> bool {
        !self.undecided.is_empty()
    }

    pub fn any_owed(&self) -> Option<&FailedCall> {
        self.by_key.get(&self.owed.first()?.1)
    }

    /// The one that has waited longest for its repeat.
    pub fn most_overdue(&self) -> Option<&FailedCall> {
        self.by_key.get(&self.overdue.first()?.1)
    }

    /// The last of those that are owed to have failed.
    pub fn latest(&self) -> Option<&FailedCall> {
        self.by_key.get(&self.overdue.last()?.1)
    }

    /// When every call in a long back-off will have been tried again.
    pub fn back_off_ends(&self) -> Option<Duration> {
        self.backing_off.last().map(|(at, _)| *at)
    }

    /// Whether a call to `target` is owed, or awaits its outcome.
    pub fn trouble(&self, target: &Arc<str>) -> bool {
        let of_target = (target.clone(), 0)..=(target.clone(), u64::MAX);
        [&self.owed, &self.undecided]
            .iter()
            .any(|set| set.range(of_target.clone()).next().is_some())
    }
}
