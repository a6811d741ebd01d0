//! Leads runs of one subject: a rehearsal where there is work, and then each profile.

use crate::commands::Commands;
use crate::fast_clock::needs_real_time;
use crate::learning::Learned;
use crate::run::{ArmedRun, Due};
use crate::sentinel::Sentinel;
use crate::signals::Signals;
use crate::stages::StageRunner;
use crate::starvation::while_watching_load;
use crate::subject::{Ending, Plan, Purpose, Stop, Subject, Trial};
use crate::updates::{Update, Updates};
use crate::work::{Assignment, Giving, Rehearsal, Rehearsed, Shortfall, Supplier, Wanted, Work};
use brownout_base::Error;
use brownout_cluster::Rendering;
use brownout_end_state::IgnoredPath;
use brownout_journal::ClockUse;
use brownout_journal::{EndReason, Event, Exit, Task};
use brownout_profiles::Profile;
use brownout_project::profiles::Found;
use brownout_report::{Report, RunReport};
use brownout_verdict::{Verdict, longest_useful_run};
use futures_util::future::{LocalBoxFuture, OptionFuture};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// A run is repeated at most so often for a difference that clean runs turn out to have too.
const MOST_REPEATS: usize = 2;

#[derive(Clone, Default)]
pub struct Options {
    pub work: Work,
    /// Of the manifests that stages apply.
    pub rendering: Rendering,
    /// Places that `reconciles` does not compare.
    pub ignored: Vec<IgnoredPath>,
    /// The subject is one-shot, and so gets no new work.
    pub job: bool,
    /// The subject never runs without faults, so what it reacts to is assumed.
    pub no_control: bool,
    /// The subject is rehearsed even with no work, since much can keep it from starting.
    pub always_rehearses: bool,
    pub stop: CancellationToken,
    pub updates: Updates,
}

pub struct Conductor<S> {
    pub subject: S,
    pub options: Options,
    pub learned: Learned,
}

/// What came of one run. An error loses no verdict that came before it.
#[derive(Default)]
pub struct Outcome {
    /// There is none if the run was stopped before it began.
    pub report: Option<RunReport>,
    pub error: Option<Error>,
    /// So much else ran meanwhile that a sound subject could have missed a deadline.
    pub was_starved: bool,
}

pub struct SuiteOutcome {
    pub report: Report,
    pub error: Option<Error>,
}

/// What is done about the work in one run.
pub(crate) enum WorkPlan<'a> {
    /// Work that stays undone is left here.
    Give(Assignment<'a>, &'a mut Option<Shortfall>),
    /// The run ends with the rehearsal, whose result is left here.
    Rehearse(Rehearsal<'a>, &'a mut Option<Rehearsed>),
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self { error: Some(error), ..Self::default() }
    }
}

impl<S: Subject> Conductor<S> {
    pub fn new(subject: S, options: Options) -> Self {
        Self { subject, options, learned: Learned::default() }
    }

    /// Stops early at an error, at a request to stop, and when the subject is broken by itself.
    pub async fn run_in_turn(
        &mut self,
        profiles: &[Found],
        timeout: Option<Duration>,
    ) -> SuiteOutcome {
        let mut runs = Vec::new();
        let mut error = None;
        for (runs_after, found) in (0..profiles.len()).rev().zip(profiles) {
            let plan = Plan {
                found: found.clone(),
                purpose: Purpose::Listed { runs_after },
                timeout,
                is_fast: false,
                is_renamed: false,
            };
            let outcome = Box::pin(self.run(&plan)).await;
            let is_last = outcome.report.as_ref().is_none_or(|report| report.subject_broken);
            runs.extend(
                outcome.report.inspect(|it| self.options.updates.send(Update::Verdict(it))),
            );
            error = outcome.error;
            if is_last || error.is_some() {
                break;
            }
        }
        SuiteOutcome { report: Report::new(runs).of_planned(profiles.len()), error }
    }

