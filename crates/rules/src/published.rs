//! How the rules in force reach a target's data plane.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use tokio::sync::watch;

use crate::window::Snapshot;

/// The rules of one target.
#[derive(Default)]
pub(crate) struct Published {
    snapshot: watch::Sender<Arc<Snapshot>>,
    // Each flow asks for these many times. To lock the snapshot would make the cores wait for each other.
    version: AtomicU64,
    has_triggers: AtomicBool,
}

impl Published {
    /// Only a real change takes the new version, and wakes the target's connections.
    pub fn replace(&self, mut snapshot: Snapshot) {
        fn same<T>(before: &[Arc<T>], now: &[Arc<T>]) -> bool {
            before.iter().map(Arc::as_ptr).eq(now.iter().map(Arc::as_ptr))
        }
        self.snapshot.send_if_modified(|current| {
            let has_same_rules = same(&current.armed, &snapshot.armed);
            if has_same_rules {
                snapshot.index = current.index.clone();
            }
            let is_same = has_same_rules
                && same(&current.windows, &snapshot.windows)
                && same(&current.passed, &snapshot.passed);
            if is_same {
                snapshot.version = current.version;
            }
            self.version.store(snapshot.version, Ordering::SeqCst);
            self.has_triggers.store(snapshot.has_triggers, Ordering::SeqCst);
            *current = Arc::new(snapshot);
            !is_same
        });
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.borrow().clone()
    }

    pub fn version(&self) -> u64 {
        self.version.load(Ordering::SeqCst)
    }

    pub fn has_triggers(&self) -> bool {
        self.has_triggers.load(Ordering::SeqCst)
    }

    pub fn changes(&self) -> RuleChanges {
        RuleChanges(self.snapshot.subscribe())
    }
}

pub struct RuleChanges(watch::Receiver<Arc<Snapshot>>);

impl RuleChanges {
    /// Waits until the rules differ from when this last returned.
    pub async fn next(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }
}
