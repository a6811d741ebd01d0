//! `backsOff`: while a fault lasts, repeats of the same attempt stay under a rate.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Event, Kind};
use brownout_profiles::expectations::{self, RATES};

use super::focus::Focus;
use super::{Attempt, Check, Facts, Hint, Moment, Standing, Turn};

const DEFAULT_MAX_RATE: f64 = 10.0;
const DEFAULT_GRACE: Duration = Duration::from_secs(2);
/// The rate is taken over this long, so that a short burst alone does not fail.
const SAMPLE: Duration = Duration::from_secs(2);

pub(super) struct BacksOff {
    focus: Focus,
    max_rate: f64,
    grace: Duration,
    streaks: BTreeMap<u64, Streak>,
    /// When the first grace of the present stretch of faults ends.
    judged_from: Option<Duration>,
    /// The longest that an earlier stretch was judged.
    longest_judged: Duration,
    highest_rate: f64,
    /// The most watches that each target had when a fault started. Each of them dials for itself,
    /// and their dials look alike, so only a rate that all together could not reach shows a hot loop.
    dialers: BTreeMap<Arc<str>, usize>,
}

struct Streak {
    grace_ends: Duration,
    failing: bool,
    recent_repeats: VecDeque<Duration>,
}

impl BacksOff {
    pub fn new(focus: Focus, options: &expectations::BacksOff) -> Self {
        Self {
            focus,
            // A journal's profile has not been through the checks.
            max_rate: options
                .max_rate
                .unwrap_or(DEFAULT_MAX_RATE)
                .clamp(*RATES.start(), *RATES.end()),
            grace: options.grace.map_or(DEFAULT_GRACE, |grace| grace.0),
            streaks: BTreeMap::new(),
            judged_from: None,
            longest_judged: Duration::ZERO,
            highest_rate: 0.0,
            dialers: BTreeMap::new(),
        }
    }

    /// How many gaps between repeats make one sample, and the least time that they may take.
    fn sample(&self) -> (usize, Duration) {
        let gaps = (self.max_rate * SAMPLE.as_secs_f64()).ceil().max(1.0);
        (gaps as usize, Duration::from_secs_f64(gaps / self.max_rate))
    }

    fn has_seen_enough(&self, facts: &Facts) -> bool {
        let judged = self.judged_from.map_or(Duration::ZERO, |from| facts.now.saturating_sub(from));
        judged.max(self.longest_judged) >= self.sample().1
    }

    fn repeat(&mut self, key: u64, attempt: &Attempt, facts: &Facts) -> Option<Standing> {
        let (gaps, least) = self.sample();
        let dialers = self
            .dialers
            .get(&attempt.call.target)
            .filter(|_| attempt.call.is_route())
            .map_or(1, |dialers| *dialers);
        let gaps = gaps * dialers;
        let streak = self
            .streaks
            .get_mut(&key)
            .filter(|streak| streak.failing && facts.now >= streak.grace_ends)?;
        while streak.recent_repeats.front().is_some_and(|oldest| facts.now - *oldest >= least) {
            streak.recent_repeats.pop_front();
        }
        streak.recent_repeats.push_back(facts.now);
        self.highest_rate = self
            .highest_rate
            .max(streak.recent_repeats.len() as f64 / least.as_secs_f64() / dialers as f64);
        let span = facts.now - *streak.recent_repeats.front()?;
        (streak.recent_repeats.len() > gaps).then(|| {
            let rate = gaps as f64 / span.as_secs_f64().max(1e-6);
            let each = if dialers > 1 { format!(" for each of {dialers} watches") } else { String::new() };
            let call = &attempt.call;
            let limit = self.max_rate;
            Standing::Fail(format!(
                "{call} was repeated {rate:.1} times a second at {}, and the limit is {limit}{each}",
                facts.clock()
            ))
        })
    }
}

impl Check for BacksOff {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        if matches!(moment.event, Event::FaultEnded { .. } | Event::FaultSpent { .. })
            && !facts.any_fault_active()
        {
            self.longest_judged =
                self.longest_judged.max(facts.now.saturating_sub(self.judged_from.take()?));
            self.streaks.clear();
        }
        if matches!(moment.event, Event::FaultStarted { .. }) {
            let mut watches = BTreeMap::<_, usize>::new();
            moment
                .ledger
                .attempts()
                .filter(|open| open.call.kind == Kind::Watch)
                .for_each(|open| *watches.entry(open.call.target.clone()).or_default() += 1);
            for (target, count) in watches {
                let most = self.dialers.entry(target).or_default();
                *most = count.max(*most);
            }
        }
        let (attempt, turn) = moment.traffic.filter(|_| facts.any_fault_active())?;
        match turn {
            Turn::Began => {
                return attempt.repeated_keys().find_map(|key| self.repeat(key, attempt, facts));
            }
            Turn::Succeeded => {
                for key in attempt.repeated_keys() {
                    self.streaks.entry(key).and_modify(|streak| streak.failing = false);
                }
            }
            Turn::Failed if self.focus.includes_failure(attempt, moment, facts) => {
                let grace_ends = facts.now + self.grace;
                self.judged_from.get_or_insert(grace_ends);
                let new = || Streak { grace_ends, failing: true, recent_repeats: VecDeque::new() };
                self.streaks.entry(attempt.key).or_insert_with(new).failing = true;
            }
            _ => {}
        }
        None
    }

    fn hint(&self, _: &Facts) -> Option<Hint> {
        Some(Hint::BackOff)
    }

    fn standing(&self, facts: &Facts) -> Standing {
        let least = self.sample().1;
        match self.focus.blindness(facts) {
            Some(blind) => blind,
            None if self.has_seen_enough(facts) => Standing::Pass(format!(
                "at most {:.1} repeats a second, and the limit is {}",
                self.highest_rate, self.max_rate
            )),
            None if facts.faults_over().is_none() => {
                Standing::Open("enough repeats to measure their rate".into())
            }
            None => Standing::Unknown(format!(
                "a rate needs a fault that lasts {} beyond the first failure",
                crate::seconds(self.grace + least)
            )),
        }
    }
}
