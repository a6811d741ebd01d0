//! `noLeaks`: nothing that the subject holds grows with the rounds of a fault.
//!
//! Each round counts with its lowest reading, so that garbage and short-lived threads do not. After a
//! warm-up, a leak grows from the first third of the rounds to the second, and again to the last.

use std::collections::{BTreeMap, BTreeSet};

use brownout_journal::{Event, Kind, ReplicaChange, Vitals};
use brownout_profiles::expectations;

use super::State::{Fail, Open, Pass, Unknown};
use super::{Check, Focus, Needs, Phase, Standing};
use crate::flows::{Moment, Turn};
use crate::hint::Hint;
use crate::observations::Observations;

const MAX_ROUNDS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gauge {
    /// Those that repeat another that is open.
    Watches,
    Sockets,
    Threads,
    Goroutines,
    Memory,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    AwaitsRounds,
    TooFewRounds { rounds: usize, least: usize },
    Level { rounds: usize, gauges: Vec<Gauge> },
    Grows { gauge: Gauge, from: u64, to: u64, rounds: usize },
}

#[derive(Default)]
struct NoLeaks {
    /// Those of the subject's present life.
    rounds: Vec<BTreeMap<Gauge, u64>>,
    /// A round has begun, and counts once it hits: a subject that is backing off meets nothing that it could leak on.
    awaits_hit: bool,
}

pub(super) fn check(_: &expectations::NoLeaks, _: Focus) -> Box<dyn Check> {
    Box::new(NoLeaks::default())
}

impl Gauge {
    /// The least growth between the first third and the last that a runtime's own ups and downs do not reach.
    fn least_growth(self) -> u64 {
        match self {
            Self::Watches => 2,
            Self::Sockets => 4,
            Self::Threads => 6,
            Self::Goroutines => 8,
            Self::Memory => 16 << 20,
        }
    }

    /// Gives the first reading and the last level, if they grow with the rounds.
    fn growth(self, readings: &[u64]) -> Option<(u64, u64)> {
        let third = readings.len() / 4;
        let median = |nth_last: usize| {
            let mut part = readings[readings.len() - nth_last * third..][..third].to_vec();
            part.sort_unstable();
            part.get(third / 2).copied()
        };
        let (first, early, middle, late) = (*readings.first()?, median(3)?, median(2)?, median(1)?);
        let growth = late.checked_sub(early).filter(|growth| *growth >= self.least_growth())?;
        let is_even = (early + growth / 4..=late - growth / 4).contains(&middle)
            && early < middle
            && middle < late;
        let is_telling = match self {
            // Go's heap grows to twice what is live before it is collected.
            Self::Memory => late / 2 >= first,
            // One for every fourth round.
            _ => growth >= third as u64 / 2,
        };
        (is_even && is_telling).then_some((first, late))
    }
}

impl NoLeaks {
    fn note(&mut self, gauge: Gauge, reading: Option<u64>) {
        let Some((round, reading)) = self.rounds.last_mut().zip(reading) else { return };
        // Watches are at their fewest in the fault itself.
        let pick = if gauge == Gauge::Watches { u64::max } else { u64::min };
        round.entry(gauge).and_modify(|it| *it = pick(*it, reading)).or_insert(reading);
    }
}

