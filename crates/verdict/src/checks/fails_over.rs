//! `failsOver`: once the leader is in trouble, another replica wins the Lease, and does the work.

use std::time::Duration;

use brownout_journal::{Event, ReplicaChange, Reply};
use brownout_profiles::expectations;

use super::State::{Fail, Open, Pass, Unknown};
use super::{Check, Focus, Needs, Phase, Standing};
use crate::flows::Moment;
use crate::hint::Hint;
use crate::observations::Observations;
use crate::seconds::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    OneReplica,
    NoLease,
    LeaderUntroubled,
    /// Its trouble was over before the Lease had run out.
    LeaderStayed,
    AwaitsSuccessor,
    AwaitsWork {
        replica: u8,
    },
    TookOver {
        replica: u8,
        after: Seconds,
        has_worked: bool,
    },
    NoSuccessor {
        within: Seconds,
    },
}

#[derive(Default)]
struct FailsOver {
    focus: Focus,
    leader: Option<u8>,
    troubled_at: Option<Duration>,
    /// A new process has the leader's number.
    is_replaced: bool,
    has_stayed: bool,
    successor: Option<(u8, Duration)>,
    has_worked: bool,
}

pub(super) fn check(_: &expectations::FailsOver, focus: Focus) -> Box<dyn Check> {
    Box::new(FailsOver { focus, ..FailsOver::default() })
}

impl Check for FailsOver {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let now = seen.run.now;
        if let Event::Replica { replica, change, .. } = *moment.event
            && self.leader == Some(replica)
        {
            self.troubled_at.get_or_insert(now);
            self.is_replaced |= change == ReplicaChange::Started;
        }
        let call = &moment.traffic?.0.call;
        let (replica, is_accepted) =
            (call.replica(), moment.event.reply().is_some_and(Reply::is_accepted));
        match (self.troubled_at, self.successor) {
            (None, _) if seen.run.is_own_hit(moment.event) && self.leader == Some(replica) => {
                self.troubled_at = Some(now)
            }
            _ if !is_accepted => {}
            (_, Some((successor, _))) => {
                self.has_worked |= successor == replica && call.writes_work()
            }
            _ if !call.claims_lease() => {}
            (None, _) => self.leader = Some(replica),
            _ if self.leader == Some(replica) && !self.is_replaced => {
                self.has_stayed = seen.calm_since().is_some()
            }
            _ => self.successor = Some((replica, now)),
        }
        None
    }

    fn standing(&self, seen: &Observations, phase: Phase) -> Standing {
        let has_work =
            seen.work.is_available && seen.work.assignments.values().any(|it| it.end.is_none());
        match (self.troubled_at, self.successor) {
            _ if !seen.replicas.are_several() => Unknown.because(Reason::OneReplica),
            _ if self.leader.is_none() => Unknown.because(Reason::NoLease),
            (None, _) => Unknown.because(Reason::LeaderUntroubled),
            (_, Some((replica, _))) if has_work && !self.has_worked => {
                Open.because(Reason::AwaitsWork { replica })
            }
            (Some(since), Some((replica, at))) => Pass.because(Reason::TookOver {
                replica,
                after: Seconds(at - since),
                has_worked: self.has_worked,
            }),
            _ if self.has_stayed => Unknown.because(Reason::LeaderStayed),
            _ if phase == Phase::Overdue => Fail
                .because(Reason::NoSuccessor { within: Seconds(self.focus.within) })
                .with_hint(Hint::KeepCampaigning),
            _ => Open.because(Reason::AwaitsSuccessor),
        }
    }

    fn deadline(&self, _: &Observations) -> Option<Duration> {
        Some(self.troubled_at.filter(|_| self.successor.is_none())? + self.focus.within)
    }

    fn needs(&self, _: &Observations) -> Needs {
        Needs { welcomes_work: self.successor.is_some(), ..Needs::default() }
    }
}
