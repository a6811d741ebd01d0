//! The flows that are open, so that each record can be read together with its call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Event, FlowId, Kind, Record, Role, RuleRef};
use brownout_profiles::{Address, Protocol, Release};

#[derive(Clone, Debug)]
pub(crate) struct Attempt {
    pub id: FlowId,
    pub call: Arc<Call>,
    /// Shared with its repeats.
    pub key: u64,
    pub began: Duration,
    /// A watch or connection that got through.
    pub established: bool,
    /// A fault hit it, or the connection that carries it.
    pub was_hit: bool,
    /// A fault held it up or took events from it, so a client that closes it has given up on it.
    pub was_disturbed: bool,
    /// Its failure has been announced, or no longer matters because it was repeated.
    written_off: bool,
}

/// What a record means for its attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    Began,
    Succeeded,
    Failed,
    Other,
}

/// One record, with its context.
#[derive(Clone, Copy)]
pub(crate) struct Moment<'a> {
    pub event: &'a Event,
    /// The flow that the record is about, if any.
    pub traffic: Option<(&'a Attempt, Turn)>,
    pub flows: &'a OpenFlows,
}

impl<'a> Moment<'a> {
    /// For an event that is about no flow.
    pub fn of(event: &'a Event, flows: &'a OpenFlows) -> Self {
        Self { event, traffic: None, flows }
    }
}

#[derive(Default)]
pub(crate) struct OpenFlows {
    open: BTreeMap<FlowId, Attempt>,
    held: BTreeMap<FlowId, (RuleRef, Release)>,
    /// Flows that were held at some time, by their key. Brownout may learn late that their client gave up.
    once_held: BTreeSet<(u64, FlowId)>,
    /// Each connection, with each open flow on it.
    carried: BTreeSet<(FlowId, FlowId)>,
    pub unreachable: Vec<(Arc<str>, Arc<Address>)>,
}

impl OpenFlows {
    pub fn enter(&mut self, record: &Record) -> Option<(Attempt, Turn)> {
        match &record.event {
            Event::Request { id, call } => Some((self.begin(*id, call, record.at()), Turn::Began)),
            Event::Hit { id, rule, held, unanswered } => {
                let reached: Vec<_> =
                    self.with_carried(*id).map(|attempt| (attempt.key, attempt.id)).collect();
                for (_, flow) in &reached {
                    self.open.entry(*flow).and_modify(|attempt| {
                        attempt.was_hit = true;
                        attempt.was_disturbed |=
                            held.is_some() || (flow == id && attempt.established);
                    });
                }
                let attempt = self.open.get_mut(id)?;
                if let Some(release) = held {
                    self.held.insert(*id, (rule.clone(), *release));
                    self.once_held.extend(reached);
                }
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
                let only_carried = attempt.established && attempt.call.role() == Role::Transport;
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
        let carrier = call.connection.and_then(|connection| self.open.get(&connection));
        let latest = self.open.values().next_back();
        let repeated = latest.filter(|latest| Arc::ptr_eq(&latest.call, call));
        let attempt = Attempt {
            id,
            was_hit: carrier.is_some_and(|carrier| carrier.was_hit),
            was_disturbed: false,
            call: call.clone(),
            key: repeated.map_or_else(|| call.attempt_key(), |repeated| repeated.key),
            began,
            established: false,
            written_off: false,
        };
        while let Some(&held @ (_, earlier)) =
            self.once_held.range((attempt.key, 0)..=(attempt.key, FlowId::MAX)).next()
        {
            self.once_held.remove(&held);
            self.open.entry(earlier).and_modify(|earlier| earlier.written_off = true);
        }
        self.carried.extend(call.connection.map(|connection| (connection, id)));
        self.open.insert(id, attempt.clone());
        attempt
    }

    fn finish(&mut self, id: FlowId) -> Option<Attempt> {
        let attempt = self.open.remove(&id)?;
        self.held.remove(&id);
        self.once_held.remove(&(attempt.key, id));
        attempt.call.connection.inspect(|connection| _ = self.carried.remove(&(*connection, id)));
        Some(attempt)
    }

    /// A flow, and if it is a connection, those on it.
    pub fn with_carried(&self, id: FlowId) -> impl Iterator<Item = &Attempt> {
        let carried = self.carried.range((id, 0)..=(id, FlowId::MAX)).map(|(_, carried)| *carried);
        std::iter::once(id).chain(carried).filter_map(|id| self.open.get(&id))
    }

    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.open.values()
    }

    /// Whether its client waits for the real server. On `tcp`, that cannot be known.
    pub fn is_in_flight(&self, attempt: &Attempt) -> bool {
        let mut carriers = std::iter::once(attempt.id).chain(attempt.call.connection);
        (!attempt.established || attempt.call.protocol == Protocol::Tcp)
            && !carriers.any(|id| self.held.contains_key(&id))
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
    /// The keys of the earlier attempts that this one repeats. A query over UDP is its own dial.
    pub fn repeated_keys(&self) -> impl Iterator<Item = u64> + use<> {
        let is_datagram = !self.call.is_route() && self.call.connection.is_none();
        std::iter::once(self.key).chain(is_datagram.then(|| self.call.route_key()))
    }

    fn succeed(&mut self, stays_open: bool) -> Turn {
        self.established = stays_open;
        self.written_off = false;
        Turn::Succeeded
    }

    fn fail(&mut self) -> Turn {
        if std::mem::replace(&mut self.written_off, true) { Turn::Other } else { Turn::Failed }
    }
}
