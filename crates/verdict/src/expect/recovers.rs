//! `recovers`: after the last fault ends, a request succeeds, and every watch is open again and stays so.
//!
//! A subject that got past every failure while the fault lasted, and now only listens to its
//! watches, has no reason to send a request. That is not held against it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::count;
use brownout_journal::{Call, Event, Reply};
use brownout_profiles::Protocol;
use brownout_profiles::expectations::DEFAULT_WITHIN;

use super::focus::Focus;
use super::owed_watches::OwedWatches;
use super::{Attempt, Check, Facts, Hint, Moment, Standing, Turn};
use crate::facts::Whose;
use crate::failed_calls::FailedCalls;
use crate::seconds;

/// A run waits this long at most to see that a short watch is renewed.
const SHORT_WATCH: Duration = Duration::from_secs(30);
/// What a client may take between the end of one watch and the next.
const RENEWAL: Duration = Duration::from_secs(2);

const UNHARMED: &str = "nothing that failed was left undone, and its watches are open";

pub(super) struct Recovers {
    focus: Focus,
    targets: BTreeMap<Arc<str>, TargetHealth>,
    failed: FailedCalls,
    watches: OwedWatches,
    faults_began: bool,
    recovery: Option<Recovery>,
}

#[derive(Default)]
struct TargetHealth {
    last_success: Option<Duration>,
    /// A dial or connection failed, or may have unseen, and nothing has succeeded since.
    route_failed: bool,
}

struct Recovery {
    /// The end of faults that has been recovered from.
    since: Duration,
    /// None for a subject that lost nothing, and has had no reason to send a request.
    at: Option<Duration>,
    /// When the last of the short watches that it rests on will have ended.
    tested_by: Option<Duration>,
    /// When it last lost a watch that had been open steadily.
    lapsed: Duration,
}

