//! `recovers`: after the last fault ends, a request succeeds and every watch is open again.
//!
//! A subject that got past every failure while the fault lasted, and now only listens to its
//! watches, has no reason to send a request. That is not held against it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use brownout_profiles::Protocol;

use super::focus::Focus;
use super::owed_watches::OwedWatches;
use super::{Attempt, Check, Facts, Moment, Standing, Turn};
use crate::verdict::{count, seconds};
use crate::{Call, Event, FlowId, Reply};

pub(super) struct Recovers {
    focus: Focus,
    targets: BTreeMap<Arc<str>, TargetHealth>,
    watches: OwedWatches,
    faults_began: bool,
    /// The end of faults that has been recovered from, and how long that took.
    recovered: Option<(Duration, Duration)>,
}

#[derive(Default)]
struct TargetHealth {
    last_success: Option<Duration>,
    /// Attempts that failed and have not succeeded since.
    failed: BTreeSet<u64>,
    /// A dial or connection failed, or may have unseen, and nothing has succeeded since.
    route_failed: bool,
    /// Requests that a fault hit, and that still have no reply.
    waiting: BTreeSet<FlowId>,
}

impl TargetHealth {
    fn has_trouble(&self) -> bool {
        self.route_failed || !self.failed.is_empty() || !self.waiting.is_empty()
    }
}

impl Recovers {
    pub fn new(focus: Focus) -> Self {
        Self {
            focus,
            targets: BTreeMap::new(),
            watches: OwedWatches::default(),
            faults_began: false,
            recovered: None,
        }
    }

    /// A dependency's own traffic matters only where a fault was aimed at it.
    fn is_relevant(focus: &Focus, target: &str, facts: &Facts) -> bool {
        let is_faulted = || facts.rules().any(|(rule, _)| rule.target == target);
        focus.includes_target(target)
            && (focus.target.is_some() || facts.is_direct(target) || is_faulted())
    }

    fn counts(focus: &Focus, call: &Call, reply: Option<&Reply>, facts: &Facts) -> bool {
        call.is_work()
            && Self::is_relevant(focus, &call.target, facts)
            && focus.includes(call, reply)
            && (focus.matcher.is_some() || !call.is_housekeeping())
    }

    fn track(&mut self, attempt: &Attempt, turn: Turn, moment: &Moment<'_>, facts: &Facts) {
        let call = &attempt.call;
        let counts = Self::counts(&self.focus, call, moment.event.reply(), facts);
        let is_route_to_target =
            call.is_route() && Self::is_relevant(&self.focus, &call.target, facts);
        if !counts && !is_route_to_target {
            return;
        }
        let health = self.targets.entry(call.target.clone()).or_default();
        match moment.event {
            Event::Hit { .. } if !call.is_route() && !attempt.established => {
                health.waiting.insert(attempt.id);
            }
            Event::Response { .. } | Event::Closed { .. } => {
                health.waiting.remove(&attempt.id);
            }
            _ => {}
        }
        match turn {
            Turn::Succeeded if counts => {
                (health.last_success, health.route_failed) = (Some(facts.now), false);
                health.failed.remove(&attempt.key);
            }
            Turn::Failed if self.faults_began && call.is_route() => health.route_failed = true,
            Turn::Failed if self.faults_began && super::focus::is_provoked(moment, facts) => {
                health.failed.insert(attempt.key);
            }
            _ => {}
        }
    }

    fn since(&self, facts: &Facts) -> Option<Duration> {
        self.focus.start(facts, facts.faults_over())
    }

    /// A target that needs a success after `since` and has had none.
    fn lagging_target<'a>(&'a self, since: Duration, facts: &'a Facts) -> Option<&'a str> {
        let succeeded = |name: &str| {
            self.targets
                .get(name)
                .is_some_and(|health| health.last_success.is_some_and(|at| at >= since))
        };
        // With `match`, only the user knows which target can produce such a request.
        if self.focus.matcher.is_some() || self.focus.target.is_some() {
            return (!self.targets.keys().any(|name| succeeded(name)))
                .then_some(self.focus.target.as_deref().unwrap_or(""));
        }
        let faulted = facts
            .rules()
            .filter(|(_, state)| state.hits() != Some(0))
            .map(|(rule, _)| rule.target.as_str());
        let troubled =
            self.targets.iter().filter(|(_, health)| health.has_trouble()).map(|(name, _)| &**name);
        let lagging = faulted.chain(troubled).find(|name| !succeeded(name));
        lagging.or((!self.targets.keys().any(|name| succeeded(name))).then_some(""))
    }

    /// Something got through, and nothing that failed is still unmade.
    fn is_unharmed(&self, facts: &Facts) -> bool {
        let any_success = self.targets.values().any(|health| health.last_success.is_some());
        any_success
            && !self.targets.values().any(TargetHealth::has_trouble)
            && (facts.setup.job || self.watches.is_complete())
    }

