//! Notices a real server that accepts connections and answers nothing, so that its clients are not blamed.
//!
//! A slow answer proves nothing, so after a silence Brownout asks a question of its own.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use brownout_journal::Event;
use brownout_profiles::{Address, Protocol};
use brownout_rules::{Flow, TargetHandle};
use bytes::Bytes;
use tokio::time::{sleep, timeout};

use super::{HttpRoute, fetch};

const SILENCE: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const PROBE_PAUSE: Duration = Duration::from_millis(50);

/// For one endpoint.
pub(crate) struct Liveness {
    route: Weak<HttpRoute>,
    /// Something was sent, and nothing has been answered since.
    is_awaited: AtomicBool,
    /// Whether it answered at any time in the present stretch of [`SILENCE`].
    has_answered: AtomicBool,
    is_watched: AtomicBool,
}

impl Liveness {
    pub fn new(route: &Arc<HttpRoute>) -> Arc<Self> {
        Arc::new(Self {
            route: Arc::downgrade(route),
            is_awaited: AtomicBool::new(false),
            has_answered: AtomicBool::new(false),
            is_watched: AtomicBool::new(false),
        })
    }

    pub fn expect_answer(self: &Arc<Self>, connection: &Flow) {
        // Only these have a question that is known to be harmless and quick.
        if !matches!(connection.call().protocol, Protocol::Kubernetes | Protocol::Etcd) {
            return;
        }
        set(&self.is_awaited, true);
        if set(&self.is_watched, true) {
            let upstream = connection.call().upstream.clone();
            tokio::spawn(self.clone().watch(connection.target().clone(), upstream));
        }
    }

    pub fn note_answer(&self) {
        set(&self.is_awaited, false);
        set(&self.has_answered, true);
    }

    async fn watch(self: Arc<Self>, target: TargetHandle, upstream: Arc<Address>) {
        let record = |reachable| {
            target.record(Event::Upstream {
                target: target.name().clone(),
                upstream: upstream.clone(),
                reachable,
            });
        };
        loop {
            self.has_answered.store(false, Ordering::SeqCst);
            sleep(SILENCE).await;
            if !self.has_answered.load(Ordering::SeqCst) {
                if self.probe().await == Probed::Silent && !self.has_answered.load(Ordering::SeqCst)
                {
                    tracing::warn!("{}: {upstream} has stopped answering", target.name());
                    record(false);
                    loop {
                        match self.probe().await {
                            Probed::Answered => break record(true),
                            Probed::Removed => return,
                            Probed::Silent | Probed::Refused => sleep(PROBE_PAUSE).await,
                        }
                    }
                }
                self.note_answer();
            }
            self.is_watched.store(false, Ordering::SeqCst);
            if !self.is_awaited.load(Ordering::SeqCst)
                || self.is_watched.swap(true, Ordering::SeqCst)
            {
                return;
            }
        }
    }

    async fn probe(&self) -> Probed {
        let Some(route) = self.route.upgrade() else { return Probed::Removed };
        let Ok(request) = route.own_get("/version").body(Bytes::new()) else {
            return Probed::Removed;
        };
        let is_refusal = |error: &io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
        match timeout(PROBE_TIMEOUT, fetch(&route, request)).await {
            Err(_) => Probed::Silent,
            Ok(Err(error)) if error.downcast_ref().is_some_and(is_refusal) => Probed::Refused,
            // To turn Brownout away, it must be running.
            Ok(_) => Probed::Answered,
        }
    }
}

/// Returns whether that changed it. Every core shares the flag, so a needless write would slow the others.
fn set(flag: &AtomicBool, value: bool) -> bool {
    flag.load(Ordering::SeqCst) != value && flag.swap(value, Ordering::SeqCst) != value
}

#[derive(PartialEq)]
enum Probed {
    Answered,
    Silent,
    Refused,
    /// Its target is gone.
    Removed,
}
