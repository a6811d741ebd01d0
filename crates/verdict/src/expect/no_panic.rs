//! `noPanic`: the subject's output has no crash signature.

use super::{Check, Facts, Hint, Moment, NO_SUBJECT, Standing};

#[derive(Default)]
pub(super) struct NoPanic {
    hint: Option<Hint>,
}

impl Check for NoPanic {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        let crash = moment.diagnoses.crash().filter(|_| !facts.subject.stopping)?;
        self.hint = Hint::for_death(facts, Some(crash));
        Some(Standing::Fail(format!("{} at {}", crash.kind, facts.clock())))
    }

    fn hint(&self, _: &Facts) -> Option<Hint> {
        self.hint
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