    fn describe_wanted(&self, target: &str, facts: &Facts) -> String {
        let is_tcp = facts
            .setup
            .targets
            .iter()
            .any(|watched| &*watched.name == target && watched.protocol == Protocol::Tcp);
        let what = if is_tcp {
            "connection"
        } else if self.focus.matcher.is_some() {
            "matching request"
        } else {
            "request"
        };
        if target.is_empty() { what.into() } else { format!("{what} to `{target}`") }
    }
}

impl Check for Recovers {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        let first = !self.faults_began && facts.first_fault().is_some();
        self.faults_began |= first;
        if self.faults_began {
            self.watches
                .observe(moment, first, |call| Self::counts(&self.focus, call, None, facts));
        }
        if let Some((attempt, turn)) = moment.traffic {
            self.track(attempt, *turn, moment, facts);
        }
        if let Event::FaultStarted { rule } | Event::FaultEnded { rule, .. } = moment.event
            && let Some((rule, _)) =
                facts.rules().find(|(known, state)| *known.name == *rule.rule && state.blind)
            && self.focus.includes_target(&rule.target)
        {
            self.targets.entry(rule.target.as_str().into()).or_default().route_failed = true;
        }
        // A late optional rule moves the end of faults, and asks for a new recovery.
        let since = self.since(facts);
        self.recovered.take_if(|(from, _)| Some(*from) != since);
        if let Some(since) = since.filter(|_| self.recovered.is_none())
            && (facts.setup.job || self.watches.is_complete())
            && self.lagging_target(since, facts).is_none()
        {
            self.recovered = Some((since, facts.now.saturating_sub(since)));
        }
        None
    }

    fn standing(&self, facts: &Facts) -> Standing {
        if let Some((_, took)) = self.recovered {
            let watches = match self.watches.owed() {
                owed if owed == 0 || facts.setup.job => String::new(),
                owed => format!(", with {} open again", count(owed, "watch", "watches")),
            };
            return Standing::Pass(format!(
                "back at work {} after the fault ended{watches}",
                seconds(took)
            ));
        }
        let Some(since) = self.since(facts) else {
            return Standing::Open("the faults to end".into());
        };
        if !facts.rules.is_empty()
            && facts.rules().all(|(rule, state)| state.hits() == Some(0) && !rule.optional)
        {
            return Standing::Unknown(
                "no fault hit anything, so there was nothing to recover from".into(),
            );
        }
        match self.lagging_target(since, facts) {
            _ if self.is_unharmed(facts) && self.watches.any_live() => Standing::Pass(
                "nothing that failed was left undone, and its watches are open".into(),
            ),
            Some(target) => {
                Standing::Open(format!("a {} to succeed", self.describe_wanted(target, facts)))
            }
            None => Standing::Open(format!(
                "watches to open again: {}",
                self.watches.describe_missing()
            )),
        }
    }

    fn deadline(&self, facts: &Facts) -> Option<Duration> {
        Some(self.since(facts).filter(|_| self.recovered.is_none())? + self.focus.within())
    }

    fn expire(&self, facts: &Facts) -> Standing {
        let within = seconds(self.focus.within());
        match (
            self.standing(facts),
            self.since(facts).and_then(|since| self.lagging_target(since, facts)),
        ) {
            (Standing::Open(_), _) if self.is_unharmed(facts) => Standing::Unknown(format!(
                "nothing was left undone, but the subject sent no request in the {within} after the fault"
            )),
            (Standing::Open(_), _) if !self.watches.is_complete() && !facts.setup.job => {
                Standing::Fail(format!(
                    "not open again {within} after the fault ended: {}",
                    self.watches.describe_missing()
                ))
            }
            (Standing::Open(_), target) => {
                let wanted = self.describe_wanted(target.unwrap_or_default(), facts);
                Standing::Fail(format!(
                    "no {wanted} succeeded within {within} after the fault ended"
                ))
            }
            (standing, _) => standing,
        }
    }

    /// An idle subject has no reason to send a request until it is given work.
    fn holds_up_work(&self, facts: &Facts) -> bool {
        matches!(self.standing(facts), Standing::Open(_)) && !self.is_unharmed(facts)
    }

    fn closing(&self, facts: &Facts) -> Standing {
        match (self.standing(facts), facts.subject_gone()) {
            (Standing::Open(_), Some(exit))
                if facts.setup.job && exit.is_success() && self.is_unharmed(facts) =>
            {
                Standing::Pass("the job finished with nothing left undone".into())
            }
            (Standing::Open(_), Some(_)) => {
                Standing::Unknown("the subject exited before it could show a recovery".into())
            }
            (standing, _) => standing,
        }
    }
}
