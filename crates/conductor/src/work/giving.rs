//! A run with faults: gives the work that was rehearsed, and tells the judge how the cluster differs.

use std::convert::Infallible;
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::ApiError;
use brownout_journal::{Compared, Difference, Event, Task, Weakness, WorkStage};
use brownout_profiles::Profile;
use brownout_rules::ClockHold;
use serde_json::Value;
use tokio::time::Instant;

use super::effect::Progress;
use super::moves::{Copy, Move};
use super::rehearsal::one_of_each_kind;
use super::rest::{Hold, START_PATIENCE};
use super::script::{Lesson, Script, Shortfall};
use super::supplier::{Obstacle, Supplier};
use crate::run::ArmedRun;

/// A difference that lasts less long is only the subject at work.
const TELL_EVERY: Duration = Duration::from_millis(500);
/// A watch can lag or break unnoticed.
const LIST_EVERY: Duration = Duration::from_secs(5);
/// With no rehearsal, a subject that has added its finalizer gets this long to do more.
const AFTER_BOOKKEEPING: Duration = Duration::from_secs(5);
/// For an API server to get over a fault on its etcd.
const SERVER_PATIENCE: Duration = Duration::from_secs(60);

/// A successor can finish one object before a former leader has looked at it.
const COPIES_FOR_RIVALS: u32 = 8;

/// Controllers answer a change in real time, and a difference must be told before its deadline.
const STIR: Duration = Duration::from_millis(600);

/// The work of one run.
#[derive(Clone, Copy)]
pub(crate) struct Assignment<'a> {
    pub profile: &'a Profile,
    pub models: &'a [Value],
    /// With the index of each `reconciles`, if the profile has one that can be given work.
    pub lesson: Option<(&'a Lesson, &'a [usize])>,
}

pub(crate) struct Giving<'a, R> {
    supplier: Supplier<'a>,
    run: &'a R,
    assignment: Assignment<'a>,
    /// As far as the judge knows, the server refuses the user's work.
    is_obstructed: bool,
    /// The fast clock runs only in [`Giving::idle`].
    clock: Option<ClockHold>,
    /// When work was last given, or the cluster last changed.
    last_stir: Instant,
}

impl Assignment<'_> {
    /// Work that comes early would make calls that these could take for those that they are about.
    fn counts_calls(&self) -> bool {
        ["sees", "never", "retries"].into_iter().any(|kind| self.profile.expects(kind))
    }

    fn is_steered(&self) -> bool {
        !self.profile.stages.is_empty() || self.profile.steps.iter().any(|step| step.run.is_some())
    }
}

impl<'a, R: ArmedRun> Giving<'a, R> {
    /// Tells the judge what work there is, and what the rehearsals saw of it.
    pub async fn begin(
        supplier: Supplier<'a>,
        run: &'a R,
        assignment: Assignment<'a>,
    ) -> Result<Self, Error> {
        let clock = supplier.server.map(|server| server.engine().hold_clock());
        let mut giving = Self {
            supplier,
            run,
            assignment,
            is_obstructed: false,
            clock,
            last_stir: Instant::now(),
        };
        giving.tell_obstacle().await?;
        let Some((lesson, _)) = assignment.lesson else { return Ok(giving) };
        let (reacted, weakness) = match lesson {
            Lesson::Script(script) => (Some(true), script.weakness.clone()),
            Lesson::Ignores(_) => (Some(false), None),
            Lesson::Assumed => (None, Some(Weakness::NotCompared)),
        };
        if let Lesson::Script(Script { loops, .. }) = lesson
            && !loops.is_empty()
        {
            giving.tell(WorkStage::LoopsAnyway { kinds: loops.clone() }).await?;
        }
        if let Some(reacted) = reacted {
            giving.tell_each(|expectation| WorkStage::Control { expectation, reacted }).await?;
        }
        for stage in weakness
            .map(|weakness| WorkStage::Weak { weakness })
            .into_iter()
            .chain([WorkStage::Available])
        {
            giving.tell(stage).await?;
        }
        Ok(giving)
    }

    /// Until it is dropped. While work is undone, `shortfall` says how the cluster stands.
    pub async fn serve(mut self, shortfall: &mut Option<Shortfall>) -> Result<Infallible, Error> {
        match self.assignment.lesson {
            Some((Lesson::Script(script), _)) => self.follow(script, shortfall).await?,
            Some((Lesson::Ignores(reason), _)) => {
                self.await_due().await?;
                let reason = || reason.clone();
                self.tell_each(|expectation| WorkStage::Refused { expectation, reason: reason() })
                    .await?
            }
            Some((Lesson::Assumed, _)) => self.give_unrehearsed().await?,
            // A copy would spoil the states of stages.
            None if !self.assignment.profile.stages.is_empty() => {}
            None if self.assignment.profile.expects("stepsDown") => {
                self.tempt_former_leader().await?
            }
            None => {}
        }
        loop {
            self.idle(true).await?;
        }
    }

