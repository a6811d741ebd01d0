//! `always`: an expression is true after every write. Whoever leads the run evaluates it.

use brownout_journal::{Event, Sighting};
use brownout_profiles::expectations;

use super::State::{Fail, Pass, Unknown};
use super::{Check, Focus, Phase, Standing};
use crate::flows::Moment;
use crate::observations::Observations;
use crate::seconds::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    NeverEvaluated,
    Unevaluated(String),
    Held { times: usize },
    Broken { at: Seconds, write: Option<String> },
}

struct Always {
    focus: Focus,
    times: usize,
    /// After the latest write before it has to hold.
    is_broken_early: bool,
}

pub(super) fn check(_: &expectations::Always, focus: Focus) -> Box<dyn Check> {
    Box::new(Always { focus, times: 0, is_broken_early: false })
}

impl Check for Always {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let broken = |write| Fail.because(Reason::Broken { at: seen.run.clock(), write });
        let counts = self.focus.has_started(&seen.run);
        match moment.event {
            _ if counts && self.is_broken_early => Some(broken(None)),
            Event::Seen { what: Sighting::Evaluated { expectation, write, holds }, .. }
                if *expectation == self.focus.index =>
            {
                self.times += 1;
                self.is_broken_early = !holds && !counts;
                (!holds && counts).then(|| broken(write.clone()))
            }
            Event::Seen { what: Sighting::Unevaluated { expectation, reason }, .. }
                if *expectation == self.focus.index =>
            {
                Some(Unknown.because(Reason::Unevaluated(reason.clone())))
            }
            _ => None,
        }
    }

    fn standing(&self, seen: &Observations, _: Phase) -> Standing {
        match self.times {
            1.. if self.focus.has_started(&seen.run) => {
                Pass.because(Reason::Held { times: self.times })
            }
            _ => Unknown.because(Reason::NeverEvaluated),
        }
    }
}