impl Recovers {
    pub fn new(focus: Focus) -> Self {
        Self {
            focus,
            targets: BTreeMap::new(),
            failed: FailedCalls::owed_until_success(),
            watches: OwedWatches::default(),
            faults_began: false,
            recovery: None,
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
            && facts.whose.makes(call)
            && Self::is_relevant(focus, &call.target, facts)
            && focus.includes(call, reply)
            && (focus.matcher.is_some() || !call.is_housekeeping())
    }

    fn track(&mut self, traffic: &(Attempt, Turn), moment: &Moment<'_>, facts: &Facts) {
        let (Attempt { call, .. }, turn) = traffic;
        let counts = Self::counts(&self.focus, call, moment.event.reply(), facts);
        if counts || !matches!(moment.event, Event::Hit { .. }) {
            let is_owed = counts && self.faults_began && !call.is_route();
            self.failed.observe(moment.event, traffic, facts.now, || {
                is_owed && facts.provoked(moment.event)
            });
        }
        let is_route_to_target =
            call.is_route() && Self::is_relevant(&self.focus, &call.target, facts);
        if !counts && !is_route_to_target {
            return;
        }
        let health = self.targets.entry(call.target.clone()).or_default();
        match turn {
            Turn::Succeeded if counts => {
                *health = TargetHealth { last_success: Some(facts.now), route_failed: false };
            }
            Turn::Failed if self.faults_began && call.is_route() => health.route_failed = true,
            _ => {}
        }
    }

    fn since(&self, facts: &Facts) -> Option<Duration> {
        self.focus.start(facts, facts.faults_over())
    }

    fn troubled_targets(&self) -> impl Iterator<Item = &str> {
        let targets = self.targets.iter();
        let troubled =
            targets.filter(|(name, health)| health.route_failed || self.failed.trouble(name));
        troubled.map(|(name, _)| &**name)
    }

    /// A target that needs a success after `since` and has had none.
    fn lagging_target<'a>(&'a self, since: Duration, facts: &'a Facts) -> Option<&'a str> {
        let succeeded = |name: &str| {
            self.targets
                .get(name)
                .is_some_and(|health| health.last_success.is_some_and(|at| at >= since))
        };
        let is_silent = !self.targets.keys().any(|name| succeeded(name));
        // With `match`, only the user knows which target can produce such a request.
        if self.focus.matcher.is_some() || self.focus.target.is_some() {
            return is_silent.then_some(self.focus.target.as_deref().unwrap_or(""));
        }
        // A name that was resolved need not be asked for again.
        let faulted = hit_targets(facts).filter(|name| !is_of(Protocol::Dns, name, facts));
        let lagging = faulted.chain(self.troubled_targets()).find(|name| !succeeded(name));
        lagging.or(is_silent.then_some(""))
    }

    fn has_its_watches(&self, facts: &Facts) -> bool {
        facts.setup.job || (self.watches.are_all_open() && self.watches.steady_from() <= facts.now)
    }

    /// Something got through, and nothing that failed is still unmade.
    fn is_unharmed(&self, facts: &Facts) -> bool {
        let any_success = self.targets.values().any(|health| health.last_success.is_some());
        any_success && self.troubled_targets().next().is_none() && self.has_its_watches(facts)
    }

    fn follow_recovery(&mut self, facts: &Facts) {
        // A late optional rule moves the end of faults, and asks for a new recovery.
        let since = self.since(facts).filter(|since| *since <= facts.now);
        let is_troubled = self.troubled_targets().next().is_some();
        self.recovery.take_if(|it| Some(it.since) != since || (it.at.is_none() && is_troubled));
        let is_shown = self.recovery.as_ref().is_some_and(|recovery| recovery.at.is_some());
        let has_watches = facts.setup.job || self.watches.are_all_open();
        let Some(since) = since.filter(|_| has_watches && !is_shown) else { return };
        let at = self.lagging_target(since, facts).is_none().then_some(facts.now);
        let only_listens = || {
            self.recovery.is_none()
                && self.is_unharmed(facts)
                && self.watches.any_live()
                && !nothing_hit(facts)
        };
        if at.is_some() || only_listens() {
            let tested_by = self.watches.last_timeout(facts.now + SHORT_WATCH);
            self.recovery = Some(Recovery { since, at, tested_by, lapsed: since });
        }
    }

    /// When the watches that it had again were lost, if they still are.
    fn lapse(&self, facts: &Facts) -> Option<Duration> {
        Some(self.recovery.as_ref()?.lapsed).filter(|_| !self.has_its_watches(facts))
    }

    fn describe_wanted(&self, target: &str, facts: &Facts) -> String {
        let what = if is_of(Protocol::Tcp, target, facts) {
            "connection"
        } else if self.focus.matcher.is_some() {
            "matching request"
        } else {
            "request"
        };
        if target.is_empty() { what.into() } else { format!("{what} to `{target}`") }
    }

    fn recovered(&self, recovery: &Recovery, facts: &Facts) -> Standing {
        let Some(at) = recovery.at else {
            return Standing::Pass(UNHARMED.into());
        };
        let watches = match self.watches.owed() {
            owed if owed == 0 || facts.setup.job => String::new(),
            owed => format!(", with {} open again", count(owed, "watch", "watches")),
        };
        let took = seconds(at.saturating_sub(recovery.since));
        Standing::Pass(format!("back at work {took} after the fault ended{watches}"))
    }

    /// What shows that the subject is slow by design, and not stuck.
    fn slowness(&self, facts: &Facts) -> String {
        let waited = facts.now.saturating_sub(facts.first_hit().unwrap_or(facts.now));
        if let Some(timeout) = self.watches.longest_silenced().filter(|timeout| *timeout > waited) {
            format!("; it may only be slow, since it asked for a watch of {}", seconds(timeout))
        } else if let Some(next) = self.failed.back_off_ends().filter(|next| *next > facts.now) {
            format!(
                "; it is slow: its pauses double, so it may take until {}",
                seconds(facts.elapsed(next))
            )
        } else {
            String::new()
        }
    }
}

fn hit_targets(facts: &Facts) -> impl Iterator<Item = &str> {
    facts.rules().filter(|(_, state)| state.hits() != Some(0)).map(|(rule, _)| rule.target.as_str())
}

fn nothing_hit(facts: &Facts) -> bool {
    hit_targets(facts).next().is_none() && facts.rules().any(|(rule, _)| !rule.optional)
}

fn is_of(protocol: Protocol, target: &str, facts: &Facts) -> bool {
    facts.setup.targets.iter().any(|known| &*known.name == target && known.protocol == protocol)
}

impl Check for Recovers {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        let had_its_watches = self.has_its_watches(facts);
        let first = !self.faults_began && facts.first_fault().is_some();
        self.faults_began |= first;
        if self.faults_began {
            let counts = |call: &Call| Self::counts(&self.focus, call, None, facts);
            self.watches.observe(moment, first, facts, counts);
        }
        if let Some(traffic) = moment.traffic {
            self.track(traffic, moment, facts);
        }
        if let Event::FaultStarted { rule } | Event::FaultEnded { rule, .. } = moment.event
            && let Some((rule, _)) =
                facts.rules().find(|(known, state)| *known.name == *rule.rule && state.blind)
            && self.focus.includes_target(&rule.target)
        {
            self.targets.entry(rule.target.as_str().into()).or_default().route_failed = true;
        }
        let has_lapsed = had_its_watches && !self.has_its_watches(facts);
        if let Some(recovery) = self.recovery.as_mut().filter(|_| has_lapsed) {
            recovery.lapsed = facts.now;
        }
        self.follow_recovery(facts);
        None
    }

