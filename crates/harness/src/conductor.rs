//! Leads one run: starts the subject, runs the commands that are due, and stops when the judge says so.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::{self as cluster, Ledger, LocalCluster};
use brownout_host::process::Scratch;
use brownout_journal::{EndReason, Event, Exit, RunId, Task, WorkStage};
use brownout_profiles::{LoadedProfile, Profile};
use brownout_report::RunReport;
use brownout_server::Arming;
use brownout_verdict::{Patience, Verdict, longest_useful_run};
use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep};

use crate::feed::Feed;
use crate::launch::Launch;
use crate::life::{Life, Signals};
use crate::stage::Stage;
use crate::subject::{Sign, Subject};
use crate::work::{Giver, Habits, Rehearsal, Rehearsed};
use crate::{Attended, Commands, Finished, Narration};

/// Between starts of a subject that is needed for its finalizers.
const RESTART_PAUSE: Duration = Duration::from_secs(1);

struct Conductor<'a> {
    stage: &'a Stage,
    profile: &'a Profile,
    launch: Arc<Launch>,
    run: RunId,
    feed: Feed,
    subject: Option<Subject>,
    /// Time zero has come.
    started: Arc<AtomicBool>,
    signals: Arc<Signals>,
    deadline: Instant,
    ending: EndReason,
}

/// What a run is for.
pub(crate) enum Purpose<'a> {
    /// With the habits for each `reconciles` that can be given work.
    Verdict(&'a [(usize, Habits)]),
    /// It ends with the rehearsal, whose result is left here.
    Rehearsal(Rehearsal<'a>, &'a mut Option<Rehearsed>),
}

pub(crate) async fn conduct(
    stage: &Stage,
    loaded: &LoadedProfile,
    timeout: Option<Duration>,
    arming: Arming,
    purpose: Purpose<'_>,
    cluster: Option<&mut LocalCluster>,
) -> Result<RunId, Error> {
    let Stage { spec, server, stop, prepared, .. } = stage;
    let is_rehearsal = matches!(purpose, Purpose::Rehearsal(..));
    let narration = if is_rehearsal { Narration::Silent } else { stage.narration };
    let profile = loaded.profile();
    let scratch = Scratch::new()?;
    let launch = stage.launch(cluster.as_deref()).await?;
    let mut commands = Commands::new(profile, stage.real_servers(cluster.as_deref(), &scratch)?);
    commands.narration = narration;
    let signals = Arc::<Signals>::default();
    let has_writes =
        cluster.is_some() || !prepared.work.to_create.is_empty() || !profile.stages.is_empty();
    let ledger = if has_writes { stage.ledger(cluster.as_deref()).await? } else { None };
    let life = Life::new(profile, stage, ledger.clone(), signals.clone()).await?;
    let mut giver =
        ledger.clone().map(|it| Giver::new(stage, cluster.as_deref(), it, signals.clone()));
    prepared.isolation.iter().for_each(crate::Isolation::begin_run);
    let placed = OptionFuture::from(giver.as_mut().map(Giver::place_before_start)).await;
    let feed = Feed::new(server, narration, !spec.quiet);
    let (run, seed) =
        match placed.transpose().and_then(|_| server.arm(loaded, stage.arming(arming))) {
            Ok(armed) => armed,
            Err(error) => {
                remove_work(stage, ledger.as_ref()).await;
                return Err(error);
            }
        };
    feed.announce(profile, seed);
    let life = life.map(|life| life.begin(run));
    if matches!(purpose, Purpose::Verdict([_, ..])) {
        server.engine().record(Event::Work { run, stage: WorkStage::Available });
    }
    let mut conductor = Conductor {
        stage,
        profile,
        launch,
        run,
        feed,
        subject: None,
        started: Arc::default(),
        signals,
        deadline: Instant::now() + timeout.unwrap_or_else(|| longest_useful_run(profile)),
        ending: EndReason::Interrupted,
    };
    let giving = async {
        match (giver.as_mut(), purpose) {
            (Some(giver), Purpose::Verdict(habits)) => match giver.serve(run, habits).await? {},
            (Some(giver), Purpose::Rehearsal(rehearsal, result)) => {
                *result = Some(giver.rehearse(rehearsal).await?)
            }
            (None, _) => std::future::pending().await,
        }
        Ok(())
    };
    let led = tokio::select! {
        led = conductor.lead(&mut commands) => led,
        given = giving => given,
        Some(never) = OptionFuture::from(life) => match never {},
        () = stop.cancelled() => Ok(()),
        Some(death) = OptionFuture::from(cluster.map(LocalCluster::death)) => Err(death),
    };
    drop(commands);
    stage.record_egress(run);
    server.end(run, conductor.ending);
    conductor.feed.finish();
    tokio::select! {
        biased;
        () = remove_work(stage, ledger.as_ref()) => {}
        never = conductor.keep_subject_running() => match never {},
    }
    conductor.stop_subject().await;
    led.map(|()| run)
}

