//! One program through its lives, with a scorecard that sees only its traffic.

use std::time::Duration;

use brownout_journal::{Call, Event, Exit};
use brownout_profiles::Expectation;

use crate::checks::{Common, ProgramName, Standing, State};
use crate::doubts::Doubt;
use crate::flows::{Moment, OpenFlows};
use crate::observations::{Clients, RunState};
use crate::outcome::{ExpectationOutcome, Verdict};
use crate::scorecard::{Score, Scorecard};

pub(super) struct JudgedProgram {
    pub name: ProgramName,
    pub card: Scorecard,
    pub was_hit: bool,
    pub has_exited: bool,
    is_managed: bool,
    /// On the journal's clock.
    started_micros: i64,
    predates_fault: bool,
    crashes: usize,
}

impl JudgedProgram {
    pub fn new(name: ProgramName, clients: Clients, run: &RunState) -> Self {
        Self {
            name,
            card: Scorecard::new(RunState::new(run.id, run.setup.clone(), run.armed), clients),
            was_hit: false,
            has_exited: false,
            is_managed: false,
            started_micros: 0,
            predates_fault: false,
            crashes: 0,
        }
    }

    pub fn tell(&mut self, moment: Moment<'_>, now: Duration) {
        self.card.advance(now);
        self.card.observe(moment);
    }

    pub fn take_traffic(&mut self, moment: Moment<'_>, call: &Call, run: &RunState) {
        if run.is_own_hit(moment.event) && !self.was_hit {
            self.was_hit = true;
            let micros = |time: Duration| time.as_micros() as i64;
            let settled = micros(run.now) - micros(run.tolerances().settled_in.0);
            let fault = micros(run.first_fault().unwrap_or_default());
            self.predates_fault = self.started_micros < fault.min(settled);
        }
        if !call.to_itself {
            self.tell(moment, run.now);
        }
    }

    pub fn start_life(&mut self, call: &Call, flows: &OpenFlows, run: &RunState) {
        let Some(program) = &call.program else { return };
        self.is_managed = program.is_managed;
        self.started_micros = program.started_micros;
        self.has_exited = false;
        self.card.seen.clients = Clients::behind(call);
        self.tell(
            Moment::of(&Event::SubjectStarted { run: run.id, output: false }, flows),
            run.now,
        );
    }

    pub fn end_life(&mut self, exit: Exit, is_failure: bool, flows: &OpenFlows, run: &RunState) {
        self.has_exited = true;
        // Before any fault has hit it, an exit is its own affair.
        if is_failure && self.was_hit {
            self.crashes += 1;
        } else {
            self.tell(Moment::of(&Event::SubjectStopping { run: run.id }, flows), run.now);
        }
        self.tell(Moment::of(&Event::SubjectExited { run: run.id, exit }, flows), run.now);
    }

    pub fn is_meant_to_stay(&self) -> bool {
        self.is_managed || self.predates_fault
    }

    /// Where it stands on one of its scores, unless that does not apply to it.
    pub fn standing(&self, score: &Score) -> Option<Standing> {
        let seen = &self.card.seen;
        let target = score.expectation.scope().target;
        let is_concerned = seen.run.rules().any(|(rule, state)| {
            state.first_hit.is_some() && target.is_none_or(|target| target == rule.target)
        });
        let standing = score.standing(seen);
        match (&score.expectation, standing.state) {
            (Expectation::Survives(_), State::Fail) if self.crashes > 1 => {
                let reason =
                    Common::CrashLoop { exits: self.crashes, first: standing.reason.into() };
                Some(Standing { reason: reason.into(), ..standing })
            }
            (Expectation::Survives(_), State::Pass) if self.has_exited => {
                Some(State::Pass.because(Common::ProgramFinished))
            }
            (Expectation::Survives(_), State::Unknown) if seen.subject.starts == 0 => None,
            (Expectation::Survives(_), _) => Some(standing),
            (Expectation::NoPanic(_), _) => None,
            _ if !is_concerned => None,
            (_, State::Open | State::Unknown) if self.card.scores.iter().any(Score::has_failed) => {
                None
            }
            (_, State::Fail) if self.has_exited && self.crashes == 0 => {
                Some(standing.doubted(State::Fail, || Some(Doubt::ProgramFinished)))
            }
            (Expectation::Recovers(_), _) => Some(standing),
            // It met nothing that this is about.
            (_, State::Unknown | State::Waived) => None,
            _ => Some(standing),
        }
    }

    /// The expectation that decides its verdict. There is none if none applies.
    pub fn decisive(&self) -> Option<ExpectationOutcome> {
        let standings = self.card.scores.iter().filter_map(|it| Some((it, self.standing(it)?)));
        // The first failure tells most, and the last pass.
        let (score, standing) = standings.reduce(|earlier, later| {
            let (before, after) = (earlier.1.state.verdict(), later.1.state.verdict());
            if after > before || before == Some(Verdict::Pass) { later } else { earlier }
        })?;
        Some(ExpectationOutcome { name: score.expectation.name().into(), standing, snapshot: None })
    }
}
