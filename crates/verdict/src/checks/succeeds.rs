//! `succeeds`: a one-shot subject exits 0.

use std::time::Duration;

use brownout_journal::Exit;
use brownout_profiles::expectations;

use super::State::{Fail, Open, Pass, Unknown};
use super::{Check, Common, Focus, Phase, Standing};
use crate::flows::Moment;
use crate::hint::Hint;
use crate::observations::Observations;
use crate::seconds::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    AwaitsExit,
    Exited(Exit, Seconds),
    StillRunning(Seconds),
}

struct Succeeds(Focus);

pub(super) fn check(_: &expectations::Succeeds, focus: Focus) -> Box<dyn Check> {
    Box::new(Succeeds(focus))
}

impl Check for Succeeds {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let exit = seen.subject.exit_in(moment.event)?;
        let reason = Reason::Exited(exit, seen.run.clock());
        Some(match exit.is_success() {
            true => Pass.because(reason),
            false => Fail.because(reason).with_hint(Hint::for_death(seen, None)),
        })
    }

    fn standing(&self, seen: &Observations, phase: Phase) -> Standing {
        before_exit(seen, phase, Hint::for_stall(seen))
    }

    fn deadline(&self, seen: &Observations) -> Option<Duration> {
        exit_deadline(&self.0, seen)
    }
}

/// Where a subject stands that should exit, and has not.
pub(super) fn before_exit(seen: &Observations, phase: Phase, hint: Option<Hint>) -> Standing {
    match phase {
        Phase::Overdue => Fail.because(Reason::StillRunning(seen.run.clock())).with_hint(hint),
        _ if seen.subject.starts == 0 => Unknown.because(Common::NoSubject),
        _ => Open.because(Reason::AwaitsExit),
    }
}

pub(super) fn exit_deadline(focus: &Focus, seen: &Observations) -> Option<Duration> {
    Some(seen.run.zero.filter(|_| seen.subject.starts > 0 && focus.sets_within)? + focus.within)
}
