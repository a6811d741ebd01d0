//! `rests`: the subject does not write to one object over and over, unless it does so with no fault too.

use std::collections::BTreeSet;
use std::sync::Arc;

use brownout_journal::Call;
use brownout_profiles::expectations;

use super::State::{Fail, Open, Pass};
use super::{Check, Focus, Needs, Phase, Standing};
use crate::flows::{Moment, Turn};
use crate::hint::Hint;
use crate::observations::{Observations, RunState};
use crate::seconds::Seconds;
use crate::write_loops::{PAUSE, Streak, Streaks, kind_of_write};

/// Rates are in writes a second.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    AwaitsPause,
    /// It also gives how many loops are hot with no fault too.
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
    streaks: Streaks<u64>,
    hot_anyway: BTreeSet<u64>,
}

pub(super) fn check(options: &expectations::Rests, focus: Focus) -> Box<dyn Check> {
    Box::new(Rests { focus, max_rate: options.max_rate, ..Rests::default() })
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
        let kind = kind_of_write(call)?;
        let counts = run.is_direct(&call.target)
            && self.focus.has_started(run)
            && self.focus.includes(call, moment.event.reply());
        if !counts || self.hot_anyway.contains(&attempt.key) {
            return None;
        }
        let streak = self.streaks.extend(attempt.key, run.now);
        let (length, rate) = (streak.length(), streak.rate());
        let is_habit = run.first_hit().is_none() || seen.work.loops_anyway.contains(&kind);
        if rate > limit && length >= PAUSE && is_habit {
            self.hot_anyway.insert(attempt.key);
        } else if length >= run.tolerances().hot_loop.0 {
            *streak = Streak::at(run.now);
            let reason = Reason::Loops { call: call.clone(), at: run.clock(), rate, limit };
            return (rate > limit).then(|| Fail.because(reason).with_hint(Hint::KeepStatusStill));
        }
        None
    }

    fn standing(&self, seen: &Observations, phase: Phase) -> Standing {
        let limit = self.limit(&seen.run);
        let is_hot = |it: &Streak| it.rate() > limit && it.length() > PAUSE;
        match phase {
            Phase::Running if self.streaks.unbroken(seen.run.now).any(is_hot) => {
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

#[test]
fn a_kind_of_write_that_loops_in_the_rehearsal_is_not_blamed_on_a_fault() {
    use brownout_journal::{WorkStage, fake::FakeRun};
    let state = |write: &str| {
        let kinds = ["patch widgets on api".into()].into();
        let run = FakeRun::expecting("rests").work(WorkStage::LoopsAnyway { kinds });
        let run = run.fault_starts().fails("get pods", 503);
        let looped = (0..50).fold(run, |run, nth| run.at(0.1 * f64::from(nth)).succeeds(write));
        crate::fake::standing(looped.end()).state
    };
    assert_eq!([state("patch widgets"), state("patch gadgets")], [Pass, Fail]);
}
