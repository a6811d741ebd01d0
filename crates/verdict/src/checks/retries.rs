//! `retries`: what failed is tried again.

use std::sync::Arc;
use std::time::Duration;

use brownout_journal::Call;
use brownout_profiles::expectations;

use super::State::{Fail, Open, Pass, Unknown};
use super::{Check, Common, Focus, Phase, Standing};
use crate::flows::Moment;
use crate::hint::Hint;
use crate::observations::{FailedCalls, Observations};
use crate::seconds::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    AwaitsFailure,
    AwaitsRepeat(Arc<Call>),
    NothingFailed,
    Repeated {
        calls: usize,
    },
    NotRepeated {
        call: Arc<Call>,
        failed: Seconds,
        repeats: u32,
        /// With none, only a success is enough.
        at_least: Option<u32>,
        /// With none, the subject exited first.
        within: Option<Seconds>,
        /// When a back-off that doubles would end.
        slow_until: Option<Seconds>,
    },
}

struct Retries {
    focus: Focus,
    at_least: Option<u32>,
    failed: FailedCalls,
}

pub(super) fn check(options: &expectations::Retries, focus: Focus) -> Box<dyn Check> {
    let at_least = (options.until_success != Some(true)).then(|| options.at_least.unwrap_or(1));
    Box::new(Retries { focus, at_least, failed: FailedCalls::owed_for(at_least) })
}

impl Check for Retries {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        self.failed.observe(moment, &seen.run, || self.focus.includes_failure(moment, &seen.run));
        None
    }

    fn standing(&self, seen: &Observations, phase: Phase) -> Standing {
        let run = &seen.run;
        if self.focus.is_blind(run) {
            return Unknown.because(Common::DialsUnseen);
        }
        let is_too_late =
            phase == Phase::Overdue || (phase == Phase::Ended && seen.subject_gone().is_some());
        if let Some(failed) = self.failed.most_overdue().filter(|_| is_too_late) {
            let reason = Reason::NotRepeated {
                call: failed.call.clone(),
                failed: run.clock_at(failed.failed_at),
                repeats: failed.repeats,
                at_least: self.at_least,
                within: (phase == Phase::Overdue).then(|| run.since(failed.failed_at)),
                slow_until: failed.next_try().filter(|at| *at > run.now).map(|at| run.clock_at(at)),
            };
            return Fail.because(reason).with_hint(match seen.subject.exit {
                Some((_, exit)) if !exit.is_success() => Hint::for_death(seen, None),
                _ => Hint::for_unmade(failed),
            });
        }
        match (self.failed.any_owed(), self.failed.made_good()) {
            (Some(failed), _) => Open.because(Reason::AwaitsRepeat(failed.call.clone())),
            (None, 0) if run.faults_over().is_none() || self.failed.any_undecided() => {
                Open.because(Reason::AwaitsFailure)
            }
            (None, 0) => Unknown.because(Reason::NothingFailed),
            (None, calls) => Pass.because(Reason::Repeated { calls }),
        }
    }

    fn deadline(&self, _: &Observations) -> Option<Duration> {
        let failed = self.failed.most_overdue()?;
        Some(self.focus.deadline(failed.failed_at, failed.next_try()))
    }
}
