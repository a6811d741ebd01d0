//! `holds`: a command, polled against the real cluster, exits 0 every time.

use std::time::Duration;

use brownout_base::count;
use brownout_journal::{Event, Task};

use super::converges::NOT_RUNNABLE;
use super::focus::Focus;
use super::{Check, Facts, Moment, Standing};

pub(super) struct Holds {
    focus: Focus,
    index: usize,
    polls: usize,
    last_poll: Option<Duration>,
}

impl Holds {
    pub fn new(focus: Focus, index: usize) -> Self {
        Self { focus, index, polls: 0, last_poll: None }
    }

    fn start(&self, facts: &Facts) -> Option<Duration> {
        self.focus.start(facts, facts.zero)
    }
}

impl Check for Holds {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        let Event::Command { task, exit, output, .. } = moment.event else { return None };
        self.start(facts).filter(|_| *task == Task::Holds(self.index))?;
        self.polls += 1;
        self.last_poll = Some(facts.now);
        match exit.code {
            Some(0) => None,
            Some(code) if !NOT_RUNNABLE.contains(&code) => {
                let failure = format!("the command {exit} at {}: {output}", facts.clock());
                Some(Standing::Fail(failure.trim_end_matches([':', ' ']).into()))
            }
            _ => Some(Standing::Unknown(format!(
                "the command could not be run: it {exit}: {output}"
            ))),
        }
    }

    /// A pass needs a look at what the faults, the steps and a job's last writes left behind.
    fn standing(&self, facts: &Facts) -> Standing {
        let last_change = facts.calm_since().max(facts.subject.exit.map(|(at, _)| at));
        match self.last_poll {
            Some(at) if Some(at) >= last_change => Standing::Pass(format!(
                "the command succeeded {} in a row",
                count(self.polls, "time", "times")
            )),
            _ if self.start(facts).is_none() && last_change.is_some() => {
                Standing::Unknown("the moment that it counts from never came".into())
            }
            _ => Standing::Open("the command of `holds` to be run".into()),
        }
    }

    fn may_fail_of_outage(&self) -> bool {
        true
    }

    fn task(&self, facts: &Facts) -> Option<Task> {
        self.start(facts).filter(|start| *start <= facts.now).map(|_| Task::Holds(self.index))
    }
}
