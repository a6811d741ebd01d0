//! An endpoint's way to its upstream. While the real server refuses, the endpoint does too:
//! clients retry a reset and a refusal differently, so the difference must show.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::Event;
use brownout_net::Upstream;
use brownout_profiles::Address;
use brownout_rules::TargetHandle;
use tokio::net::TcpStream;
use tokio::sync::watch;

const PROBE_EVERY: Duration = Duration::from_millis(50);

pub struct Route {
    target: TargetHandle,
    refuse: Box<dyn Fn(bool) -> io::Result<()> + Send + Sync>,
    pub(super) address: Arc<Address>,
    upstream: Upstream,
    down: watch::Sender<bool>,
}

impl Route {
    /// `refuse` starts and stops turning clients away.
    pub fn new(
        target: TargetHandle,
        refuse: impl Fn(bool) -> io::Result<()> + Send + Sync + 'static,
        address: Arc<Address>,
        upstream: Upstream,
    ) -> Self {
        Self {
            target,
            refuse: Box::new(refuse),
            address,
            upstream,
            down: watch::Sender::new(false),
        }
    }

    /// After a failure, the endpoint refuses before the client can learn of it and dial again.
    pub(super) async fn dial(&self, client: &TcpStream) -> io::Result<TcpStream> {
        self.upstream.connect_for(Some(client)).await.inspect_err(|error| {
            if is_own_shortage(error) {
                self.target.gap(format!("Brownout could not dial {}: {error}", self.address));
            } else if matches!(self.upstream, Upstream::Chosen(_)) {
                // One pod that has gone says nothing of the others.
            } else if self.set_down(true) {
                tracing::warn!(
                    "{}: cannot reach {} ({error}), so Brownout refuses too",
                    self.target.name(),
                    self.address
                );
            }
        })
    }

    /// Returns whether that is news.
    fn set_down(&self, down: bool) -> bool {
        self.down.send_if_modified(|was_down| {
            let news = std::mem::replace(was_down, down) != down;
            if news {
                if let Err(error) = (self.refuse)(down) {
                    self.target.gap(format!(
                        "the listener for {} could not follow its upstream: {error}",
                        self.address
                    ));
                }
                let target = self.target.name().clone();
                let upstream = self.address.clone();
                self.target.record(Event::Upstream { target, upstream, reachable: !down });
            }
            news
        })
    }

    /// Probes a server that is down, until dropped.
    pub async fn mirror_refusals(&self) {
        let mut down = self.down.subscribe();
        while down.wait_for(|down| *down).await.is_ok() {
            tokio::time::sleep(PROBE_EVERY).await;
            if self.upstream.connect().await.is_ok() {
                self.set_down(false);
                tracing::info!("{}: {} is back", self.target.name(), self.address);
            }
        }
    }
}

fn is_own_shortage(error: &io::Error) -> bool {
    // ENFILE and EMFILE, which have these numbers on every Unix and no `ErrorKind`.
    matches!(error.raw_os_error(), Some(23 | 24)) || error.kind() == io::ErrorKind::OutOfMemory
}
