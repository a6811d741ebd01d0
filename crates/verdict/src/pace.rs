//! What a live run should do next, and when it is over. Verdicts do not depend on this.

use std::time::Duration;

use brownout_journal::{RunId, Task};
use brownout_profiles::expectations::{DEFAULT_WITHIN, Scope};
use brownout_profiles::{Anchor, Expectation, Profile, Rule, Step};

use super::expect::Standing;
use super::judge::Slot;
use super::{Judge, Verdicts};

/// Lets a dying subject finish its last words after a FAIL.
const LINGER: Duration = Duration::from_millis(500);
/// For a subject to start and reach the traffic that its rules wait for.
const SLACK: Duration = Duration::from_secs(30);
/// OpenShift's is 137 s.
const LONG_LEASE: Duration = Duration::from_secs(150);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    /// Since time zero.
    pub elapsed: Duration,
    /// What keeps the run going. `None` once it is over.
    pub waiting_for: Option<String>,
    /// What the profile asks for right now.
    pub due: Vec<Task>,
    /// The subject exited in a way that the profile allows, and should be started again.
    pub restart_subject: bool,
}

/// A timeout that no run of this profile needs unless it is stuck.
pub fn longest_useful_run(profile: &Profile) -> Duration {
    let span = |rule: &Rule| rule.after.0.saturating_add(rule.span().unwrap_or_default());
    let (triggered, timed): (Vec<_>, Vec<_>) =
        profile.faults.iter().partition(|rule| rule.trigger.is_some());
    let longest = timed.into_iter().map(span).max().unwrap_or_default();
    let rules = triggered.into_iter().map(span).fold(longest, Duration::saturating_add);
    let steps: Duration = profile.steps.iter().map(|step| step.after.0 + SLACK).sum();
    let expectations = profile.expectations(false);
    let within = expectations
        .iter()
        .map(|expectation| {
            let Scope { after, within, .. } = expectation.scope();
            let usual = if let Expectation::StepsDown(_) = expectation {
                LONG_LEASE
            } else {
                DEFAULT_WITHIN.0
            };
            after.unwrap_or_default().0 + within.map_or(usual, |within| within.0)
        })
        .max()
        .unwrap_or_default();
    // Work is given once the rest is decided, and may be given again in another form.
    let work = expectations.iter().filter_map(|expectation| match expectation {
        Expectation::Reconciles(options) => Some(options.within.unwrap_or(DEFAULT_WITHIN).0 * 2),
        _ => None,
    });
    let stages = (within + profile.settle()) * 2 * profile.stages.len() as u32;
    let waits = steps + stages + within + work.max().unwrap_or_default() + profile.settle() + SLACK;
    // A back-off that doubles may wait as long again as the faults lasted.
    let back_off = rules.saturating_sub(SLACK);
    rules.max(profile.shortest_run()).saturating_add(back_off).saturating_add(waits)
}

/// What the one who asks for progress is prepared to wait for.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// Replaces the profile's `settle`.
    pub settle: Option<Duration>,
    /// Someone polls the commands of `converges` and `holds`.
    pub polls: bool,
}

impl Patience {
    pub const FULL: Self = Self { settle: None, polls: true };
}

impl Verdicts {
    pub fn progress(&mut self, run: RunId, patience: Patience) -> Option<Progress> {
        self.judges.get_mut(&run).map(|judge| judge.progress(patience))
    }
}

impl Judge {
    fn progress(&mut self, patience: Patience) -> Progress {
        let facts = &self.facts;
        let mut open = None;
        let is_polled = |slot: &Slot| {
            matches!(slot.expectation, Expectation::Converges(_) | Expectation::Holds(_))
        };
        let mut awaits_poll = false;
        for slot in self.slots.iter_mut().filter(|slot| patience.polls || !is_polled(slot)) {
            if let Standing::Open(what) = slot.standing(facts) {
                open.get_or_insert(what);
                // Each program that a fault reaches opens it anew.
                slot.quiet_since.take_if(|_| facts.has_programs());
                awaits_poll |= is_polled(slot) && slot.check.task(facts).is_some();
                // What a job has left behind is looked at after its exit.
                awaits_poll |=
                    facts.setup.job && matches!(slot.expectation, Expectation::EndState(_));
            } else {
                slot.quiet_since.get_or_insert(facts.now);
            }
        }
        let unsettled = || self.slots.iter().filter(|slot| slot.settled.is_none());
        let work_waits =
            self.failed_at().is_some() || unsettled().any(|slot| slot.check.holds_up_work(facts));
        let mut due: Vec<_> = unsettled()
            .filter_map(|slot| slot.check.task(facts))
            .filter(|task| !(work_waits && matches!(task, Task::Reconciles(_))))
            .collect();
        let restart_subject =
            facts.setup.supervised && unsettled().any(|slot| slot.check.wants_restart());
        let waiting_for = self.waiting_for(open, awaits_poll || restart_subject, patience);
        due.extend(self.due_steps());
        Progress {
            elapsed: facts.zero.map_or(Duration::ZERO, |zero| facts.now - zero),
            waiting_for,
            due,
            restart_subject,
        }
    }

