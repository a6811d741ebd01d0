//! The stages of a workload's life.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something that happens to the work or to the subject, and the time until all is at rest again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    /// For reports, `during`, the matcher key `stage` and the recorded end states.
    pub name: String,
    /// What begins it. The first stage has none: it is the subject's start.
    #[serde(rename = "do", skip_serializing_if = "Option::is_none")]
    pub action: Option<StageAction>,
    /// Whether the cluster must reach its recorded state before the next stage.
    #[serde(default = "yes", skip_serializing_if = "Clone::clone")]
    pub compare: bool,
}

fn yes() -> bool {
    true
}

impl Stage {
    pub fn new(name: impl Into<String>, action: Option<StageAction>) -> Self {
        Self { name: name.into(), action, compare: true }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub enum StageAction {
    /// Applies these manifests.
    Apply { path: String },
    /// Sets one integer of a work object.
    Set {
        /// KIND/NAME.
        object: String,
        /// A JSON Pointer, such as /spec/replicas.
        field: String,
        to: i64,
    },
    /// Deletes the work.
    Delete {},
    /// Creates the work again, as it was at the start.
    Create {},
    /// Kills the subject, and starts it again.
    Crash {},
}
