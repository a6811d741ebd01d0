//! The watches that a subject had before the faults, and must have again after them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Attempt, Moment, Turn};
use crate::{Call, Event, FlowId, Kind};

#[derive(Default)]
pub(super) struct OwedWatches {
    by_key: BTreeMap<u64, Watches>,
    missing: usize,
}

struct Watches {
    call: Arc<Call>,
    owed: usize,
    live: BTreeSet<FlowId>,
}

impl OwedWatches {
    /// `first` marks the record at which the first fault starts.
    pub fn observe(&mut self, moment: &Moment<'_>, first: bool, counts: impl Fn(&Call) -> bool) {
        let is_counted_watch =
            |attempt: &&Attempt| attempt.call.kind == Kind::Watch && counts(&attempt.call);
        // Holding or releasing a connection changes every watch on it.
        if let Event::Hit { id, held: Some(_), .. } = moment.event {
            moment
                .ledger
                .with_carried(*id)
                .filter(is_counted_watch)
                .for_each(|attempt| self.update(attempt, moment, |_| {}));
        }
        if first || matches!(moment.event, Event::FaultEnded { .. }) {
            for attempt in moment.ledger.attempts().filter(is_counted_watch) {
                self.update(attempt, moment, |watches| {
                    watches.owed += usize::from(first && attempt.established)
                });
            }
        }
        if let Some((attempt, turn)) =
            moment.traffic.filter(|(attempt, _)| is_counted_watch(&attempt))
        {
            let provoked = *turn == Turn::Failed
                && moment.event.reply().is_none_or(|reply| reply.fault.is_some());
            self.update(attempt, moment, |watches| {
                watches.owed = watches.owed.max(usize::from(provoked))
            });
        }
    }

    fn update(
        &mut self,
        attempt: &Attempt,
        moment: &Moment<'_>,
        change: impl FnOnce(&mut Watches),
    ) {
        let new = || Watches { call: attempt.call.clone(), owed: 0, live: BTreeSet::new() };
        let watches = self.by_key.entry(attempt.key).or_insert_with(new);
        self.missing -= watches.missing();
        if moment.ledger.is_live_watch(attempt.id) {
            watches.live.insert(attempt.id);
        } else {
            watches.live.remove(&attempt.id);
        }
        change(watches);
        self.missing += watches.missing();
        if watches.owed == 0 && watches.live.is_empty() {
            self.by_key.remove(&attempt.key);
        }
    }

    pub fn owed(&self) -> usize {
        self.by_key.values().map(|watches| watches.owed).sum()
    }

    pub fn any_live(&self) -> bool {
        self.by_key.values().any(|watches| !watches.live.is_empty())
    }

    pub fn is_complete(&self) -> bool {
        self.missing == 0
    }

    /// The first few that are not open again.
    pub fn describe_missing(&self) -> String {
        let missing: BTreeSet<_> = self
            .by_key
            .values()
            .filter(|watches| watches.missing() > 0)
            .map(|w| w.call.to_string())
            .collect();
        let mut text = missing.iter().take(3).cloned().collect::<Vec<_>>().join(", ");
        if missing.len() > 3 {
            text += &format!(" and {} more", missing.len() - 3);
        }
        text
    }
}

impl Watches {
    fn missing(&self) -> usize {
        self.owed.saturating_sub(self.live.len())
    }
}
