//! The options that expectations about traffic share: `target`, `match`, `from` and `within`.

use std::time::Duration;

use brownout_profiles::expectations::{DEFAULT_WITHIN, Scope};
use brownout_profiles::{Anchor, Clause, Matcher};

use super::{Attempt, Facts, Moment, Standing, Turn};
use crate::matching::Traffic;
use crate::{Call, Reply};

pub(super) struct Focus {
    pub target: Option<String>,
    pub matcher: Option<Matcher>,
    pub from: Option<Anchor>,
    pub explicit_within: Option<Duration>,
}

impl Focus {
    pub fn new(scope: Scope<'_>) -> Self {
        Self {
            target: scope.target.map(str::to_owned),
            matcher: scope.matcher.cloned(),
            from: scope.from.cloned(),
            explicit_within: scope.within.map(|within| within.0),
        }
    }

    pub fn within(&self) -> Duration {
        self.explicit_within.unwrap_or(DEFAULT_WITHIN.0)
    }

    /// The moment that `from` names, or else `default`.
    pub fn start(&self, facts: &Facts, default: Option<Duration>) -> Option<Duration> {
        self.from.as_ref().map_or(default, |from| facts.anchor(from))
    }

    pub fn includes_target(&self, target: &str) -> bool {
        self.target.as_ref().is_none_or(|wanted| wanted == target)
    }

    pub fn includes(&self, call: &Call, reply: Option<&Reply>) -> bool {
        self.includes_target(&call.target)
            && self
                .matcher
                .as_ref()
                .is_none_or(|matcher| Traffic::recorded(call, reply).matches(matcher))
    }

    /// Whether a matching call shows itself in this record: at its start, or at its reply if the matcher needs that.
    pub fn sighting<'a>(&self, matcher: &Matcher, moment: &Moment<'a>) -> Option<&'a Attempt> {
        let (attempt, turn) = moment.traffic?;
        let reply = moment.event.reply();
        let shows = |clause: &Clause| {
            let timely =
                if clause.needs_response() { reply.is_some() } else { *turn == Turn::Began };
            let on_target = clause.target.is_some() || self.includes_target(&attempt.call.target);
            timely && on_target && Traffic::recorded(&attempt.call, reply).satisfies(clause)
        };
        matcher.iter().any(shows).then_some(attempt)
    }

    /// Whether this is a failure that the subject should answer with a repeat.
    pub fn includes_failure(&self, attempt: &Attempt, moment: &Moment<'_>, facts: &Facts) -> bool {
        let (call, reply) = (&attempt.call, moment.event.reply());
        // Events are sent on a best-effort basis, and a dependency's retries are not the subject's.
        let by_default = call.resource.as_deref() != Some("events")
            && (facts.is_direct(&call.target) || self.target.is_some());
        self.start(facts, facts.zero).is_some()
            && is_provoked(moment, facts)
            && self.includes(call, reply)
            && (by_default || self.matcher.is_some())
    }

    /// Says that dials went unseen, if that leaves this expectation without its evidence.
    pub fn blindness(&self, facts: &Facts) -> Option<Standing> {
        let blind = facts
            .rules()
            .any(|(rule, state)| state.hits().is_none() && self.includes_target(&rule.target));
        blind.then(|| {
            Standing::Unknown("refused dials cannot be counted without CAP_NET_RAW".into())
        })
    }
}

/// Whether a failure is a fault's doing, directly or by way of the real server.
pub(super) fn is_provoked(moment: &Moment<'_>, facts: &Facts) -> bool {
    moment.event.reply().is_none_or(|reply| {
        reply.fault.is_some() || (facts.any_fault_active() && is_transient(reply))
    })
}

/// A real failure that trying again could cure. A client that hangs up has chosen not to wait.
fn is_transient(reply: &Reply) -> bool {
    match reply.code.as_deref() {
        Some(code) => matches!(code, "429" | "500" | "502" | "503" | "504" | "14" | "SERVFAIL"),
        None => reply.detail.as_deref() != Some(crate::flow::GAVE_UP),
    }
}

/// The keys of the earlier attempts that this one repeats. A query over UDP is its own dial.
pub(super) fn repeated_keys(attempt: &Attempt) -> impl Iterator<Item = u64> + use<> {
    let is_datagram = !attempt.call.is_route() && attempt.call.connection.is_none();
    std::iter::once(attempt.key).chain(is_datagram.then(|| attempt.call.route_key()))
}
