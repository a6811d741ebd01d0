//! Under capture, an expectation holds when it does for each program that a fault hit.

use brownout_base::count;
use brownout_profiles::Expectation;

use super::{Check, Facts, Hint, Moment, Standing};
use crate::Evidence;
use crate::judge::Slot;
use crate::programs::Tenant;

const NAMED: usize = 5;

pub(super) struct EachProgram {
    index: usize,
    /// For what only a subject that is reported on can show, as with `--unit`.
    of_subject: Option<Box<dyn Check>>,
    needs_output: bool,
}

/// One with a `match` is about the traffic that it names, whoever makes it.
pub(crate) fn is_for_each_program(expectation: &Expectation) -> bool {
    use Expectation::*;
    matches!(
        expectation,
        Survives(_)
            | NoPanic(_)
            | Recovers(_)
            | Retries(_)
            | BacksOff(_)
            | HonorsRetryAfter(_)
            | ListsAgain(_)
            | StepsDown(_)
    ) && expectation.scope().matcher.is_none()
}

impl EachProgram {
    pub fn new(index: usize, expectation: &Expectation, plain: Box<dyn Check>) -> Self {
        let needs_output = matches!(expectation, Expectation::NoPanic(_));
        let is_about_life = needs_output || matches!(expectation, Expectation::Survives(_));
        Self { index, of_subject: is_about_life.then_some(plain), needs_output }
    }

    fn of_subject(&self, facts: &Facts) -> Option<&dyn Check> {
        self.of_subject.as_deref().filter(|_| facts.subject.starts > 0)
    }

    fn standings<'a>(&self, facts: &'a Facts) -> Vec<(&'a Tenant, Standing)> {
        let judged = facts.programs.judged();
        judged.filter_map(|tenant| Some((tenant, tenant.standing(self.index)?))).collect()
    }

    fn first_failure<'a>(&self, facts: &'a Facts) -> Option<&'a Slot> {
        let mut standings = self.standings(facts).into_iter();
        let (tenant, _) = standings.find(|(_, standing)| matches!(standing, Standing::Fail(_)))?;
        tenant.judge.slots.get(self.index)
    }

    /// While the run goes on, a failure waits for the other programs' verdicts.
    fn worst(&self, facts: &Facts, is_closing: bool) -> Standing {
        let standings = self.standings(facts);
        let named = |pick: fn(&Standing) -> Option<&String>| {
            let each = standings.iter().filter_map(|(tenant, standing)| {
                Some(format!("{}: {}", tenant.name, pick(standing)?))
            });
            let all: Vec<_> = each.collect();
            let more = all.len().checked_sub(NAMED).filter(|more| *more > 0);
            let more = more.map(|more| format!("; and {more} more")).unwrap_or_default();
            (!all.is_empty()).then(|| all[..all.len().min(NAMED)].join("; ") + &more)
        };
        let failed = named(|it| if let Standing::Fail(why) = it { Some(why) } else { None });
        let open = named(|it| if let Standing::Open(what) = it { Some(what) } else { None });
        let unknown = named(|it| if let Standing::Unknown(why) = it { Some(why) } else { None });
        match (failed, open, unknown) {
            (Some(failed), ..) if is_closing => Standing::Fail(failed),
            (_, Some(open), _) => Standing::Open(open),
            (Some(failed), ..) => Standing::Fail(failed),
            (.., Some(unknown)) => Standing::Unknown(unknown),
            _ if facts.programs.is_incomplete => {
                Standing::Unknown("there were too many programs to judge them all".into())
            }
            _ if self.needs_output => Standing::Waived(Some(
                "No program's output was read, so a panic shows only as an exit; --unit reads a service's.".into(),
            )),
            _ if standings.is_empty() => {
                Standing::Unknown("no program that stays met a fault that this is about".into())
            }
            _ => Standing::Pass(format!("held for {}", count(standings.len(), "program", "programs"))),
        }
    }
}

impl Check for EachProgram {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        self.of_subject.as_mut()?.observe(moment, facts)
    }

    fn standing(&self, facts: &Facts) -> Standing {
        self.of_subject(facts).map_or_else(|| self.worst(facts, false), |it| it.standing(facts))
    }

    fn closing(&self, facts: &Facts) -> Standing {
        self.of_subject(facts).map_or_else(|| self.worst(facts, true), |it| it.closing(facts))
    }

    /// Each program's judge has allowed for that.
    fn needs_upstream(&self) -> bool {
        false
    }

    fn may_fail_of_outage(&self) -> bool {
        self.of_subject.as_ref().is_some_and(|check| check.may_fail_of_outage())
    }

    fn hint(&self, facts: &Facts) -> Option<Hint> {
        match self.of_subject(facts) {
            Some(check) => check.hint(facts),
            None => self.first_failure(facts)?.settled.as_ref()?.hint,
        }
    }

    fn evidence(&self, facts: &Facts) -> Option<Evidence> {
        let failure = self.first_failure(facts).filter(|_| self.of_subject(facts).is_none());
        failure?.settled.as_ref()?.evidence.clone()
    }

    fn blames_crash(&self) -> bool {
        self.of_subject.as_ref().is_some_and(|check| check.blames_crash())
    }
}
