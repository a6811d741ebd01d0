//! The Kubernetes side: the one client, the ledger, manifests and the local cluster.

mod api;
mod blueprint;
pub mod local;
mod manifests;
mod node;
mod object;
pub mod programs;
mod render;
mod rewind;
pub mod stand_in;
pub mod workload;

pub use api::{
    Admin, ApiError, Change, Client, Collection, Ledger, Leftover, Patch, Patience, Pause,
    RUN_LABEL, Sweep, SweepReport, TWIN_LABEL, WATCH_PAUSE,
};
pub use blueprint::{Blueprint, Installed};
pub use local::LocalCluster;
pub use manifests::{MANIFEST_FORMAT, Manifests};
pub use object::Fields;
pub use render::{Packaging, Rendering};