impl Check for NoLeaks {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        self.awaits_hit |= seen.run.begins_round(moment.event);
        if self.awaits_hit && seen.run.may_be_own_hit(moment.event) {
            self.awaits_hit = false;
            self.rounds.extend((self.rounds.len() < MAX_ROUNDS).then(BTreeMap::new));
        }
        match *moment.event {
            Event::SubjectStarted { .. }
            | Event::Replica { change: ReplicaChange::Started, .. } => self.rounds.clear(),
            Event::Vitals {
                vitals: Vitals { threads, sockets, memory_bytes, is_jvm, goroutines },
                ..
            } => {
                self.note(Gauge::Threads, Some(threads));
                self.note(Gauge::Sockets, Some(sockets));
                self.note(Gauge::Memory, (!is_jvm).then_some(memory_bytes));
                self.note(Gauge::Goroutines, goroutines);
            }
            _ if moment.traffic.is_some_and(|(it, turn)| {
                turn == Turn::Succeeded && it.call.kind == Kind::Watch
            }) =>
            {
                let live = moment.flows.attempts().filter(|it| {
                    moment.flows.is_live_watch(it.id) && seen.run.is_direct(&it.call.target)
                });
                let keys = Vec::from_iter(live.map(|it| it.key));
                self.note(
                    Gauge::Watches,
                    Some((keys.len() - BTreeSet::from_iter(&keys).len()) as u64),
                );
            }
            _ => {}
        }
        None
    }

    fn standing(&self, seen: &Observations, phase: Phase) -> Standing {
        if seen.run.faults_over().is_none() && phase == Phase::Running {
            return Open.because(Reason::AwaitsRounds);
        }
        let (rounds, least) = (self.rounds.len(), seen.run.tolerances().least_rounds);
        let mut all = BTreeMap::<Gauge, Vec<u64>>::new();
        self.rounds
            .iter()
            .flatten()
            .for_each(|(gauge, reading)| all.entry(*gauge).or_default().push(*reading));
        all.retain(|_, readings| readings.len() >= least);
        match all.iter().find_map(|(gauge, readings)| Some((*gauge, gauge.growth(readings)?))) {
            Some((gauge, (from, to))) => Fail
                .because(Reason::Grows { gauge, from, to, rounds })
                .with_hint(Hint::ReleaseOnRetry),
            None if all.is_empty() => Unknown.because(Reason::TooFewRounds { rounds, least }),
            None => Pass.because(Reason::Level { rounds, gauges: all.into_keys().collect() }),
        }
    }

    fn needs(&self, _: &Observations) -> Needs {
        Needs { welcomes_work: true, ..Needs::default() }
    }
}

#[test]
fn a_trend_is_a_leak_and_a_step_a_peak_or_a_filling_heap_is_none() {
    let grows = |gauge: Gauge, reading: fn(u64) -> u64| {
        gauge.growth(&Vec::from_iter((0..24).map(reading))).is_some()
    };
    assert!(grows(Gauge::Threads, |round| 4 + round));
    assert!(grows(Gauge::Watches, |round| round / 3));
    assert!(grows(Gauge::Memory, |round| (15 + 2 * round) << 20));
    assert!(!grows(Gauge::Threads, |round| if round < 15 { 4 } else { 40 }));
    assert!(!grows(Gauge::Threads, |round| if round == 23 { 400 } else { 4 }));
    assert!(!grows(Gauge::Threads, |round| 4 + round.min(9) * 3));
    assert!(!grows(Gauge::Memory, |round| (100 + 4 * round) << 20));
}

#[test]
fn a_round_that_hits_nothing_does_not_count() {
    use brownout_journal::fake::{FakeRun, RUN};
    use brownout_profiles::TimeSpan;

    let judged = |hit_every: usize| {
        let every = Some(TimeSpan(std::time::Duration::from_secs(20)));
        let mut run = FakeRun::with_setup("noLeaks", |it| it.profile.faults[0].every = every);
        for round in 0..24 {
            run = run.fault_starts();
            if round % hit_every == 0 {
                run = run.fails("watch pods", 410);
            }
            let vitals =
                Vitals { threads: 4, sockets: 1, memory_bytes: 0, is_jvm: true, goroutines: None };
            run = run.fault_ends().record(Event::Vitals { run: RUN, vitals });
        }
        crate::fake::standing(run.end())
    };
    let gauges = vec![Gauge::Sockets, Gauge::Threads];
    assert_eq!(judged(2), Pass.because(Reason::Level { rounds: 12, gauges }));
    assert_eq!(judged(4), Unknown.because(Reason::TooFewRounds { rounds: 6, least: 8 }));
}
