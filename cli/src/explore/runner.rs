//! Runs one profile, in a `brownout run` of its own, from a clean state.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use brownout_engine::verdict::{RunReport, shell_words};
use brownout_server::Error;
use serde_json::Value;
use tokio::process::Command;
use tokio::runtime::Handle;

use crate::args::Explore;
use brownout_harness::{Narration, RunSpec, Session};
use brownout_host::process::{Group, Scratch};
use brownout_host::profiles::Source;
use brownout_host::targets;

const LAST_LINES: usize = 6;

pub(super) struct Runner<'a> {
    pub args: &'a Explore,
    /// With no profile.
    pub spec: RunSpec,
    traffic: Handle,
}

pub(super) struct Ran {
    pub report: RunReport,
    /// It has the journal.
    pub folder: Scratch,
}

impl<'a> Runner<'a> {
    pub fn new(args: &'a Explore, traffic: Handle) -> Result<Self, Error> {
        let spec =
            RunSpec { seed: args.tuning.seed, setting: args.setting.spec()?, ..RunSpec::default() };
        Ok(Self { args, spec, traffic })
    }

    pub fn command_for(&self, profile: &Path) -> String {
        shell_words(&self.spec.command_line(&profile.display().to_string(), &self.spec.params))
    }

    /// A run that ends with no verdict, or with a broken subject, is an error.
    pub async fn run(&self, profile: &Value, timeout: Option<Duration>) -> Result<Ran, Error> {
        self.reset().await?;
        let folder = Scratch::new()?;
        let spec = RunSpec {
            profiles: vec![Source { name: "case".into(), text: profile.to_string() }],
            no_control: true,
            quiet: true,
            journal: Some(folder.path().join("journal")),
            ..self.spec.clone()
        };
        let loaded =
            brownout_host::profiles::load_sources(&spec.profiles, &spec.params)?.remove(0).loaded;
        let mut session =
            Session::open(spec, self.traffic.clone(), Default::default(), Narration::Silent)
                .await?;
        let report = session.run(&loaded, timeout).await;
        session.close().await?;
        match report? {
            Some(report) if !report.subject_broken => Ok(Ran { report, folder }),
            report => {
                Err(Error::Environment(report.map(|report| report.summary).unwrap_or_default()))
            }
        }
    }

    async fn reset(&self) -> Result<(), Error> {
        let Some(script) = &self.args.reset else { return Ok(()) };
        let (scratch, given) = (Scratch::new()?, &self.args.setting.targets);
        let environment: Vec<(String, OsString)> = targets::real_servers(
            &[],
            given.kubeconfig.as_deref(),
            given.context.as_deref(),
            &scratch,
        )?;
        let mut shell = Command::new("/bin/sh");
        brownout_harness::set_environment(shell.arg("-c").arg(script), &environment);
        match finish(shell).await? {
            (Some(0), _) => Ok(()),
            (_, said) => Err(Error::environment(
                format!("--reset failed: {}", said.join(" / ")),
                "make it succeed on a clean cluster too, as with --ignore-not-found",
            )),
        }
    }
}

async fn finish(command: Command) -> Result<(Option<i32>, Vec<String>), Error> {
    let (mut group, lines) =
        Group::spawn(command).await.map_err(brownout_host::process::cannot_start)?;
    let (exit, said) = tokio::join!(group.wait(), lines.tail(LAST_LINES));
    Ok((exit.code, said))
}
