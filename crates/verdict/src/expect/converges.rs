//! `converges`: a command, polled against the real cluster, exits 0 in time.

use std::time::Duration;

use brownout_journal::{Event, Task};

use super::focus::Focus;
use super::{Check, Facts, Hint, Moment, Standing};
use crate::seconds;

/// What a shell exits with when it cannot run the command at all.
pub(super) const NOT_RUNNABLE: [i32; 2] = [126, 127];

pub(super) struct Converges {
    focus: Focus,
    index: usize,
    /// When polls began to report, and what the last one said.
    polls: Option<(Duration, String)>,
}

impl Converges {
    pub fn new(focus: Focus, index: usize) -> Self {
        Self { focus, index, polls: None }
    }

    /// Polling sooner could find the state from before the steps and faults, and pass on that.
    fn start(&self, facts: &Facts) -> Option<Duration> {
        self.focus.start(facts, facts.calm_since())
    }
}

impl Check for Converges {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        let Event::Command { task, exit, output, .. } = moment.event else { return None };
        let start = self.start(facts).filter(|_| *task == Task::Converges(self.index))?;
        let late = self.polls.is_none() && facts.now > start + self.focus.within();
        self.polls = Some((
            self.polls.as_ref().map_or(facts.now, |(first, _)| *first),
            format!("{exit}: {output}"),
        ));
        match exit.code {
            Some(0) if late => Some(Standing::Unknown(
                "the command succeeded, but it was first run after the time was up".into(),
            )),
            Some(0) => Some(Standing::Pass(format!(
                "the command succeeded after {}",
                seconds(facts.now - start)
            ))),
            Some(code) if NOT_RUNNABLE.contains(&code) => {
                Some(Standing::Unknown(format!("the command could not be run: {output}")))
            }
            _ => None,
        }
    }

    fn standing(&self, _: &Facts) -> Standing {
        Standing::Open("the command of `converges` to succeed".into())
    }

    /// Without a poll there is no evidence, so the time can only run out once one has reported.
    fn deadline(&self, facts: &Facts) -> Option<Duration> {
        let deadline = self.focus.deadline(self.start(facts)?, facts.failed_calls.back_off_ends());
        Some(deadline.max(self.polls.as_ref()?.0))
    }

    fn expire(&self, _: &Facts) -> Standing {
        let last = self.polls.as_ref().map_or("", |(_, last)| last.trim_end_matches([':', ' ']));
        Standing::Fail(format!(
            "the command did not succeed within {}; its last run {last}",
            seconds(self.focus.within())
        ))
    }

    fn hint(&self, facts: &Facts) -> Option<Hint> {
        Hint::for_wrong_state(facts)
    }

    fn task(&self, facts: &Facts) -> Option<Task> {
        self.start(facts).map(|_| Task::Converges(self.index))
    }
}
