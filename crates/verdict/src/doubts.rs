//! The third step to a verdict: what turns a result into INCONCLUSIVE.

use std::time::Duration;

use brownout_journal::{ClockUse, DifferenceKind, Egress, EndReason, Exit, Weakness};
use brownout_profiles::{Expectation, StageAction};

use crate::observations::{Hindrance, Observations, Obstacle, Outage, Refusal, RuleState};

/// A kubelet gives the time of an exit in whole seconds.
const EXIT_TIME_ERROR: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    Broken(Broken),
    Hindered(Hindrance),
    /// Why the work that the run was to start with never got into the cluster.
    WorkNotPlaced(String),
    /// How a run with no faults has failed on the fast clock.
    ClockUnconfirmed(String),
    NotEnded,
    Interrupted,
    NoTimeZero,
    StepFailed {
        index: usize,
        exit: Exit,
        output: String,
    },
    /// Evidence is missing, for the reason that the journal gives.
    Gap(String),
    RuleHitNothing(String),
    RuleUnfinished(String),
    StepNeverRan {
        index: usize,
    },
    Outage(Outage),
    /// It ignores the same work with no faults.
    IgnoresWorkAnyway,
    NoControlRun,
    /// Its work stops short with no faults too, and it keeps calling this host, which nobody serves.
    LacksServer(String),
    /// The state differs although nothing was done to the subject, which must have been changed.
    RecordingOutdated,
    /// Under capture: the program that failed it had finished.
    ProgramFinished,
}

impl Doubt {
    /// Nothing shows that the subject ever acts on its work.
    pub fn finds_work_untestable(&self) -> bool {
        matches!(self, Self::IgnoresWorkAnyway | Self::NoControlRun)
    }
}

/// How a subject is broken by itself, so that nothing was learned about the faults.
#[derive(Clone, Debug, PartialEq)]
pub enum Broken {
    /// It was found so before any fault, for the reason that the journal gives.
    Unfit(String),
    NotSetUp(Obstacle),
    ExitedBeforeTimeZero(Death),
    ExitedBeforeAnyHit(Death),
    ExitsWithoutFaults {
        exit: Exit,
        telling_line: Option<String>,
    },
}

/// An exit, with the clues to its cause.
#[derive(Clone, Debug, PartialEq)]
pub struct Death {
    pub exit: Exit,
    pub telling_line: Option<String>,
    pub outage: Option<Outage>,
    pub refusal: Option<Refusal>,
}

/// What keeps a run from passing, whatever its expectations say. The first that applies is given.
const OF_A_RUN: [fn(&Observations) -> Option<Doubt>; 11] = [
    |seen| broken(seen).map(Doubt::Broken),
    |seen| {
        seen.clock.iter().find_map(|it| match it {
            ClockUse::Unconfirmed { reason } => Some(Doubt::ClockUnconfirmed(reason.clone())),
            _ => None,
        })
    },
    |seen| hindrance(seen).map(Doubt::Hindered),
    |seen| seen.work.obstacle.clone().map(Doubt::WorkNotPlaced),
    |seen| match seen.run.ended {
        None => Some(Doubt::NotEnded),
        Some(reason) => (reason == EndReason::Interrupted).then_some(Doubt::Interrupted),
    },
    |seen| seen.run.zero.is_none().then_some(Doubt::NoTimeZero),
    |seen| {
        let (index, exit, output) = seen.run.steps.failed.clone()?;
        Some(Doubt::StepFailed { index, exit, output })
    },
    gap,
    |seen| {
        let idle = seen.run.rules().find(|(rule, state)| state.hits() == Some(0) && !rule.optional);
        idle.map(|(rule, _)| Doubt::RuleHitNothing(rule.name.clone()))
    },
    |seen| {
        let (rule, _) = seen.run.pending_rules().next()?;
        (seen.run.ended == Some(EndReason::Timeout))
            .then(|| Doubt::RuleUnfinished(rule.name.clone()))
    },
    |seen| {
        seen.run
            .steps_over()
            .is_none()
            .then_some(Doubt::StepNeverRan { index: seen.run.steps.done })
    },
];

pub(crate) fn of_run(seen: &Observations) -> Option<Doubt> {
    OF_A_RUN.iter().find_map(|doubt| doubt(seen))
}

pub(crate) fn gap(seen: &Observations) -> Option<Doubt> {
    seen.run.gap.clone().map(Doubt::Gap)
}

/// A real server is down by itself, or was in the last `lately`.
pub(crate) fn outage(seen: &Observations, lately: Duration) -> Option<Doubt> {
    seen.outages.find(&seen.run, lately).map(Doubt::Outage)
}

/// To ignore work is a failure only in a subject that acts on it with no faults.
pub(crate) fn of_ignored_work(seen: &Observations, expectation: usize) -> Option<Doubt> {
    match seen.work.reacts_without_faults(expectation) {
        Some(true) => lacked_server(seen, expectation).map(Doubt::LacksServer),
        Some(false) => Some(Doubt::IgnoresWorkAnyway),
        None => Some(Doubt::NoControlRun),
    }
}

/// How far such work gets before it needs the server is a race. A loss is never its fault.
fn lacked_server(seen: &Observations, expectation: usize) -> Option<String> {
    let differences = &seen.work.assignments.get(&expectation)?.differences;
    let may_be_cause = matches!(seen.work.weakness, Some(Weakness::ErrorCondition { .. }))
        && differences.iter().all(|it| it.kind != DifferenceKind::Destroyed);
    seen.egress.iter().find_map(|egress| match egress {
        Egress::Throughout { host } if may_be_cause => Some(host.clone()),
        _ => None,
    })
}

