//! One program through its lives, with a judge that sees only its traffic.

use std::time::Duration;

use brownout_base::count;
use brownout_journal::{Call, Event, Exit};
use brownout_profiles::Expectation;

use crate::expect::Standing;
use crate::facts::{Facts, Whose};
use crate::judge::Slot;
use crate::ledger::{Attempt, Ledger, Turn};
use crate::{Judge, Verdict};

/// A command in a script may happen to start just before a fault, too.
const SETTLED_IN: Duration = Duration::from_millis(500);

pub(crate) struct Tenant {
    pub name: String,
    pub judge: Judge,
    pub was_hit: bool,
    is_managed: bool,
    /// On the journal's clock.
    started_micros: i64,
    predates_fault: bool,
    has_exited: bool,
    crashes: usize,
}

impl Tenant {
    pub(super) fn new(name: String, judge: Judge) -> Self {
        Self {
            name,
            judge,
            was_hit: false,
            is_managed: false,
            started_micros: 0,
            predates_fault: false,
            has_exited: false,
            crashes: 0,
        }
    }

    pub(super) fn tell(
        &mut self,
        event: &Event,
        traffic: Option<&(Attempt, Turn)>,
        ledger: &Ledger,
        now: Duration,
    ) {
        self.judge.advance(now);
        self.judge.observe(event, traffic, ledger);
    }

    pub(super) fn take_traffic(
        &mut self,
        event: &Event,
        traffic: &(Attempt, Turn),
        ledger: &Ledger,
        facts: &Facts,
    ) {
        if matches!(event, Event::Hit { rule, .. } if rule.run == facts.run) && !self.was_hit {
            self.was_hit = true;
            let latest = facts.first_fault().unwrap_or_default().as_micros() as i64;
            let settled = facts.now.as_micros() as i64 - SETTLED_IN.as_micros() as i64;
            self.predates_fault = self.started_micros < latest.min(settled);
        }
        if !traffic.0.call.to_itself {
            self.tell(event, Some(traffic), ledger, facts.now);
        }
    }

    pub(super) fn start_life(&mut self, call: &Call, ledger: &Ledger, now: Duration) {
        let Some(program) = &call.program else { return };
        self.is_managed = program.is_managed;
        self.started_micros = program.started_micros;
        self.has_exited = false;
        self.judge.facts.whose = Whose::of(call);
        let run = self.judge.facts.run;
        self.tell(&Event::SubjectStarted { run, output: false }, None, ledger, now);
    }

    pub(super) fn end_life(
        &mut self,
        exit: Exit,
        is_failure: bool,
        ledger: &Ledger,
        now: Duration,
    ) {
        let run = self.judge.facts.run;
        self.has_exited = true;
        // Before any fault has hit it, an exit is its own affair.
        if is_failure && self.was_hit {
            self.crashes += 1;
        } else {
            self.tell(&Event::SubjectStopping { run }, None, ledger, now);
        }
        self.tell(&Event::SubjectExited { run, exit }, None, ledger, now);
    }

    pub(super) fn has_exited(&self) -> bool {
        self.has_exited
    }

    pub(super) fn is_meant_to_stay(&self) -> bool {
        self.is_managed || self.predates_fault
    }

    fn has_failed(&self) -> bool {
        self.judge.slots.iter().any(Slot::has_failed)
    }

    /// Where it stands on an expectation, unless that does not apply to it.
    pub fn standing(&self, index: usize) -> Option<Standing> {
        let facts = &self.judge.facts;
        let slot = self.judge.slots.get(index)?;
        let target = slot.expectation.scope().target;
        let is_concerned = facts.rules().any(|(rule, state)| {
            state.first_hit.is_some() && target.is_none_or(|target| target == rule.target)
        });
        match (&slot.expectation, slot.standing(facts)) {
            (Expectation::Survives(_), Standing::Fail(why)) if self.crashes > 1 => {
                let times = count(self.crashes, "time", "times");
                Some(Standing::Fail(format!(
                    "it is in a crash loop, and exited {times}; first {why}"
                )))
            }
            (Expectation::Survives(_), Standing::Pass(_)) if self.has_exited => {
                Some(Standing::Pass("it finished, or was asked to stop".into()))
            }
            (Expectation::Survives(_), Standing::Unknown(_)) if facts.subject.starts == 0 => None,
            (Expectation::Survives(_), standing) => Some(standing),
            (Expectation::NoPanic(_), _) => None,
            _ if !is_concerned => None,
            (_, Standing::Open(_) | Standing::Unknown(_)) if self.has_failed() => None,
            (_, Standing::Open(_) | Standing::Fail(_)) if self.has_exited && self.crashes == 0 => {
                Some(slot.standing(facts).doubted(|| Some("it had finished".into())))
            }
            (Expectation::Recovers(_), standing) => Some(standing),
            // It met nothing that this is about.
            (_, Standing::Unknown(_) | Standing::Waived(_)) => None,
            (_, standing) => Some(standing),
        }
    }

    /// With what decides it. There is none if no expectation applies.
    pub(super) fn verdict(&self) -> Option<(Verdict, String)> {
        let graded = self.judge.slots.iter().enumerate().filter_map(|(index, slot)| {
            let (verdict, why) = match self.standing(index)? {
                Standing::Pass(why) => (Verdict::Pass, why),
                Standing::Fail(why) => (Verdict::Fail, why),
                Standing::Open(what) => {
                    (Verdict::Inconclusive, format!("it was waiting for {what}"))
                }
                Standing::Unknown(why) => (Verdict::Inconclusive, why),
                Standing::Waived(_) => return None,
            };
            // The first failure tells most, and the last pass.
            let order = if verdict == Verdict::Pass { index as isize } else { -(index as isize) };
            Some((verdict, order, format!("{}: {why}", slot.expectation.name())))
        });
        graded.max().map(|(verdict, _, detail)| (verdict, detail))
    }
}
