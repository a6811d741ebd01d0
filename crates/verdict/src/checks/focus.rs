//! The options that expectations about traffic share: `target`, `match`, `from`, `after` and `within`.

use std::time::Duration;

use brownout_journal::matching::Traffic;
use brownout_journal::{Call, Reply, Role, Tolerances};
use brownout_profiles::expectations::Scope;
use brownout_profiles::{Anchor, Clause, Matcher};

use crate::flows::{Attempt, Moment, Turn};
use crate::observations::RunState;

#[derive(Default)]
pub(super) struct Focus {
    /// Of the expectation, in its profile.
    pub index: usize,
    pub target: Option<String>,
    pub matcher: Option<Matcher>,
    from: Option<Anchor>,
    after: Duration,
    pub within: Duration,
    pub sets_within: bool,
    has_usual_within: bool,
}

impl Focus {
    pub fn new(index: usize, scope: Scope<'_>, tolerances: &Tolerances) -> Self {
        let within = scope.within.unwrap_or(tolerances.within);
        Self {
            index,
            target: scope.target.map(str::to_owned),
            matcher: scope.matcher.cloned(),
            from: scope.from.cloned(),
            after: scope.after.unwrap_or_default().0,
            within: within.0,
            sets_within: scope.within.is_some(),
            has_usual_within: within == tolerances.within,
        }
    }

    /// When `within` runs out. At its default it also outlasts a back-off that is seen to be longer.
    pub fn deadline(&self, start: Duration, back_off_ends: Option<Duration>) -> Duration {
        (start + self.within)
            .max(back_off_ends.filter(|_| self.has_usual_within).unwrap_or_default())
    }

    /// The moment that `from` names, or else `default`, plus `after`. It may still be to come.
    pub fn start(&self, run: &RunState, default: Option<Duration>) -> Option<Duration> {
        Some(self.from.as_ref().map_or(default, |from| run.anchor(from))? + self.after)
    }

    /// Whether traffic counts by now, where it does from time zero by default.
    pub fn has_started(&self, run: &RunState) -> bool {
        self.start(run, run.zero).is_some_and(|start| start <= run.now)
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
    pub fn sighting<'a>(&self, matcher: &Matcher, moment: Moment<'a>) -> Option<&'a Attempt> {
        let (attempt, turn) = moment.traffic?;
        let reply = moment.event.reply();
        let shows = |clause: &Clause| {
            let timely =
                if clause.needs_response() { reply.is_some() } else { turn == Turn::Began };
            let on_target = clause.target.is_some() || self.includes_target(&attempt.call.target);
            timely && on_target && Traffic::recorded(&attempt.call, reply).satisfies(clause)
        };
        matcher.iter().any(shows).then_some(attempt)
    }

    /// Whether this record is of a failure that the subject should answer with a repeat.
    pub fn includes_failure(&self, moment: Moment<'_>, run: &RunState) -> bool {
        let Some((Attempt { call, .. }, _)) = moment.traffic else { return false };
        // Events are sent on a best-effort basis, and a dependency's retries are not the subject's.
        let by_default =
            call.role() != Role::Event && (run.is_direct(&call.target) || self.target.is_some());
        self.has_started(run)
            && run.provoked(moment.event)
            && self.includes(call, moment.event.reply())
            && (by_default || self.matcher.is_some())
    }

    /// Whether dials that it is about went unseen.
    pub fn is_blind(&self, run: &RunState) -> bool {
        run.rules()
            .any(|(rule, state)| state.hits().is_none() && self.includes_target(&rule.target))
    }
}
