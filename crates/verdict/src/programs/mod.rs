//! Under capture, a scorecard for each program, so that one that recovers hides none that does not.

mod judged;
mod tally;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;
use std::time::Duration;

use brownout_journal::{Call, Event, Exit};
use brownout_profiles::Expectation;
use judged::JudgedProgram;
use tally::ProgramTally;

use crate::checks::{Common, Phase, ProgramName, Standing, State};
use crate::doubts;
use crate::flows::{Moment, OpenFlows, Turn};
use crate::observations::{Clients, RunState};
use crate::outcome::ProgramOutcome;
use crate::scorecard::{Score, Scorecard};

const MAX_PROGRAMS: usize = 512;
const MAX_HISTORY: usize = 4096;
/// Each scorecard is brought up to date before it sees a record, so this only delays a live view.
const ADVANCE_EVERY: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Programs {
    programs: Vec<JudgedProgram>,
    /// The indexes of those that are running.
    running: HashMap<Clients, usize>,
    tallies: BTreeMap<ProgramName, ProgramTally>,
    /// The run's own events, for the programs that are yet to come.
    history: Vec<(Duration, Event)>,
    /// The addresses that programs of this host have called from.
    own_addresses: HashSet<IpAddr>,
    advanced: Duration,
    /// A limit was reached, and some traffic is not judged.
    is_incomplete: bool,
}

impl Programs {
    pub fn advance(&mut self, now: Duration) {
        if now >= self.advanced + ADVANCE_EVERY {
            self.advanced = now;
            self.programs.iter_mut().for_each(|program| program.card.advance(now));
        }
    }

    /// Takes a record that concerns the run.
    pub fn observe(&mut self, moment: Moment<'_>, run: &RunState) {
        if let Some((attempt, turn)) = moment.traffic {
            return self.take_traffic(moment, &attempt.call, turn, run);
        }
        match moment.event {
            Event::ProgramExited { pid, exit } => self.take_exit(*pid, *exit, moment.flows, run),
            Event::Armed { .. }
            | Event::Started { .. }
            | Event::FaultStarted { .. }
            | Event::FaultSpent { .. }
            | Event::FaultEnded { .. }
            | Event::Cleared { .. }
            | Event::Ended { .. }
            | Event::Upstream { .. }
            | Event::Gap { .. } => self.tell_all(moment, run),
            _ => {}
        }
    }

    fn tell_all(&mut self, moment: Moment<'_>, run: &RunState) {
        self.programs.iter_mut().for_each(|program| program.tell(moment, run.now));
        // A rule that flaps for long is known by its first windows and its present one.
        if self.history.len() >= MAX_HISTORY {
            self.history.remove(MAX_HISTORY / 2);
        }
        self.history.push((run.now, moment.event.clone()));
        if let Event::Armed { .. } = moment.event {
            for open in moment.flows.attempts().filter(|it| run.target(&it.call.target).is_some()) {
                self.find_or_add(&open.call, moment.flows, run);
            }
        }
    }

    fn take_traffic(&mut self, moment: Moment<'_>, call: &Call, turn: Turn, run: &RunState) {
        // What ends after its program has must not bring that back.
        let index = match turn {
            Turn::Began => self.find_or_add(call, moment.flows, run),
            _ => self.running.get(&Clients::behind(call)).copied(),
        };
        if let Some(tally) = self.tallies.get_mut(&name_of(call)) {
            tally.observe(moment, run);
        }
        if let Some(index) = index {
            self.programs[index].take_traffic(moment, call, run);
        }
    }

    fn find_or_add(&mut self, call: &Call, flows: &OpenFlows, run: &RunState) -> Option<usize> {
        let clients = Clients::behind(call);
        if let Some(index) = self.running.get(&clients) {
            return Some(*index);
        }
        let name = name_of(call);
        if self.programs.len().max(self.tallies.len()) >= MAX_PROGRAMS {
            self.is_incomplete = true;
            return None;
        }
        self.own_addresses.extend(call.program.as_ref().map(|_| call.client.ip()));
        let former = self.programs.iter().position(|it| it.name == name && it.has_exited);
        let index = former.unwrap_or_else(|| {
            let mut program = JudgedProgram::new(name.clone(), clients, run);
            self.history.iter().for_each(|(at, event)| program.tell(Moment::of(event, flows), *at));
            self.programs.push(program);
            self.programs.len() - 1
        });
        self.programs[index].start_life(call, flows, run);
        self.tallies.entry(name).or_default().start_life(call, run);
        self.running.insert(clients, index);
        Some(index)
    }

