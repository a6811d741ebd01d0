//! What a live run should do next, and when it is over. Verdicts do not depend on this.

use std::time::Duration;

use brownout_journal::Task;
use brownout_profiles::expectations::{DEFAULT_WITHIN, Scope};
use brownout_profiles::{Anchor, Expectation, Profile, Rule, Step};

use super::Judge;
use crate::checks::{Needs, Property, Reason, State};
use crate::doubts;
use crate::observations::Obstacle;

/// Lets a dying subject finish its last words after a FAIL.
const LINGER: Duration = Duration::from_millis(500);
/// The exit of one that has crashed before any hit makes it broken by itself, and takes long on a busy machine.
const LINGER_BEFORE_ANY_HIT: Duration = Duration::from_secs(3);
/// For a subject to start and reach the traffic that its rules wait for.
const SLACK: Duration = Duration::from_secs(30);
/// OpenShift's is 137 s.
const LONG_LEASE: Duration = Duration::from_secs(150);
/// A subject that installs its own CRD or RBAC is turned down for a moment, too.
const HOPELESS_AFTER: Duration = Duration::from_secs(8);
/// Outlasts the usual Lease of a predecessor.
const ELECTION: Duration = Duration::from_secs(45);

/// What keeps a run going.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    LastWords,
    TimeZero,
    RuleTrigger(String),
    RuleStart(String),
    RuleHit(String),
    RuleEnd(String),
    Step {
        index: usize,
    },
    Expectation(Reason),
    Settle,
    ShortestRun,
    Election,
    /// The subject may repeat a call that the server turned down.
    SecondLook,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    /// Since time zero.
    pub elapsed: Duration,
    /// `None` once the run is over.
    pub waiting_for: Option<Wait>,
    /// What the profile asks for right now.
    pub due: Vec<Task>,
    /// The subject exited in a way that the profile allows, and should be started again.
    pub restart_subject: bool,
    /// The time until the next step is due, if that is known.
    pub next_step: Option<Duration>,
}

