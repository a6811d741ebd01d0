//! `honorsRetryAfter`: no repeat comes sooner than the client was told.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Event, Role};
use brownout_profiles::expectations;

use super::State::{Fail, Open, Pass, Unknown};
use super::{Check, Focus, Phase, Standing};
use crate::flows::{Attempt, Moment, Turn};
use crate::hint::Hint;
use crate::observations::Observations;
use crate::seconds::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    AwaitsHeader,
    AwaitsPause,
    NeverTold,
    Waited { times: usize },
    TooSoon { call: Arc<Call>, told: Seconds, waited: Duration },
}

#[derive(Default)]
struct HonorsRetryAfter {
    focus: Focus,
    /// When each attempt was told to wait, and for how long.
    told: BTreeMap<u64, (Duration, Duration)>,
    /// The attempts whose last repeat waited as it was told.
    patient: BTreeSet<u64>,
    times_told: usize,
    first_wait_ends: Option<Duration>,
}

pub(super) fn check(_: &expectations::HonorsRetryAfter, focus: Focus) -> Box<dyn Check> {
    Box::new(HonorsRetryAfter { focus, ..HonorsRetryAfter::default() })
}

impl HonorsRetryAfter {
    fn judge_repeat(&mut self, attempt: &Attempt, now: Duration) -> Option<Standing> {
        let (at, told) = self.told.remove(&attempt.key)?;
        let waited = now - at;
        if waited >= told {
            self.patient.insert(attempt.key);
            return None;
        }
        // A caller's deadline can cut a library's wait short, and its next call knows nothing of that.
        let is_forgiven = self.patient.remove(&attempt.key);
        let reason = Reason::TooSoon { call: attempt.call.clone(), told: Seconds(told), waited };
        (!is_forgiven).then(|| Fail.because(reason).with_hint(Hint::HonorRetryAfter))
    }
}

impl Check for HonorsRetryAfter {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        // A new life was told nothing.
        if let Event::SubjectStarted { .. } = moment.event {
            self.told.clear();
        }
        let (attempt, turn) = moment.traffic?;
        let (call, now) = (&attempt.call, seen.run.now);
        match turn {
            Turn::Began => return self.judge_repeat(attempt, now),
            Turn::Succeeded => _ = self.patient.remove(&attempt.key),
            _ => {}
        }
        let reply = moment.event.reply().filter(|reply| self.focus.includes(call, Some(reply)))?;
        let wait = Duration::from_secs(reply.retry_after_seconds.filter(|wait| *wait > 0)?);
        // The next create with the same prefix, or the next event, may well be of another object.
        let is_ambiguous = call.generate_name.is_some() || call.role() == Role::Event;
        if self.focus.has_started(&seen.run) && (!is_ambiguous || self.focus.matcher.is_some()) {
            self.told.insert(attempt.key, (now, wait));
            self.times_told += 1;
            self.first_wait_ends.get_or_insert(now.saturating_add(wait));
        }
        None
    }

    fn standing(&self, seen: &Observations, _: Phase) -> Standing {
        match self.first_wait_ends {
            Some(end) if end <= seen.run.now => {
                Pass.because(Reason::Waited { times: self.times_told })
            }
            Some(_) => Open.because(Reason::AwaitsPause),
            None if seen.run.faults_over().is_none() => Open.because(Reason::AwaitsHeader),
            None => Unknown.because(Reason::NeverTold),
        }
    }
}

#[cfg(test)]
mod tests {
    use brownout_journal::Reply;
    use brownout_journal::fake::{FakeRun, call, injected};

    use super::*;
    use crate::fake::standing;

    /// Each try is told to wait for 2 s.
    fn tries_at(times: &[f64]) -> Standing {
        let told = Reply { retry_after_seconds: Some(2), ..injected(429) };
        let run = FakeRun::expecting("honorsRetryAfter").fault_starts();
        let run =
            times.iter().fold(run, |run, at| run.at(*at).exchange(call("get pods"), told.clone()));
        standing(run.at(10.0).fault_ends().end())
    }

    #[test]
    fn one_early_repeat_is_forgiven_only_after_one_that_waited() {
        assert_eq!(tries_at(&[0.0, 2.0, 2.5]), Pass.because(Reason::Waited { times: 3 }));
        assert_eq!(tries_at(&[0.0, 2.0, 2.5, 3.0]).state, Fail);
        assert_eq!(tries_at(&[0.0, 1.9]).state, Fail);
    }
}
