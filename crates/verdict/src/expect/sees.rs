//! `sees`: a request appears in time, and with `atMost` not too often.

use std::collections::BTreeSet;
use std::time::Duration;

use brownout_base::count;
use brownout_journal::{Event, FlowId};
use brownout_profiles::expectations;

use super::focus::Focus;
use super::{Check, Facts, Hint, Moment, Standing};
use crate::seconds;

pub(super) struct Sees {
    focus: Focus,
    at_most: Option<u32>,
    /// Flows up to this one began before the start, and cannot satisfy it.
    last_earlier_flow: FlowId,
    seen: BTreeSet<FlowId>,
}

impl Sees {
    pub fn new(focus: Focus, options: &expectations::Sees) -> Self {
        Self { focus, at_most: options.at_most, last_earlier_flow: 0, seen: BTreeSet::new() }
    }

    fn start(&self, facts: &Facts) -> Option<Duration> {
        self.focus.start(facts, facts.first_hit())
    }

    fn within_limit(&self) -> Standing {
        let seen = count(self.seen.len(), "matching request", "matching requests");
        Standing::Pass(format!("{seen}, and the limit is {}", self.at_most.unwrap_or_default()))
    }
}

impl Check for Sees {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        let Some(start) = self.start(facts) else {
            if let Event::Request { id, .. } = moment.event {
                self.last_earlier_flow = *id;
            }
            return None;
        };
        let attempt = self.focus.sighting(self.focus.matcher.as_ref()?, moment);
        let attempt = attempt.filter(|it| it.id > self.last_earlier_flow && it.began >= start)?;
        let sighting = || format!("{} at {}", attempt.call, facts.clock());
        let Some(at_most) = self.at_most else { return Some(Standing::Pass(sighting())) };
        self.seen.insert(attempt.id);
        (self.seen.len() > at_most as usize).then(|| {
            Standing::Fail(format!("{} is one more than the limit of {at_most}", sighting()))
        })
    }

    fn standing(&self, facts: &Facts) -> Standing {
        match self.start(facts) {
            None if facts.faults_over().is_some() => {
                Standing::Unknown("the moment that it counts from never came".into())
            }
            _ if self.seen.is_empty() => Standing::Open("a matching request".into()),
            _ if self.focus.explicit_within.is_some() => {
                Standing::Open("the time in which requests are counted to end".into())
            }
            _ => self.within_limit(),
        }
    }

    fn deadline(&self, facts: &Facts) -> Option<Duration> {
        let start = self.start(facts)?;
        let back_off_ends = facts.failed_calls.back_off_ends().filter(|_| self.seen.is_empty());
        let counted_from = match self.focus.explicit_within {
            Some(_) => start,
            None => start.max(facts.finite_rules_over.filter(|_| self.seen.is_empty())?),
        };
        Some(self.focus.deadline(counted_from, back_off_ends))
    }

    fn expire(&self, facts: &Facts) -> Standing {
        match self.start(facts) {
            None => self.standing(facts),
            Some(_) if !self.seen.is_empty() => self.within_limit(),
            Some(start) => Standing::Fail(format!(
                "no matching request appeared between {} and {}",
                seconds(facts.elapsed(start.min(facts.now))),
                facts.clock()
            )),
        }
    }

    fn closing(&self, facts: &Facts) -> Standing {
        if facts.subject_gone().is_some() { self.expire(facts) } else { self.standing(facts) }
    }

    fn hint(&self, facts: &Facts) -> Option<Hint> {
        Hint::for_stall(facts).filter(|_| self.seen.is_empty() && facts.subject.exit.is_none())
    }
}
