//! A run in a bounded form, for drawing. Times are seconds since time zero.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Event, Exit, Kind, Role};
use brownout_profiles::Outcome;
use serde::{Deserialize, Serialize};

use super::run::RunState;
use crate::flows::{Attempt, Moment, Turn};

const FIRST_BIN: Duration = Duration::from_millis(10);
const MAX_BINS: usize = 400;
const MAX_SPANS: usize = 200;
const MAX_LIVES: usize = 200;
const MAX_RETRIES: usize = 1000;
const MAX_FAILING: usize = 10_000;
const LABEL_CHARS: usize = 120;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub bin_seconds: f64,
    pub lanes: Vec<Lane>,
    pub lives: Vec<Life>,
    #[serde(default)]
    pub programs: Vec<ProgramLane>,
    /// An even sample, if there were more.
    pub retries: Vec<Retry>,
    pub retries_in_all: u64,
    /// One for each bin.
    #[serde(default)]
    pub levels: Vec<Level>,
}

/// The most watches and memory that the subject had in a stretch of time, and its writes in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Level {
    pub watches: u64,
    pub memory_bytes: u64,
    pub writes: u64,
}

impl Level {
    fn and(self, other: Self) -> Self {
        Self {
            watches: self.watches.max(other.watches),
            memory_bytes: self.memory_bytes.max(other.memory_bytes),
            writes: self.writes.saturating_add(other.writes),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lane {
    pub target: String,
    /// Each rule's windows.
    pub faults: Vec<(String, Vec<Span>)>,
    pub bins: Vec<Tally>,
}

/// One program's calls to all targets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProgramLane {
    pub name: String,
    pub bin_seconds: f64,
    pub bins: Vec<Tally>,
    pub lives: Vec<Life>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub from: f64,
    pub to: f64,
}

/// Calls by their outcome, and dials that were turned away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub ok: u64,
    pub failed: u64,
    pub injected: u64,
    pub dials: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Life {
    pub span: Span,
    /// How it ended, unless it was stopped or still runs.
    pub exit: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    pub at: f64,
    /// Since its last failure.
    pub gap: f64,
    pub call: String,
}

impl ProgramLane {
    /// A container's name is enough for a label.
    pub fn short_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |a, b| Self {
            ok: a.ok + b.ok,
            failed: a.failed + b.failed,
            injected: a.injected + b.injected,
            dials: a.dials + b.dials,
        })
    }
}

#[derive(Default)]
pub(crate) struct Recorder {
    /// How often the bins have been made twice as wide.
    doublings: u32,
    bins: BTreeMap<Arc<str>, Vec<Tally>>,
    windows: HashMap<Arc<str>, Vec<Span>>,
    lives: Vec<Life>,
    levels: Vec<Level>,
    /// It has no writes.
    present: Level,
    failed_at: HashMap<u64, Duration>,
    retries: Vec<Retry>,
    retries_in_all: u64,
    /// One retry in two to the power of this is kept.
    thinnings: u32,
}

impl Recorder {
    pub fn observe(&mut self, Moment { event, traffic, .. }: Moment<'_>, run: &RunState) {
        let at = seconds_since_zero(run);
        let open = Span { from: at, to: f64::INFINITY };
        match (event, traffic) {
            (Event::FaultStarted { rule }, _) => {
                let spans = self.windows.entry(rule.rule.clone()).or_default();
                // Past the limit, the last one grows over the rest.
                match spans.get_mut(MAX_SPANS - 1) {
                    Some(last) => last.to = open.to,
                    None => spans.push(open),
                }
            }
            (Event::FaultEnded { rule, .. } | Event::FaultSpent { rule }, _) => {
                self.windows
                    .get_mut(&rule.rule)
                    .into_iter()
                    .flat_map(|spans| spans.last_mut())
                    .for_each(|span| span.to = span.to.min(at));
            }
            (_, Some((attempt, turn))) if run.zero.is_some() => {
                self.count(event, attempt, turn, run.clock().0);
                self.time_retry(attempt, turn, run);
                let is_watch = attempt.call.kind == Kind::Watch && attempt.established;
                let (mut next, mut writes) = (self.present, 0);
                match (event, turn) {
                    _ if !run.is_direct(&attempt.call.target) => return,
                    (_, Turn::Succeeded) if is_watch => next.watches += 1,
                    (Event::Closed { .. }, _) if is_watch => {
                        next.watches = next.watches.saturating_sub(1)
                    }
                    (_, Turn::Succeeded) if attempt.call.writes_work() => writes = 1,
                    _ => return,
                }
                self.reach(next, writes, run);
            }
            (Event::Vitals { vitals, .. }, _) => {
                self.reach(Level { memory_bytes: vitals.memory_bytes, ..self.present }, 0, run)
            }
            _ => {}
        }
    }

    pub fn start_life(&mut self, run: &RunState) {
        if self.lives.len() < MAX_LIVES {
            self.lives.push(Life {
                span: Span { from: seconds_since_zero(run), to: f64::INFINITY },
                exit: None,
            });
        }
    }

    pub fn end_life(&mut self, failure: Option<Exit>, run: &RunState) {
        if let Some(life) = self.lives.iter_mut().rfind(|life| life.span.to.is_infinite()) {
            life.span.to = seconds_since_zero(run);
            life.exit = failure.map(|exit| exit.to_string());
        }
    }