    fn take_exit(&mut self, pid: u32, exit: Exit, flows: &OpenFlows, run: &RunState) {
        let Some(index) = self.running.remove(&Clients::Process(pid)) else { return };
        let program = &mut self.programs[index];
        let is_failure = is_failure(exit, run);
        if let Some(tally) = self.tallies.get_mut(&program.name) {
            tally.end_life(is_failure.then_some(exit), run);
        }
        if program.is_meant_to_stay() {
            return program.end_life(exit, is_failure, flows, run);
        }
        self.programs.swap_remove(index);
        let moved = self.programs.len();
        self.running.values_mut().filter(|it| **it == moved).for_each(|it| *it = index);
    }

    /// Those that a fault hit, and that can be held to account.
    fn accountable(&self) -> impl Iterator<Item = &JudgedProgram> {
        self.programs.iter().filter(|program| match program.card.seen.clients {
            // Of this host's own traffic, what is not attributed is a mix of many programs'.
            Clients::Host(ip) if self.own_addresses.contains(&ip) => false,
            _ => program.was_hit,
        })
    }

    /// Each that the expectation at `index` applies to, with its score and its standing on that.
    fn standings(&self, index: usize) -> impl Iterator<Item = (&JudgedProgram, &Score, Standing)> {
        self.accountable().filter_map(move |program| {
            let score = program.card.scores.iter().find(|score| score.index == index)?;
            Some((program, score, program.standing(score)?))
        })
    }

    /// An expectation holds when it does for each. Until the end, a failure waits for the others.
    pub fn standing(&self, of: &Score, phase: Phase) -> Standing {
        let all =
            Vec::from_iter(self.standings(of.index).map(|(it, _, its)| (it.name.clone(), its)));
        let gravest_first = match phase {
            Phase::Running => [State::Open, State::Fail, State::Unknown],
            _ => [State::Fail, State::Open, State::Unknown],
        };
        for state in gravest_first {
            let alike = Vec::from_iter(all.iter().filter(|(_, its)| its.state == state).cloned());
            if let Some((_, first)) = alike.first() {
                let hint = first.hint.filter(|_| phase == Phase::Ended);
                return Standing { hint, ..state.because(Common::Programs(alike)) };
            }
        }
        match (&of.expectation, all.len()) {
            _ if self.is_incomplete => State::Unknown.because(Common::TooManyPrograms),
            (Expectation::NoPanic(_), _) => State::Waived.because(Common::NoProgramOutput),
            (_, 0) => State::Unknown.because(Common::NoProgramMetFault),
            (_, programs) => State::Pass.because(Common::HeldForPrograms(programs)),
        }
    }

    /// At the run's end, settles what was up to the programs. Each has allowed for outages itself.
    pub fn settle(&self, Scorecard { seen, scores, .. }: &mut Scorecard) {
        for score in scores.iter_mut().filter(|score| score.is_up_to_programs(seen)) {
            let standing = self.standing(score, Phase::Ended);
            score.settle(standing.doubted(State::Fail, || doubts::gap(seen)), true, seen);
            let failure = self.standings(score.index).find(|(.., its)| its.state == State::Fail);
            let its_snapshot =
                failure.and_then(|(_, its, _)| its.settled.as_ref()?.snapshot.clone());
            if let Some(settled) = score.settled.as_mut().filter(|it| it.snapshot.is_some()) {
                settled.snapshot = its_snapshot;
            }
        }
    }

    pub fn outcomes(&self, run: &RunState) -> Vec<ProgramOutcome> {
        let outcome = |(name, tally): (&ProgramName, &ProgramTally)| {
            let namesakes = self.accountable().filter(|program| program.name == *name);
            ProgramOutcome {
                name: name.clone(),
                judged: namesakes.map(JudgedProgram::decisive).collect(),
                counts: tally.counts,
                lane: tally.recorder.program_lane(run),
            }
        };
        self.tallies.iter().filter(|(_, tally)| tally.counts.hits > 0).map(outcome).collect()
    }
}

fn name_of(call: &Call) -> ProgramName {
    let name = call.program.as_ref().map(|program| program.name.clone());
    ProgramName {
        is_attributed: name.is_some(),
        name: name.unwrap_or_else(|| call.client.ip().to_string()),
    }
}

/// A program may finish, or be asked to stop. Some kernels do not say how it ended.
fn is_failure(exit: Exit, run: &RunState) -> bool {
    const SIGINT: i32 = 2;
    const SIGTERM: i32 = 15;
    match exit {
        Exit { code: Some(code), .. } => code != 0 && code != 128 + SIGTERM,
        Exit { signal: Some(signal), .. } => signal != SIGINT && signal != SIGTERM,
        _ => run.any_fault_active(),
    }
}