    fn standing(&self, facts: &Facts) -> Standing {
        let awaits_watches = || match self.watches.are_all_open() {
            true => Standing::Open("watches to stay open".into()),
            false => Standing::Open(format!(
                "watches to open again: {}",
                self.watches.describe_missing()
            )),
        };
        if let Some(recovery) = &self.recovery {
            return self
                .lapse(facts)
                .map_or_else(|| self.recovered(recovery, facts), |_| awaits_watches());
        }
        let Some(since) = self.since(facts).filter(|since| *since <= facts.now) else {
            return Standing::Open("the faults to end".into());
        };
        if nothing_hit(facts) {
            return Standing::Unknown(
                "no fault hit anything, so there was nothing to recover from".into(),
            );
        }
        let is_about_names = hit_targets(facts).next().is_some()
            && hit_targets(facts).all(|target| is_of(Protocol::Dns, target, facts));
        match self.lagging_target(since, facts) {
            _ if self.is_unharmed(facts) && self.watches.any_live() => {
                Standing::Pass(UNHARMED.into())
            }
            // Among a host's programs, many have no reason to call again.
            _ if self.is_unharmed(facts) && facts.whose != Whose::Everyone => {
                Standing::Pass("everything that a fault made fail has succeeded since".into())
            }
            _ if self.is_unharmed(facts) && is_about_names => {
                Standing::Pass("every lookup that a fault hit got its answer".into())
            }
            Some(target) => {
                Standing::Open(format!("a {} to succeed", self.describe_wanted(target, facts)))
            }
            None => awaits_watches(),
        }
    }

    fn deadline(&self, facts: &Facts) -> Option<Duration> {
        let start = match &self.recovery {
            Some(_) if facts.setup.job || self.watches.are_all_open() => return None,
            Some(recovery) => recovery.lapsed,
            None => self.since(facts)?,
        };
        Some(self.focus.deadline(start, self.failed.back_off_ends()))
    }

    fn expire(&self, facts: &Facts) -> Standing {
        let since = self.since(facts).unwrap_or(facts.now);
        let within = seconds(facts.now.saturating_sub(since));
        let missing = self.watches.describe_missing();
        let failure = match (self.standing(facts), self.lapse(facts)) {
            (Standing::Open(_), Some(lapsed)) if lapsed > since => format!(
                "came back, but ended at {} and was not open again {} later: {missing}",
                seconds(facts.elapsed(lapsed)),
                seconds(facts.now.saturating_sub(lapsed))
            ),
            (Standing::Open(_), _) if self.is_unharmed(facts) => {
                return Standing::Unknown(format!(
                    "nothing was left undone, but the subject sent no request in the {within} after the fault"
                ));
            }
            (Standing::Open(_), _) if !self.watches.are_all_open() && !facts.setup.job => {
                format!("not open again {within} after the fault ended: {missing}")
            }
            (Standing::Open(_), _) => {
                let target = self.lagging_target(since, facts).unwrap_or_default();
                let wanted = self.describe_wanted(target, facts);
                format!("no {wanted} succeeded within {within} after the fault ended")
            }
            (standing, _) => return standing,
        };
        Standing::Fail(failure + &self.slowness(facts))
    }

    /// An idle subject has no reason to send a request until it is given work.
    fn holds_up_work(&self, facts: &Facts) -> bool {
        matches!(self.standing(facts), Standing::Open(_)) && !self.is_unharmed(facts)
    }

    fn closing(&self, facts: &Facts) -> Standing {
        // The watches of a subject that has exited end with it, which is for `survives` to judge.
        let is_between_watches =
            |lapsed: Duration| facts.now < lapsed + RENEWAL || facts.subject.exit.is_some();
        if let Some(recovery) = &self.recovery
            && self.lapse(facts).is_some_and(|at| at > recovery.since && is_between_watches(at))
        {
            return self.recovered(recovery, facts);
        }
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

    fn worth_a_wait(&self, facts: &Facts) -> Option<&'static str> {
        let tested_by = self.recovery.as_ref()?.tested_by.filter(|_| !facts.setup.job)?;
        (facts.now < tested_by + RENEWAL).then_some("a short watch to be renewed")
    }

    fn hint(&self, facts: &Facts) -> Option<Hint> {
        if self.watches.are_all_open() || facts.setup.job {
            return Hint::for_stall(facts);
        }
        let is_known = |hint: &Hint| !matches!(hint, Hint::ReturnError | Hint::KeepTrying);
        let has_come_back = self.recovery.as_ref().is_some_and(|it| it.lapsed > it.since);
        let hint = Hint::for_stall(facts).filter(|hint| is_known(hint) && !has_come_back);
        hint.or(Some(Hint::ReopenWatches))
    }

    fn note(&self) -> Option<String> {
        let recovery = self.recovery.as_ref()?;
        let took = recovery.at?.saturating_sub(recovery.since);
        (took > DEFAULT_WITHIN.0)
            .then(|| format!("The subject is slow: it took {} to recover.", seconds(took)))
    }
}
