//! The objects that Brownout puts in a cluster as work, and their removal from a user's own.

use std::time::Duration;

use brownout_cluster::{ApiError, Client, Fields, Patch};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

/// For the subject to take its finalizers off.
const FINALIZER_TIME: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub(crate) struct Placed {
    pub client: Client,
    /// All in it is Brownout's, and goes with it.
    pub is_throwaway: bool,
    /// Each path is noted before its create is sent, since that may be cut short and still succeed.
    made: Vec<String>,
    uids: Vec<String>,
}

impl Placed {
    pub fn new(client: Client, is_throwaway: bool) -> Self {
        Self { client, is_throwaway, made: Vec::new(), uids: Vec::new() }
    }

    pub async fn path_of(&self, object: &Value) -> Result<String, ApiError> {
        Ok(self.client.collection_of(object).await?.object(object.name()))
    }

    /// Whether Brownout may change or remove what is at `path`.
    pub fn is_ours(&self, path: &str) -> bool {
        self.is_throwaway || self.made.iter().any(|made| made == path)
    }

    /// Whether `object` belongs to one that Brownout made.
    pub fn owns(&self, object: &Value) -> bool {
        let mut owners = object.items("/metadata/ownerReferences").iter();
        owners.any(|owner| self.uids.iter().any(|uid| uid == owner.text("/uid")))
    }

    /// Gives the object as stored, or nothing if a user's cluster has one of that name, which is left alone.
    pub async fn create(&mut self, object: &Value) -> Result<Option<Value>, ApiError> {
        if self.is_throwaway {
            self.client.make_room_for(object).await?;
            return self.client.apply(object).await.map(Some);
        }
        let collection = self.client.collection_of(object).await?;
        let path = collection.object(object.name());
        if let Some(existing) = self.client.get(&path).await? {
            return Ok(self.is_ours(&path).then_some(existing));
        }
        self.made.push(path);
        let created = self.client.post(collection.path(), object).await;
        if created.as_ref().is_err_and(|error| error.code().is_some_and(|code| code < 500)) {
            self.made.pop();
        }
        self.uids.extend(created.iter().map(|object| object.text("/metadata/uid").into()));
        created.map(Some)
    }

    /// Says what could not be removed.
    pub async fn remove_all(&mut self) -> Vec<String> {
        let mut failures = Vec::new();
        let deadline = Instant::now() + FINALIZER_TIME;
        for path in std::mem::take(&mut self.made).iter().rev() {
            if let Err(error) = self.remove(path, deadline).await {
                failures.push(format!("could not remove {path}: {error}"));
            }
        }
        failures
    }

    async fn remove(&self, path: &str, deadline: Instant) -> Result<(), ApiError> {
        self.client.delete(path, None).await?;
        while self.client.get(path).await?.is_some() {
            if Instant::now() >= deadline {
                let release = json!({"metadata": {"finalizers": null}});
                let released = self.client.patch(path, Patch::Merge, &release).await;
                return released
                    .map(drop)
                    .or_else(|error| if error.code() == Some(404) { Ok(()) } else { Err(error) });
            }
            sleep(LOOK_EVERY).await;
        }
        Ok(())
    }
}

/// Whether the same call may succeed later: a webhook is not up yet, or the server is getting over a fault.
pub(super) fn is_passing(error: &ApiError) -> bool {
    match error {
        ApiError::Refused { code, .. } => *code >= 500 || *code == 429,
        ApiError::Unanswered(_) => true,
        ApiError::UnknownKind { .. } => false,
    }
}