/// A difference from recorded states is a failure only if a fault, a step or a crash can have caused it.
pub(crate) fn of_different_state(seen: &Observations) -> Option<Doubt> {
    let (run, profile) = (&seen.run, &seen.run.setup.profile);
    let crashes = profile.stages.iter().any(|it| matches!(it.action, Some(StageAction::Crash {})));
    let was_left_alone = run.rules.iter().all(|rule| rule.hits() == Some(0))
        && run.gap.is_none()
        && profile.steps.is_empty()
        && !crashes;
    (was_left_alone && !run.rules.is_empty()).then_some(Doubt::RecordingOutdated)
}

/// What keeps the subject from its job, unless the profile wants it to fail or it finished anyway.
pub(crate) fn hindrance(seen: &Observations) -> Option<Hindrance> {
    let setup = &seen.run.setup;
    let hindrance = seen.fitness.hindrance(&seen.run)?;
    let expected = || setup.profile.expect.as_deref().unwrap_or_default().iter();
    let has_finished =
        is_one_shot(seen) && seen.subject.exit.is_some_and(|(_, exit)| exit.is_success());
    let is_to_fail = expected().any(|it| matches!(it, Expectation::Fails(_)));
    // Where Brownout does not run the subject, any client may be the one that is turned down.
    let is_subjects = setup.supervised || hindrance.is_total;
    (is_subjects && !has_finished && !is_to_fail).then_some(hindrance)
}

fn is_one_shot(seen: &Observations) -> bool {
    let setup = &seen.run.setup;
    let mut expected = setup.profile.expect.iter().flatten();
    setup.job || expected.any(|it| matches!(it, Expectation::Succeeds(_)))
}

pub(crate) fn broken(seen: &Observations) -> Option<Broken> {
    if let Some(reason) = &seen.subject.unfit {
        return Some(Broken::Unfit(reason.clone()));
    }
    if let Some(hindrance) = hindrance(seen).filter(|it| it.is_set_up && seen.run.setup.supervised)
    {
        return Some(Broken::NotSetUp(hindrance.obstacle));
    }
    let (at, exit) = seen.subject.exit?;
    let death = || Death {
        exit,
        telling_line: seen.trail.telling_line(),
        outage: seen.outages.find(&seen.run, Duration::ZERO),
        refusal: seen.fitness.last_refusal().cloned(),
    };
    if seen.run.zero.is_none() {
        return Some(Broken::ExitedBeforeTimeZero(death()));
    }
    // Once a fault is in place, a second start is better evidence than a count of hits.
    let awaits_second_start = seen.run.setup.supervised
        && seen.run.first_fault().is_some_and(|started| started <= at)
        && suits_a_second_start(seen);
    let is_telling = if exit.is_success() { never_began(seen) } else { !awaits_second_start };
    if is_telling && was_left_alone_until(at, seen) {
        return Some(Broken::ExitedBeforeAnyHit(death()));
    }
    let again = seen.subject.second_start.as_ref().filter(|again| again.exit == Some(exit))?;
    Some(Broken::ExitsWithoutFaults { exit, telling_line: again.telling_line.clone() })
}

/// It is meant to keep running, and has called nobody, like one that has only printed its usage.
pub(crate) fn never_began(seen: &Observations) -> bool {
    let was_to_meet_faults = !seen.run.rules.is_empty() || seen.run.setup.is_control;
    seen.run.setup.supervised
        && was_to_meet_faults
        && !is_one_shot(seen)
        && !seen.subject.has_called
}

/// It never worked, and changed nothing that a second start would meet.
pub(crate) fn suits_a_second_start(Observations { subject, fitness, .. }: &Observations) -> bool {
    (!subject.is_under_way || fitness.was_refused())
        && !fitness.has_written()
        && !subject.may_have_written
}

/// Whether nothing that the run was meant to do to the subject had been done by `at`.
fn was_left_alone_until(at: Duration, seen: &Observations) -> bool {
    let run = &seen.run;
    let has_faults = !run.rules.is_empty() || run.setup.is_control || seen.replicas.are_several();
    // A hit may be recorded late, so only a window that opened afterwards is ruled out.
    let opened_later = |rule: &RuleState| {
        run.zero.is_some_and(|zero| zero <= at)
            && rule.started.is_some_and(|started| started > at + EXIT_TIME_ERROR)
    };
    has_faults
        && run.rules.iter().all(|rule| rule.hits() == Some(0) || opened_later(rule))
        && run.gap.is_none()
        && run.setup.profile.stages.is_empty()
        && !run.steps_have_begun(at)
}

#[test]
fn an_exit_is_not_blamed_on_a_fault_that_began_after_it() {
    use brownout_journal::fake::FakeRun;

    let is_broken = |run: FakeRun| {
        let outcome = crate::fake::outcome(run.fails("get pods", 503).fault_ends().end());
        matches!(outcome.doubt, Some(Doubt::Broken(Broken::ExitedBeforeAnyHit(_))))
    };
    let working = || FakeRun::expecting("survives").succeeds("watch pods").at(1.0);
    assert!(is_broken(working().exits(1).at(2.5).fault_starts()));
    assert!(!is_broken(working().exits(1).at(1.5).fault_starts()));
    assert!(!is_broken(working().fault_starts().at(2.0).exits(1)));
}
