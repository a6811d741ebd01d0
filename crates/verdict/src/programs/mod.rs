//! Under capture, a judge for each program, so that one that recovers hides none that does not.

mod row;
mod tenant;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;
use std::time::Duration;

use brownout_journal::{Call, Event, Exit};
use row::Row;
pub(super) use tenant::Tenant;

use super::facts::{Facts, Whose};
use super::ledger::{Attempt, Ledger, Turn};
use super::timeline::ProgramLane;
use super::{Judge, ProgramReport};

const MAX_PROGRAMS: usize = 512;
const MAX_HISTORY: usize = 4096;
/// Each judge is brought up to date before it sees a record, so this only delays a live view.
const ADVANCE_EVERY: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Programs {
    tenants: Vec<Tenant>,
    /// Of those that are running.
    places: HashMap<Whose, usize>,
    rows: BTreeMap<String, Row>,
    /// The run's own events, for the judges that are yet to come.
    history: Vec<(Duration, Event)>,
    /// The addresses that programs of this host have called from.
    own_addresses: HashSet<IpAddr>,
    advanced: Duration,
    /// A limit was reached, and some traffic has no judge.
    pub is_incomplete: bool,
}

impl Programs {
    pub fn advance(&mut self, now: Duration) {
        if now >= self.advanced + ADVANCE_EVERY {
            self.advanced = now;
            self.tenants.iter_mut().for_each(|tenant| tenant.judge.advance(now));
        }
    }

    /// Takes an event that concerns the run. `facts` are the whole run's.
    pub fn observe(
        &mut self,
        event: &Event,
        traffic: Option<&(Attempt, Turn)>,
        ledger: &Ledger,
        facts: &Facts,
    ) {
        match (event, traffic) {
            (_, Some(traffic)) => self.take_traffic(event, traffic, ledger, facts),
            (Event::ProgramExited { pid, exit }, _) => self.take_exit(*pid, *exit, ledger, facts),
            (
                Event::Armed { .. }
                | Event::Started { .. }
                | Event::FaultStarted { .. }
                | Event::FaultSpent { .. }
                | Event::FaultEnded { .. }
                | Event::Cleared { .. }
                | Event::Ended { .. }
                | Event::Upstream { .. }
                | Event::Gap { .. },
                _,
            ) => self.tell_all(event, ledger, facts),
            _ => {}
        }
    }

    fn tell_all(&mut self, event: &Event, ledger: &Ledger, facts: &Facts) {
        self.tenants.iter_mut().for_each(|tenant| tenant.tell(event, None, ledger, facts.now));
        // A rule that flaps for long is known by its first windows and its present one.
        if self.history.len() >= MAX_HISTORY {
            self.history.remove(MAX_HISTORY / 2);
        }
        self.history.push((facts.now, event.clone()));
        if let Event::Armed { .. } = event {
            for attempt in ledger.attempts().filter(|it| facts.watches(&it.call.target)) {
                self.place_of(&attempt.call, ledger, facts);
            }
        }
    }

    fn take_traffic(
        &mut self,
        event: &Event,
        traffic: &(Attempt, Turn),
        ledger: &Ledger,
        facts: &Facts,
    ) {
        let (Attempt { call, .. }, turn) = traffic;
        // What ends after its program has must not bring that back.
        let place = match turn {
            Turn::Began => self.place_of(call, ledger, facts),
            _ => self.places.get(&Whose::of(call)).copied(),
        };
        if let Some(row) = self.rows.get_mut(&name_of(call)) {
            row.observe(event, traffic, facts);
        }
        if let Some(tenant) = place.map(|place| &mut self.tenants[place]) {
            tenant.take_traffic(event, traffic, ledger, facts);
        }
    }

    fn place_of(&mut self, call: &Call, ledger: &Ledger, facts: &Facts) -> Option<usize> {
        let whose = Whose::of(call);
        if let Some(place) = self.places.get(&whose) {
            return Some(*place);
        }
        let name = name_of(call);
        if self.tenants.len().max(self.rows.len()) >= MAX_PROGRAMS {
            self.is_incomplete = true;
            return None;
        }
        self.own_addresses.extend(call.program.as_ref().map(|_| call.client.ip()));
        let former = self.tenants.iter().position(|it| it.name == name && it.has_exited());
        let place = former.unwrap_or_else(|| {
            let mut judge = Judge::of_program(facts, whose);
            for (at, event) in &self.history {
                judge.advance(*at);
                judge.observe(event, None, ledger);
            }
            self.tenants.push(Tenant::new(name.clone(), judge));
            self.tenants.len() - 1
        });
        self.tenants[place].start_life(call, ledger, facts.now);
        self.rows.entry(name).or_default().start_life(call, facts);
        self.places.insert(whose, place);
        Some(place)
    }

    fn take_exit(&mut self, pid: u32, exit: Exit, ledger: &Ledger, facts: &Facts) {
        let Some(place) = self.places.remove(&Whose::Process(pid)) else { return };
        let tenant = &mut self.tenants[place];
        let is_failure = is_failure(exit, facts);
        if let Some(row) = self.rows.get_mut(&tenant.name) {
            row.end_life(is_failure.then_some(exit), facts);
        }
        if tenant.is_meant_to_stay() {
            return tenant.end_life(exit, is_failure, ledger, facts.now);
        }
        self.tenants.swap_remove(place);
        let moved = self.tenants.len();
        self.places.values_mut().filter(|it| **it == moved).for_each(|it| *it = place);
    }

    /// Those that a fault hit, and that can be held to account.
    pub fn judged(&self) -> impl Iterator<Item = &Tenant> {
        self.tenants.iter().filter(|tenant| {
            // Of this host's own traffic, what is not attributed is a mix of many programs'.
            let is_mix =
                matches!(tenant.judge.facts.whose, Whose::Host(ip) if self.own_addresses.contains(&ip));
            tenant.was_hit && !is_mix
        })
    }

    fn rows_that_were_hit(&self) -> impl Iterator<Item = (&String, &Row)> {
        self.rows.iter().filter(|(_, row)| row.hits > 0)
    }

    /// The worst first.
    pub fn reports(&self) -> Vec<ProgramReport> {
        let report = |(name, row): (&String, &Row)| {
            let namesakes = self.judged().filter(|tenant| tenant.name == *name);
            let (verdict, detail) = match namesakes.map(Tenant::verdict).max() {
                Some(Some((verdict, detail))) => (Some(verdict), detail),
                Some(None) => (None, "no expectation applies to what it met".into()),
                None => (None, row.describe()),
            };
            ProgramReport { name: name.clone(), verdict, detail }
        };
        let mut reports: Vec<_> = self.rows_that_were_hit().map(report).collect();
        reports.sort_by_key(|report| std::cmp::Reverse(report.verdict));
        reports
    }

    pub fn lanes(&self, facts: &Facts) -> Vec<ProgramLane> {
        self.rows_that_were_hit().map(|(name, row)| row.recorder.lane_of(name, facts)).collect()
    }
}

fn name_of(call: &Call) -> String {
    let unknown = || format!("{} (not attributed)", call.client.ip());
    call.program.as_ref().map_or_else(unknown, |program| program.name.clone())
}

/// A program may finish, or be asked to stop. Some kernels do not say how it ended.
fn is_failure(exit: Exit, facts: &Facts) -> bool {
    const SIGINT: i32 = 2;
    const SIGTERM: i32 = 15;
    match exit {
        Exit { code: Some(code), .. } => code != 0 && code != 128 + SIGTERM,
        Exit { signal: Some(signal), .. } => signal != SIGINT && signal != SIGTERM,
        _ => facts.any_fault_active(),
    }
}
