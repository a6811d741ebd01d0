//! `retries`: what failed is tried again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use brownout_profiles::expectations;

use super::focus::{Focus, repeated_keys};
use super::{Check, Facts, Moment, Standing, Turn};
use crate::verdict::{count, seconds};
use crate::{Call, Event, FlowId};

pub(super) struct Retries {
    focus: Focus,
    at_least: u32,
    /// Failed attempts that still owe repeats.
    owing: BTreeMap<u64, Debt>,
    /// Those of them that have failed and not been repeated since, oldest first.
    overdue: BTreeSet<(Duration, u64)>,
    /// Attempts that have been repeated enough, and have not succeeded since.
    paid: BTreeSet<u64>,
    debts_paid: usize,
    /// Hit, with no outcome yet. A rule is over at its last hit, a moment before that call fails.
    undecided: BTreeSet<FlowId>,
}

struct Debt {
    call: Arc<Call>,
    repeats: u32,
    failed_at: Option<Duration>,
}

impl Retries {
    pub fn new(focus: Focus, options: &expectations::Retries) -> Self {
        Self {
            focus,
            at_least: options.at_least.unwrap_or(1),
            owing: BTreeMap::new(),
            overdue: BTreeSet::new(),
            paid: BTreeSet::new(),
            debts_paid: 0,
            undecided: BTreeSet::new(),
        }
    }

    /// A success settles the debt, however few repeats it took.
    fn credit(&mut self, key: u64, succeeded: bool) {
        if succeeded {
            self.paid.remove(&key);
        }
        let Some(debt) = self.owing.get_mut(&key) else { return };
        if let Some(failed_at) = debt.failed_at.take() {
            self.overdue.remove(&(failed_at, key));
            debt.repeats += u32::from(!succeeded);
        }
        if succeeded || debt.repeats >= self.at_least {
            // A held request that is answered after all was not tried again, and did not need to be.
            self.debts_paid += usize::from(debt.repeats > 0);
            self.paid.extend((!succeeded).then_some(key));
            self.owing.remove(&key);
        }
    }

    fn oldest(&self) -> Option<(Duration, &Debt)> {
        self.overdue.first().and_then(|(failed_at, key)| Some((*failed_at, self.owing.get(key)?)))
    }

    fn accuse(&self, facts: &Facts, ending: &str) -> Option<Standing> {
        let (failed_at, debt) = self.oldest()?;
        let tried = match debt.repeats {
            0 => "was not tried again".to_owned(),
            repeats => format!("was tried again only {} of {} times", repeats, self.at_least),
        };
        let failure = format!(
            "{} failed at {} and {tried} {ending}",
            debt.call,
            seconds(facts.elapsed(failed_at))
        );
        Some(self.focus.blindness(facts).unwrap_or(Standing::Fail(failure)))
    }
}

impl Check for Retries {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        let (attempt, turn) = moment.traffic?;
        match moment.event {
            Event::Hit { .. } if !attempt.call.is_route() && !attempt.established => {
                self.undecided.insert(attempt.id);
            }
            Event::Response { .. } | Event::Closed { .. } => _ = self.undecided.remove(&attempt.id),
            _ => {}
        }
        match turn {
            Turn::Began | Turn::Succeeded => {
                repeated_keys(attempt).for_each(|key| self.credit(key, *turn == Turn::Succeeded))
            }
            Turn::Failed
                if !self.paid.contains(&attempt.key)
                    && self.focus.includes_failure(attempt, moment, facts) =>
            {
                let debt = self.owing.entry(attempt.key).or_insert_with(|| Debt {
                    call: attempt.call.clone(),
                    repeats: 0,
                    failed_at: None,
                });
                self.overdue.insert((*debt.failed_at.get_or_insert(facts.now), attempt.key));
            }
            _ => {}
        }
        None
    }

    fn standing(&self, facts: &Facts) -> Standing {
        if let Some(blind) = self.focus.blindness(facts) {
            return blind;
        }
        match (self.owing.values().next(), self.debts_paid) {
            (Some(debt), _) => Standing::Open(format!("{} to be tried again", debt.call)),
            (None, 0) if facts.faults_over().is_none() || !self.undecided.is_empty() => {
                Standing::Open("something to fail".into())
            }
            (None, 0) => Standing::Unknown("nothing failed that it could have tried again".into()),
            (None, paid) => {
                Standing::Pass(format!("tried again: {} that failed", count(paid, "call", "calls")))
            }
        }
    }

    fn deadline(&self, _: &Facts) -> Option<Duration> {
        Some(self.oldest()?.0 + self.focus.within())
    }

    fn expire(&self, facts: &Facts) -> Standing {
        self.accuse(facts, &format!("within {}", seconds(self.focus.within())))
            .unwrap_or_else(|| self.standing(facts))
    }

    fn closing(&self, facts: &Facts) -> Standing {
        facts
            .subject_gone()
            .and_then(|_| self.accuse(facts, "before the subject exited"))
            .unwrap_or_else(|| self.standing(facts))
    }
}