    fn lives(&self, run: &RunState) -> Vec<Life> {
        let end = run.clock().0.as_secs_f64();
        let closed = |life: &Life| Life {
            span: Span { to: life.span.to.min(end), ..life.span },
            exit: life.exit.clone(),
        };
        self.lives.iter().map(closed).collect()
    }

    /// With no name yet.
    pub fn program_lane(&self, run: &RunState) -> ProgramLane {
        let length = self.bins.values().map(Vec::len).max().unwrap_or(0);
        let bin = |index| self.bins.values().filter_map(|bins| bins.get(index).copied()).sum();
        ProgramLane {
            name: String::new(),
            bin_seconds: self.bin_width().as_secs_f64(),
            bins: (0..length).map(bin).collect(),
            lives: self.lives(run),
        }
    }

    fn bin_width(&self) -> Duration {
        FIRST_BIN.saturating_mul(2u32.saturating_pow(self.doublings))
    }

    /// Makes the bins wider if there would be too many.
    fn bin_at(&mut self, at: Duration) -> usize {
        let index = |width: Duration| (at.as_micros() / width.as_micros()) as usize;
        while index(self.bin_width()) >= MAX_BINS && self.doublings < u32::BITS {
            self.doublings += 1;
            self.bins.values_mut().for_each(|bins| {
                *bins = bins.chunks(2).map(|pair| pair.iter().copied().sum()).collect()
            });
            self.levels = self
                .levels
                .chunks(2)
                .filter_map(|pair| pair.iter().copied().reduce(Level::and))
                .collect();
        }
        index(self.bin_width()).min(MAX_BINS)
    }

    fn reach(&mut self, next: Level, writes: u64, run: &RunState) {
        let index = self.bin_at(run.clock().0);
        self.levels.resize(self.levels.len().max(index + 1), self.present);
        self.levels[index] = self.levels[index].and(Level { writes, ..next });
        self.present = next;
    }

    fn count(&mut self, event: &Event, attempt: &Attempt, turn: Turn, at: Duration) {
        let is_dial = attempt.call.kind == Kind::Dial;
        if !matches!(turn, Turn::Succeeded | Turn::Failed)
            || (turn == Turn::Succeeded && attempt.call.role() == Role::Transport)
        {
            return;
        }
        let index = self.bin_at(at);
        let bins = self.bins.entry(attempt.call.target.clone()).or_default();
        bins.resize(bins.len().max(index + 1), Tally::default());
        let Tally { ok, failed, injected, dials } = &mut bins[index];
        *match event.reply().map_or(Outcome::Injected, |reply| reply.outcome) {
            _ if is_dial => dials,
            _ if turn == Turn::Succeeded => ok,
            Outcome::Injected => injected,
            _ => failed,
        } += 1;
    }

    fn time_retry(&mut self, attempt: &Attempt, turn: Turn, run: &RunState) {
        if turn == Turn::Failed
            && self.failed_at.len() < MAX_FAILING
            && run.is_direct(&attempt.call.target)
        {
            self.failed_at.insert(attempt.key, run.now);
        }
        let Some(failed_at) =
            (turn == Turn::Began).then(|| self.failed_at.remove(&attempt.key)).flatten()
        else {
            return;
        };
        if self.retries.len() == MAX_RETRIES {
            self.retries = std::mem::take(&mut self.retries).into_iter().step_by(2).collect();
            self.thinnings += 1;
        }
        if self.retries_in_all.trailing_zeros() >= self.thinnings {
            // Dials and connections repeat each other.
            let kind = if attempt.call.is_route() { Kind::Dial } else { attempt.call.kind };
            let call = Call { kind, ..Call::clone(&attempt.call) };
            let call = call.to_string().chars().take(LABEL_CHARS).collect();
            self.retries.push(Retry {
                at: run.clock().0.as_secs_f64(),
                gap: run.now.saturating_sub(failed_at).as_secs_f64(),
                call,
            });
        }
        self.retries_in_all += 1;
    }

    pub fn timeline(&self, run: &RunState) -> Timeline {
        let end = run.clock().0.as_secs_f64();
        let closed = |span: &Span| Span { to: span.to.min(end), ..*span };
        let lane = |target: &Arc<str>| {
            let rules = run.rules().filter(|(rule, _)| *rule.target == **target);
            let windows =
                |name: &str| self.windows.get(name).into_iter().flatten().map(closed).collect();
            let faults = rules.map(|(rule, _)| (rule.name.clone(), windows(&rule.name))).collect();
            Lane {
                target: target.to_string(),
                faults,
                bins: self.bins.get(target).cloned().unwrap_or_default(),
            }
        };
        Timeline {
            bin_seconds: self.bin_width().as_secs_f64(),
            lanes: run
                .setup
                .targets
                .iter()
                .map(|target| lane(&target.name))
                .filter(|lane| !lane.faults.is_empty() || !lane.bins.is_empty())
                .collect(),
            lives: self.lives(run),
            programs: Vec::new(),
            retries: self.retries.clone(),
            retries_in_all: self.retries_in_all,
            levels: self.levels.iter().copied().chain([self.present]).collect(),
        }
    }
}

fn seconds_since_zero(run: &RunState) -> f64 {
    run.zero.map_or(0.0, |_| run.clock().0.as_secs_f64())
}
