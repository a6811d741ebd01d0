//! `survives`: the subject never exits or restarts.

use std::time::Duration;

use brownout_journal::{Event, Exit, ReplicaChange};
use brownout_profiles::{Fault, expectations};

use super::State::{Fail, Open, Pass, Unknown};
use super::{Check, Common, Focus, Needs, Phase, Standing};
use crate::flows::Moment;
use crate::hint::Hint;
use crate::observations::{Observations, Part};
use crate::seconds::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Running(Seconds),
    /// It lost leadership this often, which was allowed.
    Restarted(usize),
    AwaitsRestart,
    KilledByProbe {
        at: Seconds,
        detail: String,
    },
    StartedAgain(Seconds),
    LostLeadership {
        at: Seconds,
        exit: Exit,
        unrenewed: Duration,
    },
    Exited {
        at: Seconds,
        exit: Exit,
        crashed: bool,
    },
}

#[derive(Default)]
struct Survives {
    allows_lost_leadership: bool,
    excused_exits: usize,
    awaits_restart: bool,
}

pub(super) fn check(options: &expectations::Survives, _: Focus) -> Box<dyn Check> {
    let allowed = options.allow.as_deref().unwrap_or_default();
    let allows_lost_leadership = allowed.contains(&expectations::AllowedExit::LostLeadership);
    Box::new(Survives { allows_lost_leadership, ..Survives::default() })
}

impl Survives {
    /// Whoever runs several starts each again by itself.
    fn judge_replica(&mut self, replica: u8, exit: Exit, seen: &Observations) -> Option<Standing> {
        let crash = seen.crashes.of_this_life();
        let has_led = seen.replicas.get(replica).is_some_and(|it| it.part == Part::HasLed);
        let was_deposed =
            has_led && crash.is_none() && seen.leases.is_slipping_from(replica, seen.run.now);
        if was_deposed && self.allows_lost_leadership {
            self.excused_exits += 1;
            return None;
        }
        let hint =
            if was_deposed { Some(Hint::OutlastOutage) } else { Hint::for_death(seen, crash) };
        Some(
            Fail.because(Reason::Exited { at: seen.run.clock(), exit, crashed: crash.is_some() })
                .with_hint(hint),
        )
    }

    fn judge_exit(&mut self, exit: Exit, seen: &Observations) -> Option<Standing> {
        let at = seen.run.clock();
        let (reason, hint) = match seen.lost_leadership() {
            Some(_) if self.allows_lost_leadership => {
                self.excused_exits += 1;
                self.awaits_restart = true;
                return None;
            }
            Some(unrenewed) => {
                let hint = seen.run.last_hitter().map(|rule| match rule.inject {
                    Fault::Hang(_) if rule.times.is_some() => Hint::TimeOutLeaseRequests,
                    _ => Hint::OutlastOutage,
                });
                (Reason::LostLeadership { at, exit, unrenewed }, hint)
            }
            None if exit.is_success() => (Reason::Exited { at, exit, crashed: false }, None),
            None => {
                let crash = seen.crashes.of_this_life();
                (
                    Reason::Exited { at, exit, crashed: crash.is_some() },
                    Hint::for_death(seen, crash),
                )
            }
        };
        Some(Fail.because(reason).with_hint(hint))
    }
}

impl Check for Survives {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let at = seen.run.clock();
        match moment.event {
            _ if seen.subject.stopping => None,
            Event::LivenessFailed { detail, .. } => {
                let hint = seen.run.any_fault_active().then_some(Hint::KeepLivenessLocal);
                Some(
                    Fail.because(Reason::KilledByProbe { at, detail: detail.clone() })
                        .with_hint(hint),
                )
            }
            Event::SubjectStarted { .. } if seen.subject.starts > 1 => {
                let was_awaited = std::mem::take(&mut self.awaits_restart);
                (!was_awaited).then(|| Fail.because(Reason::StartedAgain(at)))
            }
            Event::SubjectExited { exit, .. } => self.judge_exit(*exit, seen),
            &Event::Replica { replica, change: ReplicaChange::Exited { exit }, .. } => {
                self.judge_replica(replica, exit, seen)
            }
            _ => None,
        }
    }

    fn standing(&self, seen: &Observations, _: Phase) -> Standing {
        match self.excused_exits {
            _ if seen.subject.starts == 0 => Unknown.because(Common::NoSubject),
            _ if self.awaits_restart => Open.because(Reason::AwaitsRestart),
            0 => Pass.because(Reason::Running(seen.run.clock())),
            exits => Pass.because(Reason::Restarted(exits)),
        }
    }

    fn needs(&self, _: &Observations) -> Needs {
        Needs { restart: self.awaits_restart, ..Needs::default() }
    }
}
