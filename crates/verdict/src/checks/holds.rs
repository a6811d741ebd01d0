//! `holds`: a command, polled against the real cluster, exits 0 every time.

use std::time::Duration;

use brownout_journal::{Event, Exit, Task};
use brownout_profiles::expectations;

use super::State::{Fail, Open, Pass, Unknown};
use super::{Check, Common, Focus, Needs, Phase, Standing, converges};
use crate::flows::Moment;
use crate::observations::Observations;
use crate::seconds::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    AwaitsPoll,
    Succeeded { times: usize },
    Failed { at: Seconds, exit: Exit, output: String },
    NotRunnable { exit: Exit, output: String },
}

struct Holds {
    focus: Focus,
    polls: usize,
    last_poll: Option<Duration>,
}

pub(super) fn check(_: &expectations::Holds, focus: Focus) -> Box<dyn Check> {
    Box::new(Holds { focus, polls: 0, last_poll: None })
}

impl Check for Holds {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let Event::Command { task, exit, output, .. } = moment.event else { return None };
        let (run, exit, output) = (&seen.run, *exit, output.clone());
        self.focus.start(run, run.zero).filter(|_| *task == Task::Holds(self.focus.index))?;
        self.polls += 1;
        self.last_poll = Some(run.now);
        match exit.code {
            Some(0) => None,
            Some(code) if !converges::NOT_RUNNABLE.contains(&code) => {
                Some(Fail.because(Reason::Failed { at: run.clock(), exit, output }))
            }
            _ => Some(Unknown.because(Reason::NotRunnable { exit, output })),
        }
    }

    /// A pass needs a look at what the faults, the steps and a job's last writes left behind.
    fn standing(&self, seen: &Observations, _: Phase) -> Standing {
        let last_change = seen.calm_since().max(seen.subject.exit.map(|(at, _)| at));
        if self.last_poll.is_some() && self.last_poll >= last_change {
            Pass.because(Reason::Succeeded { times: self.polls })
        } else if self.focus.start(&seen.run, seen.run.zero).is_none() && last_change.is_some() {
            Unknown.because(Common::StartNeverCame)
        } else {
            Open.because(Reason::AwaitsPoll)
        }
    }

    fn needs(&self, seen: &Observations) -> Needs {
        let task = self.focus.has_started(&seen.run).then_some(Task::Holds(self.focus.index));
        Needs { task, ..Needs::default() }
    }
}
