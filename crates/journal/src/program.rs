//! Who made a call, where the host can tell.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// One life of a program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Program {
    /// A unit without `.service`, NAMESPACE/POD/CONTAINER, or an executable or script without its folder.
    pub name: String,
    /// It is a service or a container, and so is meant to stay.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_managed: bool,
    /// Of the process whose exit ends this life.
    pub pid: u32,
    /// On the journal's clock, and so negative for an older process.
    pub started_micros: i64,
}

impl Program {
    /// What the matcher key `program` knows it by.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&*self.name].into_iter().chain(self.name.rsplit_once('/').map(|(_, container)| container))
    }
}

#[derive(Clone, Default)]
pub struct Caller {
    pub program: Option<Arc<Program>>,
    /// It is the server that it dialed.
    pub is_server: bool,
}
