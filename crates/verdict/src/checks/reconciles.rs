//! `reconciles`: once the faults are over, the subject acts on new work.
//!
//! Whoever leads the run gives the work, and either names it or notices the reaction.

use std::time::Duration;

use brownout_journal::Task;
use brownout_profiles::expectations;

use super::State::{Fail, Open, Pass, Waived};
use super::{Check, Focus, Needs, Phase, Standing, State};
use crate::flows::Moment;
use crate::hint::Hint;
use crate::observations::Observations;
use crate::seconds::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    IsJob,
    NoWork,
    AwaitsWork,
    AwaitsReaction,
    /// Why no work could be given.
    Refused(String),
    Acted {
        call: String,
        after: Seconds,
    },
    Ignored {
        given: Vec<String>,
        within: Seconds,
    },
}

struct Reconciles {
    focus: Focus,
    /// What it comes to where it cannot be judged.
    unjudged: State,
}

pub(super) fn check(options: &expectations::Reconciles, focus: Focus) -> Box<dyn Check> {
    let unjudged = if options.is_optional() { State::Waived } else { State::Unknown };
    Box::new(Reconciles { focus, unjudged })
}

impl Check for Reconciles {
    fn observe(&mut self, _: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let work = seen.work.assignments.get(&self.focus.index)?;
        // A refusal is passed over while earlier work awaits its reaction.
        let Some(given) = work.last_given else {
            return Some(self.unjudged.because(Reason::Refused(work.refusal.clone()?)));
        };
        let call = work.reaction.clone()?;
        Some(Pass.because(Reason::Acted { call, after: seen.run.since(given) }))
    }

    fn standing(&self, seen: &Observations, phase: Phase) -> Standing {
        let work = seen.work.assignments.get(&self.focus.index);
        match (work.filter(|work| work.last_given.is_some()), phase) {
            (Some(work), Phase::Overdue) => {
                let (given, within) = (work.given.clone(), Seconds(self.focus.within));
                let usual = seen.run.last_hitter().map(|_| Hint::KeepWorkerAlive);
                Fail.because(Reason::Ignored { given, within })
                    .with_hint(Hint::for_fault(seen).or(usual))
            }
            _ if seen.run.setup.job => self.unjudged.because(Reason::IsJob),
            _ if !seen.work.is_available => self.unjudged.because(Reason::NoWork),
            (Some(_), _) => Open.because(Reason::AwaitsReaction),
            (None, Phase::Ended) if self.unjudged == State::Waived => {
                Waived.because(Reason::NoWork)
            }
            (None, _) => Open.because(Reason::AwaitsWork),
        }
    }

    fn deadline(&self, seen: &Observations) -> Option<Duration> {
        Some(seen.work.assignments.get(&self.focus.index)?.last_given? + self.focus.within)
    }

    fn needs(&self, seen: &Observations) -> Needs {
        let is_due = self.standing(seen, Phase::Running).reason == Reason::AwaitsWork.into()
            && seen.calm_since().is_some()
            && seen.subject.exit.is_none();
        let task = is_due.then_some(Task::Reconciles(self.focus.index));
        Needs { task, welcomes_work: true, ..Needs::default() }
    }
}
