//! Judges one run.

use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Egress, EndReason, Event, RunId, RunSetup, WorkStage};
use brownout_profiles::Expectation;
use brownout_profiles::expectations::DEFAULT_WITHIN;

use super::diagnose::Diagnoses;
use super::expect::{self, Check, Moment, Standing};
use super::facts::{Facts, Whose};
use super::hint::Hint;
use super::ledger::{Attempt, Ledger, Turn};
use super::timeline::Recorder;
use super::trail::Trail;
use super::unfit::Control;
use super::{Evidence, ExpectationReport, FaultReport, JudgedOn, RunReport, Verdict};

/// How long after a real outage a subject may still die of it, by a lost Lease for one.
const AFTERMATH: Duration = Duration::from_secs(15);

pub struct Judge {
    pub(super) facts: Facts,
    pub(super) slots: Vec<Slot>,
    pub(super) diagnoses: Diagnoses,
    pub(super) trail: Trail,
    recorder: Recorder,
    pub(super) ended: Option<EndReason>,
    /// Unlike the fact of that name, it is also set after the end.
    pub(super) cleared: Option<Duration>,
    pub(super) control: Option<Control>,
    egress: Vec<Egress>,
    /// When the last event that was reported late had happened.
    last_late: Duration,
}

pub(super) struct Slot {
    pub expectation: Expectation,
    pub check: Box<dyn Check>,
    /// A result that nothing can change any more.
    pub settled: Option<Settled>,
    /// Since when the expectation has not been open.
    pub quiet_since: Option<Duration>,
}

pub(super) struct Settled {
    pub standing: Standing,
    pub evidence: Option<Evidence>,
    pub hint: Option<Hint>,
    /// It rests on something not happening.
    by_absence: bool,
}

impl Slot {
    pub fn has_failed(&self) -> bool {
        matches!(self.settled, Some(Settled { standing: Standing::Fail(_), .. }))
    }

    pub fn standing(&self, facts: &Facts) -> Standing {
        self.settled
            .as_ref()
            .map_or_else(|| self.check.standing(facts), |settled| settled.standing.clone())
    }

    fn reviewed(&self, facts: &Facts) -> Standing {
        self.check.review(self.standing(facts), facts)
    }

    fn settle(&mut self, standing: Standing, by_absence: bool, facts: &Facts, trail: &Trail) {
        let has_failed = matches!(standing, Standing::Fail(_));
        let evidence =
            has_failed.then(|| self.check.evidence(facts).unwrap_or_else(|| trail.evidence(facts)));
        let hint = self.check.hint(facts).filter(|_| has_failed);
        self.settled = Some(Settled { standing, evidence, hint, by_absence });
        self.quiet_since = Some(facts.now);
    }

    fn settle_on_event(&mut self, standing: Standing, facts: &Facts, trail: &Trail) {
        let outage = || {
            let is_real = self.check.may_fail_of_outage() && !facts.faults_a_dependency();
            facts.outages.describe(facts.now, AFTERMATH).filter(|_| is_real)
        };
        self.settle(standing.doubted(outage), false, facts, trail);
    }

    /// Settles on a failure that rests on something not happening, if the evidence is whole.
    fn settle_on_absence(&mut self, standing: Standing, facts: &Facts, trail: &Trail) {
        let within = self.expectation.scope().within.unwrap_or(DEFAULT_WITHIN).0;
        // Even a short outage leaves a client in a long back-off.
        let outage =
            || facts.outages.describe(facts.now, within).filter(|_| self.check.needs_upstream());
        self.settle(standing.doubted(|| facts.gap.clone().or_else(outage)), true, facts, trail);
    }
}

impl Judge {
    pub(super) fn new(run: RunId, setup: Arc<RunSetup>, now: Duration) -> Self {
        Self::on(Facts::new(run, setup, now))
    }

    /// It has a slot for every expectation, so that their indexes agree. Those of the whole run are waived.
    pub(super) fn of_program(whole: &Facts, whose: Whose) -> Self {
        let mut facts = Facts::new(whole.run, whole.setup.clone(), whole.armed);
        facts.whose = whose;
        let mut judge = Self::on(facts);
        for slot in
            judge.slots.iter_mut().filter(|it| !expect::is_for_each_program(&it.expectation))
        {
            slot.settle(Standing::Waived(None), false, &judge.facts, &judge.trail);
        }
        judge
    }

