//! Leads runs of one subject: a rehearsal where there is work, and then each profile.

use std::collections::BTreeMap;
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::Rendering;
use brownout_journal::{EndReason, Event, Exit, Task, WorkStage};
use brownout_profiles::Profile;
use brownout_project::profiles::{self, Found, Source};
use brownout_report::{Report, RunReport};
use brownout_verdict::longest_useful_run;
use futures_util::future::OptionFuture;
use tokio_util::sync::CancellationToken;

use crate::commands::Commands;
use crate::run::{ArmedRun, Due};
use crate::signals::Signals;
use crate::stages::StageRunner;
use crate::starvation::while_watching_load;
use crate::subject::{Ending, Plan, Purpose, Stop, Subject, Trial};
use crate::updates::{Update, Updates};
use crate::work::{Habits, Origin, Rehearsal, Rehearsed, Supplier, Wanted, Work, wanted_by};

/// It lasts until the rehearsal is over or the subject is gone.
const REHEARSAL: &str = "{version: 1, name: rehearsal, settle: 1h, expect: [survives]}";

#[derive(Clone, Default)]
pub struct Options {
    pub work: Work,
    /// Of the manifests that stages apply.
    pub rendering: Rendering,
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
    learned: Learned,
}

/// What rehearsals have shown.
#[derive(Clone, Default)]
struct Learned {
    /// By the work that was given, and how long its reaction was awaited.
    habits: BTreeMap<(Origin, Duration), Habits>,
    has_rehearsed: bool,
    /// Why the subject cannot work at all.
    unfit: Option<String>,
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
enum WorkPlan<'a> {
    /// With the habits for each `reconciles` that can be given work.
    Give(&'a [(usize, Habits)]),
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

    /// Spares it the rehearsals that another has made of the same subject.
    pub fn learn_from(&mut self, other: &Self) {
        self.learned.clone_from(&other.learned);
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
            let plan =
                Plan { found: found.clone(), purpose: Purpose::Listed { runs_after }, timeout };
            let outcome = self.run(&plan).await;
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
        let habits = match self.rehearse_for(plan.found.loaded.profile()).await {
            Ok(habits) => habits,
            Err(error) => return error.into(),
        };
        if let Some(reason) = &self.learned.unfit {
            let report = self.subject.declare_unfit(plan, reason);
            return report.map_or_else(Outcome::from, |it| Outcome {
                report: Some(it),
                ..Outcome::default()
            });
        }
        let run = conduct(&mut self.subject, &self.options, plan, WorkPlan::Give(&habits));
        let (outcome, was_starved) = while_watching_load(run).await;
        Outcome { was_starved, ..outcome }
    }

    /// Makes all the rehearsals that these profiles need. Returns whether the subject can work.
    pub async fn rehearse_all(&mut self, profiles: &[Found]) -> Result<bool, Error> {
        for found in profiles {
            self.rehearse_for(found.loaded.profile()).await?;
        }
        Ok(self.learned.unfit.is_none())
    }

    /// Gives the habits for each `reconciles` of a profile.
    async fn rehearse_for(&mut self, profile: &Profile) -> Result<Vec<(usize, Habits)>, Error> {
        let Options { work, job, no_control, always_rehearses, .. } = &self.options;
        let mut wanted = wanted_by(profile, *job);
        wanted.retain(|wanted| !work.models(&wanted.origin).is_empty());
        if *no_control {
            let assumed = |it: Wanted| (it.expectation, Habits::assumed(work.models(&it.origin)));
            return Ok(wanted.into_iter().map(assumed).collect());
        }
        if wanted.is_empty() && *always_rehearses && !self.learned.has_rehearsed {
            self.rehearse(None, Duration::ZERO).await?;
        }
        let mut all = Vec::new();
        for Wanted { expectation, origin, patience } in wanted {
            let known = self.learned.habits.iter().find(|((rehearsed, waited), habits)| {
                *rehearsed == origin && (*waited >= patience || matches!(habits, Habits::Reacts(_)))
            });
            let habits = match known {
                _ if self.learned.unfit.is_some() => break,
                Some((_, habits)) => habits.clone(),
                None => self.rehearse(Some(&origin), patience).await?,
            };
            self.learned.habits.insert((origin, patience), habits.clone());
            all.push((expectation, habits));
        }
        Ok(all)
    }

    /// A run with no faults: whether the subject can work, and what new work it acts on.
    async fn rehearse(
        &mut self,
        origin: Option<&Origin>,
        patience: Duration,
    ) -> Result<Habits, Error> {
        let Self { subject, options, learned } = self;
        let source = Source { name: "rehearsal".into(), text: REHEARSAL.into() };
        let found = profiles::load_sources(&[source], &BTreeMap::new())?.remove(0);
        let plan = Plan { found, purpose: Purpose::Rehearsal, timeout: None };
        let models = origin.map_or(&[][..], |origin| options.work.models(origin));
        let mut rehearsed = None;
        let work = WorkPlan::Rehearse(Rehearsal { models, patience }, &mut rehearsed);
        let Outcome { report, error, .. } = conduct(subject, options, &plan, work).await;
        error.map_or(Ok(()), Err)?;
        learned.has_rehearsed = true;
        learned.unfit = report.filter(|report| report.subject_broken).map(|report| report.summary);
        match rehearsed {
            Some(Rehearsed::Fit(habits)) => return Ok(habits),
            Some(Rehearsed::Unfit(reason)) => _ = learned.unfit.get_or_insert(reason),
            None => {}
        }
        Ok(Habits::Ignores("with no faults, it ended before it had acted on any".into()))
    }
}

async fn conduct(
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
    if plan.purpose == Purpose::Rehearsal {
        options.updates.note("trying the subject with no faults first");
    }
    let mut run = None;
    let played =
        options.stop.run_until_cancelled(play(&trial, &mut run, options, plan, work)).await;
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
    let mut supplier = Supplier::new(ground, &options.work.to_create, &options.updates, &signals);
    OptionFuture::from(supplier.as_mut().map(Supplier::place_before_start)).await.transpose()?;

    let run = &*armed.insert(trial.arm().await?);
    let stages = stages.map(|stages| stages.begin(run.id()));
    if let WorkPlan::Give(habits) = work {
        announce_work(run, habits).await?;
    }
    let supplying = async {
        match (supplier, work) {
            (Some(mut supplier), WorkPlan::Give(habits)) => {
                match supplier.serve(run, habits).await? {}
            }
            (Some(mut supplier), WorkPlan::Rehearse(rehearsal, result)) => {
                let rehearsed = result.insert(supplier.rehearse(rehearsal).await?);
                Ok(Ending::Rehearsed { is_fit: matches!(rehearsed, Rehearsed::Fit(_)) })
            }
            (None, _) => std::future::pending().await,
        }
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
    tokio::select! {
        led = tokio::time::timeout(timeout, leading) => match led {
            Ok(led) => led.map(|()| Ending::Ended(EndReason::Finished)),
            Err(_) => Ok(Ending::Ended(EndReason::Timeout)),
        },
        supplied = supplying => supplied,
        Some(never) = OptionFuture::from(stages) => match never {},
        error = trial.watch(run) => Err(error),
    }
}

/// Tells the judge that there is work, and what the rehearsal saw of it.
async fn announce_work(run: &impl ArmedRun, habits: &[(usize, Habits)]) -> Result<(), Error> {
    let controls = habits.iter().filter_map(|(expectation, habits)| {
        Some(WorkStage::Control { expectation: *expectation, reacted: habits.observed_reaction()? })
    });
    for stage in controls.chain(habits.first().map(|_| WorkStage::Available)) {
        run.record(Event::Work { run: run.id(), stage }).await?;
    }
    Ok(())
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
        trial.start(run, Some(if step.crash { Stop::Crash } else { Stop::Gracefully })).await?;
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
