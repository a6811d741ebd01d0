//! Explanations that go beyond pass and fail.

mod absorbed;
mod crash;
mod crash_site;
mod leadership;
mod nearest;

use std::time::Duration;

use brownout_journal::Event;
pub(super) use crash::Crash;

use super::facts::Facts;
use super::ledger::{Attempt, Turn};

#[derive(Default)]
pub(super) struct Diagnoses {
    absorbed: absorbed::Absorbed,
    crashes: crash::CrashScanner,
    leadership: leadership::Leadership,
    seen: nearest::SeenTraffic,
}

impl Diagnoses {
    pub fn observe(&mut self, event: &Event, traffic: Option<&(Attempt, Turn)>, facts: &Facts) {
        self.crashes.observe(event, facts.subject.stopping);
        self.leadership.observe(event, traffic, facts);
        if let Some((attempt, turn)) = traffic {
            self.absorbed.observe(event, attempt, *turn, facts);
            self.seen.observe(event, attempt, *turn, facts);
        }
    }

    /// The first crash signature of the subject's present life.
    pub fn crash(&self) -> Option<&crash::Crash> {
        self.crashes.found()
    }

    /// The first of the run, with as much of its stack trace as has come.
    pub fn first_crash(&self) -> Option<&crash::Crash> {
        self.crashes.first()
    }

    /// For a subject that has just exited: how long its Lease had gone unrenewed, if that is why.
    pub fn lost_leadership(&self, facts: &Facts) -> Option<Duration> {
        self.leadership.lost(facts).filter(|_| self.crash().is_none())
    }

    pub fn nearest_traffic(&self, rule: usize, facts: &Facts) -> Vec<String> {
        self.seen.nearest(rule, facts)
    }

    pub fn notes(&self, facts: &Facts) -> Vec<String> {
        let blind = facts.rules().filter(|(_, state)| state.hits().is_none()).map(|(rule, _)| {
            format!("Dials were not observed for `{}`: counting them needs CAP_NET_RAW. Check that the subject met the fault.", rule.name)
        });
        let uncaptured = (facts.uncaptured > 0).then(|| {
            let connections = super::count(facts.uncaptured, "connection was", "connections were");
            format!(
                "{connections} older than the capture. Only `refuse` and `blackhole` reach those; \
                 --reset-existing makes them reconnect."
            )
        });
        let notes = blind.chain(facts.outages.notes()).chain(facts.fitness.notes(facts.now));
        notes.chain(uncaptured).chain(self.absorbed.notes(facts)).collect()
    }
}