/// A timeout that no run of this profile needs unless it is stuck.
pub fn longest_useful_run(profile: &Profile) -> Duration {
    let span = |rule: &Rule| rule.after.0.saturating_add(rule.span().unwrap_or_default());
    let (triggered, timed): (Vec<_>, Vec<_>) =
        profile.faults.iter().partition(|rule| rule.trigger.is_some());
    let longest = timed.into_iter().map(span).max().unwrap_or_default();
    let rules = triggered.into_iter().map(span).fold(longest, Duration::saturating_add);
    let steps: Duration = profile
        .steps
        .iter()
        .map(|step| step.after.0 + step.freeze.unwrap_or_default().0 + SLACK)
        .sum();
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
    // Work is given once the rest is decided, in up to three steps.
    let work = expectations.iter().filter_map(|expectation| match expectation {
        Expectation::Reconciles(options) => Some(options.within.unwrap_or(DEFAULT_WITHIN).0 * 3),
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

impl Judge {
    pub(crate) fn progress(&mut self, patience: Patience) -> Progress {
        let standings: Vec<_> = self.whole.scores.iter().map(|it| self.standing(it)).collect();
        let seen = &self.whole.seen;
        let (mut open, mut more_time, mut due) = (None, None, Vec::new());
        let (mut restart_subject, mut awaits_look) = (false, false);
        let mut work_waits = self.failed_at().is_some();
        for (score, standing) in self.whole.scores.iter_mut().zip(standings) {
            let is_live = score.settled.is_none();
            let asks = is_live && !score.is_delegated;
            let needs = if asks { score.check.needs(seen) } else { Needs::default() };
            let is_open = standing.state == State::Open;
            due.extend(needs.task);
            restart_subject |= needs.restart && seen.run.setup.supervised;
            more_time = more_time.or(needs.more_time);
            // The traffic that new work causes could pass for what is awaited.
            work_waits |= is_live && is_open && !needs.welcomes_work;
            if score.is(Property::Polled) && !patience.polls {
                continue;
            }
            if is_open {
                open.get_or_insert(standing.reason);
                // Each program that a fault reaches opens it anew.
                score.quiet_since.take_if(|_| seen.has_programs());
                // What a job has left behind is looked at after its exit.
                awaits_look |= (score.is(Property::Polled) && needs.task.is_some())
                    || (seen.run.setup.job
                        && matches!(score.expectation, Expectation::EndState(_)));
            } else {
                score.quiet_since.get_or_insert(seen.run.now);
            }
        }
        due.retain(|task| !(work_waits && matches!(task, Task::Reconciles(_))));
        due.extend(self.due_steps());
        let run = &self.observations().run;
        let steps = run.setup.profile.steps.iter().skip(run.steps.done);
        Progress {
            elapsed: run.zero.map_or(Duration::ZERO, |zero| run.now - zero),
            waiting_for: self.waiting_for(
                open,
                more_time,
                awaits_look || restart_subject,
                patience,
            ),
            due,
            restart_subject,
            next_step: steps
                .filter_map(|it| (run.anchor(&it.from)? + it.after.0).checked_sub(run.now))
                .min(),
        }
    }

    fn failed_at(&self) -> Option<Duration> {
        let failures = self.whole.scores.iter().filter(|score| score.has_failed());
        failures.filter_map(|score| score.quiet_since).min()
    }

    /// Steps take turns. A crash that a rule sets off waits for none, since its moment would be gone.
    fn due_steps(&self) -> impl Iterator<Item = Task> {
        let run = &self.observations().run;
        let is_due = |(index, step): &(usize, &Step)| {
            let is_urgent =
                step.crash && step.from.rule().is_some() && !run.steps.done_early.contains(index);
            (*index == run.steps.done || is_urgent)
                && run.steps.failed.is_none()
                && run.is_due(step, run.now)
        };
        let steps = run.setup.profile.steps.iter().enumerate().skip(run.steps.done);
        steps.filter(is_due).map(|(index, _)| Task::Step(index))
    }

    /// It waits for a hit by a rule that has ended without one.
    fn has_missed_its_cue(&self, step: &Step) -> bool {
        let run = &self.observations().run;
        let Anchor::RuleHit(rule) = &step.from else { return false };
        run.anchor(&step.from).is_none() && run.anchor(&Anchor::RuleEnd(rule.clone())).is_some()
    }

    /// Whether the server has turned the subject down for so long that waiting would change nothing.
    fn is_hopeless(&self) -> bool {
        let Some(hindrance) = doubts::hindrance(self.observations()) else { return false };
        let Obstacle::Refused(refusal) = hindrance.obstacle else { return false };
        let setup = self.setup();
        let steps_may_help = self.observations().run.steps.done < setup.profile.steps.len();
        refusal.last >= refusal.first + HOPELESS_AFTER
            && (hindrance.is_set_up || hindrance.is_total)
            && setup.supervised
            && !steps_may_help
    }

    fn waiting_for(
        &self,
        open: Option<Reason>,
        more_time: Option<Reason>,
        outlasts_subject: bool,
        patience: Patience,
    ) -> Option<Wait> {
        let seen = self.observations();
        let (run, profile) = (&seen.run, &seen.run.setup.profile);
        let is_spoiled = run.steps.failed.is_some() || seen.subject.unfit.is_some();
        let elects_nobody =
            profile.expects("failsOver") && !seen.leases.any_renewed() && run.clock().0 > ELECTION;
        if self.has_ended() || is_spoiled || elects_nobody || self.is_hopeless() {
            return None;
        }
        if let Some(failed_at) = self.failed_at() {
            let is_unhit = run.rules.iter().all(|rule| rule.hits() == Some(0));
            let has_crashed = seen.crashes.of_this_life().is_some();
            let linger = if is_unhit && has_crashed { LINGER_BEFORE_ANY_HIT } else { LINGER };
            return (seen.subject.is_running() && run.now < failed_at + linger)
                .then_some(Wait::LastWords);
        }
        if seen.subject_gone().is_some() && !outlasts_subject {
            return None;
        }
        let Some(zero) = run.zero else { return Some(Wait::TimeZero) };
        if let Some((rule, state)) = run.pending_rules().next() {
            let wait = match state.started {
                None if rule.trigger.is_some() => Wait::RuleTrigger,
                None => Wait::RuleStart,
                Some(_) if rule.span().is_none() && rule.times.is_some() => Wait::RuleHit,
                Some(_) => Wait::RuleEnd,
            };
            return Some(wait(rule.name.clone()));
        }
        let Some(steps_over) = run.steps_over() else {
            let index = run.steps.done;
            return (!self.has_missed_its_cue(&profile.steps[index]))
                .then_some(Wait::Step { index });
        };
        let quiet = self.whole.scores.iter().filter_map(|score| score.quiet_since);
        let decided = quiet.chain(run.finite_rules_over).fold(steps_over, Duration::max);
        if let Some(reason) = open {
            Some(Wait::Expectation(reason))
        } else if run.now < decided + patience.settle.unwrap_or(profile.settle()) {
            Some(Wait::Settle)
        } else if run.cleared.is_none() && run.now < zero + profile.shortest_run() {
            Some(Wait::ShortestRun)
        } else if patience.settle.is_some() || profile.settle.is_some() {
            // Whoever sets `settle` has said how long to look on.
            None
        } else {
            more_time.map(Wait::Expectation).or_else(|| self.awaited_sign_of_fitness())
        }
    }

    /// What would show whether a subject that has done nothing yet can work at all.
    fn awaited_sign_of_fitness(&self) -> Option<Wait> {
        let (run, fitness) = (&self.observations().run, &self.observations().fitness);
        match fitness.candidate_since(run) {
            _ if !run.setup.supervised => None,
            Some(since) if run.now < since + ELECTION => Some(Wait::Election),
            _ => fitness.may_ask_again(run).then_some(Wait::SecondLook),
        }
    }
}