    pub async fn run(&mut self, plan: &Plan) -> Outcome {
        let stretched = match Box::pin(self.stretched_to_lease(plan)).await {
            Ok(stretched) => stretched,
            Err(error) => return error.into(),
        };
        let plan = stretched.as_ref().unwrap_or(plan);
        let is_listed = matches!(plan.purpose, Purpose::Listed { .. });
        match is_listed && self.subject.has_fast_clock_for(plan.found.loaded.profile()) {
            true => Box::pin(self.run_fast(plan)).await,
            false => Box::pin(self.run_as_planned(plan)).await,
        }
    }

    pub(crate) async fn run_as_planned(&mut self, plan: &Plan) -> Outcome {
        let wanted = self.wanted_by(&plan.found);
        let mut repeats = 0;
        loop {
            let mut shortfall = None;
            let outcome =
                self.run_once(plan, &wanted, &mut shortfall).await.unwrap_or_else(Outcome::from);
            let has_failed = outcome.error.is_none()
                && outcome.report.as_ref().is_some_and(|it| {
                    fails_only_on_work(it, plan, &wanted) && !needs_real_time(it)
                })
                && plan.purpose != Purpose::Rehearsal;
            let Some(shortfall) = shortfall.filter(|_| has_failed && repeats < MOST_REPEATS) else {
                return outcome;
            };
            let is_renamed = self.subject.has_replicas_for(plan.found.loaded.profile());
            match self.is_excused(&wanted, &shortfall, is_renamed).await {
                Ok(true) => self.subject.retract_last_failure(&wanted.expectations),
                Ok(false) => return outcome,
                Err(error) => return Outcome { error: Some(error), ..outcome },
            }
            self.options
                .updates
                .note("runs with no faults differ there too, so the profile runs again");
            self.subject.amend_last(ClockUse::Superseded);
            repeats += 1;
        }
    }

    async fn run_once(
        &mut self,
        plan: &Plan,
        wanted: &Wanted,
        shortfall: &mut Option<Shortfall>,
    ) -> Result<Outcome, Error> {
        let lesson = self.lesson_for(wanted).await?;
        if let Some(reason) = &self.learned.unfit {
            let report = Some(self.subject.declare_unfit(plan, reason)?);
            return Ok(Outcome { report, ..Outcome::default() });
        }
        let origins = if lesson.is_some() { &wanted.origins[..] } else { &[None] };
        let assignment = Assignment {
            profile: plan.found.loaded.profile(),
            models: &self.options.work.models(origins),
            lesson: lesson.as_ref().map(|lesson| (lesson, &wanted.expectations[..])),
        };
        let run =
            conduct(&mut self.subject, &self.options, plan, WorkPlan::Give(assignment, shortfall));
        let (outcome, was_starved) = while_watching_load(Box::pin(run)).await;
        Ok(Outcome { was_starved, ..outcome })
    }
}

fn fails_only_on_work(report: &RunReport, plan: &Plan, wanted: &Wanted) -> bool {
    let all = plan.found.loaded.profile().expectations(false);
    let is_on_work =
        |name: &str| wanted.expectations.iter().any(|index| all[*index].name() == name);
    let mut failed = report.expectations.iter().filter(|it| it.verdict == Verdict::Fail);
    report.verdict == Verdict::Fail && failed.all(|it| is_on_work(&it.name))
}

pub(crate) async fn conduct(
    subject: &mut impl Subject,
    options: &Options,
    plan: &Plan,
    work: WorkPlan<'_>,
) -> Outcome {
    let trial = match subject.prepare(plan).await {
        Ok(Some(trial)) => trial,
        Ok(None) => return Outcome::default(),
        Err(error) => return error.into(),
    };
    let mut run = None;
    let played = options
        .stop
        .run_until_cancelled(Box::pin(play(&trial, &mut run, options, plan, work)))
        .await;
    let played = played.unwrap_or(Ok(Ending::Ended(EndReason::Interrupted)));
    let (report, removed) = trial.end(run, *played.as_ref().unwrap_or(&Ending::Aborted)).await;
    // What is left in the user's cluster matters most.
    if let (Err(first), Err(_)) = (&played, &removed) {
        options.updates.send(Update::Failure(first));
    }
    Outcome {
        report: report.filter(|_| played.is_ok()),
        error: removed.and(played).err(),
        was_starved: false,
    }
}

