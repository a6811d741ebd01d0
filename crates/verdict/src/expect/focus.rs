//! The options that expectations about traffic share: `target`, `match`, `from`, `after` and `within`.

use std::time::Duration;

use brownout_journal::matching::Traffic;
use brownout_journal::{Call, Reply};
use brownout_profiles::expectations::{DEFAULT_WITHIN, Scope};
use brownout_profiles::{Anchor, Clause, Matcher};

use super::{Attempt, Facts, Moment, Standing, Turn};

pub(super) struct Focus {
    pub target: Option<String>,
    pub matcher: Option<Matcher>,
    pub from: Option<Anchor>,
    after: Duration,
    pub explicit_within: Option<Duration>,
}

impl Focus {
    pub fn new(scope: Scope<'_>) -> Self {
        Self {
            target: scope.target.map(str::to_owned),
            matcher: scope.matcher.cloned(),
            from: scope.from.cloned(),
            after: scope.after.unwrap_or_default().0,
            explicit_within: scope.within.map(|within| within.0),
        }
    }

    pub fn within(&self) -> Duration {
        self.explicit_within.unwrap_or(DEFAULT_WITHIN.0)
    }

    /// When `within` runs out. At its default it also outlasts a back-off that is seen to be longer.
    pub fn deadline(&self, start: Duration, back_off_ends: Option<Duration>) -> Duration {
        let back_off_ends = back_off_ends.filter(|_| self.within() == DEFAULT_WITHIN.0);
        (start + self.within()).max(back_off_ends.unwrap_or_default())
    }

    /// The moment that `from` names, or else `default`, plus `after`. It may still be to come.
    pub fn start(&self, facts: &Facts, default: Option<Duration>) -> Option<Duration> {
        Some(self.from.as_ref().map_or(default, |from| facts.anchor(from))? + self.after)
    }

    /// Whether traffic counts by now, where it does from time zero by default.
    pub fn has_started(&self, facts: &Facts) -> bool {
        self.start(facts, facts.zero).is_some_and(|start| start <= facts.now)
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
        let call = &attempt.call;
        // Events are sent on a best-effort basis, and a dependency's retries are not the subject's.
        let by_default = call.resource.as_deref() != Some("events")
            && (facts.is_direct(&call.target) || self.target.is_some());
        self.has_started(facts)
            && facts.provoked(moment.event)
            && self.includes(call, moment.event.reply())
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