/// From a user's own cluster. If some of it stays, the session stops, since the next run would meet it.
async fn remove_work(stage: &Stage, ledger: Option<&Ledger>) {
    let Some(ledger) = ledger else { return };
    let on_wait = |leftover: &cluster::Leftover| {
        // Whoever has asked for a stop should learn what delays it.
        let narration =
            if stage.stop.is_cancelled() { Narration::Terminal } else { stage.narration };
        narration.note(crate::feed::waiting_for(leftover));
    };
    let timeout = stage.spec.setting.cleanup_timeout();
    let patience = cluster::Patience { timeout, stop: &stage.stop, on_wait: &on_wait };
    if let Err(leftovers) = ledger.remove_all(&patience).await {
        *brownout_base::lock(&stage.leftovers) = Some(leftovers);
        stage.stop.cancel();
    }
}

impl Attended for Conductor<'_> {
    async fn due(&mut self) -> Result<Option<Vec<Task>>, Error> {
        let journal = self.stage.server.journal();
        let progress = journal.verdicts(|verdicts| verdicts.progress(self.run, Patience::FULL));
        let progress = progress.unwrap_or_default();
        self.feed.update(self.run, &progress);
        if progress.waiting_for.is_none() {
            self.ending = EndReason::Finished;
            return Ok(None);
        }
        if Instant::now() >= self.deadline {
            self.ending = EndReason::Timeout;
            return Ok(None);
        }
        if progress.restart_subject {
            self.start_subject().await?;
        }
        if self.signals.wants_crash.swap(false, Ordering::SeqCst) {
            self.replace_subject(Subject::crash).await?;
        }
        let mut commands = Vec::new();
        for task in progress.due {
            match task {
                Task::Step(index) if self.profile.steps[index].run.is_none() => {
                    self.restart_subject(task, self.profile.steps[index].crash).await?
                }
                _ => commands.push(task),
            }
        }
        Ok(Some(commands))
    }

    async fn report(&mut self, finished: Finished) -> Result<(), Error> {
        let server = &self.stage.server;
        server.engine().record(finished.event(self.run, |text| server.redact(text)));
        Ok(())
    }
}

impl Conductor<'_> {
    async fn lead(&mut self, commands: &mut Commands) -> Result<(), Error> {
        if self.stage.spec.setting.start_when.is_none() {
            self.started.store(true, Ordering::SeqCst);
            self.stage.server.engine().start(self.run, Duration::ZERO, None);
        }
        self.start_subject().await?;
        commands.attend(self).await
    }

    async fn start_subject(&mut self) -> Result<(), Error> {
        let engine = self.stage.server.engine().clone();
        let run = self.run;
        let started = self.started.clone();
        let start_when = self.stage.spec.setting.start_when.clone();
        engine.record(Event::SubjectStarted { run, output: true });
        let report = move |sign| match sign {
            Sign::Exit(exit) => engine.record(Event::SubjectExited { run, exit }),
            Sign::Unhealthy(detail) => engine.record(Event::LivenessFailed { run, detail }),
            Sign::Line(line) => {
                let is_cue = start_when.as_ref().is_some_and(|cue| cue.0.is_match(&line))
                    && !started.swap(true, Ordering::SeqCst);
                engine.record(Event::SubjectOutput { run, line });
                if is_cue {
                    engine.start(run, Duration::ZERO, None);
                }
            }
        };
        self.subject = Some(Subject::start(&self.launch, self.stage.server.clone(), report).await?);
        Ok(())
    }

    /// After the run, for the finalizers of its work. One that has failed may be alive and do nothing, so it starts afresh.
    async fn keep_subject_running(&mut self) -> std::convert::Infallible {
        sleep(RESTART_PAUSE).await;
        let verdict = self.stage.judge(self.run, |judge| RunReport::of(judge).verdict);
        let mut is_suspect = verdict.is_ok_and(|verdict| verdict == Verdict::Fail);
        // A job is meant to run once.
        while !self.stage.spec.setting.job {
            if std::mem::take(&mut is_suspect)
                || self.subject.as_ref().is_none_or(Subject::has_exited)
            {
                // If it does not start, the work that is left says so.
                let _ = self.replace_subject(Subject::stop).await;
            }
            sleep(RESTART_PAUSE).await;
        }
        std::future::pending().await
    }

    async fn stop_subject(&mut self) {
        OptionFuture::from(self.subject.take().map(Subject::stop)).await;
    }

    async fn replace_subject(&mut self, end: impl AsyncFnOnce(Subject)) -> Result<(), Error> {
        self.stage.server.engine().record(Event::SubjectStopping { run: self.run });
        if let Some(subject) = self.subject.take() {
            end(subject).await;
        }
        self.start_subject().await
    }

    async fn restart_subject(&mut self, task: Task, crashes: bool) -> Result<(), Error> {
        match crashes {
            true => self.replace_subject(Subject::crash).await?,
            false => self.replace_subject(Subject::stop).await?,
        }
        self.stage.server.engine().record(Event::Command {
            run: self.run,
            task,
            exit: Exit::SUCCESS,
            output: String::new(),
        });
        Ok(())
    }
}
