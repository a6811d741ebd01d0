//! Takes records to the observations and the checks, and keeps each result once it is final.

use std::time::Duration;

use brownout_journal::Event;
use brownout_profiles::Expectation;

use crate::checks::{Check, Phase, Property, Standing, State, check_for};
use crate::doubts;
use crate::flows::Moment;
use crate::observations::{Clients, Observations, RunState, Snapshot};

/// How a whole run fares, or one program in it.
pub(crate) struct Scorecard {
    pub seen: Observations,
    pub scores: Vec<Score>,
    /// When the last event that was reported late had happened.
    last_late: Duration,
}

/// How one expectation fares.
pub(crate) struct Score {
    /// In the profile.
    pub index: usize,
    pub expectation: Expectation,
    pub check: Box<dyn Check>,
    properties: &'static [Property],
    /// The run is under capture, and each program's own scorecard has this expectation.
    pub is_delegated: bool,
    pub settled: Option<Settled>,
    /// Since when it has not been open.
    pub quiet_since: Option<Duration>,
}

/// A result that no later record can change.
pub(crate) struct Settled {
    pub standing: Standing,
    /// For a failure.
    pub snapshot: Option<Snapshot>,
    /// It rests on something not happening.
    pub by_absence: bool,
}

impl Score {
    pub fn is(&self, property: Property) -> bool {
        self.properties.contains(&property)
    }

    fn is_per_program(&self) -> bool {
        self.is(Property::PerProgram) && self.expectation.scope().matcher.is_none()
    }

    /// Whether only the programs' scorecards can say where it stands.
    pub fn is_up_to_programs(&self, seen: &Observations) -> bool {
        self.is_delegated
            && self.settled.is_none()
            && !(self.is(Property::AboutLife) && seen.subject.starts > 0)
    }

    pub fn has_failed(&self) -> bool {
        self.settled.as_ref().is_some_and(|settled| settled.standing.state == State::Fail)
    }

    pub fn standing(&self, seen: &Observations) -> Standing {
        let settled = self.settled.as_ref().map(|settled| settled.standing.clone());
        settled.unwrap_or_else(|| self.check.standing(seen, Phase::Running))
    }

    pub fn settle(&mut self, standing: Standing, by_absence: bool, seen: &Observations) {
        let snapshot = (standing.state == State::Fail).then(|| seen.trail.snapshot(&seen.run));
        self.settled = Some(Settled { standing, snapshot, by_absence });
        self.quiet_since = Some(seen.run.now);
    }

    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) {
        let Some(standing) = self.check.observe(moment, seen) else { return };
        let is_excusable = self.is(Property::ExcusedByOutage) && !seen.run.faults_a_dependency;
        let lately = seen.run.tolerances().outage_aftermath.0;
        let outage = || doubts::outage(seen, lately).filter(|_| is_excusable);
        self.settle(standing.doubted(State::Fail, outage), false, seen);
    }

    /// A failure for something that has not happened needs whole evidence.
    fn run_out(&mut self, phase: Phase, seen: &Observations) {
        // Even a short outage leaves a client in a long back-off.
        let lately = self.expectation.scope().within.unwrap_or(seen.run.tolerances().within).0;
        let outage = || doubts::outage(seen, lately).filter(|_| !self.is(Property::NeedsNoServer));
        let doubt = || doubts::gap(seen).or_else(outage);
        self.settle(self.check.standing(seen, phase).doubted(State::Fail, doubt), true, seen);
    }
}

impl Scorecard {
    pub fn new(run: RunState, clients: Clients) -> Self {
        let seen = Observations::new(run, clients);
        let setup = &seen.run.setup;
        let mut scores = Vec::new();
        for (index, expectation) in setup.profile.expectations(setup.job).into_iter().enumerate() {
            let (check, properties) = check_for(index, &expectation, &setup.tolerances);
            let mut score = Score {
                index,
                expectation,
                check,
                properties,
                is_delegated: false,
                settled: None,
                quiet_since: None,
            };
            score.is_delegated = seen.has_programs() && score.is_per_program();
            scores.extend((clients == Clients::All || score.is_per_program()).then_some(score));
        }
        Self { seen, scores, last_late: Duration::ZERO }
    }

    /// Deadlines fall at their own time and in order, however the passing of time is sliced.
    pub fn advance(&mut self, now: Duration) {
        let Self { seen, scores, .. } = self;
        while seen.run.ended.is_none() {
            let open = scores.iter_mut().filter(|it| it.settled.is_none() && !it.is_delegated);
            let due =
                open.filter_map(|it| Some((it.check.deadline(seen).filter(|at| *at < now)?, it)));
            let Some((deadline, score)) = due.min_by_key(|(deadline, _)| *deadline) else {
                seen.run.now = seen.run.now.max(now);
                return;
            };
            seen.run.now = seen.run.now.max(deadline);
            score.run_out(Phase::Overdue, seen);
        }
    }

    /// Takes a record that concerns the run.
    pub fn observe(&mut self, moment: Moment<'_>) {
        let seen = &mut self.seen;
        if seen.observe_postscript(moment.event) || seen.run.ended.is_some() {
            return;
        }
        let open = self.scores.iter_mut().filter(|score| score.settled.is_none());
        match moment.event {
            Event::Ended { reason, .. } => {
                seen.run.ended = Some(*reason);
                let own = open.filter(|score| !score.is_up_to_programs(seen));
                own.for_each(|score| score.run_out(Phase::Ended, seen));
            }
            Event::Late { happened_micros, what } => {
                let at = Duration::from_micros(*happened_micros);
                self.observe_late(at, Moment::of(what, moment.flows));
            }
            event => {
                seen.observe(moment);
                let own = open.filter(|score| !score.is_delegated || score.is(Property::AboutLife));
                own.for_each(|score| score.observe(moment, seen));
                // Only now, so that the checks could tell that this start was asked for.
                seen.subject.stopping &= !matches!(event, Event::SubjectStarted { .. });
            }
        }
    }

    /// Judges the event as things stood then. Two callers may report the same, so repeats are passed over.
    fn observe_late(&mut self, at: Duration, moment: Moment<'_>) {
        let now = self.seen.run.now;
        let at = at.max(self.seen.run.armed).min(now);
        let is_running = self.seen.subject.is_running();
        let is_news = match moment.event {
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
            let active = self.seen.run.turn_back(at);
            self.observe(moment);
            self.seen.run.turn_forward(now, active);
        }
    }
}
