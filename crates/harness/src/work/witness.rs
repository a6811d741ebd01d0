//! The server that sees the subject's traffic, which may be in this process or in a pod.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use brownout_journal::{Event, RunId, Task, WorkStage};
use brownout_server::{Entry, Server};
use brownout_verdict::Patience;

const BATCH: usize = 16_384;

pub trait Witness: Send + Sync {
    /// On its journal's clock.
    fn now(&self) -> Duration;

    /// Those since the last call.
    fn new_entries(&self) -> Vec<Arc<Entry>>;

    fn due(&self, run: RunId) -> Vec<Task>;

    fn record(&self, run: RunId, stage: WorkStage);
}

pub(super) struct OwnServer {
    server: Arc<Server>,
    cursor: AtomicU64,
}

impl OwnServer {
    pub fn from_now(server: &Arc<Server>) -> Self {
        Self { server: server.clone(), cursor: server.engine().cursor().into() }
    }
}

impl Witness for OwnServer {
    fn now(&self) -> Duration {
        self.server.engine().now()
    }

    fn new_entries(&self) -> Vec<Arc<Entry>> {
        let (_, entries) = self.server.journal().read(self.cursor.load(Ordering::SeqCst), BATCH);
        entries.last().inspect(|last| self.cursor.store(last.record.seq, Ordering::SeqCst));
        entries
    }

    fn due(&self, run: RunId) -> Vec<Task> {
        let progress = self.server.journal().verdicts(|it| it.progress(run, Patience::FULL));
        progress.unwrap_or_default().due
    }

    fn record(&self, run: RunId, stage: WorkStage) {
        self.server.engine().record(Event::Work { run, stage });
    }
}
