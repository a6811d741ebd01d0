//! `succeeds`: a one-shot subject exits 0.

use std::time::Duration;

use brownout_journal::Event;
use brownout_profiles::TimeSpan;

use super::{Check, Facts, Hint, Moment, NO_SUBJECT, Standing};

pub(super) struct Succeeds(pub Option<TimeSpan>);

impl Check for Succeeds {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        match moment.event {
            Event::SubjectExited { exit, .. } if !facts.subject.stopping => {
                let detail = format!("the subject {exit} at {}", facts.clock());
                Some(if exit.is_success() {
                    Standing::Pass(detail)
                } else {
                    Standing::Fail(detail)
                })
            }
            _ => None,
        }
    }

    fn standing(&self, facts: &Facts) -> Standing {
        awaiting_exit(facts)
    }

    fn deadline(&self, facts: &Facts) -> Option<Duration> {
        exit_deadline(self.0, facts)
    }

    fn expire(&self, facts: &Facts) -> Standing {
        overdue(facts)
    }

    fn may_fail_of_outage(&self) -> bool {
        true
    }

    fn hint(&self, facts: &Facts) -> Option<Hint> {
        match facts.subject.exit {
            Some(_) => Hint::for_death(facts, None),
            None => Hint::for_stall(facts),
        }
    }
}

pub(super) fn awaiting_exit(facts: &Facts) -> Standing {
    if facts.subject.starts == 0 {
        Standing::Unknown(NO_SUBJECT.into())
    } else {
        Standing::Open("the subject to exit".into())
    }
}

pub(super) fn exit_deadline(within: Option<TimeSpan>, facts: &Facts) -> Option<Duration> {
    Some(facts.zero.filter(|_| facts.subject.starts > 0)? + within?.0)
}

pub(super) fn overdue(facts: &Facts) -> Standing {
    Standing::Fail(format!("the subject was still running after {}", facts.clock()))
}
