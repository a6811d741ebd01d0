//! `fails`: the subject exits non-zero in time, and names the cause.

use std::time::Duration;

use brownout_journal::{Event, Exit};
use brownout_profiles::{Pattern, expectations};

use super::{Check, Focus, Phase, Standing, State, succeeds};
use crate::flows::Moment;
use crate::hint::Hint;
use crate::observations::Observations;
use crate::seconds::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    pub exit: Exit,
    pub at: Seconds,
    /// What keeps this exit from being the failure that was expected.
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Flaw {
    Succeeded,
    Killed,
    OutputNotRecorded,
    NoLineMatches(String),
}

struct Fails {
    focus: Focus,
    /// The pattern that no line has matched so far.
    unsaid: Option<Pattern>,
}

pub(super) fn check(options: &expectations::Fails, focus: Focus) -> Box<dyn Check> {
    Box::new(Fails { focus, unsaid: options.output.clone() })
}

impl Check for Fails {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        if let Event::SubjectOutput { line, .. } = moment.event {
            self.unsaid.take_if(|pattern| pattern.0.is_match(line));
        }
        let exit = seen.subject.exit_in(moment.event)?;
        let has_all_output = seen.subject.output_recorded && seen.run.gap.is_none();
        let (state, flaw) = match &self.unsaid {
            _ if exit.is_success() => (State::Fail, Some(Flaw::Succeeded)),
            _ if exit.code.is_none() => (State::Fail, Some(Flaw::Killed)),
            Some(_) if !has_all_output => (State::Unknown, Some(Flaw::OutputNotRecorded)),
            Some(pattern) => (State::Fail, Some(Flaw::NoLineMatches(pattern.to_string()))),
            None => (State::Pass, None),
        };
        let hint = hint(seen).filter(|_| state == State::Fail);
        Some(state.because(Reason { exit, at: seen.run.clock(), flaw }).with_hint(hint))
    }

    fn standing(&self, seen: &Observations, phase: Phase) -> Standing {
        succeeds::before_exit(seen, phase, hint(seen))
    }

    fn deadline(&self, seen: &Observations) -> Option<Duration> {
        succeeds::exit_deadline(&self.focus, seen)
    }
}

fn hint(seen: &Observations) -> Option<Hint> {
    seen.run.last_hitter().map(|_| Hint::GiveUpAndSayWhy)
}
