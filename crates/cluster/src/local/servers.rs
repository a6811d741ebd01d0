//! Starts the local cluster's servers, and tells how one died.

use std::time::Duration;

use brownout_base::Error;
use brownout_host::process::Group;
use brownout_journal::Exit;
use tokio::process::Command;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const START_TIMEOUT: Duration = Duration::from_secs(120);
const LOOK_EVERY: Duration = Duration::from_millis(50);
const LAST_LINES: usize = 5;

/// Dropping it kills them.
#[derive(Default)]
pub(super) struct Servers {
    lives: JoinSet<Death>,
    pub pids: Vec<(&'static str, u32)>,
}

#[derive(Debug, thiserror::Error)]
#[error("the local cluster's {server} {exit}:\n    {}", last_lines.join("\n    "))]
pub(super) struct Death {
    server: &'static str,
    exit: Exit,
    last_lines: Vec<String>,
    pub port_was_taken: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum StartFailure {
    #[error("cannot start {0}: {1}")]
    CannotRun(&'static str, std::io::Error),
    #[error("{0} was not ready after {seconds} s", seconds = START_TIMEOUT.as_secs())]
    NotReady(&'static str),
    #[error(transparent)]
    Died(Death),
    /// It is not the servers' doing, and has its own advice.
    #[error(transparent)]
    Other(#[from] Error),
}

impl Servers {
    /// Waits until the new server is ready.
    pub async fn start(
        &mut self,
        server: &'static str,
        mut command: Command,
        is_ready: impl AsyncFn() -> bool,
    ) -> Result<(), StartFailure> {
        // Much of a small cluster's time goes to collecting garbage.
        command.env("GOGC", "200");
        let (mut group, lines) =
            Group::spawn(command).await.map_err(|error| StartFailure::CannotRun(server, error))?;
        self.pids.extend(group.id().map(|pid| (server, pid)));
        self.lives.spawn(async move {
            let (exit, last_lines) = tokio::join!(group.wait(), lines.tail(LAST_LINES));
            // A Go server has no exit code for EADDRINUSE, and only prints it.
            let port_was_taken = last_lines.iter().any(|it| it.contains("address already in use"));
            Death { server, exit, last_lines, port_was_taken }
        });
        let ready = async {
            while !is_ready().await {
                sleep(LOOK_EVERY).await;
            }
        };
        tokio::select! {
            ready = timeout(START_TIMEOUT, ready) => ready.map_err(|_| StartFailure::NotReady(server)),
            death = self.death() => Err(StartFailure::Died(death)),
        }
    }

    pub async fn death(&mut self) -> Death {
        match self.lives.join_next().await {
            Some(Ok(death)) => death,
            _ => std::future::pending().await,
        }
    }

    pub async fn stop(&mut self) {
        self.lives.shutdown().await;
    }
}

#[tokio::test]
async fn a_death_says_whether_the_port_was_taken() {
    for (said, port_was_taken) in [("bind: address already in use", true), ("no space", false)] {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("echo starting; echo {said} >&2; exit 1")]);
        let failure = Servers::default().start("etcd", command, async || false).await.unwrap_err();
        let StartFailure::Died(death) = failure else { panic!("{failure}") };
        assert_eq!(death.port_was_taken, port_was_taken);
        assert!(death.to_string().ends_with(&format!(":\n    starting\n    {said}")), "{death}");
    }
}
