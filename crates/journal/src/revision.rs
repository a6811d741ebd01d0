//! What one write did to an object. It is part of the journal: add to it, never rename.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// `PLURAL.GROUP`.
    pub resource: String,
    pub kind: String,
    /// The resource version that the write returned.
    pub version: u64,
    /// It removed the last finalizer, and so made no version of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_last: bool,
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "edit", rename_all = "camelCase")]
pub enum Edit {
    AddsFinalizer {
        name: String,
    },
    RemovesFinalizer {
        name: String,
    },
    /// `field` is like `spec.replicas`. There is a value only if it is short, and never of a Secret.
    Sets {
        field: String,
        value: Option<Value>,
    },
    Removes {
        field: String,
    },
}

impl Edit {
    pub fn is_of_status(&self) -> bool {
        matches!(self, Self::Sets { field, .. } | Self::Removes { field } if field.split('.').next() == Some("status"))
    }
}
