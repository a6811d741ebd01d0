//! The Kubernetes side: the one client, the local cluster, manifests and pod specs.

mod api;
mod blueprint;
pub mod end_state;
pub mod inject;
pub mod local;
mod manifests;
mod node;
mod object;
pub mod programs;
mod render;
mod rewind;
pub mod setup;
pub mod sidecar;
pub mod stand_in;
pub mod workload;

pub use api::{
    Admin, ApiError, Change, Client, Collection, Ledger, Leftover, Patch, Patience, Pause,
    RUN_LABEL, Sweep, SweepReport, TWIN_LABEL,
};
pub use blueprint::{Blueprint, Installed};
pub use local::LocalCluster;
pub use manifests::Manifests;
pub use object::Fields;
pub use render::{Packaging, Rendering};
