//! What the RPCs share: the server, its judges, and the limit on open calls.

use std::sync::Arc;

use brownout_journal::RunId;
use brownout_verdict::Judge;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;

use crate::Server;

/// Open `Hold`, `Events`, `Await` and `Verify` calls, together.
const MAX_STREAMS: usize = 1024;

pub(super) struct Service {
    pub server: Arc<Server>,
    streams: Arc<Semaphore>,
}

impl Service {
    pub fn new(server: Arc<Server>) -> Self {
        Self { server, streams: Arc::new(Semaphore::new(MAX_STREAMS)) }
    }

    pub fn stream_permit(&self) -> Result<OwnedSemaphorePermit, Status> {
        let cause = format!(
            "{MAX_STREAMS} Hold, Events, Await and Verify calls are open, which is the limit\n  help: end some"
        );
        self.streams.clone().try_acquire_owned().map_err(|_| Status::resource_exhausted(cause))
    }

    pub fn judge<T>(&self, id: RunId, look: impl FnOnce(&Judge) -> T) -> Result<T, Status> {
        self.server
            .journal()
            .verdicts(|verdicts| verdicts.judge(id).map(look))
            .ok_or_else(|| unknown_id(id))
    }
}

pub(super) fn unknown_id(id: RunId) -> Status {
    Status::not_found(format!(
        "no applied profile has the id {id}\n  help: Status lists the ids; the server forgets all but the last 256 that were cleared"
    ))
}
