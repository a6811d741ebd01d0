//! `backsOff`: while a fault lasts, repeats of the same attempt stay under a rate.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Event, Kind, WorkStage};
use brownout_profiles::expectations;

use super::State::{Fail, Open, Pass, Unknown};
use super::{Check, Common, Focus, Phase, Standing};
use crate::flows::{Moment, Turn};
use crate::hint::Hint;
use crate::observations::{Observations, RunState};
use crate::seconds::Seconds;

/// A journal may hold any number.
const MOST_OBJECTS: usize = 1000;

/// Rates are in repeats a second.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    AwaitsRepeats,
    /// A rate needs a fault that lasts this long beyond the first failure.
    FaultTooShort(Seconds),
    WithinLimit {
        rate: f64,
        limit: f64,
    },
    /// The limit is for each of the `watches`, and of the `objects` of work.
    TooFast {
        call: Arc<Call>,
        at: Seconds,
        rate: f64,
        limit: f64,
        watches: usize,
        objects: usize,
    },
}

#[derive(Default)]
struct BacksOff {
    focus: Focus,
    max_rate: Option<f64>,
    grace: Option<Duration>,
    streaks: BTreeMap<u64, Streak>,
    /// When the first grace of the present stretch of faults ends.
    judged_from: Option<Duration>,
    /// The longest that an earlier stretch was judged.
    longest_judged: Duration,
    highest_rate: f64,
    /// The most watches that each target had when a fault started. Each of them dials for itself,
    /// and their dials look alike, so only a rate that all together could not reach shows a hot loop.
    dialers: BTreeMap<Arc<str>, usize>,
    /// The most objects that were given as work at once. The retries of each dial too.
    objects: usize,
}

struct Streak {
    grace_ends: Duration,
    failing: bool,
    recent_repeats: VecDeque<Duration>,
}

pub(super) fn check(options: &expectations::BacksOff, focus: Focus) -> Box<dyn Check> {
    let grace = options.grace.map(|grace| grace.0);
    Box::new(BacksOff { focus, max_rate: options.max_rate, grace, ..BacksOff::default() })
}

impl BacksOff {
    fn limit(&self, run: &RunState) -> f64 {
        // What a journal holds has not been through a profile's checks.
        let (least, most) = expectations::RATES.into_inner();
        self.max_rate.unwrap_or(run.tolerances().max_rate).clamp(least, most)
    }

    fn grace(&self, run: &RunState) -> Duration {
        self.grace.unwrap_or(run.tolerances().grace.0)
    }

    /// How many gaps between repeats make one sample, and the least time that they may take.
    fn sample(&self, run: &RunState) -> (usize, Duration) {
        let gaps = (self.limit(run) * run.tolerances().rate_sample.0.as_secs_f64()).ceil().max(1.0);
        (gaps as usize, Duration::from_secs_f64(gaps / self.limit(run)))
    }

    /// How long the longest stretch of faults has been judged.
    fn judged(&self, run: &RunState) -> Duration {
        self.judged_from.map_or(Duration::ZERO, |from| run.since(from).0).max(self.longest_judged)
    }

    fn count_dialers(&mut self, moment: Moment<'_>) {
        let mut watches = BTreeMap::<_, usize>::new();
        for open in moment.flows.attempts().filter(|open| open.call.kind == Kind::Watch) {
            let count = watches.entry(&open.call.target).or_default();
            *count += 1;
            let most = self.dialers.entry(open.call.target.clone()).or_default();
            *most = (*count).max(*most);
        }
    }

    fn repeat(&mut self, key: u64, call: &Arc<Call>, run: &RunState) -> Option<Standing> {
        let (gaps, least) = self.sample(run);
        let (watches, objects) = match call.is_route() {
            true => (self.dialers.get(&call.target).copied().unwrap_or_default(), self.objects),
            false => (0, 0),
        };
        let dialers = (watches + objects).max(1);
        let gaps = gaps * dialers;
        let streak =
            self.streaks.get_mut(&key).filter(|it| it.failing && run.now >= it.grace_ends)?;
        let repeats = &mut streak.recent_repeats;
        while repeats.front().is_some_and(|oldest| run.now - *oldest >= least) {
            repeats.pop_front();
        }
        repeats.push_back(run.now);
        let rate_of_each = repeats.len() as f64 / least.as_secs_f64() / dialers as f64;
        self.highest_rate = self.highest_rate.max(rate_of_each);
        let span = run.now - *repeats.front().filter(|_| repeats.len() > gaps)?;
        let (rate, limit) = (gaps as f64 / span.as_secs_f64().max(1e-6), self.limit(run));
        let (call, at) = (call.clone(), run.clock());
        let reason = Reason::TooFast { call, at, rate, limit, watches, objects };
        Some(Fail.because(reason).with_hint(Hint::BackOff))
    }
}

impl Check for BacksOff {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let run = &seen.run;
        match moment.event {
            Event::FaultEnded { .. } | Event::FaultSpent { .. } if !run.any_fault_active() => {
                self.longest_judged = self.judged(run);
                self.judged_from = None;
                self.streaks.clear();
            }
            Event::FaultStarted { .. } => self.count_dialers(moment),
            Event::Work { stage: WorkStage::GivenEarly { objects, .. }, .. } => {
                self.objects = self.objects.max(*objects).min(MOST_OBJECTS);
            }
            _ => {}
        }
        let (attempt, turn) = moment.traffic.filter(|_| run.any_fault_active())?;
        match turn {
            Turn::Began => {
                return attempt
                    .repeated_keys()
                    .find_map(|key| self.repeat(key, &attempt.call, run));
            }
            Turn::Succeeded => {
                for key in attempt.repeated_keys() {
                    self.streaks.entry(key).and_modify(|streak| streak.failing = false);
                }
            }
            Turn::Failed if self.focus.includes_failure(moment, run) => {
                let grace_ends = run.now + self.grace(run);
                self.judged_from.get_or_insert(grace_ends);
                let new = || Streak { grace_ends, failing: true, recent_repeats: VecDeque::new() };
                self.streaks.entry(attempt.key).or_insert_with(new).failing = true;
            }
            _ => {}
        }
        None
    }

    fn standing(&self, seen: &Observations, _: Phase) -> Standing {
        let run = &seen.run;
        let (_, least) = self.sample(run);
        if self.focus.is_blind(run) {
            Unknown.because(Common::DialsUnseen)
        } else if self.judged(run) >= least {
            Pass.because(Reason::WithinLimit { rate: self.highest_rate, limit: self.limit(run) })
        } else if run.faults_over().is_none() {
            Open.because(Reason::AwaitsRepeats)
        } else {
            Unknown.because(Reason::FaultTooShort(Seconds(self.grace(run) + least)))
        }
    }
}
