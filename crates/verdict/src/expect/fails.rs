//! `fails`: the subject exits non-zero in time, and names the cause.

use std::time::Duration;

use brownout_journal::Event;
use brownout_profiles::{Pattern, TimeSpan, expectations};

use super::succeeds::{awaiting_exit, exit_deadline, overdue};
use super::{Check, Facts, Hint, Moment, Standing};

pub(super) struct Fails {
    within: Option<TimeSpan>,
    /// The pattern that no line has matched so far.
    unsaid: Option<Pattern>,
}

impl Fails {
    pub fn new(options: &expectations::Fails) -> Self {
        Self { within: options.within, unsaid: options.output.clone() }
    }
}

impl Check for Fails {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        match moment.event {
            Event::SubjectOutput { line, .. } => {
                self.unsaid.take_if(|pattern| pattern.0.is_match(line));
                None
            }
            Event::SubjectExited { exit, .. } if !facts.subject.stopping => {
                let ended = format!("the subject {exit} at {}", facts.clock());
                Some(match &self.unsaid {
                    _ if exit.is_success() => {
                        Standing::Fail(format!("{ended}, and reported no failure"))
                    }
                    _ if exit.code.is_none() => {
                        Standing::Fail(format!("{ended}, instead of exiting by itself"))
                    }
                    Some(_) if !facts.subject.output_recorded || facts.gap.is_some() => {
                        Standing::Unknown(format!(
                            "{ended}, but not all of its output was recorded"
                        ))
                    }
                    Some(pattern) => Standing::Fail(format!(
                        "{ended}, but no line of its output matches `{pattern}`"
                    )),
                    None => Standing::Pass(ended),
                })
            }
            _ => None,
        }
    }

    fn standing(&self, facts: &Facts) -> Standing {
        awaiting_exit(facts)
    }

    fn deadline(&self, facts: &Facts) -> Option<Duration> {
        exit_deadline(self.within, facts)
    }

    fn expire(&self, facts: &Facts) -> Standing {
        overdue(facts)
    }

    fn hint(&self, facts: &Facts) -> Option<Hint> {
        facts.last_hitter().map(|_| Hint::GiveUpAndSayWhy)
    }

    fn needs_upstream(&self) -> bool {
        false
    }
}
