//! `noPanic`: the subject's output has no crash signature.

use super::{Check, Facts, Hint, Moment, NO_SUBJECT, Standing};

pub(super) struct NoPanic;

impl Check for NoPanic {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        let crash = moment.diagnoses.crash().filter(|_| !facts.subject.stopping)?;
        Some(Standing::Fail(format!("{} at {}", crash.kind, facts.clock())))
    }

    fn hint(&self, facts: &Facts) -> Option<Hint> {
        Hint::for_death(facts, true)
    }

    fn blames_crash(&self) -> bool {
        true
    }

    fn standing(&self, facts: &Facts) -> Standing {
        match facts.subject.starts {
            0 => Standing::Unknown(NO_SUBJECT.into()),
            _ if !facts.subject.output_recorded => {
                Standing::Unknown("the subject's output was not recorded".into())
            }
            _ => Standing::Pass("no crash signature in its output".into()),
        }
    }
}