    fn on(facts: Facts) -> Self {
        let slot = |(index, expectation)| Slot {
            check: expect::check_for(index, &expectation, &facts),
            expectation,
            settled: None,
            quiet_since: None,
        };
        let expectations = facts.setup.profile.expectations(facts.setup.job);
        let slots = expectations.into_iter().enumerate().map(slot).collect();
        Self {
            facts,
            slots,
            diagnoses: Diagnoses::default(),
            trail: Trail::default(),
            recorder: Recorder::default(),
            ended: None,
            cleared: None,
            control: None,
            egress: Vec::new(),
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
        self.facts.programs.advance(now);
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
                self.control = Some(Control { exit: *exit, last_words: last_words.clone() })
            }
            Event::Work { stage: WorkStage::Control { expectation, reacted }, .. } => {
                self.facts.work_controls.insert(*expectation, *reacted);
            }
            Event::Egress { what, .. } => self.egress.push(what.clone()),
            _ if self.ended.is_some() => {}
            Event::Ended { reason, .. } => {
                self.tell_programs(event, traffic, ledger);
                self.close(*reason)
            }
            Event::Late { happened_micros, what } => {
                self.observe_late(Duration::from_micros(*happened_micros), what, ledger)
            }
            _ => {
                self.facts.observe(event, traffic, ledger);
                self.tell_programs(event, traffic, ledger);
                self.trail.observe(event, traffic, &self.facts);
                self.recorder.observe(event, traffic, &self.facts);
                self.diagnoses.observe(event, traffic, &self.facts);
                let moment = Moment { event, traffic, ledger, diagnoses: &self.diagnoses };
                for slot in self.slots.iter_mut().filter(|slot| slot.settled.is_none()) {
                    if let Some(standing) = slot.check.observe(&moment, &self.facts) {
                        slot.settle_on_event(standing, &self.facts, &self.trail);
                    }
                }
                self.facts.subject.stopping &= !matches!(event, Event::SubjectStarted { .. });
            }
        }
    }

    fn tell_programs(&mut self, event: &Event, traffic: Option<&(Attempt, Turn)>, ledger: &Ledger) {
        if self.facts.has_programs() {
            let mut programs = std::mem::take(&mut self.facts.programs);
            programs.observe(event, traffic, ledger, &self.facts);
            self.facts.programs = programs;
        }
    }

    /// Judges the event as things stood then. Two callers may report the same, so repeats are passed over.
    fn observe_late(&mut self, at: Duration, event: &Event, ledger: &Ledger) {
        let now = self.facts.now;
        let at = at.max(self.facts.armed).min(now);
        let is_running = self.facts.subject.is_running();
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
            (Event::ProgramExited { .. }, _) => self.facts.has_programs(),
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

    /// Each `reconciles` whose work got no reaction, and that has had no control run.
    pub fn unanswered_work(&self) -> Vec<usize> {
        let is_unanswered = |(index, slot): &(usize, &Slot)| {
            matches!(slot.expectation, Expectation::Reconciles(_))
                && slot.has_failed()
                && !self.facts.work_controls.contains_key(index)
        };
        self.slots.iter().enumerate().filter(is_unanswered).map(|(index, _)| index).collect()
    }

    /// The verdict as things stand. Before the run has ended, it is never PASS.
    pub fn report(&self) -> RunReport {
        let facts = &self.facts;
        let broken = self.broken_subject();
        let hindrance = self.hindrance();
        let never_worked = hindrance.as_ref().is_some_and(|hindrance| hindrance.is_total);
        let expectations: Vec<_> = self
            .slots
            .iter()
            .filter_map(|slot| self.expectation_report(slot, broken.is_some(), never_worked))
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
        let hindered = hindrance.map(|hindrance| {
            let what = if never_worked { "never got to work" } else { "cannot do all of its work" };
            format!("the subject {what}: {}", hindrance.reason)
        });
        let (verdict, summary) = match (broken.clone(), worst(Verdict::Fail)) {
            (Some(broken), _) => (Verdict::Inconclusive, broken),
            (None, Some(failure)) => (Verdict::Fail, failure),
            (None, None) => {
                match hindered.or_else(|| self.doubt()).or_else(|| worst(Verdict::Inconclusive)) {
                    Some(doubt) => (Verdict::Inconclusive, doubt),
                    None => (Verdict::Pass, "every expectation held".into()),
                }
            }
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
        let mut notes = Egress::notes(&self.egress);
        notes.extend(self.diagnoses.notes(facts));
        notes.extend(self.control_note());
        notes.extend(self.slots.iter().filter_map(|slot| match slot.reviewed(facts) {
            Standing::Waived(note) => note,
            Standing::Pass(_) => slot.check.note(),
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
            programs: facts.programs.reports(),
            notes,
            egress: self.egress.clone(),
            subject_broken: broken.is_some(),
            panicked_in: self
                .diagnoses
                .first_crash()
                .and_then(|crash| crash.function())
                .map(Into::into),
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

    fn expectation_report(
        &self,
        slot: &Slot,
        subject_broken: bool,
        never_worked: bool,
    ) -> Option<ExpectationReport> {
        let settled = slot.settled.as_ref();
        let is_excused = never_worked && settled.is_some_and(|settled| settled.by_absence);
        let (verdict, mut detail) = match (slot.reviewed(&self.facts), &self.facts.gap) {
            (Standing::Waived(_), _) => return None,
            (Standing::Pass(why) | Standing::Fail(why), _) if subject_broken => {
                (Verdict::Inconclusive, why)
            }
            (Standing::Fail(why), _) if is_excused => (Verdict::Inconclusive, why),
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
        let evidence = settled.and_then(|settled| settled.evidence.clone());
        let mut evidence = evidence.filter(|_| verdict == Verdict::Fail || subject_broken);
        // A stack trace comes after the line that settles the verdict.
        if let Some(evidence) = &mut evidence
            && let Some(crash) = self.diagnoses.first_crash().filter(|_| slot.check.blames_crash())
        {
            detail = format!("{detail}: {}", crash.describe());
            evidence.last_words.retain(|line| !crash.describe().starts_with(line.as_str()));
            evidence.last_words.push(crash.describe());
        }
        let hint = settled.and_then(|settled| settled.hint).filter(|_| verdict == Verdict::Fail);
        let hint = hint.map(|hint| hint.text().into());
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
}
