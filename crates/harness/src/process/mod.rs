//! One life of the subject, and how it is launched.

mod detours;
mod inheritance;
mod launch;
mod pod;
mod unmounted;

use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_conductor::Stop;
use brownout_host::process::Group;
use brownout_journal::Exit;
use brownout_server::Server;
pub(crate) use detours::{home_with, past_web_proxies};
use futures_util::future::OptionFuture;
use launch::cannot_start;
pub(crate) use launch::{Launch, Ways, locate};
pub(crate) use pod::Pod;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

const STOP_GRACE: Duration = Duration::from_secs(5);
/// A process that has left the group may keep the pipe open.
const LAST_WORDS_TIME: Duration = Duration::from_secs(1);

pub(crate) enum Sign {
    Line(String),
    /// Its liveness probe has failed for long enough, and it is about to be stopped.
    Unhealthy(String),
    Exit(Exit),
}

/// Dropping it kills the subject.
pub(crate) struct Process {
    stop: CancellationToken,
    kill: CancellationToken,
    is_frozen: watch::Sender<bool>,
    pid: Option<u32>,
    life: AbortOnDropHandle<()>,
}

impl Process {
    /// `report` gets every line, redacted, and then the exit.
    pub async fn start(
        launch: &Arc<Launch>,
        server: Arc<Server>,
        report: impl Fn(Sign) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let (mut group, mut lines) = Group::spawn(launch.command())
            .await
            .map_err(|error| cannot_start(&launch.program(), error))?;
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let kill = CancellationToken::new();
        let killed = kill.clone();
        let (launch, pid) = (launch.clone(), group.id());
        let (is_frozen, mut freezing) = watch::channel(false);
        let life = tokio::spawn(async move {
            let exit = {
                let mut relay = std::pin::pin!(futures_util::future::maybe_done(async {
                    while let Some(line) = lines.next().await {
                        report(Sign::Line(server.redact(&line)));
                        server.room_for_output().await;
                    }
                }));
                let mut ending = std::pin::pin!(async {
                    loop {
                        // A paused VM has no kubelet to probe it.
                        let pod = launch.pod.as_ref().filter(|_| !*freezing.borrow());
                        let probing = pod.map(|pod| pod.liveness.failure(&*launch));
                        tokio::select! {
                            exit = group.wait() => return exit,
                            Some(failure) = OptionFuture::from(probing) => break report(Sign::Unhealthy(failure)),
                            () = stopped.cancelled() => break group.freeze(false),
                            () = killed.cancelled() => return group.crash().await,
                            Ok(()) = freezing.changed() => group.freeze(*freezing.borrow()),
                        }
                    }
                    group.stop(STOP_GRACE).await
                });
                let exit = tokio::select! {
                    exit = &mut ending => exit,
                    () = &mut relay => ending.await,
                };
                let _ = timeout(LAST_WORDS_TIME, relay).await;
                exit
            };
            report(Sign::Exit(exit));
        });
        Ok(Self { stop, kill, is_frozen, pid, life: AbortOnDropHandle::new(life) })
    }

    /// Once it has exited, the id may be another's.
    pub fn pid(&self) -> Option<u32> {
        self.pid.filter(|_| !self.has_exited())
    }

    pub fn freeze(&self, is_frozen: bool) {
        self.is_frozen.send_replace(is_frozen);
    }

    pub fn has_exited(&self) -> bool {
        self.life.is_finished()
    }

    pub async fn stop(self, how: Stop) {
        match how {
            Stop::Gracefully => self.stop.cancel(),
            Stop::Crash => self.kill.cancel(),
        }
        let _ = self.life.await;
    }
}
