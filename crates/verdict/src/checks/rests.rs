//! `rests`: the subject does not write to one object over and over, unless it did so before any fault.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::Call;
use brownout_profiles::{Effect, expectations};

use super::State::{Fail, Open, Pass};
use super::{Check, Focus, Needs, Phase, Standing};
use crate::flows::{Moment, Turn};
use crate::hint::Hint;
use crate::observations::{Observations, RunState};
use crate::seconds::Seconds;

/// A longer pause ends a loop.
const PAUSE: Duration = Duration::from_secs(1);

/// Rates are in writes a second.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    AwaitsPause,
    /// It also gives how many loops were hot before any fault.
    NoLoop {
        limit: f64,
        hot_anyway: usize,
    },
    Loops {
        call: Arc<Call>,
        at: Seconds,
        rate: f64,
        limit: f64,
    },
}

#[derive(Default)]
struct Rests {
    focus: Focus,
    max_rate: Option<f64>,
    streaks: BTreeMap<u64, Streak>,
    hot_anyway: BTreeSet<u64>,
}

struct Streak {
    began: Duration,
    latest: Duration,
    repeats: u32,
}

pub(super) fn check(options: &expectations::Rests, focus: Focus) -> Box<dyn Check> {
    Box::new(Rests { focus, max_rate: options.max_rate, ..Rests::default() })
}

impl Streak {
    fn rate(&self) -> f64 {
        f64::from(self.repeats) / (self.latest - self.began).max(PAUSE).as_secs_f64()
    }
}

impl Rests {
    fn limit(&self, run: &RunState) -> f64 {
        self.max_rate.unwrap_or(run.tolerances().max_write_rate)
    }
}

impl Check for Rests {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let (attempt, Turn::Succeeded) = moment.traffic? else { return None };
        let (call, run, limit) = (&attempt.call, &seen.run, self.limit(&seen.run));
        let is_write = call.writes_work() || call.effect().is_some_and(|it| it != Effect::Read);
        let counts = run.is_direct(&call.target)
            && self.focus.has_started(run)
            && self.focus.includes(call, moment.event.reply());
        if !is_write || !counts || self.hot_anyway.contains(&attempt.key) {
            return None;
        }
        self.streaks.retain(|_, streak| run.now < streak.latest + PAUSE);
        let fresh = || Streak { began: run.now, latest: run.now, repeats: 0 };
        let streak =
            self.streaks.entry(attempt.key).and_modify(|it| it.repeats += 1).or_insert_with(fresh);
        streak.latest = run.now;
        let (length, rate) = (run.now - streak.began, streak.rate());
        if rate > limit && length >= PAUSE && run.first_hit().is_none() {
            self.hot_anyway.insert(attempt.key);
        } else if length >= run.tolerances().hot_loop.0 {
            *streak = fresh();
            let reason = Reason::Loops { call: call.clone(), at: run.clock(), rate, limit };
            return (rate > limit).then(|| Fail.because(reason).with_hint(Hint::KeepStatusStill));
        }
        None
    }

    fn standing(&self, seen: &Observations, phase: Phase) -> Standing {
        let limit = self.limit(&seen.run);
        let is_hot = |it: &Streak| {
            seen.run.now < it.latest + PAUSE && it.rate() > limit && it.latest > it.began + PAUSE
        };
        match phase {
            Phase::Running if self.streaks.values().any(is_hot) => {
                Open.because(Reason::AwaitsPause)
            }
            _ => Pass.because(Reason::NoLoop { limit, hot_anyway: self.hot_anyway.len() }),
        }
    }

    fn needs(&self, _: &Observations) -> Needs {
        Needs { welcomes_work: true, ..Needs::default() }
    }
}

#[test]
fn only_a_loop_that_a_fault_sets_off_and_that_lasts_fails() {
    use brownout_journal::fake::FakeRun;
    let state = |first_write: f64, gap: f64, writes: u32| {
        let write = |run: FakeRun, nth: u32| {
            let at = first_write + gap * f64::from(nth);
            let is_first_after = at >= 3.0 && (nth == 0 || at - gap < 3.0);
            let run =
                if is_first_after { run.at(at).fault_starts().fails("get pods", 503) } else { run };
            run.at(at).succeeds("patch widgets")
        };
        crate::fake::standing((0..writes).fold(FakeRun::expecting("rests"), write).end()).state
    };
    assert_eq!(state(3.0, 0.1, 50), Fail);
    assert_eq!(state(3.0, 0.01, 100), Pass, "a burst");
    assert_eq!(state(3.0, 0.5, 50), Pass, "a heartbeat");
    assert_eq!(state(0.0, 0.1, 100), Pass, "it is no different with no fault");
}
