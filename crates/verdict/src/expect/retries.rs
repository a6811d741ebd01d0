//! `retries`: what failed is tried again.

use std::time::Duration;

use brownout_base::count;
use brownout_profiles::expectations;

use super::focus::Focus;
use super::{Check, Facts, Hint, Moment, Standing};
use crate::failed_calls::FailedCalls;
use crate::seconds;

pub(super) struct Retries {
    focus: Focus,
    /// With none, only a success is enough.
    at_least: Option<u32>,
    failed: FailedCalls,
}

impl Retries {
    pub fn new(focus: Focus, options: &expectations::Retries) -> Self {
        let at_least = (options.until_success != Some(true)).then(|| options.at_least.unwrap_or(1));
        let failed = at_least.map_or_else(FailedCalls::owed_until_success, FailedCalls::owed_for);
        Self { focus, at_least, failed }
    }

    fn accuse(&self, facts: &Facts, ending: &str) -> Option<Standing> {
        let failed = self.failed.most_overdue()?;
        let tried = match (failed.repeats, self.at_least) {
            (0, _) => format!("was not tried again {ending}"),
            (repeats, Some(at_least)) => {
                format!("was tried again only {repeats} of {at_least} times {ending}")
            }
            (repeats, None) => {
                let repeats = count(repeats as usize, "repeat", "repeats");
                format!("after {repeats} was not tried again {ending}")
            }
        };
        let at = seconds(facts.elapsed(failed.failed_at));
        let slow =
            failed.next_try().filter(|next| *next > facts.now).map_or(String::new(), |next| {
                format!(
                    "; it is slow: its pauses double, so it may take until {}",
                    seconds(facts.elapsed(next))
                )
            });
        let failure = format!("{} failed at {at} and {tried}{slow}", failed.call);
        Some(self.focus.blindness(facts).unwrap_or(Standing::Fail(failure)))
    }
}

impl Check for Retries {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        let traffic = moment.traffic?;
        let counts = || self.focus.includes_failure(&traffic.0, moment, facts);
        self.failed.observe(moment.event, traffic, facts.now, counts);
        None
    }

    fn standing(&self, facts: &Facts) -> Standing {
        if let Some(blind) = self.focus.blindness(facts) {
            return blind;
        }
        match (self.failed.any_owed(), self.failed.made_good()) {
            (Some(failed), _) => Standing::Open(format!("{} to be tried again", failed.call)),
            (None, 0) if facts.faults_over().is_none() || self.failed.any_undecided() => {
                Standing::Open("something to fail".into())
            }
            (None, 0) => Standing::Unknown("nothing failed that it could have tried again".into()),
            (None, calls) => Standing::Pass(format!(
                "tried again: {} that failed",
                count(calls, "call", "calls")
            )),
        }
    }

    fn deadline(&self, _: &Facts) -> Option<Duration> {
        let failed = self.failed.most_overdue()?;
        Some(self.focus.deadline(failed.failed_at, failed.next_try()))
    }

    fn expire(&self, facts: &Facts) -> Standing {
        let failed_at = self.failed.most_overdue().map_or(facts.now, |failed| failed.failed_at);
        self.accuse(facts, &format!("within {}", seconds(facts.now.saturating_sub(failed_at))))
            .unwrap_or_else(|| self.standing(facts))
    }

    fn closing(&self, facts: &Facts) -> Standing {
        facts
            .subject_gone()
            .and_then(|_| self.accuse(facts, "before the subject exited"))
            .unwrap_or_else(|| self.standing(facts))
    }

    fn hint(&self, facts: &Facts) -> Option<Hint> {
        match facts.subject.exit {
            Some((_, exit)) if !exit.is_success() => Hint::for_death(facts, None),
            _ => Hint::for_unmade(self.failed.most_overdue()?),
        }
    }
}
