//! Real servers that are down or frozen by themselves. What a subject does then is not held against it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Event, FlowId, ReplyClass};
use brownout_profiles::Protocol;

use super::run::RunState;
use crate::flows::{Attempt, Moment, OpenFlows};

/// The real server behind a target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Server {
    /// Its address, if only that one is meant.
    pub upstream: Option<String>,
    pub target: Arc<str>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outage {
    Down(Server),
    Frozen(Server),
    JustOver(Server),
}

#[derive(Default)]
pub struct Outages {
    /// Those that Brownout cannot reach right now.
    unreachable: Vec<Server>,
    /// The last outage that is over, and when it ended.
    last: Option<(Duration, Server)>,
    /// Each that was down at some time.
    pub past: BTreeSet<Server>,
    asked: BTreeMap<Arc<str>, Silence>,
}

/// The requests that no fault touched, since a server last answered any.
#[derive(Default)]
struct Silence {
    unanswered: BTreeMap<FlowId, Duration>,
    given_up: usize,
    /// When the last of those began.
    last_given_up: Option<Duration>,
}

impl Silence {
    fn is_too_long(&self, run: &RunState) -> bool {
        let (now, limits) = (run.now, run.tolerances());
        let asked = self.unanswered.values().copied();
        let waiting = asked.filter(|at| *at + limits.server_silence.0 <= now);
        let waiting = waiting.take(limits.unanswered_requests);
        let is_fresh = |at: Duration| now < at + limits.probe_time.0;
        waiting.clone().chain(self.last_given_up).any(is_fresh)
            || self.given_up + waiting.count() >= limits.unanswered_requests
    }
}

impl Outages {
    pub(crate) fn follow_upstreams(&mut self, flows: &OpenFlows, run: &RunState) {
        let watched = flows.unreachable.iter().filter(|(target, _)| {
            // A machine may be offline, and a subject's private network has its nameservers whether or not it asks them.
            run.target(target).is_some_and(|it| !(it.indirect && it.protocol == Protocol::Dns))
        });
        let unreachable = watched
            .map(|(target, at)| Server { upstream: Some(at.to_string()), ..server_of(target) })
            .collect();
        for earlier in std::mem::replace(&mut self.unreachable, unreachable) {
            self.last = Some((run.now, earlier));
        }
        self.past.extend(self.unreachable.iter().cloned());
    }

    /// Only Kubernetes and etcd are known to answer every request soon.
    pub(crate) fn follow_request(&mut self, moment: Moment<'_>, attempt: &Attempt, run: &RunState) {
        let (event, call, now) = (moment.event, &attempt.call, run.now);
        // A fault that reaches a connection explains the silence of what it carries.
        if let (Event::Hit { id, .. }, Some(silence)) = (event, self.asked.get_mut(&call.target)) {
            moment.flows.with_carried(*id).for_each(|hit| _ = silence.unanswered.remove(&hit.id));
        }
        let goes_further = matches!(call.subresource.as_deref(), Some("proxy" | "log" | "exec"));
        let is_prompt = match call.protocol {
            Protocol::Kubernetes => !call.is_route() && !goes_further,
            Protocol::Etcd => matches!(call.method.as_deref(), Some("Range" | "Put" | "Txn")),
            _ => false,
        };
        if !is_prompt || run.faults_a_dependency {
            return;
        }
        let silence = self.asked.entry(call.target.clone()).or_default();
        match event {
            Event::Request { .. } if !attempt.was_hit => {
                _ = silence.unanswered.insert(attempt.id, now)
            }
            Event::Response { reply, .. } if reply.fault.is_none() && reply.code.is_some() => {
                if std::mem::take(silence).is_too_long(run) {
                    self.past.insert(server_of(&call.target));
                    self.last = Some((now, server_of(&call.target)));
                }
            }
            _ => {
                let began = silence.unanswered.remove(&attempt.id);
                let was_in_vain =
                    event.reply().is_some_and(|reply| reply.class() == ReplyClass::GivenUp);
                let has_waited =
                    began.is_some_and(|at| at + run.tolerances().earnest_wait.0 <= now);
                if was_in_vain && has_waited && !attempt.was_hit {
                    silence.given_up += 1;
                    silence.last_given_up = began;
                }
            }
        }
    }

    /// One that goes on now, or did in the last `lately`.
    pub fn find(&self, run: &RunState, lately: Duration) -> Option<Outage> {
        let frozen = self.asked.iter().find(|(_, silence)| silence.is_too_long(run));
        let last = self.last.as_ref().filter(|(ended, _)| run.now < *ended + lately);
        (self.unreachable.first().cloned().map(Outage::Down))
            .or(frozen.map(|(target, _)| Outage::Frozen(server_of(target))))
            .or(last.map(|(_, server)| Outage::JustOver(server.clone())))
    }
}

fn server_of(target: &Arc<str>) -> Server {
    Server { upstream: None, target: target.clone() }
}
