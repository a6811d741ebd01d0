//! Runs one profile after another, each against a fresh subject in a cluster that is as it was.

use std::pin::pin;
use std::time::Duration;

use brownout_base::Error;
use brownout_conductor::{Conductor, Outcome, Plan, Purpose, Update, Updates, set_environment};
use brownout_harness::{Session, open_session};
use brownout_host::process::{Group, Scratch, cannot_start};
use brownout_project::profiles::{self, Found};
use brownout_spec::RunSpec;
use brownout_verdict::Verdict;
use serde_json::Value;
use tokio::process::Command;
use tokio::runtime::Handle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::ExploreSpec;
use crate::judge::Ran;
use crate::trace::Trace;

/// The journal keeps only its latest records.
const READ_EVERY: Duration = Duration::from_millis(500);
const LAST_LINES: usize = 6;

pub(super) struct Worker<'a> {
    spec: &'a ExploreSpec,
    traffic: Handle,
    /// It ends this worker alone.
    pub stop: CancellationToken,
    updates: Updates,
    /// It is opened when it is first needed, and anew after an error.
    conductor: Option<Conductor<Session>>,
    failure: Option<Error>,
}

impl<'a> Worker<'a> {
    pub fn new(
        spec: &'a ExploreSpec,
        traffic: Handle,
        stop: CancellationToken,
        updates: &Updates,
    ) -> Self {
        let shown = updates.clone();
        // The runs are too many to follow.
        let updates = Updates::to(move |update| {
            if let Update::AwaitingRemoval(_) | Update::Failure(_) = update {
                shown.send(update);
            }
        });
        Self { spec, traffic, stop, updates, conductor: None, failure: None }
    }

    /// Once it has made a run.
    pub fn can_have_replicas(&self) -> bool {
        self.conductor.as_ref().is_some_and(|it| it.subject.can_have_replicas())
    }

    /// If that fails, its first run tries again and says why.
    pub async fn warm_up(&mut self) {
        let Ok(conductor) = self.open().await else { return };
        if self.conductor.insert(conductor).subject.warm_up().await.is_err() {
            self.close_session().await;
        }
    }

    pub async fn run(&mut self, profile: &Value, timeout: Option<Duration>) -> Result<Ran, Error> {
        self.run_named(profile, timeout, false).await
    }

    /// With `is_renamed`, the subject has the second replica's name. A run that fails while the machine is overloaded is made once more.
    pub async fn run_named(
        &mut self,
        profile: &Value,
        timeout: Option<Duration>,
        is_renamed: bool,
    ) -> Result<Ran, Error> {
        let plan = Plan {
            found: load(profile.to_string())?,
            purpose: Purpose::Generated,
            timeout,
            is_fast: false,
            is_renamed,
        };
        match self.run_once(&plan).await? {
            (ran, true) if ran.report.verdict == Verdict::Fail => Ok(self.run_once(&plan).await?.0),
            (ran, _) => Ok(ran),
        }
    }

    /// Also says whether the subject was starved of processor time.
    async fn run_once(&mut self, plan: &Plan) -> Result<(Ran, bool), Error> {
        self.stop.run_until_cancelled(reset(self.spec)).await.ok_or_else(interrupted)??;
        let conductor = match self.conductor.take() {
            Some(conductor) => conductor,
            None => self.open().await?,
        };
        let (Outcome { report, error, was_starved }, trace) =
            run_traced(self.conductor.insert(conductor), plan).await;
        if let Some(error) = error {
            self.close_session().await;
            if !self.stop.is_cancelled() {
                return Err(error);
            }
            // Nobody looks at the result of a run that was stopped.
            self.failure = Some(error);
        }
        let report = report.filter(|_| !self.stop.is_cancelled()).ok_or_else(interrupted)?;
        Ok((Ran { profile: plan.found.loaded.profile().clone(), report, trace }, was_starved))
    }

    /// Fails if work was left in the user's cluster.
    pub async fn close(mut self) -> Result<(), Error> {
        self.close_session().await;
        self.failure.map_or(Ok(()), Err)
    }

    async fn close_session(&mut self) {
        if let Some(conductor) = self.conductor.take() {
            self.failure = self.failure.take().or(conductor.subject.close().await.err());
        }
    }

    async fn open(&self) -> Result<Conductor<Session>, Error> {
        let spec = RunSpec {
            seed: self.spec.seed,
            no_control: true,
            quiet: true,
            rewinds: true,
            setting: self.spec.setting.clone(),
            ..RunSpec::default()
        };
        let profiles = [load("expect: [survives]".into())?];
        open_session(spec, &profiles, self.traffic.clone(), self.stop.clone(), self.updates.clone())
            .await
    }
}

fn load(text: String) -> Result<Found, Error> {
    profiles::load_text("explore", &text, &Default::default())
}

async fn run_traced(conductor: &mut Conductor<Session>, plan: &Plan) -> (Outcome, Trace) {
    let server = conductor.subject.server().clone();
    let mut trace = Trace::default();
    let mut cursor = server.engine().cursor();
    let mut catch_up = || {
        for entry in server.journal().read(cursor, usize::MAX).1 {
            cursor = entry.record.seq;
            trace.observe(&entry.record);
        }
    };
    let mut run = pin!(conductor.run(plan));
    let outcome = loop {
        tokio::select! {
            outcome = &mut run => break outcome,
            () = sleep(READ_EVERY) => catch_up(),
        }
    };
    catch_up();
    (outcome, trace)
}

fn interrupted() -> Error {
    Error::internal("the run was interrupted")
}

async fn reset(spec: &ExploreSpec) -> Result<(), Error> {
    let Some(script) = &spec.reset else { return Ok(()) };
    let scratch = Scratch::new()?;
    let environment =
        spec.access()?.map(|it| it.environment(&scratch)).transpose()?.unwrap_or_default();
    let mut shell = Command::new("/bin/sh");
    set_environment(shell.arg("-c").arg(script), &environment);
    let (mut group, lines) = Group::spawn(shell).await.map_err(cannot_start)?;
    match tokio::join!(group.wait(), lines.tail(LAST_LINES)) {
        (exit, _) if exit.is_success() => Ok(()),
        (_, said) => Err(Error::environment(
            format!("--reset failed: {}", said.join(" / ")),
            "make it succeed on a clean cluster too, as with --ignore-not-found",
        )),
    }
}
