//! Judges every run of a journal.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Event, FlowId, Record, RunId};

use crate::flows::{Moment, OpenFlows};
use crate::judge::{Judge, Patience, Progress};

/// The judges of every run in one journal.
#[derive(Default)]
pub struct Verdicts {
    flows: OpenFlows,
    judges: BTreeMap<RunId, Judge>,
    /// The runs that have not ended. Only they cost anything for each record.
    open: Vec<RunId>,
}

impl Verdicts {
    /// Takes the next record. Returns the call that it is about, if any.
    pub fn observe(&mut self, record: &Record) -> Option<Arc<Call>> {
        let at = record.at();
        self.advance(at);
        if let Event::Armed { run, setup } = &record.event {
            self.judges.insert(*run, Judge::new(*run, setup.clone(), at));
            if !self.open.contains(run) {
                self.open.push(*run);
            }
        }
        let entered = self.flows.enter(record);
        let traffic = entered.as_ref().map(|(attempt, turn)| (attempt, *turn));
        let moment = Moment { event: &record.event, traffic, flows: &self.flows };
        let ended = record.event.run().filter(|run| !self.open.contains(run));
        for run in self.open.iter().chain(&ended) {
            self.judges.entry(*run).and_modify(|judge| judge.observe(moment, at));
        }
        if let Event::Ended { run, .. } = &record.event {
            self.open.retain(|open| open != run);
        }
        entered.map(|(attempt, _)| attempt.call)
    }

    /// Lets time pass with no record. No later record may precede `now`.
    pub fn advance(&mut self, now: Duration) {
        for run in &self.open {
            self.judges.entry(*run).and_modify(|judge| judge.advance(now));
        }
    }

    pub fn progress(&mut self, run: RunId, patience: Patience) -> Option<Progress> {
        self.judges.get_mut(&run).map(|judge| judge.progress(patience))
    }

    /// Each with whether its client waits for the real server.
    pub fn open_calls(&self) -> impl Iterator<Item = (FlowId, &Call, bool)> {
        self.flows
            .attempts()
            .map(|attempt| (attempt.id, &*attempt.call, self.flows.is_in_flight(attempt)))
    }

    pub fn judge(&self, run: RunId) -> Option<&Judge> {
        self.judges.get(&run)
    }

    pub fn judges(&self) -> impl Iterator<Item = (RunId, &Judge)> {
        self.judges.iter().map(|(run, judge)| (*run, judge))
    }

    /// Forgets all but the runs that are armed, and the last `kept` that were cleared.
    pub fn forget_cleared(&mut self, kept: usize) {
        let mut cleared: Vec<_> =
            self.judges.iter().filter_map(|(run, judge)| Some((judge.cleared?, *run))).collect();
        cleared.sort_unstable();
        cleared.iter().rev().skip(kept).for_each(|(_, run)| _ = self.judges.remove(run));
        self.open.retain(|run| self.judges.contains_key(run));
    }

    /// The runs that were cleared but not judged, and have `kept` later such runs on the same targets.
    pub fn overtaken(&self, kept: usize) -> Vec<RunId> {
        let mut later = BTreeMap::<Vec<&str>, usize>::new();
        let cleared = self.open.iter().rev().filter_map(|run| {
            Some((*run, self.judges.get(run).filter(|judge| judge.is_cleared())?))
        });
        let overtaken = cleared.filter(|(_, judge)| {
            let count = later
                .entry(judge.setup().targets.iter().map(|target| &*target.name).collect())
                .or_default();
            *count += 1;
            *count > kept
        });
        overtaken.map(|(run, _)| run).collect()
    }
}
