//! Judges one run.

mod pace;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Event, RunId, RunSetup, Weakness};
use brownout_profiles::{Expectation, Rule};
pub use pace::{Patience, Progress, Wait, longest_useful_run};

use crate::checks::{Phase, Property, Standing, State};
use crate::doubts::{self, Doubt};
use crate::flows::Moment;
use crate::observations::{Clients, Observations, RunState};
use crate::outcome::{ExpectationOutcome, JudgedOn, Outcome, Verdict};
use crate::programs::Programs;
use crate::scorecard::{Score, Scorecard};

pub struct Judge {
    whole: Scorecard,
    programs: Programs,
    /// Unlike the observation of that name, it is also set after the end.
    pub(crate) cleared: Option<Duration>,
}

impl Judge {
    pub(crate) fn new(run: RunId, setup: Arc<RunSetup>, now: Duration) -> Self {
        let whole = Scorecard::new(RunState::new(run, setup, now), Clients::All);
        Self { whole, programs: Programs::default(), cleared: None }
    }

    pub(crate) fn advance(&mut self, now: Duration) {
        if !self.has_ended() {
            self.whole.advance(now);
            self.programs.advance(now);
        }
    }

    pub(crate) fn observe(&mut self, moment: Moment<'_>, at: Duration) {
        if !self.observations().is_concerned_by(moment) {
            return;
        }
        if let Event::Cleared { .. } = moment.event {
            self.cleared = Some(at);
        }
        let tells_programs = self.observations().has_programs() && !self.has_ended();
        self.whole.observe(moment);
        if tells_programs {
            self.programs.observe(moment, &self.whole.seen.run);
            if self.has_ended() {
                self.programs.settle(&mut self.whole);
            }
        }
    }

    pub fn observations(&self) -> &Observations {
        &self.whole.seen
    }

    pub fn setup(&self) -> &RunSetup {
        &self.observations().run.setup
    }

    pub fn armed_at(&self) -> Duration {
        self.observations().run.armed
    }

    pub fn started_at(&self) -> Option<Duration> {
        self.observations().run.zero
    }

    pub fn is_cleared(&self) -> bool {
        self.cleared.is_some()
    }

    pub fn has_ended(&self) -> bool {
        self.observations().run.ended.is_some()
    }

    /// Each rule, whether it is active, and its hits.
    pub fn rules(&self) -> impl Iterator<Item = (&Rule, bool, Option<u64>)> {
        self.observations().run.rules().map(|(rule, state)| (rule, state.active, state.hits()))
    }

    /// How long the subject lived, if only a start with no faults can show whether they killed it.
    pub fn suspicious_death(&self) -> Option<Duration> {
        let seen = self.observations();
        let (at, _) = seen
            .subject
            .exit
            .filter(|(_, exit)| !exit.is_success() || doubts::never_began(seen))?;
        let is_suspicious = doubts::suits_a_second_start(seen) && doubts::broken(seen).is_none();
        is_suspicious.then(|| at.saturating_sub(seen.run.armed))
    }

    /// The verdict as things stand. Before the run has ended, it is never PASS.
    pub fn outcome(&self) -> Outcome {
        let (seen, scores) = (self.observations(), &self.whole.scores);
        let doubt = doubts::of_run(seen);
        let expectations: Vec<_> =
            scores.iter().map(|score| self.outcome_of(score, doubt.as_ref())).collect();
        let worst = expectations.iter().filter_map(|it| it.standing.state.verdict()).max();
        let verdict = match (worst, &doubt) {
            (Some(Verdict::Fail), _) => Verdict::Fail,
            (_, Some(_)) => Verdict::Inconclusive,
            (worst, None) => worst.unwrap_or(Verdict::Pass),
        };
        let does_nothing_anyway = seen.work.weakness.as_ref().is_some_and(Weakness::is_total);
        let shows_work = |it: &Score| match self.standing(it).state {
            State::Pass if matches!(it.expectation, Expectation::Reconciles(_)) => {
                !does_nothing_anyway
            }
            state => it.is(Property::ShowsWork) && state.is_decided(),
        };
        Outcome {
            verdict,
            doubt: doubt.filter(|_| verdict == Verdict::Inconclusive),
            judged_on: if scores.iter().any(shows_work) {
                JudgedOn::Work
            } else {
                JudgedOn::Traffic
            },
            expectations,
            programs: self.programs.outcomes(&seen.run),
        }
    }

    /// Where an expectation stands by itself.
    fn standing(&self, score: &Score) -> Standing {
        let seen = self.observations();
        if score.is_up_to_programs(seen) {
            return self.programs.standing(score, Phase::Running);
        }
        let mut standing = score.standing(seen);
        if let Expectation::Reconciles(options) = &score.expectation
            && standing.state == State::Fail
        {
            standing = standing.doubted(State::Fail, || doubts::of_ignored_work(seen, score.index));
            let cannot_be_tested =
                standing.doubt.as_deref().is_some_and(Doubt::finds_work_untestable);
            if cannot_be_tested && options.is_optional() {
                standing.state = State::Waived;
            }
        }
        standing
    }

    /// The same, in the light of the doubt about the whole run.
    fn outcome_of(&self, score: &Score, doubt: Option<&Doubt>) -> ExpectationOutcome {
        let settled = score.settled.as_ref();
        let is_broken = matches!(doubt, Some(Doubt::Broken(_)));
        let never_worked = matches!(doubt, Some(Doubt::Hindered(hindrance)) if hindrance.is_total);
        let lacks_input = matches!(doubt, Some(Doubt::WorkNotPlaced(_))) && self.setup().job;
        let may_be_clock = matches!(doubt, Some(Doubt::ClockUnconfirmed(_)));
        let is_excused = lacks_input
            || may_be_clock
            || (never_worked && settled.is_some_and(|it| it.by_absence));
        let compares_states = matches!(score.expectation, Expectation::EndState(_));
        let outdated = || doubts::of_different_state(self.observations());
        let standing = (self.standing(score))
            .doubted(State::Fail, || doubt.filter(|_| is_broken || is_excused).cloned())
            .doubted(State::Fail, || outdated().filter(|_| compares_states))
            .doubted(State::Pass, || doubt.filter(|_| is_broken).cloned())
            .doubted(State::Pass, || doubts::gap(self.observations()));
        let snapshot = settled.and_then(|settled| settled.snapshot.clone());
        ExpectationOutcome {
            name: score.expectation.name().into(),
            snapshot: snapshot.filter(|_| standing.state == State::Fail || is_broken),
            standing,
        }
    }
}
