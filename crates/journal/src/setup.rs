//! What the journal records when a run is armed. Add to it, never rename.

use std::collections::BTreeMap;
use std::sync::Arc;

use brownout_profiles::{Profile, Protocol};
use serde::{Deserialize, Serialize};

use crate::Tolerances;

/// All that a verdict needs to know of a run in advance.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunSetup {
    pub profile: Profile,
    pub seed: u64,
    /// The subject is one-shot.
    pub job: bool,
    /// Brownout runs the subject, so it is gone for good once it exits.
    pub supervised: bool,
    pub targets: Vec<WatchedTarget>,
    /// The command that repeats it, but for its seed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// How many more runs are planned after this one.
    #[serde(default)]
    pub runs_after: usize,
    /// A run with no faults, for others to be measured against. No report lists it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_control: bool,
    #[serde(default = "Tolerances::released")]
    pub tolerances: Tolerances,
    /// What the subject's cluster is made of, as far as that is known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<ServerVersion>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerVersion {
    pub program: String,
    pub version: String,
    /// Those that depend on the set-up. Any other is as that version has it by default.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub feature_gates: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WatchedTarget {
    pub name: Arc<str>,
    pub protocol: Protocol,
    pub counts_dials: bool,
    /// Its calls are attributed to programs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_captured: bool,
    /// Its clients are the subject's dependencies, not the subject.
    pub indirect: bool,
}
