//! Tells an exit after failed Lease renewals from a crash.

use std::time::Duration;

use super::{Attempt, Facts, Turn};
use crate::Event;

const ADMISSIONS: [&str; 7] = [
    "leaderelection lost",
    "leader election lost",
    "lost leader",
    "leadership lost",
    "stopped leading",
    "failed to renew lease",
    "lost the lease",
];

#[derive(Default)]
pub(super) struct Leadership {
    last_renewal: Option<Duration>,
    /// The rest is about the time since that renewal.
    failed_renewals: usize,
    other_failures: usize,
    faulted: bool,
    admitted: bool,
}

impl Leadership {
    pub fn observe(&mut self, event: &Event, traffic: Option<&(Attempt, Turn)>, facts: &Facts) {
        self.faulted |= facts.any_fault_active() || matches!(event, Event::Hit { .. });
        match (event, traffic) {
            (Event::SubjectStarted { .. }, _) => *self = Self::default(),
            (Event::SubjectOutput { line, .. }, _)
                if self.last_renewal.is_some() && self.faulted =>
            {
                let line = line.to_lowercase();
                self.admitted |= ADMISSIONS.iter().any(|words| line.contains(words));
            }
            (_, Some((attempt, turn)))
                if !attempt.call.is_route() && facts.is_direct(&attempt.call.target) =>
            {
                let is_lease = attempt.call.resource.as_deref() == Some("leases");
                let is_write =
                    matches!(attempt.call.verb.as_deref(), Some("create" | "update" | "patch"));
                let accepted = event
                    .reply()
                    .is_some_and(|reply| reply.outcome == brownout_profiles::Outcome::Ok);
                match turn {
                    // A leader that gives up may release its Lease on the way out.
                    Turn::Succeeded if is_lease && is_write && accepted && !self.admitted => {
                        *self = Self { last_renewal: Some(facts.now), ..Self::default() };
                    }
                    Turn::Failed if is_lease => self.failed_renewals += 1,
                    Turn::Failed => {
                        self.other_failures +=
                            usize::from(event.reply().is_none_or(|reply| reply.fault.is_some()))
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }

    /// A refused dial does not show what it was for, so the subject's word is needed, unless
    /// renewals are all that failed.
    pub fn lost(&self, facts: &Facts) -> Option<Duration> {
        let evident = self.admitted || (self.failed_renewals >= 2 && self.other_failures == 0);
        Some(facts.now - self.last_renewal.filter(|_| evident)?)
    }
}