    async fn follow(
        &mut self,
        script: &Script,
        shortfall: &mut Option<Shortfall>,
    ) -> Result<(), Error> {
        let (mut step, mut compared) = self.give_early(script).await?;
        let mut what = "the work from before and during the faults".to_owned();
        let (mut is_afterwards, due_at) = (false, Instant::now());
        // With no fault to recover from, work is due before a slow starter has made its first call.
        while !self.supplier.observer.activity.has_called && due_at.elapsed() < START_PATIENCE {
            self.tick().await?;
        }
        self.await_absentees().await?;
        loop {
            if !self.start_clock(what).await? {
                return Ok(());
            }
            self.await_state(script, step, shortfall).await?;
            if is_afterwards && script.is_full(step) {
                break;
            }
            (step, is_afterwards) = (step + 1, true);
            what = self.give(&script.steps[step].moves).await?;
            compared.afterwards.extend(&script.steps[step].deeds);
        }
        compared.objects = self.supplier.objects_at_stake();
        self.tell_each(|expectation| WorkStage::Done { expectation, compared: compared.clone() })
            .await
    }

    /// Until the subject has recovered. Gives the last step that it has got.
    ///
    /// Each step waits until the one before is done, as in the rehearsal, and the first full one waits for a fault.
    async fn give_early(&mut self, script: &Script) -> Result<(usize, Compared), Error> {
        let (mut step, mut compared) = (0, Compared::default());
        let (mut is_right, mut hold) = (None, Hold::default());
        let mut may_skip = false;
        while !self.is_due().await? {
            if self.idle(may_skip).await? {
                is_right = None;
            }
            let is_done = *is_right
                .get_or_insert_with(|| self.differences(script, step).is_empty())
                && self.supplier.is_all_given();
            let has_held = hold.has_lasted(is_done);
            let has_met_fault = self.supplier.observer.activity.has_met_fault();
            if has_met_fault && !is_done {
                compared.in_flight.extend(&script.steps[step].deeds);
            }
            let may_go_on = !self.assignment.counts_calls()
                && step + 2 < script.steps.len()
                && (has_met_fault || !script.is_full(step + 1));
            may_skip = if is_done { !may_go_on } else { self.last_stir.elapsed() > STIR };
            if may_go_on && has_held {
                (step, is_right, hold) = (step + 1, None, Hold::default());
                self.give_at_once(&script.steps[step].moves).await?;
                compared
                    .in_flight
                    .extend(script.steps[step].deeds.iter().filter(|_| has_met_fault));
            }
        }
        Ok((step, compared))
    }

    /// The subject's time runs once the server has the work, or at once if the subject must admit it.
    /// Returns whether the server has taken it in time.
    async fn start_clock(&mut self, what: String) -> Result<bool, Error> {
        let deadline = Instant::now() + SERVER_PATIENCE;
        while let Some(obstacle) = &self.supplier.obstacle {
            let is_final = matches!(obstacle, Obstacle::Refusal { error, .. } if !error.is_passing() && !matches!(error, ApiError::UnknownKind { .. }));
            if self.supplier.has_webhooks {
                break;
            }
            if is_final || Instant::now() > deadline {
                let reason = obstacle.reason();
                self.tell_each(|expectation| WorkStage::Abandoned {
                    expectation,
                    reason: reason.clone(),
                })
                .await?;
                return Ok(false);
            }
            self.tick().await?;
        }
        self.tell_each(|expectation| WorkStage::Given {
            expectation,
            what: what.clone(),
            name: None,
        })
        .await?;
        Ok(true)
    }

    async fn await_state(
        &mut self,
        script: &Script,
        step: usize,
        shortfall: &mut Option<Shortfall>,
    ) -> Result<(), Error> {
        let (mut told, mut told_at, mut listed_at) = (Vec::new(), Instant::now(), Instant::now());
        let (mut differences, mut hold) = (self.differences(script, step), Hold::default());
        loop {
            if hold.has_lasted(differences.is_empty() && self.supplier.is_all_given()) {
                *shortfall = None;
                return Ok(());
            }
            let mirror = &self.supplier.observer.mirror;
            // A value that keeps changing is told once, so that the journal stays small.
            let places = |all: &[Difference]| {
                Vec::from_iter(all.iter().map(brownout_end_state::Place::from))
            };
            if told_at.elapsed() >= TELL_EVERY && places(&differences) != told {
                let (snapshot, is_steered) =
                    (mirror.snapshot().clone(), self.assignment.is_steered());
                *shortfall =
                    Some(Shortfall { step, snapshot, strays: self.strays(script), is_steered });
                (told, told_at) = (places(&differences), Instant::now());
                let shown = Vec::from_iter(differences.iter().map(|it| mirror.scope().shown(it)));
                self.tell_each(|expectation| WorkStage::Differs {
                    expectation,
                    differences: shown.clone(),
                })
                .await?;
            }
            let is_stale = listed_at.elapsed() >= LIST_EVERY;
            if is_stale {
                // A server that is unwell by itself is for the judge to weigh.
                let _ = self.supplier.observer.mirror.refresh().await;
                listed_at = Instant::now();
            }
            let may_skip = !differences.is_empty() && self.last_stir.elapsed() > STIR;
            if self.idle(may_skip).await? || is_stale {
                differences = self.differences(script, step);
            }
        }
    }

