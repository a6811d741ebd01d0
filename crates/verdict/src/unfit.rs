//! Tells a subject that cannot work from one that a fault brought down.

use std::time::Duration;

use brownout_journal::Exit;
use brownout_profiles::Expectation;

use super::Judge;
use super::fitness::Hindrance;
use super::output::telling_line;

/// How the subject fared when it was started again with no faults.
pub(super) struct Control {
    /// With none, it kept running.
    pub exit: Option<Exit>,
    pub last_words: Vec<String>,
}

impl Judge {
    /// How long the subject lived, if only a start with no faults can show whether they killed it.
    pub fn suspicious_death(&self) -> Option<Duration> {
        let facts = &self.facts;
        let (at, _) = facts.subject.exit.filter(|(_, exit)| !exit.is_success())?;
        let is_suspicious = self.suits_a_second_start() && self.broken_subject().is_none();
        is_suspicious.then(|| at.saturating_sub(facts.armed))
    }

    /// It never worked, and changed nothing that a second start would meet.
    fn suits_a_second_start(&self) -> bool {
        let subject = &self.facts.subject;
        (!subject.is_under_way || self.facts.fitness.was_refused()) && !subject.left_traces
    }

    /// What keeps the subject from its job, unless the profile wants it to fail or it finished anyway.
    pub(super) fn hindrance(&self) -> Option<Hindrance> {
        let facts = &self.facts;

        let hindrance = facts.fitness.hindrance(facts.now)?;
        // Where Brownout does not run the subject, any client may be the one that is turned down.
        let is_subjects = facts.setup.supervised || hindrance.is_total;
        (is_subjects
            && !self.has_finished()
            && !self.expects(|it| matches!(it, Expectation::Fails(_))))
        .then_some(hindrance)
    }

    /// Why nothing was learned about the faults, in one line.
    pub(super) fn broken_subject(&self) -> Option<String> {
        let facts = &self.facts;
        if facts.unfit.is_some() {
            return facts.unfit.clone();
        }
        if let Some(hindrance) =
            self.hindrance().filter(|it| it.is_set_up && facts.setup.supervised)
        {
            return Some(format!("the subject cannot work: {}", hindrance.reason));
        }
        let (at, exit) = facts.subject.exit?;
        let cause = || self.cause_of_exit(exit).map_or(String::new(), |cause| format!(": {cause}"));
        if facts.zero.is_none() {
            return Some(format!(
                "the subject {exit} before time zero, with no fault in place{}",
                cause()
            ));
        }
        if self.was_left_alone_until(at) && !exit.is_success() {
            return Some(format!(
                "the subject is broken by itself: it {exit} before any fault hit it{}",
                cause()
            ));
        }
        let control = self.control.as_ref().filter(|control| control.exit == Some(exit))?;
        let words =
            telling_line(&control.last_words).map_or(String::new(), |line| format!(": {line}"));
        Some(format!("the subject is broken by itself: it {exit} with no faults too{words}"))
    }

    fn expects(&self, is_it: impl Fn(&Expectation) -> bool) -> bool {
        self.slots.iter().any(|slot| is_it(&slot.expectation))
    }

    /// It exited 0, as it was meant to.
    fn has_finished(&self) -> bool {
        let is_one_shot =
            self.facts.setup.job || self.expects(|it| matches!(it, Expectation::Succeeds(_)));
        is_one_shot && self.facts.subject.exit.is_some_and(|(_, exit)| exit.is_success())
    }

    /// Whether nothing that the run was meant to do to the subject had been done by `at`.
    fn was_left_alone_until(&self, at: Duration) -> bool {
        let facts = &self.facts;
        let has_faults = !facts.rules.is_empty() || facts.setup.is_control;
        // Once a fault is in place, a second start is better evidence than a count of hits.
        let awaits_second_start = facts.setup.supervised
            && facts.first_fault().is_some_and(|started| started <= at)
            && self.suits_a_second_start();
        has_faults
            && !awaits_second_start
            && facts.rules.iter().all(|rule| rule.hits() == Some(0))
            && facts.gap.is_none()
            && facts.setup.profile.stages.is_empty()
            && !facts.steps_have_begun(at)
    }

    fn cause_of_exit(&self, exit: Exit) -> Option<String> {
        if exit.is_success() {
            return Some("if it is meant to finish, pass --job".into());
        }
        let facts = &self.facts;
        let words = telling_line(self.trail.lines());
        let cause = facts
            .outages
            .describe(facts.now, Duration::ZERO)
            .or_else(|| facts.fitness.last_refusal());
        match (words, cause) {
            (Some(words), Some(cause)) => Some(format!("{words} ({cause})")),
            (words, cause) => words.or(cause),
        }
    }

    pub(super) fn control_note(&self) -> Option<String> {
        let control = self.control.as_ref()?;
        Some(match (control.exit, telling_line(&control.last_words)) {
            (None, _) => "Started again with no faults, the subject kept running.".into(),
            (Some(exit), Some(line)) if !exit.is_success() => {
                format!("Started again with no faults, the subject {exit}. Its last words: {line}")
            }
            (Some(exit), _) => format!("Started again with no faults, the subject {exit}."),
        })
    }
}
