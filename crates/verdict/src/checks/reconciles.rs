//! `reconciles`: the work leads to what it does with no faults, whether it came during them or afterwards.
//!
//! Whoever leads the run gives the work, compares the cluster, and records what it finds.

use std::time::Duration;

use brownout_journal::{Compared, Difference, Task};
use brownout_profiles::expectations;

use super::State::{Fail, Open, Pass, Waived};
use super::{Check, Focus, Needs, Phase, Standing, State};
use crate::flows::Moment;
use crate::hint::Hint;
use crate::observations::{Observations, WorkEnd};
use crate::seconds::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    IsJob,
    NoWork,
    AwaitsWork,
    AwaitsReaction,
    /// Why no work could be given.
    Refused(String),
    Done(Compared),
    /// Nothing was compared.
    Acted {
        call: String,
        after: Seconds,
    },
    Undone {
        given: String,
        within: Seconds,
        differences: Vec<Difference>,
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
        Some(match work.end.clone()? {
            WorkEnd::Done(compared) => Pass.because(Reason::Done(compared)),
            WorkEnd::ActedOn(call) => {
                Pass.because(Reason::Acted { call, after: seen.run.since(work.last_given?) })
            }
            WorkEnd::Refused(why) => self.unjudged.because(Reason::Refused(why)),
        })
    }

    fn standing(&self, seen: &Observations, phase: Phase) -> Standing {
        let work = seen.work.assignments.get(&self.focus.index);
        match (work.filter(|work| work.last_given.is_some()), phase) {
            (Some(work), Phase::Overdue) if !work.differences.is_empty() => {
                let reason = Reason::Undone {
                    given: work.given.last().cloned().unwrap_or_default(),
                    within: Seconds(self.focus.within),
                    differences: work.differences.clone(),
                };
                let is_first = work.given.len() == 1;
                let usual = if is_first { Hint::ReconcileAgain } else { Hint::KeepWorkerAlive };
                let usual = seen.run.last_hitter().map(|_| usual);
                let known = (Hint::for_loss(&work.differences).or(Hint::for_fault(seen)))
                    .or(Hint::for_surplus(&work.differences, seen));
                Fail.because(reason).with_hint(known.or(usual))
            }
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

#[cfg(test)]
mod tests {
    use brownout_journal::fake::{FakeRun, RUN};
    use brownout_journal::{DifferenceKind, Egress, Event, Weakness, WorkStage};

    use super::*;
    use crate::fake::standing;

    /// With its work due since 1 s.
    fn given() -> FakeRun {
        FakeRun::expecting("reconciles: {within: 5s}")
            .work(WorkStage::Available)
            .work(WorkStage::Control { expectation: 0, reacted: true })
            .at(1.0)
            .work(WorkStage::Given { expectation: 0, what: "a".into(), name: None })
    }

    fn differs() -> WorkStage {
        let (resource, object) = ("configmaps".into(), "default/a".into());
        let lost =
            Difference { resource, object, path: String::new(), kind: DifferenceKind::Destroyed };
        WorkStage::Differs { expectation: 0, differences: vec![lost] }
    }

    #[test]
    fn a_write_about_the_work_is_not_the_work_done() {
        let ended = standing(given().succeeds("patch widgets").work(differs()).at(9.0).end());
        assert_eq!(ended.state, Fail);
        assert!(matches!(ended.reason, super::super::Reason::Reconciles(Reason::Undone { .. })));
    }

    #[test]
    fn a_difference_that_goes_in_time_is_no_failure() {
        let done = || WorkStage::Done { expectation: 0, compared: Compared::default() };
        for (at, state) in [(5.0, Pass), (7.0, Fail)] {
            assert_eq!(standing(given().work(differs()).at(at).work(done()).end()).state, state);
        }
    }

    #[test]
    fn unfinished_work_that_waits_for_an_absent_server_is_no_failure_unless_something_is_lost() {
        let state = |kind, is_unready: bool, is_unserved: bool| {
            let (resource, object, path) = Default::default();
            let differences = vec![Difference { resource, object, path, kind }];
            let mut run = given().work(WorkStage::Differs { expectation: 0, differences });
            if is_unready {
                let (object, condition) = Default::default();
                let weakness = Weakness::ErrorCondition { object, condition, is_all: false };
                run = run.work(WorkStage::Weak { weakness });
            }
            if is_unserved {
                let what = Egress::Throughout { host: "db:5432".into() };
                run = run.record(Event::Egress { run: RUN, what });
            }
            standing(run.at(9.0).end()).state
        };
        let missing = || DifferenceKind::Missing { expected: "ready".into() };
        assert_eq!(state(missing(), true, true), State::Unknown);
        assert_eq!(state(missing(), true, false), Fail);
        assert_eq!(state(missing(), false, true), Fail);
        assert_eq!(state(DifferenceKind::Destroyed, true, true), Fail);
    }

    #[test]
    fn the_subject_is_not_blamed_for_what_brownout_could_not_do() {
        let abandoned = WorkStage::Abandoned { expectation: 0, reason: "403".into() };
        let ended = standing(given().work(differs()).work(abandoned).at(9.0).end());
        assert_eq!(ended.state, State::Unknown);
    }
}