    fn differences(&self, script: &Script, step: usize) -> Vec<Difference> {
        let snapshot = self.supplier.observer.mirror.snapshot();
        let in_state = script.differences(step, snapshot, self.assignment.is_steered());
        [self.strays(script), in_state].concat()
    }

    fn strays(&self, script: &Script) -> Vec<Difference> {
        let counts = |it: &Difference| !self.assignment.is_steered() && script.counts(it);
        self.supplier.observer.stray_deletions().filter(counts).collect()
    }

    /// With nothing to compare, real work on the last copy has to do.
    async fn give_unrehearsed(&mut self) -> Result<(), Error> {
        self.await_due().await?;
        let Some(model) = self.assignment.models.last() else { return Ok(()) };
        let copy_of = |number| Move::Create(Copy::of(model, number, &Default::default()));
        if self.assignment.profile.expects("stepsDown") {
            self.give_at_once(&Vec::from_iter((1..COPIES_FOR_RIVALS).map(copy_of))).await?;
        }
        let copy = copy_of(0);
        let what = self.give(std::slice::from_ref(&copy)).await?;
        if !self.start_clock(what).await? {
            return Ok(());
        }
        let mut noted_at = None;
        loop {
            self.tick().await?;
            self.supplier.follow_written().await?;
            match self.supplier.progress_of(&copy).await {
                Ok(Progress::Done) => break,
                Ok(Progress::Noted)
                    if noted_at.get_or_insert_with(Instant::now).elapsed() > AFTER_BOOKKEEPING =>
                {
                    self.tell(WorkStage::Weak { weakness: Weakness::OnlyBookkeeping }).await?;
                    break;
                }
                _ => {}
            }
        }
        let call = &self.supplier.observer.activity.latest_write;
        self.tell_each(|expectation| WorkStage::ActedOn { expectation, call: call.clone() }).await
    }

    /// One that has nothing to do would pass `stepsDown` without stepping down.
    async fn tempt_former_leader(&mut self) -> Result<(), Error> {
        while !self.supplier.observer.activity.has_lost_lease() {
            self.tick().await?;
        }
        let models = one_of_each_kind(self.assignment.models);
        let copies = models
            .iter()
            .zip(0..)
            .map(|(model, number)| Copy::of(model, number, &Default::default()));
        let copies = Vec::from_iter(copies.map(Move::Create));
        if !copies.is_empty() {
            self.give_at_once(&copies).await?;
        }
        Ok(())
    }

    async fn give_at_once(&mut self, moves: &[Move]) -> Result<(), Error> {
        let what = self.give(moves).await?;
        self.tell(WorkStage::GivenEarly { what, objects: moves.len() }).await
    }

    /// Says what they are.
    async fn give(&mut self, moves: &[Move]) -> Result<String, Error> {
        self.supplier.give(moves).await?;
        self.last_stir = Instant::now();
        let scope = self.supplier.observer.mirror.scope();
        Ok(Vec::from_iter(moves.iter().map(|it| it.describe(scope))).join("; "))
    }

    async fn is_due(&self) -> Result<bool, Error> {
        let due = self.run.due().await?.unwrap_or_default().tasks;
        Ok(due.iter().any(|task| matches!(task, Task::Reconciles(_))))
    }

    async fn await_due(&mut self) -> Result<(), Error> {
        while !self.is_due().await? {
            self.idle(true).await?;
        }
        self.await_absentees().await
    }

    async fn await_absentees(&mut self) -> Result<(), Error> {
        let needs_all = self.assignment.profile.expects("stepsDown");
        while needs_all && self.supplier.observer.activity.absentees.are_awaited() {
            self.tick().await?;
        }
        Ok(())
    }

    /// A tick in which the subject's idle time may be skipped.
    async fn idle(&mut self, may_skip: bool) -> Result<bool, Error> {
        let server = self.supplier.server;
        self.clock.take_if(|_| may_skip && self.supplier.is_all_given());
        let has_changed = self.tick().await;
        self.clock = server.map(|server| server.engine().hold_clock());
        has_changed
    }

    async fn tick(&mut self) -> Result<bool, Error> {
        let has_changed = self.supplier.tick().await?;
        if has_changed {
            self.last_stir = Instant::now();
        }
        self.tell_obstacle().await.map(|()| has_changed)
    }

    async fn tell_obstacle(&mut self) -> Result<(), Error> {
        let obstacle = self.supplier.refusal_of_users_work();
        if obstacle.is_some() == self.is_obstructed {
            return Ok(());
        }
        self.is_obstructed = obstacle.is_some();
        self.tell(WorkStage::Placing { obstacle }).await
    }

    async fn tell_each(&self, stage: impl Fn(usize) -> WorkStage) -> Result<(), Error> {
        for expectation in self.assignment.lesson.map_or(&[][..], |(_, indexes)| indexes) {
            self.tell(stage(*expectation)).await?;
        }
        Ok(())
    }

    async fn tell(&self, stage: WorkStage) -> Result<(), Error> {
        self.run.record(Event::Work { run: self.run.id(), stage }).await
    }
}
