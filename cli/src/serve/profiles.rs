//! The profiles of `serve --profile`, and their commands.

use std::sync::Arc;
use std::time::Duration;

use brownout_engine::RunId;
use brownout_engine::verdict::{Patience, Progress};
use brownout_server::{Arming, Error, Server};
use tokio::task::JoinSet;

use crate::args::Serve;
use crate::commands::Commands;
use crate::process::Scratch;
use crate::sources::Found;
use crate::{linux, targets};

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// Dropping it ends their commands.
pub(super) struct Applied {
    server: Arc<Server>,
    runs: Vec<RunId>,
    helpers: JoinSet<()>,
    scratch: Option<Scratch>,
}

impl Applied {
    pub fn arm(args: &Serve, server: &Arc<Server>, profiles: &[Found]) -> Result<Self, Error> {
        let mut applied = Self {
            server: server.clone(),
            runs: Vec::new(),
            helpers: JoinSet::new(),
            scratch: None,
        };
        for found @ Found { loaded, .. } in profiles {
            let (run, _) = server.arm(
                loaded,
                Arming {
                    seed: args.tuning.seed,
                    command: crate::repeat::command(found, &[]),
                    ..Arming::default()
                },
            )?;
            server.engine().start(run, Duration::ZERO, None);
            applied.runs.push(run);
            // A container with no shell and no writable folder can still serve profiles without commands.
            if loaded.profile().has_commands() {
                let scratch = match &applied.scratch {
                    Some(scratch) => scratch,
                    None => applied.scratch.insert(Scratch::new()?),
                };
                let real_servers = targets::real_servers(
                    &server.targets(),
                    args.targets.kubeconfig.as_deref(),
                    args.targets.context.as_deref(),
                    scratch,
                )?;
                let mut commands = Commands::new(loaded.profile(), real_servers);
                commands.group = linux::exempt_group().filter(|_| args.is_capturing());
                applied.helpers.spawn(run_commands(server.clone(), run, commands));
            }
        }
        Ok(applied)
    }

    /// Waits until none has anything left to wait for.
    pub async fn decided(&self) {
        while self.runs.iter().any(|run| unfinished(&self.server, *run).is_some()) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}

fn unfinished(server: &Server, run: RunId) -> Option<Progress> {
    server
        .journal()
        .verdicts(|verdicts| verdicts.progress(run, Patience::FULL))
        .filter(|progress| progress.waiting_for.is_some())
}

async fn run_commands(server: Arc<Server>, run: RunId, mut commands: Commands) {
    while let Some(progress) = unfinished(&server, run) {
        progress.due.into_iter().for_each(|task| commands.start(task));
        if let Ok(finished) = tokio::time::timeout(LOOK_EVERY, commands.next()).await {
            server.engine().record(finished.event(run, |text| server.redact(text)));
        }
    }
}
