//! The profiles of `serve --profile`, and their commands.

use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_conductor::{Commands, LocalRun, Updates};
use brownout_host::process::Scratch;
use brownout_project::profiles::Found;
use brownout_project::targets;
use brownout_server::{Arming, Server};
use tokio::task::JoinSet;

use crate::linux;
use crate::spec::ServeSpec;

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// Dropping it ends their commands.
#[derive(Default)]
pub(super) struct Applied {
    runs: Vec<LocalRun>,
    helpers: JoinSet<Result<(), Error>>,
    scratch: Option<Scratch>,
}

impl Applied {
    pub fn arm(
        spec: &ServeSpec,
        server: &Arc<Server>,
        profiles: &[Found],
        updates: &Updates,
    ) -> Result<Self, Error> {
        let mut applied = Self::default();
        for found @ Found { loaded, .. } in profiles {
            let (run, _) = server.arm(
                loaded,
                Arming { seed: spec.seed, command: spec.command_line(found), ..Arming::default() },
            )?;
            server.engine().start(run, Duration::ZERO, None);
            let run = LocalRun { server: server.clone(), id: run };
            applied.runs.push(run.clone());
            // A container with no shell and no writable folder can still serve profiles without commands.
            if loaded.profile().has_commands() {
                let scratch = match &applied.scratch {
                    Some(scratch) => scratch,
                    None => applied.scratch.insert(Scratch::new()?),
                };
                let choice = &spec.targets.cluster;
                let access = choice.is_named().then(|| choice.resolve()).transpose()?;
                let real_servers =
                    targets::real_servers(&server.targets(), access.as_ref(), scratch)?;
                let mut commands = Commands::new(loaded.profile(), real_servers, updates.clone());
                commands.group = linux::exempt_group().filter(|_| spec.capture.is_some());
                applied.helpers.spawn(async move { commands.attend(&run).await });
            }
        }
        Ok(applied)
    }

    /// Waits until none has anything left to wait for.
    pub async fn decided(&self) {
        while self.runs.iter().any(|run| run.progress().is_some()) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}
