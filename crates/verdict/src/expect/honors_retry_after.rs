//! `honorsRetryAfter`: no repeat comes sooner than the client was told.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use brownout_base::count;
use brownout_journal::Event;

use super::focus::Focus;
use super::{Check, Facts, Hint, Moment, Standing, Turn};
use crate::seconds;

pub(super) struct HonorsRetryAfter {
    focus: Focus,
    /// When each attempt was told to wait, and for how long.
    told: BTreeMap<u64, (Duration, Duration)>,
    /// The attempts whose last repeat waited as it was told.
    patient: BTreeSet<u64>,
    times_told: usize,
    first_wait_ends: Option<Duration>,
}

impl HonorsRetryAfter {
    pub fn new(focus: Focus) -> Self {
        Self {
            focus,
            told: BTreeMap::new(),
            patient: BTreeSet::new(),
            times_told: 0,
            first_wait_ends: None,
        }
    }
}

impl Check for HonorsRetryAfter {
    fn observe(&mut self, moment: &Moment<'_>, facts: &Facts) -> Option<Standing> {
        // A new life was told nothing.
        if let Event::SubjectStarted { .. } = moment.event {
            self.told.clear();
        }
        let (attempt, turn) = moment.traffic?;
        if *turn == Turn::Began {
            let (at, wait) = self.told.remove(&attempt.key)?;
            let waited = facts.now - at;
            if waited >= wait {
                self.patient.insert(attempt.key);
                return None;
            }
            // A caller's deadline can cut a library's wait short, and its next call knows nothing of that.
            return (!self.patient.remove(&attempt.key)).then(|| {
                let call = &attempt.call;
                let millis = waited.as_millis();
                Standing::Fail(format!(
                    "{call} was told to wait {}, and came back after {millis} ms",
                    seconds(wait)
                ))
            });
        }
        if *turn == Turn::Succeeded {
            self.patient.remove(&attempt.key);
        }
        let reply =
            moment.event.reply().filter(|reply| self.focus.includes(&attempt.call, Some(reply)))?;
        let wait = Duration::from_secs(reply.retry_after_seconds.filter(|wait| *wait > 0)?);
        // The next create with the same prefix, or the next event, may well be of another object.
        let call = &attempt.call;
        let is_ambiguous =
            call.generate_name.is_some() || call.resource.as_deref() == Some("events");
        if !self.focus.has_started(facts) || (is_ambiguous && self.focus.matcher.is_none()) {
            return None;
        }
        self.told.insert(attempt.key, (facts.now, wait));
        self.times_told += 1;
        self.first_wait_ends.get_or_insert(facts.now.saturating_add(wait));
        None
    }

    fn hint(&self, _: &Facts) -> Option<Hint> {
        Some(Hint::HonorRetryAfter)
    }

    fn standing(&self, facts: &Facts) -> Standing {
        match self.first_wait_ends {
            Some(end) if end <= facts.now => Standing::Pass(format!(
                "was told to wait {}, and did",
                count(self.times_told, "time", "times")
            )),
            Some(_) => Standing::Open("the time in Retry-After to pass".into()),
            None if facts.faults_over().is_none() => {
                Standing::Open("a response with Retry-After".into())
            }
            None => Standing::Unknown(
                "no response carried Retry-After; set `retryAfter` on a `status` fault".into(),
            ),
        }
    }
}
