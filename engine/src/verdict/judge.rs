//! Judges one run.

use std::sync::Arc;
use std::time::Duration;

use brownout_profiles::Expectation;

use super::diagnose::Diagnoses;
use super::expect::{self, Check, Moment, Standing};
use super::facts::Facts;
use super::ledger::{Attempt, Ledger, Turn};
use super::timeline::Recorder;
use super::trail::Trail;
use super::{Evidence, ExpectationReport, FaultReport, JudgedOn, RunReport, Verdict};
use crate::{EndReason, Event, Exit, RunId, RunSetup, WorkStage};

pub struct Judge {
    pub(super) facts: Facts,
    pub(super) slots: Vec<Slot>,
    pub(super) diagnoses: Diagnoses,
    trail: Trail,
    recorder: Recorder,
    pub(super) ended: Option<EndReason>,
    /// Unlike the fact of that name, it is also set after the end.
    pub(super) cleared: Option<Duration>,
    control: Option<(Option<Exit>, Vec<String>)>,
    /// When the last event that was reported late had happened.
    last_late: Duration,
}

pub(super) struct Slot {
    pub expectation: Expectation,
    pub check: Box<dyn Check>,
    /// A result that nothing can change any more.
    pub settled: Option<(Standing, Option<Evidence>)>,
    /// Since when the expectation has not been open.
    pub quiet_since: Option<Duration>,
}

impl Slot {
    pub fn standing(&self, facts: &Facts) -> Standing {
        self.settled
            .as_ref()
            .map_or_else(|| self.check.standing(facts), |(standing, _)| standing.clone())
    }

    fn reviewed(&self, facts: &Facts) -> Standing {
        self.check.review(self.standing(facts), facts)
    }

    fn settle(&mut self, standing: Standing, facts: &Facts, trail: &Trail) {
        let evidence = matches!(standing, Standing::Fail(_)).then(|| trail.evidence(facts));
        self.settled = Some((standing, evidence));
        self.quiet_since = Some(facts.now);
    }

    /// Settles on a failure that rests on something not happening, if the evidence is whole.
    fn settle_on_absence(&mut self, standing: Standing, facts: &Facts, trail: &Trail) {
        let standing = match (standing, &facts.gap, facts.unreachable.first()) {
            (Standing::Fail(why), Some(gap), _) => Standing::Unknown(format!("{why}, but {gap}")),
            (Standing::Fail(why), _, Some(upstream)) if self.check.needs_upstream() => {
                Standing::Unknown(format!("{why}, but {upstream} is down by itself"))
            }
            (standing, ..) => standing,
        };
        self.settle(standing, facts, trail);
    }
}

impl Judge {
    pub(super) fn new(run: RunId, setup: Arc<RunSetup>, now: Duration) -> Self {
        let slot = |(index, expectation)| Slot {
            check: expect::check_for(index, &expectation),
            expectation,
            settled: None,
            quiet_since: None,
        };
        let slots =
            setup.profile.expectations(setup.job).into_iter().enumerate().map(slot).collect();
        let facts = Facts::new(run, setup, now);
        Self {
            facts,
            slots,
            diagnoses: Diagnoses::default(),
            trail: Trail::default(),
            recorder: Recorder::default(),
            ended: None,
            cleared: None,
            control: None,
            last_late: Duration::ZERO,
        }
    }

    pub fn setup(&self) -> &RunSetup {
        &self.facts.setup
    }

    pub fn armed_at(&self) -> Duration {
        self.facts.armed
    }

    pub fn started_at(&self) -> Option<Duration> {
        self.facts.zero
    }

