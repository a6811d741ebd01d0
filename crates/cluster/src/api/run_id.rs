//! The label on all that Brownout creates in a user's cluster, and whether its run still lives.

use std::fs::{File, TryLockError};

use brownout_base::Error;
use brownout_host::files;
use brownout_host::process::Scratch;
use serde_json::Value;

use super::client::FIELD_MANAGER;
use crate::Fields;

/// Both labels are stored in clusters, so they stay as they are.
pub const RUN_LABEL: &str = "brownout.example/run";
/// On the wired copy of a workload, with the uid of the original.
pub const TWIN_LABEL: &str = "brownout.example/twin-of";
const LOCK: &str = "lock";

/// It holds a lock on this machine, so that `cleanup` leaves its objects alone.
pub(super) struct RunId {
    pub id: String,
    _lock: File,
    _folder: Scratch,
}

impl RunId {
    pub fn new() -> Result<Self, Error> {
        let id = format!("{:08x}", fastrand::u32(..));
        let folder = Scratch::named(&folder_name(&id))?;
        let path = folder.path().join(LOCK);
        let lock = File::create(&path).and_then(|file| file.lock().map(|()| file));
        Ok(Self {
            id,
            _lock: lock.map_err(|error| files::unwritten(&path, error))?,
            _folder: folder,
        })
    }
}

fn folder_name(id: &str) -> String {
    format!("brownout-run-{id}")
}

pub(super) fn is_running(id: &str) -> bool {
    let lock = File::open(std::env::temp_dir().join(folder_name(id)).join(LOCK));
    lock.is_ok_and(|lock| matches!(lock.try_lock(), Err(TryLockError::WouldBlock)))
}

/// The run that created an object.
///
/// Operators copy labels, also onto objects of the user's. So the label counts only where the server says that Brownout wrote it.
pub(super) fn creator(object: &Value) -> Option<&str> {
    let wrote_label = |entry: &Value| {
        entry["manager"] == FIELD_MANAGER
            && entry["fieldsV1"]["f:metadata"]["f:labels"][format!("f:{RUN_LABEL}")].is_object()
    };
    let id = object["metadata"]["labels"][RUN_LABEL].as_str();
    id.filter(|_| object.items("/metadata/managedFields").iter().any(wrote_label))
}
