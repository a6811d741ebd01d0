//! The flows that are open, so that each record can be read together with its call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use brownout_profiles::{Address, Release};

use crate::{Call, Event, FlowId, Kind, Record, RuleRef};

#[derive(Clone, Debug)]
pub(super) struct Attempt {
    pub id: FlowId,
    pub call: Arc<Call>,
    /// Shared with its repeats.
    pub key: u64,
    pub began: Duration,
    /// A watch or connection that got through.
    pub established: bool,
    /// Its failure has been announced, or no longer matters because it was repeated.
    written_off: bool,
}

/// What a record means for its attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    Began,
    Succeeded,
    Failed,
    Other,
}

#[derive(Default)]
pub(super) struct Ledger {
    open: BTreeMap<FlowId, Attempt>,
    held: BTreeMap<FlowId, (RuleRef, Release)>,
    /// Flows that were held at some time. Brownout may learn late that their client gave up.
    once_held: BTreeSet<FlowId>,
    pub unreachable: Vec<(Arc<str>, Arc<Address>)>,
}

impl Ledger {
    pub fn enter(&mut self, record: &Record) -> Option<(Attempt, Turn)> {
        match &record.event {
            Event::Request { id, call } => Some((self.begin(*id, call, record.at()), Turn::Began)),
            Event::Hit { id, rule, held, unanswered } => {
                if let Some(release) = held.filter(|_| self.open.contains_key(id)) {
                    self.held.insert(*id, (rule.clone(), release));
                    let carried =
                        self.open.values().filter(|attempt| attempt.call.connection == Some(*id));
                    self.once_held.extend(carried.map(|attempt| attempt.id).chain([*id]));
                }
                let attempt = self.open.get_mut(id)?;
                let turn = if *unanswered { attempt.fail() } else { Turn::Other };
                Some((attempt.clone(), turn))
            }
            Event::Response { id, reply, open } => {
                let attempt = self.open.get_mut(id)?;
                let turn =
                    if reply.got_through() { attempt.succeed(*open) } else { attempt.fail() };
                let attempt = if *open { attempt.clone() } else { self.finish(*id)? };
                Some((attempt, turn))
            }
            Event::Closed { id, reply } => {
                let mut attempt = self.finish(*id)?;
                // The requests on a lost connection fail by themselves. An idle one is no attempt to repeat.
                let only_carried = attempt.established && !attempt.call.is_work();
                let turn =
                    if reply.got_through() || only_carried { Turn::Other } else { attempt.fail() };
                Some((attempt, turn))
            }
            Event::FaultEnded { rule, .. } => {
                self.held
                    .retain(|_, (holder, release)| holder != rule || *release == Release::Never);
                None
            }
            Event::Upstream { target, upstream, reachable } => {
                self.unreachable.retain(|(known, address)| (known, address) != (target, upstream));
                self.unreachable.extend((!reachable).then(|| (target.clone(), upstream.clone())));
                None
            }
            Event::TargetRemoved { target } => {
                self.unreachable.retain(|(known, _)| known != target);
                None
            }
            _ => None,
        }
    }

    fn begin(&mut self, id: FlowId, call: &Arc<Call>, began: Duration) -> Attempt {
        let attempt = Attempt {
            id,
            call: call.clone(),
            key: call.attempt_key(),
            began,
            established: false,
            written_off: false,
        };
        self.once_held.retain(|earlier| match self.open.get_mut(earlier) {
            Some(earlier) if earlier.key == attempt.key => {
                earlier.written_off = true;
                false
            }
            other => other.is_some(),
        });
        self.open.insert(id, attempt.clone());
        attempt
    }

    fn finish(&mut self, id: FlowId) -> Option<Attempt> {
        self.held.remove(&id);
        self.open.remove(&id)
    }

    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.open.values()
    }

    /// Whether it is a watch that is open and can deliver events.
    pub fn is_live_watch(&self, id: FlowId) -> bool {
        self.open.get(&id).is_some_and(|attempt| {
            let mut carriers = std::iter::once(id).chain(attempt.call.connection);
            attempt.call.kind == Kind::Watch
                && attempt.established
                && !carriers.any(|id| self.held.contains_key(&id))
        })
    }
}

impl Attempt {
    fn succeed(&mut self, stays_open: bool) -> Turn {
        (self.established, self.written_off) = (stays_open, false);
        Turn::Succeeded
    }

    fn fail(&mut self) -> Turn {
        if std::mem::replace(&mut self.written_off, true) { Turn::Other } else { Turn::Failed }
    }
}
