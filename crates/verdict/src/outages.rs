//! Real servers that are down or frozen by themselves. What a subject does then is not held against it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Event, FlowId};
use brownout_profiles::Protocol;

use super::ledger::{Attempt, Ledger};

/// A server that answers nothing for this long while it is asked has frozen.
const SILENCE: Duration = Duration::from_secs(3);
/// A client that gives up sooner was not waiting in earnest.
const EARNEST_WAIT: Duration = Duration::from_secs(1);
/// By then Brownout's own probe has said whether the server answers.
const PROBE_TIME: Duration = Duration::from_secs(8);

#[derive(Default)]
pub(super) struct Outages {
    /// The upstreams that Brownout cannot reach right now.
    unreachable: Vec<String>,
    /// The last outage that is over, and when it ended.
    last: Option<(Duration, String)>,
    past: BTreeSet<String>,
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
    fn is_too_long(&self, now: Duration) -> bool {
        let waiting =
            || self.unanswered.values().copied().filter(|at| *at + SILENCE <= now).take(2);
        let is_fresh = waiting().chain(self.last_given_up).any(|at| now < at + PROBE_TIME);
        // One request alone may be slow for a reason of its own, such as a webhook.
        is_fresh || self.given_up + waiting().count() >= 2
    }
}

impl Outages {
    pub fn follow_upstreams(
        &mut self,
        ledger: &Ledger,
        is_watched: impl Fn(&str) -> bool,
        now: Duration,
    ) {
        let watched = ledger.unreachable.iter().filter(|(target, _)| is_watched(target));
        let unreachable = watched
            .map(|(target, upstream)| format!("the upstream {upstream} of `{target}`"))
            .collect();
        for earlier in std::mem::replace(&mut self.unreachable, unreachable) {
            self.last = Some((now, earlier));
        }
        self.past.extend(self.unreachable.iter().cloned());
    }

    /// Only Kubernetes and etcd are known to answer every request soon.
    pub fn follow_request(&mut self, event: &Event, attempt: &Attempt, now: Duration) {
        let call = &attempt.call;
        let goes_further = matches!(call.subresource.as_deref(), Some("proxy" | "log" | "exec"));
        let is_prompt = match call.protocol {
            Protocol::Kubernetes => !call.is_route() && !goes_further,
            Protocol::Etcd => matches!(call.method.as_deref(), Some("Range" | "Put" | "Txn")),
            _ => false,
        };
        if !is_prompt {
            return;
        }
        let silence = self.asked.entry(call.target.clone()).or_default();
        match event {
            Event::Request { .. } if !attempt.was_hit => {
                _ = silence.unanswered.insert(attempt.id, now)
            }
            Event::Response { reply, .. } if reply.fault.is_none() && reply.code.is_some() => {
                if std::mem::take(silence).is_too_long(now) {
                    self.past.insert(server_of(&call.target));
                    self.last = Some((now, server_of(&call.target)));
                }
            }
            _ => {
                let began = silence.unanswered.remove(&attempt.id);
                let was_in_vain =
                    event.reply().is_some_and(|reply| reply.was_given_up() && !attempt.was_hit);
                if was_in_vain && began.is_some_and(|at| at + EARNEST_WAIT <= now) {
                    silence.given_up += 1;
                    silence.last_given_up = began;
                }
            }
        }
    }

    /// A fault that reaches a connection explains the silence of what it carries.
    pub fn excuse<'a>(&mut self, attempts: impl Iterator<Item = &'a Attempt>) {
        for attempt in attempts {
            self.asked.get_mut(&attempt.call.target).map(|it| it.unanswered.remove(&attempt.id));
        }
    }

    /// Names a server that is down now, or was in the last `lately`.
    pub fn describe(&self, now: Duration, lately: Duration) -> Option<String> {
        let frozen = self.asked.iter().find(|(_, silence)| silence.is_too_long(now));
        let last = self.last.as_ref().filter(|(ended, _)| now < *ended + lately);
        (self.unreachable.first().map(|upstream| format!("{upstream} is down by itself")))
            .or_else(|| {
                frozen.map(|(target, _)| {
                    format!("{} has stopped answering by itself", server_of(target))
                })
            })
            .or_else(|| last.map(|(_, server)| format!("{server} had just been down by itself")))
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.past.iter().map(|server| format!("For some of the run, {server} was down by itself."))
    }
}

fn server_of(target: &str) -> String {
    format!("the real server behind `{target}`")
}
