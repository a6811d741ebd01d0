//! Tells an exit after failed Lease renewals from a crash.

use std::collections::VecDeque;
use std::time::Duration;

use brownout_journal::{Event, Reply};

use super::run::RunState;
use crate::flows::{Moment, Turn};

const RENEWALS_KEPT: usize = 4096;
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
pub(crate) struct Leadership {
    /// The latest ones. An exit may be reported after its successor has renewed too.
    renewals: VecDeque<Duration>,
    life_began: Duration,
    /// The rest is about the time since the last renewal.
    failed_renewals: usize,
    other_failures: usize,
    faulted: bool,
    admitted: bool,
}

impl Leadership {
    pub fn observe(&mut self, Moment { event, traffic, .. }: Moment<'_>, run: &RunState) {
        self.faulted = self.faulted || run.any_fault_active() || matches!(event, Event::Hit { .. });
        match (event, traffic) {
            (Event::SubjectStarted { .. }, _) => self.start_afresh(run.now),
            (Event::SubjectOutput { line, .. }, _)
                if self.faulted && self.last_renewal(run).is_some() =>
            {
                let line = line.to_lowercase();
                self.admitted |= ADMISSIONS.iter().any(|words| line.contains(words));
            }
            (_, Some((attempt, turn)))
                if !attempt.call.is_route() && run.is_direct(&attempt.call.target) =>
            {
                let is_lease = attempt.call.is_election();
                let is_write = attempt.call.is_write();
                let accepted = event.reply().is_some_and(Reply::is_accepted);
                match turn {
                    // A leader that gives up may release its Lease on the way out.
                    Turn::Succeeded if is_lease && is_write && accepted && !self.admitted => {
                        self.renewals.drain(..self.renewals.len().saturating_sub(RENEWALS_KEPT));
                        self.renewals.push_back(run.now);
                        self.start_afresh(self.life_began);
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
    pub fn lost(&self, run: &RunState) -> Option<Duration> {
        let keep_failing = self.failed_renewals >= run.tolerances().failed_renewals;
        let evident = self.admitted || (keep_failing && self.other_failures == 0);
        Some(run.now - self.last_renewal(run).filter(|_| evident)?)
    }

    fn start_afresh(&mut self, life_began: Duration) {
        *self =
            Self { renewals: std::mem::take(&mut self.renewals), life_began, ..Self::default() };
    }

    fn last_renewal(&self, run: &RunState) -> Option<Duration> {
        self.renewals
            .iter()
            .rev()
            .copied()
            .find(|at| *at <= run.now)
            .filter(|at| *at >= self.life_began)
    }
}
