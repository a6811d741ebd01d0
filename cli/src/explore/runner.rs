//! Runs one profile, in a `brownout run` of its own, from a clean state.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use brownout_engine::verdict::{RunReport, shell_words};
use brownout_server::Error;
use serde_json::Value;
use tokio::process::Command;

use crate::args::Explore;
use crate::process::{Group, Scratch};
use crate::{repeat, targets, yaml};

const OWN_FLAGS: [&str; 7] =
    ["--faults", "--out", "--budget", "--jobs", "--shard", "--reset", "--within"];
const LAST_LINES: usize = 6;

pub(super) struct Runner<'a> {
    pub args: &'a Explore,
    /// What `run` shares with `explore`, and then the subject.
    pub options: Vec<String>,
}

pub(super) struct Ran {
    pub report: RunReport,
    /// It has the journal.
    pub folder: Scratch,
}

impl<'a> Runner<'a> {
    pub fn new(args: &'a Explore) -> Self {
        Self { args, options: repeat::options(&OWN_FLAGS) }
    }

    /// For people, and so without credentials.
    pub fn command_for(&self, profile: &Path) -> String {
        shell_words(&repeat::masked(
            [&["brownout".into(), "run".into(), profile.display().to_string()], &self.options[..]]
                .concat(),
        ))
    }

    /// A run that ends with no verdict, or with a broken subject, is an error.
    pub async fn run(&self, profile: &Value, timeout: Option<Duration>) -> Result<Ran, Error> {
        self.reset().await?;
        let folder = Scratch::new()?;
        let (file, journal) =
            (folder.write("case.yaml", &yaml::document(profile))?, folder.path().join("journal"));
        let mut run = Command::new(std::env::current_exe().map_err(crate::cannot_start)?);
        run.arg("run").arg(file).args(["--no-control", "--quiet", "--journal"]).arg(&journal);
        run.args(timeout.map(|timeout| format!("--timeout={}s", timeout.as_secs())));
        run.args(self.options.iter().take_while(|word| *word != "--"))
            .arg("--")
            .args(&self.args.setting.command);
        let (exit, said) = finish(run).await?;
        let report =
            brownout_server::replay(&journal).ok().and_then(|mut report| report.runs.pop());
        match (exit, report) {
            (Some(0 | 1 | 3), Some(report)) => Ok(Ran { report, folder }),
            (Some(2), _) => Err(Error::Invalid(cause(&said))),
            _ => Err(Error::Environment(cause(&said))),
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
        shell.arg("-c").arg(script).envs(environment);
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
    let (mut group, lines) = Group::spawn(command).await.map_err(crate::cannot_start)?;
    let (exit, said) = tokio::join!(group.wait(), lines.tail(LAST_LINES));
    Ok((exit.code, said))
}

fn cause(said: &[String]) -> String {
    let said = said.join("\n");
    said.split_once("error: ").map_or(said.as_str(), |(_, cause)| cause).into()
}