    fn failed_at(&self) -> Option<Duration> {
        let failures = self.slots.iter().filter(|slot| slot.has_failed());
        failures.filter_map(|slot| slot.quiet_since).min()
    }

    /// Steps take turns. A crash that a rule sets off waits for none, since its moment would be gone.
    fn due_steps(&self) -> impl Iterator<Item = Task> {
        let facts = &self.facts;
        let next = facts.steps.len();
        let is_due = move |(index, step): &(usize, &Step)| {
            let is_urgent =
                step.crash && step.from.rule().is_some() && !facts.early_crashes.contains(index);
            (*index == next || is_urgent)
                && facts.failed_step.is_none()
                && facts.anchor(&step.from).is_some_and(|from| from + step.after.0 <= facts.now)
        };
        let steps = facts.setup.profile.steps.iter().enumerate().skip(next);
        steps.filter(is_due).map(|(index, _)| Task::Step(index))
    }

    /// It waits for a hit by a rule that has ended without one.
    fn has_missed_its_cue(&self, step: &Step) -> bool {
        let Anchor::RuleHit(rule) = &step.from else { return false };
        self.facts.anchor(&step.from).is_none()
            && self.facts.anchor(&Anchor::RuleEnd(rule.clone())).is_some()
    }

    fn waiting_for(
        &self,
        open: Option<String>,
        has_work: bool,
        patience: Patience,
    ) -> Option<String> {
        let facts = &self.facts;
        let profile = &facts.setup.profile;
        if self.ended.is_some() || facts.failed_step.is_some() || facts.unfit.is_some() {
            return None;
        }
        let steps_may_help = facts.steps.len() < profile.steps.len();
        let is_hopeless = self.hindrance().is_some_and(|hindrance| hindrance.is_hopeless);
        if is_hopeless && facts.setup.supervised && !steps_may_help {
            return None;
        }
        if let Some(failed_at) = self.failed_at() {
            return (facts.subject.is_running() && facts.now < failed_at + LINGER)
                .then(|| "the subject's last words".into());
        }
        if facts.subject_gone().is_some() && !has_work {
            return None;
        }
        let Some(zero) = facts.zero else { return Some("time zero".into()) };
        if let Some((rule, state)) = facts.pending_rules().next() {
            let event = match state.started {
                None if rule.trigger.is_some() => "be triggered",
                None => "start",
                Some(_) if rule.span().is_none() && rule.times.is_some() => "hit",
                Some(_) => "end",
            };
            return Some(format!("`{}` to {event}", rule.name));
        }
        let Some(steps_over) = facts.steps_over() else {
            let next = facts.steps.len();
            return (!self.has_missed_its_cue(&profile.steps[next]))
                .then(|| format!("step {}", next + 1));
        };
        let decided = self
            .slots
            .iter()
            .filter_map(|slot| slot.quiet_since)
            .chain(facts.finite_rules_over)
            .fold(steps_over, Duration::max);
        open.or_else(|| {
            (facts.now < decided + patience.settle.unwrap_or(profile.settle()))
                .then(|| "things to settle".into())
        })
        .or_else(|| {
            (facts.cleared.is_none() && facts.now < zero + profile.shortest_run())
                .then(|| "the run's duration".into())
        })
        .or_else(|| self.worth_a_wait(patience).map(String::from))
    }

    /// What could still overturn a PASS soon. Whoever sets `settle` has said how long to look on.
    fn worth_a_wait(&self, patience: Patience) -> Option<&'static str> {
        let facts = &self.facts;
        if patience.settle.or(facts.setup.profile.settle.map(|settle| settle.0)).is_some() {
            return None;
        }
        let unsettled = self.slots.iter().filter(|slot| slot.settled.is_none());
        let mut awaited = unsettled.filter_map(|slot| slot.check.worth_a_wait(facts));
        awaited.next().or(facts.fitness.awaited(facts.now).filter(|_| facts.setup.supervised))
    }
}
