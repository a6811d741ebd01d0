//! `survives`: the subject never exits or restarts.

use brownout_base::count;
use brownout_journal::Event;
use brownout_profiles::Fault;
use brownout_profiles::expectations::{self, AllowedExit};

use super::{Check, Facts, Hint, Moment, NO_SUBJECT, Standing};
use crate::seconds;

pub(super) struct Survives {
    allows_lost_leadership: bool,
    excused_exits: usize,
    awaiting_restart: bool,
    hint: Option<Hint>,
    crashed: bool,
}

impl Survives {
    pub fn new(options: &expectations::Survives) -> Self {
        let allows_lost_leadership = options
            .allow
            .as_ref()
            .is_some_and(|allowed| allowed.contains(&AllowedExit::LostLeadership));
        Self {
            allows_lost_leadership,
            excused_exits: 0,
            awaiting_restart: false,
            hint: None,
            crashed: false,
        }
    }
}

impl Check for Survives {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        let at = || facts.clock();
        match moment.event {
            _ if facts.subject.stopping => None,
            Event::LivenessFailed { detail, .. } => {
                self.hint = facts.any_fault_active().then_some(Hint::KeepLivenessLocal);
                Some(Standing::Fail(format!(
                    "its liveness probe restarted the subject at {}: {detail}",
                    at()
                )))
            }
            Event::SubjectStarted { .. }
                if facts.subject.starts > 1 && !std::mem::take(&mut self.awaiting_restart) =>
            {
                Some(Standing::Fail(format!("the subject restarted at {}", at())))
            }
            Event::SubjectExited { exit, .. } => match moment.diagnoses.lost_leadership(facts) {
                Some(_) if self.allows_lost_leadership => {
                    self.excused_exits += 1;
                    self.awaiting_restart = true;
                    None
                }
                Some(silence) => {
                    self.hint = facts.last_hitter().map(|rule| match rule.inject {
                        Fault::Hang(_) if rule.times.is_some() => Hint::TimeOutLeaseRequests,
                        _ => Hint::OutlastOutage,
                    });
                    Some(Standing::Fail(format!(
                        "lost leadership after {} s without a renewed Lease, and {exit} at {}",
                        silence.as_secs_f64().round(),
                        at()
                    )))
                }
                None if exit.is_success() => Some(Standing::Fail(format!(
                    "the subject {exit} at {}; if it is meant to finish, pass --job",
                    at()
                ))),
                None => {
                    self.crashed = moment.diagnoses.crash().is_some();
                    self.hint = Hint::for_death(facts, moment.diagnoses.crash());
                    Some(Standing::Fail(format!("the subject {exit} at {}", at())))
                }
            },
            _ => None,
        }
    }

    fn standing(&self, facts: &Facts) -> Standing {
        match self.excused_exits {
            _ if facts.subject.starts == 0 => Standing::Unknown(NO_SUBJECT.into()),
            _ if self.awaiting_restart => Standing::Open("the subject to be started again".into()),
            0 => {
                Standing::Pass(format!("still running after {}", seconds(facts.elapsed(facts.now))))
            }
            exits => Standing::Pass(format!(
                "lost leadership {}, which is allowed, and runs again",
                count(exits, "time", "times")
            )),
        }
    }

    fn may_fail_of_outage(&self) -> bool {
        true
    }

    fn hint(&self, _: &Facts) -> Option<Hint> {
        self.hint
    }

    fn blames_crash(&self) -> bool {
        self.crashed
    }

    fn wants_restart(&self) -> bool {
        self.awaiting_restart
    }
}
