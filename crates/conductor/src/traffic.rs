//! The subject's calls, as the server that it dials has recorded them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use brownout_server::{Entry, Server};

const BATCH: usize = 16_384;

pub trait Traffic: Send + Sync {
    /// On the journal's clock.
    fn now(&self) -> Duration;

    /// Those since the last call.
    fn new_entries(&self) -> Vec<Arc<Entry>>;
}

pub struct LocalTraffic {
    server: Arc<Server>,
    cursor: AtomicU64,
}

impl LocalTraffic {
    pub fn from_now(server: &Arc<Server>) -> Self {
        Self::after(server, server.engine().cursor())
    }

    pub fn after(server: &Arc<Server>, cursor: u64) -> Self {
        Self { server: server.clone(), cursor: cursor.into() }
    }
}

impl Traffic for LocalTraffic {
    fn now(&self) -> Duration {
        self.server.engine().now()
    }

    fn new_entries(&self) -> Vec<Arc<Entry>> {
        let (_, entries) = self.server.journal().read(self.cursor.load(Ordering::SeqCst), BATCH);
        entries.last().inspect(|last| self.cursor.store(last.record.seq, Ordering::SeqCst));
        entries
    }
}
