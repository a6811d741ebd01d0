//! What the RPCs share: the server, its judges, and the limit on open calls.

use std::fmt::Display;
use std::sync::Arc;

use brownout_base::Error;
use brownout_journal::RunId;
use brownout_verdict::Judge;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::{Code, Status};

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
        self.streams.clone().try_acquire_owned().map_err(|_| {
            let cause = format!(
                "{MAX_STREAMS} Hold, Events, Await and Verify calls are open, which is the limit"
            );
            refusal(Code::ResourceExhausted, cause, "end some")
        })
    }

    pub fn judge<T>(&self, id: RunId, look: impl FnOnce(&Judge) -> T) -> Result<T, Status> {
        self.server
            .journal()
            .verdicts(|verdicts| verdicts.judge(id).map(look))
            .ok_or_else(|| unknown_id(id))
    }
}

pub(super) fn unknown_id(id: RunId) -> Status {
    let help = "Status lists the ids; the server forgets all but the last 256 that were cleared";
    refusal(Code::NotFound, format!("no applied profile has the id {id}"), help)
}

pub(super) fn refusal(code: Code, cause: impl Display, help: &str) -> Status {
    Status::new(code, Error::invalid(cause, help).to_string())
}