/// Leaves the run in `armed`, so that it can be ended although this was cancelled.
async fn play<T: Trial>(
    trial: &T,
    armed: &mut Option<T::Run>,
    options: &Options,
    plan: &Plan,
    work: WorkPlan<'_>,
) -> Result<Ending, Error> {
    let (ground, profile) = (trial.ground(), plan.found.loaded.profile());
    let signals = Signals::default();
    let stages =
        StageRunner::new(profile, &options.work.to_create, &options.rendering, ground, &signals)
            .await?;
    let mut supplier =
        Supplier::new(ground, &options.work.to_create, profile, &options.updates, &signals);
    if let Some(supplier) = &mut supplier {
        let assignment =
            if let WorkPlan::Give(assignment, _) = &work { Some(assignment) } else { None };
        supplier.prepare(assignment.and_then(|it| Some(it.lesson?.0))).await?;
    }

    let models = options.work.models(&[None]);
    let sentinel = Sentinel::post(ground.ledger.as_ref(), profile, &models).await;
    let run = &*armed.insert(trial.arm().await?);
    let stages = stages.map(|stages| stages.begin(run.id()));
    let supplying: LocalBoxFuture<'_, Result<Ending, Error>> = match (supplier, work) {
        (Some(supplier), WorkPlan::Give(assignment, shortfall)) => {
            let giving = Giving::begin(supplier, run, assignment).await?;
            Box::pin(async { match giving.serve(shortfall).await? {} })
        }
        (Some(mut supplier), WorkPlan::Rehearse(rehearsal, result)) => Box::pin(async move {
            let rehearsed = result.insert(supplier.rehearse(rehearsal).await?);
            Ok(Ending::Rehearsed { is_fit: matches!(rehearsed, Rehearsed::Fit(_)) })
        }),
        (None, _) => Box::pin(std::future::pending()),
    };
    let leading = async {
        let mut commands =
            Commands::new(profile, ground.environment.clone(), options.updates.clone());
        trial.start(run, None).await?;
        commands
            .attend_and(run, async |due| restart_if_due(trial, run, profile, due, &signals).await)
            .await
    };
    let timeout = plan.timeout.unwrap_or_else(|| longest_useful_run(profile));
    let time_is_up = async {
        match &ground.server {
            Some(server) => drop(server.engine().sleep(timeout).await),
            None => tokio::time::sleep(timeout).await,
        }
    };
    tokio::select! {
        led = leading => led.map(|()| Ending::Ended(EndReason::Finished)),
        () = time_is_up => Ok(Ending::Ended(EndReason::Timeout)),
        Err(error) = sentinel.report(run) => Err(error),
        supplied = supplying => supplied,
        Some(never) = OptionFuture::from(stages) => match never {},
        error = trial.watch(run) => Err(error),
    }
}

/// For the judge, a stage, or a step that is no shell command.
async fn restart_if_due<T: Trial>(
    trial: &T,
    run: &T::Run,
    profile: &Profile,
    due: &Due,
    signals: &Signals,
) -> Result<(), Error> {
    if due.restart {
        trial.start(run, None).await?;
    }
    if signals.wants_crash.take() {
        trial.start(run, Some(Stop::Crash)).await?;
    }
    for &task in &due.tasks {
        let Task::Step(index) = task else { continue };
        let Some(step) = profile.steps.get(index).filter(|step| step.run.is_none()) else {
            continue;
        };
        if !trial.disturb(run, step).await? {
            continue;
        }
        run.record(Event::Command {
            run: run.id(),
            task,
            exit: Exit::SUCCESS,
            output: String::new(),
        })
        .await?;
    }
    Ok(())
}
