//! One file per expectation. To add one, implement [`Check`] and list it in [`plain_check_for`].

mod backs_off;
mod converges;
mod each_program;
mod end_state;
mod fails;
mod focus;
mod holds;
mod honors_retry_after;
mod lists_again;
mod never;
mod no_panic;
mod owed_watches;
mod reconciles;
mod recovers;
mod retries;
mod sees;
mod steps_down;
mod succeeds;
mod survives;

use std::time::Duration;

use brownout_journal::{Event, Task};
use brownout_profiles::Expectation;
pub(super) use each_program::is_for_each_program;

use super::Evidence;
use super::diagnose::Diagnoses;
use super::facts::Facts;
use super::hint::Hint;
use super::ledger::{Attempt, Ledger, Turn};

const NO_SUBJECT: &str = "there was no subject to watch";

/// Where an expectation stands, and why.
#[derive(Clone, Debug)]
pub(super) enum Standing {
    /// It keeps the run going. The text follows "waiting for".
    Open(String),
    Pass(String),
    Fail(String),
    /// The evidence is lacking.
    Unknown(String),
    /// It is optional and could not be judged. The report leaves it out, but for this note.
    Waived(Option<String>),
}

impl Standing {
    /// A failure becomes unknown if there is a reason to doubt it.
    pub fn doubted(self, reason: impl FnOnce() -> Option<String>) -> Self {
        let Self::Fail(why) = self else { return self };
        match reason() {
            Some(reason) => Self::Unknown(format!("{why}, but {reason}")),
            None => Self::Fail(why),
        }
    }
}

/// One record, with its context.
pub(super) struct Moment<'a> {
    pub event: &'a Event,
    pub traffic: Option<&'a (Attempt, Turn)>,
    pub ledger: &'a Ledger,
    pub diagnoses: &'a Diagnoses,
}

pub(super) trait Check: Send {
    /// Takes a record. A result settles the expectation for good.
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing>;

    /// Where it stands while it is not settled.
    fn standing(&self, facts: &Facts) -> Standing;

    /// When [`Check::expire`] settles it.
    fn deadline(&self, _: &Facts) -> Option<Duration> {
        None
    }

    fn expire(&self, facts: &Facts) -> Standing {
        self.closing(facts)
    }

    /// Where it stands if the run ends now.
    fn closing(&self, facts: &Facts) -> Standing {
        self.standing(facts)
    }

    /// Whether a missed deadline could be the fault of an upstream that is really down.
    fn needs_upstream(&self) -> bool {
        true
    }

    /// Whether a failure that [`Check::observe`] finds could be, too.
    fn may_fail_of_outage(&self) -> bool {
        false
    }

    /// The usual fix, asked at the moment that it fails.
    fn hint(&self, _: &Facts) -> Option<Hint> {
        None
    }

    /// The state of things at its failure, if that was not just now.
    fn evidence(&self, _: &Facts) -> Option<Evidence> {
        None
    }

    /// Whether it failed for the subject's crash.
    fn blames_crash(&self) -> bool {
        false
    }

    /// What the report adds to its PASS.
    fn note(&self) -> Option<String> {
        None
    }

    /// What is about to happen that could overturn its PASS. The text follows "waiting for".
    fn worth_a_wait(&self, _: &Facts) -> Option<&'static str> {
        None
    }

    /// Where it stands in the light of what was learned after the run's end.
    fn review(&self, standing: Standing, _: &Facts) -> Standing {
        standing
    }

    /// What it asks of whoever leads the run, right now.
    fn task(&self, _: &Facts) -> Option<Task> {
        None
    }

    /// Whether new work must wait, because the traffic that it causes could pass for what is awaited.
    fn holds_up_work(&self, facts: &Facts) -> bool {
        matches!(self.standing(facts), Standing::Open(_))
    }

    fn wants_restart(&self) -> bool {
        false
    }
}

pub(super) fn check_for(index: usize, expectation: &Expectation, facts: &Facts) -> Box<dyn Check> {
    let plain = plain_check_for(index, expectation);
    if facts.has_programs() && is_for_each_program(expectation) {
        return Box::new(each_program::EachProgram::new(index, expectation, plain));
    }
    plain
}

fn plain_check_for(index: usize, expectation: &Expectation) -> Box<dyn Check> {
    let focus = focus::Focus::new(expectation.scope());
    match expectation {
        Expectation::Survives(options) => Box::new(survives::Survives::new(options)),
        Expectation::Succeeds(options) => Box::new(succeeds::Succeeds(options.within)),
        Expectation::Fails(options) => Box::new(fails::Fails::new(options)),
        Expectation::NoPanic(_) => Box::new(no_panic::NoPanic::default()),
        Expectation::Recovers(_) => Box::new(recovers::Recovers::new(focus)),
        Expectation::Retries(options) => Box::new(retries::Retries::new(focus, options)),
        Expectation::BacksOff(options) => Box::new(backs_off::BacksOff::new(focus, options)),
        Expectation::HonorsRetryAfter(_) => {
            Box::new(honors_retry_after::HonorsRetryAfter::new(focus))
        }
        Expectation::ListsAgain(_) => Box::new(lists_again::ListsAgain::new(focus)),
        Expectation::StepsDown(_) => Box::new(steps_down::StepsDown::new(focus)),
        Expectation::Sees(options) => Box::new(sees::Sees::new(focus, options)),
        Expectation::Never(options) => Box::new(never::Never::new(focus, options)),
        Expectation::EndState(options) => Box::new(end_state::EndState::new(options)),
        Expectation::Converges(_) => Box::new(converges::Converges::new(focus, index)),
        Expectation::Holds(_) => Box::new(holds::Holds::new(focus, index)),
        Expectation::Reconciles(options) => {
            Box::new(reconciles::Reconciles::new(focus, index, options))
        }
    }
}
