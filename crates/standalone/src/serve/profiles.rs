//! The profiles of `serve --profile`, and their commands.

use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_harness::{Attended, Commands, Finished};
use brownout_host::process::Scratch;
use brownout_journal::{RunId, Task};
use brownout_project::profiles::Found;
use brownout_project::targets;
use brownout_server::{Arming, Server};
use brownout_verdict::{Patience, Progress};
use tokio::task::JoinSet;

use crate::linux;
use crate::spec::ServeSpec;

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// Dropping it ends their commands.
pub(super) struct Applied {
    server: Arc<Server>,
    runs: Vec<RunId>,
    helpers: JoinSet<Result<(), Error>>,
    scratch: Option<Scratch>,
}

impl Applied {
    pub fn arm(spec: &ServeSpec, server: &Arc<Server>, profiles: &[Found]) -> Result<Self, Error> {
        let mut applied = Self {
            server: server.clone(),
            runs: Vec::new(),
            helpers: JoinSet::new(),
            scratch: None,
        };
        for found @ Found { loaded, .. } in profiles {
            let (run, _) = server.arm(
                loaded,
                Arming { seed: spec.seed, command: spec.command_line(found), ..Arming::default() },
            )?;
            server.engine().start(run, Duration::ZERO, None);
            applied.runs.push(run);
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
                let mut commands = Commands::new(loaded.profile(), real_servers);
                commands.group = linux::exempt_group().filter(|_| spec.capture.is_some());
                let mut served = ServedRun { server: server.clone(), run };
                applied.helpers.spawn(async move { commands.attend(&mut served).await });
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

struct ServedRun {
    server: Arc<Server>,
    run: RunId,
}

impl Attended for ServedRun {
    async fn due(&mut self) -> Result<Option<Vec<Task>>, Error> {
        Ok(unfinished(&self.server, self.run).map(|progress| progress.due))
    }

    async fn report(&mut self, finished: Finished) -> Result<(), Error> {
        self.server.engine().record(finished.event(self.run, |text| self.server.redact(text)));
        Ok(())
    }
}
