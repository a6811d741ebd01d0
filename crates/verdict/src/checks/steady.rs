//! `steady`: healthy work does not turn unhealthy for one failed read, nor stay so once the faults are over.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Event, Role, Sighting};
use brownout_profiles::{Effect, expectations};

use super::State::{Fail, Open, Pass, Unknown, Waived};
use super::{Check, Focus, Needs, Phase, Standing};
use crate::flows::{Moment, Turn};
use crate::hint::Hint;
use crate::observations::{Observations, RunState};
use crate::seconds::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    NoHealthyWork,
    AwaitsHealth {
        object: String,
    },
    /// It also gives how often the work was unhealthy for a while, as it may be in an outage.
    Healthy {
        lapses: usize,
    },
    Flipped {
        object: String,
        quote: String,
        at: Seconds,
        read: Arc<Call>,
    },
    StaysBad {
        object: String,
        quote: String,
        within: Seconds,
    },
}

#[derive(Default)]
struct Steady {
    focus: Focus,
    is_optional: bool,
    has_healthy_work: bool,
    /// The latest two that a fault caused.
    failures: [Option<(Duration, Arc<Call>)>; 2],
    /// By object and condition: its words, and since when.
    bad: BTreeMap<(String, String), (String, Duration)>,
    lapses: usize,
}

pub(super) fn check(options: &expectations::Steady, focus: Focus) -> Box<dyn Check> {
    Box::new(Steady { focus, is_optional: options.optional == Some(true), ..Steady::default() })
}

impl Steady {
    /// A read that has just failed, and is no part of an outage.
    fn lone_read(&self, run: &RunState) -> Option<&Arc<Call>> {
        let is_recent = |(at, _): &&(Duration, _)| run.now < *at + run.tolerances().flip.0;
        let [None, Some((_, call))] =
            self.failures.each_ref().map(|it| it.as_ref().filter(is_recent))
        else {
            return None;
        };
        let is_read = matches!(call.verb.as_deref(), Some("get" | "list"))
            || call.effect() == Some(Effect::Read);
        let goes_on = run.rules().any(|(rule, state)| state.active && rule.times != Some(1));
        (is_read && !goes_on && run.last_hitter()?.times == Some(1)).then_some(call)
    }
}

impl Check for Steady {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let run = &seen.run;
        match (moment.event, moment.traffic) {
            (event, Some((attempt, Turn::Failed)))
                if run.provoked(event) && attempt.call.role() == Role::Work =>
            {
                self.failures = [self.failures[1].take(), Some((run.now, attempt.call.clone()))];
            }
            (Event::Seen { what: Sighting::Healthy { object, condition }, .. }, _) => {
                self.has_healthy_work = true;
                self.bad.remove(&(object.clone(), condition.clone()));
            }
            (Event::Seen { what: Sighting::Unhealthy { object, condition, quote }, .. }, _)
                if run.last_hitter().is_some() =>
            {
                let (object, quote) = (object.clone(), quote.clone());
                if let Some(read) = self.lone_read(run).cloned() {
                    let reason = Reason::Flipped { object, quote, at: run.clock(), read };
                    return Some(Fail.because(reason).with_hint(Hint::KeepLastKnown));
                }
                self.lapses += 1;
                self.bad.insert((object, condition.clone()), (quote, run.now));
            }
            _ => {}
        }
        None
    }

    fn standing(&self, _: &Observations, phase: Phase) -> Standing {
        match self.bad.iter().min_by_key(|(_, (_, since))| *since) {
            Some(((object, _), (quote, _))) if phase == Phase::Overdue => {
                let (object, quote, within) =
                    (object.clone(), quote.clone(), Seconds(self.focus.within));
                Fail.because(Reason::StaysBad { object, quote, within })
                    .with_hint(Hint::ReturnError)
            }
            Some(((object, _), _)) => Open.because(Reason::AwaitsHealth { object: object.clone() }),
            None if self.has_healthy_work => Pass.because(Reason::Healthy { lapses: self.lapses }),
            None if self.is_optional => Waived.because(Reason::NoHealthyWork),
            None => Unknown.because(Reason::NoHealthyWork),
        }
    }

    fn deadline(&self, seen: &Observations) -> Option<Duration> {
        let since = self.bad.values().map(|(_, since)| *since).min()?;
        Some(since.max(seen.run.faults_over()?) + self.focus.within)
    }

    fn needs(&self, _: &Observations) -> Needs {
        Needs { welcomes_work: true, ..Needs::default() }
    }
}

#[test]
fn an_outage_may_show_in_a_condition_and_one_failed_read_may_not() {
    use brownout_journal::fake::{FakeRun, RUN};
    let seen = |is_good: bool| {
        let (object, condition) = ("Widget a".into(), "Ready".into());
        let what = match is_good {
            true => Sighting::Healthy { object, condition },
            false => Sighting::Unhealthy { object, condition, quote: "Ready=False".into() },
        };
        Event::Seen { run: RUN, what }
    };
    let state = |times: Option<u64>, call: &str, heals_at: f64| {
        let run = FakeRun::with_setup("steady", |setup| setup.profile.faults[0].times = times);
        let run =
            run.record(seen(true)).fault_starts().at(1.0).fails(call, 500).record(seen(false));
        crate::fake::standing(run.at(10.0).fault_ends().at(heals_at).record(seen(true)).end()).state
    };
    assert_eq!(state(Some(1), "list pods", 11.0), Fail);
    assert_eq!(state(Some(1), "create pods", 11.0), Pass);
    assert_eq!(state(None, "list pods", 11.0), Pass);
    assert_eq!(state(None, "list pods", 100.0), Fail);
}
