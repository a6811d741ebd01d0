//! `reconciles`: once the faults are over, the subject acts on new work.
//!
//! Whoever leads the run gives the work, and either names it or notices the reaction.

use std::time::Duration;

use brownout_journal::{Call, Event, Reply, Task, WorkStage};
use brownout_profiles::expectations;

use super::focus::Focus;
use super::{Check, Facts, Hint, Moment, Standing};
use crate::seconds;

pub(super) struct Reconciles {
    focus: Focus,
    index: usize,
    optional: bool,
    /// When the latest work was given.
    given_at: Option<Duration>,
    given: Vec<String>,
    name: Option<String>,
}

impl Reconciles {
    pub fn new(focus: Focus, index: usize, options: &expectations::Reconciles) -> Self {
        Self {
            focus,
            index,
            optional: options.is_optional(),
            given_at: None,
            given: Vec::new(),
            name: None,
        }
    }

    fn undecided(&self, why: String) -> Standing {
        if self.optional {
            Standing::Waived(Some(format!("The subject was not judged on work: {why}.")))
        } else {
            Standing::Unknown(why)
        }
    }

    fn acted(&self, call: impl std::fmt::Display, facts: &Facts) -> Option<Standing> {
        let took = seconds(facts.now.saturating_sub(self.given_at?));
        Some(Standing::Pass(format!("acted on new work after {took}: {call}")))
    }

    fn is_about_work(&self, call: &Call) -> bool {
        let Some(work) = &self.name else { return false };
        let mut names = [&call.name, &call.generate_name, &call.namespace].into_iter().flatten();
        call.is_write() && !call.is_housekeeping() && names.any(|name| name.contains(work))
    }

    /// Why no work will be given in this run.
    fn obstacle(facts: &Facts) -> Option<&'static str> {
        if facts.setup.job {
            Some("a job takes no new work; use `converges`")
        } else if !facts.work_available {
            Some("there was no work to give; pass --work PATH to `brownout run`")
        } else {
            None
        }
    }
}

impl Check for Reconciles {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        if let Some((attempt, _)) = moment.traffic {
            let is_accepted = moment.event.reply().is_some_and(Reply::is_accepted);
            let is_acting = is_accepted && self.is_about_work(&attempt.call);
            return is_acting.then(|| self.acted(&attempt.call, facts))?;
        }
        let Event::Work { stage, .. } = moment.event else { return None };
        match stage {
            WorkStage::Given { expectation, what, name } if *expectation == self.index => {
                self.name.clone_from(name);
                self.given_at = Some(facts.now);
                self.given.push(what.clone());
                None
            }
            WorkStage::ActedOn { expectation, call } if *expectation == self.index => {
                self.acted(call, facts)
            }
            // Work that was given earlier still awaits its reaction.
            WorkStage::Refused { expectation, reason }
                if *expectation == self.index && self.given_at.is_none() =>
            {
                Some(self.undecided(format!("no work could be given: {reason}")))
            }
            _ => None,
        }
    }

    fn standing(&self, facts: &Facts) -> Standing {
        match Self::obstacle(facts) {
            Some(_) if self.optional => Standing::Waived(None),
            Some(obstacle) => Standing::Unknown(obstacle.into()),
            None if self.given_at.is_none() => Standing::Open("new work to be given".into()),
            None => Standing::Open("the subject to act on new work".into()),
        }
    }

    fn deadline(&self, _: &Facts) -> Option<Duration> {
        Some(self.given_at? + self.focus.within())
    }

    fn expire(&self, _: &Facts) -> Standing {
        Standing::Fail(format!(
            "did not act on new work within {} ({})",
            seconds(self.focus.within()),
            self.given.join("; ")
        ))
    }

    fn closing(&self, facts: &Facts) -> Standing {
        match self.standing(facts) {
            Standing::Open(_) if self.optional && self.given_at.is_none() => Standing::Waived(None),
            standing => standing,
        }
    }

    fn review(&self, standing: Standing, facts: &Facts) -> Standing {
        let Standing::Fail(why) = standing else { return standing };
        match facts.work_controls.get(&self.index) {
            Some(true) => Standing::Fail(format!("{why}, as it does with no faults")),
            Some(false) => self.undecided(format!("it {why}, nor does it with no faults")),
            None => self.undecided(format!("it {why}, and no control run shows that it ever does")),
        }
    }

    fn hint(&self, facts: &Facts) -> Option<Hint> {
        Hint::for_fault(facts).or(facts.last_hitter().map(|_| Hint::KeepWorkerAlive))
    }

    fn task(&self, facts: &Facts) -> Option<Task> {
        let is_due = Self::obstacle(facts).is_none()
            && self.given_at.is_none()
            && facts.calm_since().is_some()
            && facts.subject.exit.is_none();
        is_due.then_some(Task::Reconciles(self.index))
    }

    fn holds_up_work(&self, _: &Facts) -> bool {
        false
    }
}
