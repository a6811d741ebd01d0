//! `noPanic`: the subject's output has no crash signature.

use brownout_profiles::expectations;

use super::State::{Fail, Pass, Unknown};
use super::{Check, Common, Focus, Phase, Standing};
use crate::flows::Moment;
use crate::hint::Hint;
use crate::observations::{CrashKind, Observations};
use crate::seconds::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    NoCrash,
    OutputNotRecorded,
    Crashed(CrashKind, Seconds),
}

struct NoPanic;

pub(super) fn check(_: &expectations::NoPanic, _: Focus) -> Box<dyn Check> {
    Box::new(NoPanic)
}

impl Check for NoPanic {
    fn observe(&mut self, _: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let crash = seen.crashes.of_this_life().filter(|_| !seen.subject.stopping)?;
        let reason = Reason::Crashed(crash.kind, seen.run.clock());
        Some(Fail.because(reason).with_hint(Hint::for_death(seen, Some(crash))))
    }

    fn standing(&self, seen: &Observations, _: Phase) -> Standing {
        match seen.subject.starts {
            0 => Unknown.because(Common::NoSubject),
            _ if !seen.subject.output_recorded => Unknown.because(Reason::OutputNotRecorded),
            _ => Pass.because(Reason::NoCrash),
        }
    }
}
