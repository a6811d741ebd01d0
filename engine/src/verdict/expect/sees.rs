//! `sees`: a request appears in time.

use std::time::Duration;

use super::focus::Focus;
use super::{Check, Facts, Moment, Standing};
use crate::verdict::seconds;
use crate::{Event, FlowId};

pub(super) struct Sees {
    focus: Focus,
    /// Flows up to this one began before the start, and cannot satisfy it.
    last_earlier_flow: FlowId,
}

impl Sees {
    pub fn new(focus: Focus) -> Self {
        Self { focus, last_earlier_flow: 0 }
    }

    fn start(&self, facts: &Facts) -> Option<Duration> {
        self.focus.start(facts, facts.first_hit())
    }

    fn missed(&self, facts: &Facts, start: Duration) -> Standing {
        Standing::Fail(format!(
            "no matching request appeared between {} and {}",
            seconds(facts.elapsed(start)),
            facts.clock()
        ))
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
        let attempt = self.focus.sighting(self.focus.matcher.as_ref()?, moment)?;
        (attempt.id > self.last_earlier_flow && attempt.began >= start)
            .then(|| Standing::Pass(format!("{} at {}", attempt.call, facts.clock())))
    }

    fn standing(&self, facts: &Facts) -> Standing {
        match self.start(facts) {
            None if facts.faults_over().is_some() => {
                Standing::Unknown("the moment that it counts from never came".into())
            }
            _ => Standing::Open("a matching request".into()),
        }
    }

    fn deadline(&self, facts: &Facts) -> Option<Duration> {
        let start = self.start(facts)?;
        let counted_from = if self.focus.explicit_within.is_some() {
            start
        } else {
            start.max(facts.finite_rules_over?)
        };
        Some(counted_from + self.focus.within())
    }

    fn expire(&self, facts: &Facts) -> Standing {
        self.start(facts).map_or_else(|| self.standing(facts), |start| self.missed(facts, start))
    }

    fn closing(&self, facts: &Facts) -> Standing {
        if facts.subject_gone().is_some() { self.expire(facts) } else { self.standing(facts) }
    }
}
