//! `converges`: a command, polled against the real cluster, exits 0 in time.

use std::time::Duration;

use brownout_journal::{Event, Exit, Task};
use brownout_profiles::expectations;

use super::State::{Fail, Open, Pass, Unknown};
use super::{Check, Focus, Needs, Phase, Standing};
use crate::flows::Moment;
use crate::hint::Hint;
use crate::observations::Observations;
use crate::seconds::Seconds;

/// What a shell exits with when it cannot run the command at all.
pub(super) const NOT_RUNNABLE: [i32; 2] = [126, 127];

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    AwaitsSuccess,
    Succeeded(Seconds),
    FirstRunTooLate,
    NotRunnable { output: String },
    NeverSucceeded { within: Seconds, exit: Exit, output: String },
}

struct Converges {
    focus: Focus,
    /// When polls began to report, and how the last one ended, with its output.
    polls: Option<(Duration, Exit, String)>,
}

pub(super) fn check(_: &expectations::Converges, focus: Focus) -> Box<dyn Check> {
    Box::new(Converges { focus, polls: None })
}

impl Converges {
    /// Polling sooner could find the state from before the steps and faults, and pass on that.
    fn start(&self, seen: &Observations) -> Option<Duration> {
        self.focus.start(&seen.run, seen.calm_since())
    }
}

impl Check for Converges {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let Event::Command { task, exit, output, .. } = moment.event else { return None };
        let start = self.start(seen).filter(|_| *task == Task::Converges(self.focus.index))?;
        let is_late = self.polls.is_none() && seen.run.now > start + self.focus.within;
        let first = self.polls.as_ref().map_or(seen.run.now, |(first, ..)| *first);
        self.polls = Some((first, *exit, output.clone()));
        match exit.code? {
            0 if is_late => Some(Unknown.because(Reason::FirstRunTooLate)),
            0 => Some(Pass.because(Reason::Succeeded(seen.run.since(start)))),
            code if NOT_RUNNABLE.contains(&code) => {
                Some(Unknown.because(Reason::NotRunnable { output: output.clone() }))
            }
            _ => None,
        }
    }

    fn standing(&self, seen: &Observations, phase: Phase) -> Standing {
        let Some((_, exit, output)) = self.polls.clone().filter(|_| phase == Phase::Overdue) else {
            return Open.because(Reason::AwaitsSuccess);
        };
        Fail.because(Reason::NeverSucceeded { within: Seconds(self.focus.within), exit, output })
            .with_hint(Hint::for_wrong_state(seen))
    }

    /// Without a poll there is no evidence, so the time can only run out once one has reported.
    fn deadline(&self, seen: &Observations) -> Option<Duration> {
        let deadline = self.focus.deadline(self.start(seen)?, seen.failed_calls.back_off_ends());
        Some(deadline.max(self.polls.as_ref()?.0))
    }

    fn needs(&self, seen: &Observations) -> Needs {
        Needs {
            task: self.start(seen).map(|_| Task::Converges(self.focus.index)),
            ..Needs::default()
        }
    }
}