    pub fn is_cleared(&self) -> bool {
        self.cleared.is_some()
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    /// Deadlines fall at their own time and in order, however the passing of time is sliced.
    pub(super) fn advance(&mut self, now: Duration) {
        if self.ended.is_some() {
            return;
        }
        loop {
            let open = self.slots.iter_mut().filter(|slot| slot.settled.is_none());
            let due = open.filter_map(|slot| {
                Some((slot.check.deadline(&self.facts).filter(|at| *at < now)?, slot))
            });
            let Some((deadline, slot)) = due.min_by_key(|(deadline, _)| *deadline) else { break };
            self.facts.now = self.facts.now.max(deadline);
            slot.settle_on_absence(slot.check.expire(&self.facts), &self.facts, &self.trail);
        }
        self.facts.now = self.facts.now.max(now);
    }

    pub(super) fn observe(
        &mut self,
        event: &Event,
        traffic: Option<&(Attempt, Turn)>,
        ledger: &Ledger,
    ) {
        if !self.is_concerned_by(event, traffic) {
            return;
        }
        match event {
            Event::Control { exit, last_words, .. } => {
                self.control = Some((*exit, last_words.clone()))
            }
            Event::Work { stage: WorkStage::Control { expectation, reacted }, .. } => {
                self.facts.work_controls.insert(*expectation, *reacted);
            }
            _ if self.ended.is_some() => {}
            Event::Ended { reason, .. } => self.close(*reason),
            Event::Late { happened_micros, what } => {
                self.observe_late(Duration::from_micros(*happened_micros), what, ledger)
            }
            _ => {
                self.facts.observe(event, traffic, ledger);
                self.trail.observe(event, traffic, &self.facts);
                self.recorder.observe(event, traffic, &self.facts);
                self.diagnoses.observe(event, traffic, &self.facts);
                let moment = Moment { event, traffic, ledger, diagnoses: &self.diagnoses };
                for slot in self.slots.iter_mut().filter(|slot| slot.settled.is_none()) {
                    if let Some(standing) = slot.check.observe(&moment, &self.facts) {
                        slot.settle(standing, &self.facts, &self.trail);
                    }
                }
                self.facts.subject.stopping &= !matches!(event, Event::SubjectStarted { .. });
            }
        }
    }

    /// Judges the event as things stood then. Two callers may report the same, so repeats are passed over.
    fn observe_late(&mut self, at: Duration, event: &Event, ledger: &Ledger) {
        let (now, subject) = (self.facts.now, &self.facts.subject);
        let (at, is_running) =
            (at.max(self.facts.armed).min(now), subject.starts > 0 && subject.exit.is_none());
        let is_news = match event {
            Event::SubjectStarted { .. } => {
                at > self.last_late || (at == self.last_late && !is_running)
            }
            Event::SubjectOutput { .. }
            | Event::SubjectStopping { .. }
            | Event::SubjectExited { .. } => at >= self.last_late && is_running,
            _ => false,
        };
        if is_news {
            self.last_late = at;
            let active = self.facts.turn_back(at);
            self.observe(event, None, ledger);
            self.facts.turn_forward(now, active);
        }
    }

    fn is_concerned_by(&self, event: &Event, traffic: Option<&(Attempt, Turn)>) -> bool {
        match (event, traffic) {
            (_, Some((attempt, _))) => self.facts.watches(&attempt.call.target),
            (Event::Gap { target, .. }, _) => {
                target.as_ref().is_none_or(|target| self.facts.watches(target))
            }
            (Event::Upstream { target, .. }, _) => self.facts.watches(target),
            _ => event.run() == Some(self.facts.run),
        }
    }

    fn close(&mut self, reason: EndReason) {
        self.ended = Some(reason);
        for slot in self.slots.iter_mut().filter(|slot| slot.settled.is_none()) {
            slot.settle_on_absence(slot.check.closing(&self.facts), &self.facts, &self.trail);
        }
    }

    /// Each rule's name, whether it is active, and its hits.
    pub fn rules(&self) -> impl Iterator<Item = (&brownout_profiles::Rule, bool, Option<u64>)> {
        self.facts.rules().map(|(rule, state)| (rule, state.active, state.hits()))
    }

    /// How long the subject lived, if it died under the faults before any of its requests got through.
    pub fn suspicious_death(&self) -> Option<Duration> {
        let subject = &self.facts.subject;
        let (at, _) =
            subject.exit.filter(|(_, exit)| !exit.is_success() && !subject.had_success)?;
        self.facts.zero.map(|_| at.saturating_sub(self.facts.armed))
    }

    /// Each `reconciles` whose work got no reaction, and that has had no control run.
    pub fn unanswered_work(&self) -> Vec<usize> {
        let is_unanswered = |(index, slot): &(usize, &Slot)| {
            matches!(slot.expectation, Expectation::Reconciles(_))
                && matches!(slot.settled, Some((Standing::Fail(_), _)))
                && !self.facts.work_controls.contains_key(index)
        };
        self.slots.iter().enumerate().filter(is_unanswered).map(|(index, _)| index).collect()
    }

    /// The verdict as things stand. Before the run has ended, it is never PASS.
    pub fn report(&self) -> RunReport {
        let facts = &self.facts;
        let broken = self.broken_subject();
        let expectations: Vec<_> = self
            .slots
            .iter()
            .filter_map(|slot| self.expectation_report(slot, broken.is_some()))
            .collect();
        let shows_work = self.slots.iter().any(|slot| {
            use Expectation::{Converges, EndState, Fails, Reconciles, Succeeds};
            matches!(
                slot.expectation,
                Reconciles(_) | Converges(_) | EndState(_) | Succeeds(_) | Fails(_)
            ) && matches!(slot.reviewed(facts), Standing::Pass(_) | Standing::Fail(_))
        });
        let worst = |verdict| {
            expectations
                .iter()
                .find(|e| e.verdict == verdict)
                .map(|e| format!("{}: {}", e.name, e.detail))
        };
        let (verdict, summary) = match (broken.clone(), worst(Verdict::Fail)) {
            (Some(broken), _) => (Verdict::Inconclusive, broken),
            (None, Some(failure)) => (Verdict::Fail, failure),
            (None, None) => match self.doubt().or_else(|| worst(Verdict::Inconclusive)) {
                Some(doubt) => (Verdict::Inconclusive, doubt),
                None => (Verdict::Pass, "every expectation held".into()),
            },
        };
        let fault_report =
            |(index, (rule, _, hits)): (usize, (&brownout_profiles::Rule, bool, Option<u64>))| {
                FaultReport {
                    name: rule.name.clone(),
                    target: rule.target.clone(),
                    inject: rule.inject.name().into(),
                    hits,
                    nearest_traffic: if hits == Some(0) {
                        self.diagnoses.nearest_traffic(index, facts)
                    } else {
                        Vec::new()
                    },
                }
            };
        let mut notes = self.diagnoses.notes(facts);
        notes.extend(self.control_note());
        notes.extend(self.slots.iter().filter_map(|slot| match slot.reviewed(facts) {
            Standing::Waived(note) => note,
            _ => None,
        }));
        RunReport {
            profile: facts.setup.profile.name.clone(),
            instance: None,
            seed: facts.setup.seed,
            verdict,
            summary,
            judged_on: Some(if shows_work { JudgedOn::Work } else { JudgedOn::Traffic }),
            seconds: facts.elapsed(facts.now).as_secs_f64(),
            faults: self.rules().enumerate().map(fault_report).collect(),
            expectations,
            notes,
            subject_broken: broken.is_some(),
            command: self.command(),
            timeline: Some(self.recorder.timeline(facts)),
        }
    }

    fn command(&self) -> Option<String> {
        let RunSetup { command, seed, .. } = self.setup();
        let (own, subject) =
            command.split_at(command.iter().position(|word| word == "--").unwrap_or(command.len()));
        (!command.is_empty()).then(|| {
            super::shell_words(&[own, &["--seed".into(), seed.to_string()], subject].concat())
        })
    }

    fn expectation_report(&self, slot: &Slot, subject_broken: bool) -> Option<ExpectationReport> {
        let (verdict, detail) = match (slot.reviewed(&self.facts), &self.facts.gap) {
            (Standing::Waived(_), _) => return None,
            (Standing::Pass(why) | Standing::Fail(why), _) if subject_broken => {
                (Verdict::Inconclusive, why)
            }
            (Standing::Pass(why), Some(gap)) => {
                (Verdict::Inconclusive, format!("{why}, but {gap}"))
            }
            (Standing::Pass(why), None) => (Verdict::Pass, why),
            (Standing::Fail(why), _) => (Verdict::Fail, why),
            (Standing::Unknown(why), _) => (Verdict::Inconclusive, why),
            (Standing::Open(what), _) => {
                (Verdict::Inconclusive, format!("undecided: it was waiting for {what}"))
            }
        };
        let evidence = slot.settled.as_ref().and_then(|(_, evidence)| evidence.clone());
        let evidence = evidence.filter(|_| verdict == Verdict::Fail || subject_broken);
        let hint = (verdict == Verdict::Fail)
            .then(|| super::hint::usual_fix(&slot.expectation, &detail, &self.facts).into());
        Some(ExpectationReport {
            name: slot.expectation.name().to_owned(),
            verdict,
            detail,
            evidence,
            hint,
        })
    }

    /// Why the run cannot pass, whatever its expectations say.
    fn doubt(&self) -> Option<String> {
        let facts = &self.facts;
        let idle = facts.rules().find(|(rule, state)| state.hits() == Some(0) && !rule.optional);
        let unfinished =
            facts.pending_rules().next().filter(|_| self.ended == Some(EndReason::Timeout));
        match self.ended {
            None => Some("the run has not ended".into()),
            Some(EndReason::Interrupted) => Some("the run was interrupted".into()),
            _ if facts.zero.is_none() => Some("time zero never came".into()),
            _ => (facts.failed_step.clone().or_else(|| facts.gap.clone()))
                .or_else(|| {
                    idle.map(|(rule, _)| {
                        format!("the rule `{}` hit nothing, so nothing was tested", rule.name)
                    })
                })
                .or_else(|| {
                    unfinished.map(|(rule, _)| {
                        format!("the rule `{}` had not ended when time ran out", rule.name)
                    })
                })
                .or_else(|| {
                    facts
                        .steps_over()
                        .is_none()
                        .then(|| format!("step {} never ran", facts.steps.len() + 1))
                }),
        }
    }

    fn broken_subject(&self) -> Option<String> {
        if self.facts.unfit.is_some() {
            return self.facts.unfit.clone();
        }
        let (_, exit) = self.facts.subject.exit?;
        if self.facts.zero.is_none() {
            return Some(format!("the subject {exit} before time zero, with no fault in place"));
        }
        let (control_exit, _) = self.control.as_ref()?;
        (*control_exit == Some(exit))
            .then(|| format!("the subject is broken by itself: it {exit} with no faults too"))
    }

    fn control_note(&self) -> Option<String> {
        Some(match self.control.as_ref()? {
            (None, _) => "Started again with no faults, the subject kept running.".into(),
            (Some(exit), words) => match words.last().filter(|_| !exit.is_success()) {
                Some(line) => format!(
                    "Started again with no faults, the subject {exit}. Its last words: {line}"
                ),
                None => format!("Started again with no faults, the subject {exit}."),
            },
        })
    }
}
