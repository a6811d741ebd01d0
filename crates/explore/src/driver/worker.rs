//! Runs one profile after another, each against a fresh subject in a cluster that is as it was.

use std::pin::pin;
use std::time::Duration;

use brownout_base::Error;
use brownout_harness::{Narration, RunSpec, Session, set_environment};
use brownout_host::process::{Group, Scratch, cannot_start};
use brownout_profiles::LoadedProfile;
use brownout_project::profiles::Source;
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
    stop: CancellationToken,
    /// It is opened when it is first needed, and anew after an error.
    session: Option<Session>,
    failure: Option<Error>,
}

impl<'a> Worker<'a> {
    pub fn new(spec: &'a ExploreSpec, traffic: Handle, stop: CancellationToken) -> Self {
        Self { spec, traffic, stop, session: None, failure: None }
    }

    pub async fn run(&mut self, profile: &Value, timeout: Option<Duration>) -> Result<Ran, Error> {
        let loaded =
            LoadedProfile::read("explore", profile.to_string().as_bytes(), &Default::default())?;
        self.stop.run_until_cancelled(reset(self.spec)).await.ok_or_else(interrupted)??;
        let mut session = match self.session.take() {
            Some(session) => session,
            None => self.open().await?,
        };
        let ran = run_traced(&mut session, &loaded, timeout).await;
        self.session = Some(session);
        if ran.is_err() {
            self.close_session().await;
        }
        ran
    }

    /// Fails if work was left in the user's cluster.
    pub async fn close(mut self) -> Result<(), Error> {
        self.close_session().await;
        self.failure.map_or(Ok(()), Err)
    }

    async fn close_session(&mut self) {
        if let Some(session) = self.session.take() {
            self.failure = session.close().await.err().or(self.failure.take());
        }
    }

    async fn open(&self) -> Result<Session, Error> {
        let spec = RunSpec {
            profiles: vec![Source { name: "explore".into(), text: "expect: [survives]".into() }],
            seed: self.spec.seed,
            no_control: true,
            quiet: true,
            rewinds: true,
            setting: self.spec.setting.clone(),
            ..RunSpec::default()
        };
        Session::open(spec, self.traffic.clone(), self.stop.clone(), Narration::Silent).await
    }
}

async fn run_traced(
    session: &mut Session,
    loaded: &LoadedProfile,
    timeout: Option<Duration>,
) -> Result<Ran, Error> {
    let server = session.server().clone();
    let mut trace = Trace::default();
    let mut cursor = server.engine().cursor();
    let mut catch_up = || {
        for entry in server.journal().read(cursor, usize::MAX).1 {
            cursor = entry.record.seq;
            trace.observe(&entry.record);
        }
    };
    let mut run = pin!(session.run(loaded, timeout));
    let report = loop {
        tokio::select! {
            report = &mut run => break report?.ok_or_else(interrupted)?,
            () = sleep(READ_EVERY) => catch_up(),
        }
    };
    catch_up();
    Ok(Ran { profile: loaded.profile().clone(), report, trace })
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
