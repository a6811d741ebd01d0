//! Leads one run: starts the subject, runs the commands that are due, and stops when the judge says so.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use brownout_cluster::LocalCluster;
use brownout_engine::verdict::{Patience, longest_useful_run};
use brownout_engine::{EndReason, Event, Exit, RunId, Task};
use brownout_host::process::Scratch;
use brownout_profiles::{LoadedProfile, Profile};
use brownout_server::{Arming, Error};
use futures_util::future::OptionFuture;
use tokio::time::Instant;

use crate::feed::Feed;
use crate::launch::Launch;
use crate::stage::Stage;
use crate::subject::{Sign, Subject};
use crate::{Attended, Commands, Finished};

struct Conductor<'a> {
    stage: &'a Stage,
    profile: &'a Profile,
    launch: Launch,
    run: RunId,
    feed: Feed,
    subject: Option<Subject>,
    /// Time zero has come.
    started: Arc<AtomicBool>,
    deadline: Instant,
    ending: EndReason,
}

pub(crate) async fn conduct(
    stage: &Stage,
    loaded: &LoadedProfile,
    timeout: Option<Duration>,
    arming: Arming,
    cluster: Option<&mut LocalCluster>,
) -> Result<RunId, Error> {
    let Stage { spec, server, stop, prepared, narration } = stage;
    let profile = loaded.profile();
    let scratch = Scratch::new()?;
    let launch = stage.launch(&scratch)?;
    let mut commands = Commands::new(profile, stage.real_servers(cluster.as_deref(), &scratch)?);
    commands.narration = *narration;
    let feed = Feed::new(server, *narration, !spec.quiet);
    let arming = Arming {
        seed: spec.seed,
        job: spec.setting.job,
        supervised: true,
        indirect: prepared.indirect.clone(),
        ..arming
    };
    let (run, seed) = server.arm(loaded, arming)?;
    feed.announce(profile, seed);
    let mut conductor = Conductor {
        stage,
        profile,
        launch,
        run,
        feed,
        subject: None,
        started: Arc::default(),
        deadline: Instant::now() + timeout.unwrap_or_else(|| longest_useful_run(profile)),
        ending: EndReason::Interrupted,
    };
    let led = tokio::select! {
        led = conductor.lead(&mut commands) => led,
        () = stop.cancelled() => Ok(()),
        Some(death) = OptionFuture::from(cluster.map(LocalCluster::death)) => Err(Error::environment(
            death,
            "no verdict is given on a cluster that died; shorten the etcd fault, or look at its output above",
        )),
    };
    drop(commands);
    server.end(run, conductor.ending);
    conductor.feed.finish();
    conductor.stop_subject().await;
    led.map(|()| run)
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
        let mut commands = Vec::new();
        for task in progress.due {
            match task {
                Task::Step(index) if self.profile.steps[index].restart => {
                    self.restart_subject(task).await?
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

    async fn stop_subject(&mut self) {
        OptionFuture::from(self.subject.take().map(Subject::stop)).await;
    }

    async fn restart_subject(&mut self, task: Task) -> Result<(), Error> {
        let engine = self.stage.server.engine();
        engine.record(Event::SubjectStopping { run: self.run });
        self.stop_subject().await;
        self.start_subject().await?;
        engine.record(Event::Command {
            run: self.run,
            task,
            exit: Exit::SUCCESS,
            output: String::new(),
        });
        Ok(())
    }
}
