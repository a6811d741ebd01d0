//! Leads one run: starts the subject, runs the commands that are due, and stops when the judge says so.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use brownout_engine::verdict::{Patience, longest_useful_run};
use brownout_engine::{EndReason, Event, Exit, RunId, Task};
use brownout_profiles::{LoadedProfile, Profile};
use brownout_server::{Arming, Error};
use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep};

use super::Session;
use super::feed::Feed;
use super::launch::Launch;
use super::subject::{Sign, Subject};
use crate::cluster::LocalCluster;
use crate::commands::Commands;
use crate::targets::Environment;

const LOOK_EVERY: Duration = Duration::from_millis(20);

pub(super) struct Conductor<'a> {
    session: &'a Session<'a>,
    profile: &'a Profile,
    launch: Launch,
    cluster: Option<&'a mut LocalCluster>,
    run: RunId,
    feed: Feed,
    subject: Option<Subject>,
    /// Time zero has come.
    started: Arc<AtomicBool>,
}

impl<'a> Conductor<'a> {
    pub fn arm(
        session: &'a Session<'a>,
        loaded: &'a LoadedProfile,
        arming: Arming,
        launch: Launch,
        cluster: Option<&'a mut LocalCluster>,
    ) -> Result<Self, Error> {
        let (args, indirect) = (session.args, session.indirect.clone());
        let feed = Feed::new(&session.server, !args.quiet);
        let (run, seed) = session.server.arm(
            loaded,
            Arming {
                seed: args.tuning.seed,
                job: args.setting.job,
                supervised: true,
                indirect,
                ..arming
            },
        )?;
        feed.announce(loaded.profile(), seed);
        Ok(Self {
            session,
            profile: loaded.profile(),
            launch,
            cluster,
            run,
            feed,
            subject: None,
            started: Arc::default(),
        })
    }

    pub async fn conduct(mut self, real_servers: Environment) -> Result<RunId, Error> {
        let ending = self.lead(real_servers).await;
        self.session.server.end(self.run, *ending.as_ref().unwrap_or(&EndReason::Interrupted));
        self.feed.finish();
        self.stop_subject().await;
        ending.map(|_| self.run)
    }

    async fn lead(&mut self, real_servers: Environment) -> Result<EndReason, Error> {
        let Session { args, server, stop, .. } = self.session;
        let mut commands = Commands::new(self.profile, real_servers);
        let deadline =
            Instant::now() + args.timeout.unwrap_or_else(|| longest_useful_run(self.profile));
        if args.setting.start_when.is_none() {
            self.started.store(true, Ordering::SeqCst);
            server.engine().start(self.run, Duration::ZERO, None);
        }
        self.start_subject().await?;
        loop {
            let progress = server
                .journal()
                .verdicts(|verdicts| verdicts.progress(self.run, Patience::FULL))
                .unwrap_or_default();
            self.feed.update(self.run, &progress);
            if progress.waiting_for.is_none() {
                return Ok(EndReason::Finished);
            }
            if Instant::now() >= deadline {
                return Ok(EndReason::Timeout);
            }
            if progress.restart_subject {
                self.start_subject().await?;
            }
            for task in progress.due {
                match task {
                    Task::Step(index) if self.profile.steps[index].restart => {
                        self.restart_subject(task).await?
                    }
                    _ => commands.start(task),
                }
            }
            tokio::select! {
                () = stop.cancelled() => return Ok(EndReason::Interrupted),
                finished = commands.next() => server.engine().record(finished.event(self.run, |text| server.redact(text))),
                Some(death) = OptionFuture::from(self.cluster.as_mut().map(|cluster| cluster.death())) => {
                    return Err(Error::environment(death, "no verdict is given on a cluster that died; shorten the etcd fault, or look at its output above"));
                }
                () = sleep(LOOK_EVERY) => {}
            }
        }
    }

    async fn start_subject(&mut self) -> Result<(), Error> {
        let (engine, run, started) =
            (self.session.server.engine().clone(), self.run, self.started.clone());
        let start_when = self.session.args.setting.start_when.clone();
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
        self.subject =
            Some(Subject::start(&self.launch, self.session.server.clone(), report).await?);
        Ok(())
    }

    async fn stop_subject(&mut self) {
        OptionFuture::from(self.subject.take().map(Subject::stop)).await;
    }

    async fn restart_subject(&mut self, task: Task) -> Result<(), Error> {
        let engine = self.session.server.engine();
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
