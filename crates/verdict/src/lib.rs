//! Verdicts, as a pure function of the journal: the same code judges a live run and a replay.

mod diagnose;
mod expect;
mod facts;
mod failed_calls;
mod fitness;
mod hint;
mod judge;
mod ledger;
mod lookups;
mod outages;
mod output;
mod pace;
mod programs;
mod report;
mod text;
mod timeline;
mod trail;
mod unfit;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::{count, shell_words};
use brownout_journal::{Call, Event, Record, RunId};
pub use judge::Judge;
use ledger::Ledger;
pub use pace::{Patience, Progress, longest_useful_run};
pub use report::{
    Evidence, ExpectationReport, FaultReport, JudgedOn, ProgramReport, Report, RunReport, Verdict,
};
pub use timeline::{Lane, Life, ProgramLane, Retry, Span, Tally, Timeline};

/// The judges of every run in one journal.
#[derive(Default)]
pub struct Verdicts {
    ledger: Ledger,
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
        let traffic = self.ledger.enter(record);
        let ended = record.event.run().filter(|run| !self.open.contains(run));
        for run in self.open.iter().chain(&ended) {
            let Some(judge) = self.judges.get_mut(run) else { continue };
            if matches!(record.event, Event::Cleared { run } if run == judge.facts.run) {
                judge.cleared = Some(at);
            }
            judge.observe(&record.event, traffic.as_ref(), &self.ledger);
        }
        if let Event::Ended { run, .. } = &record.event {
            self.open.retain(|open| open != run);
        }
        traffic.map(|(attempt, _)| attempt.call)
    }

    /// Lets time pass with no record. No later record may precede `now`.
    pub fn advance(&mut self, now: Duration) {
        self.open
            .iter()
            .for_each(|run| _ = self.judges.get_mut(run).map(|judge| judge.advance(now)));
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

/// Seconds with one decimal, as every message gives them.
fn seconds(duration: Duration) -> String {
    format!("{:.1} s", duration.as_secs_f64())
}
