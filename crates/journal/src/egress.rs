//! What the subject of a local cluster tried to reach beyond this machine.

use serde::{Deserialize, Serialize};

/// It is stored: add to it, never rename.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "egress", rename_all = "camelCase")]
pub enum Egress {
    /// A dial was not let out. It is named as `allow` takes it.
    Barred { host: String },
    /// A lookup gave no address, so no dial followed.
    Unresolved { host: String },
    /// It tried such a host for long, and still did in the second half of the run.
    Throughout { host: String },
    /// There was no private network, so nothing was barred or seen.
    Unconfined,
}
