//! The Kubernetes side. Each module uses only those before it here:
//!
//! - `object`, `workload` and `programs`: reading objects, and finding etcd and the API server.
//! - `api`: the one client, and the ledger that guards its writes.
//! - `manifests`: what `--apply` and `--work` name.
//! - `webhooks`: their certificates, and which of them are kept.
//! - `node`: a simulated node.
//! - `stand_in`: what a kubelet would give the container of `--as`.
//! - `local`: the throwaway cluster that is made from all of these.

mod api;
pub mod local;
mod manifests;
mod node;
mod object;
pub mod programs;
pub mod stand_in;
mod webhooks;
pub mod workload;

pub use api::{
    Admin, ApiError, Change, Client, Collection, Ledger, Leftover, Patch, Patience, Pause,
    RUN_LABEL, Sweep, SweepReport, TWIN_LABEL, WATCH_PAUSE,
};
pub use local::{Blueprint, Installed, LocalCluster};
pub use manifests::{MANIFEST_FORMAT, Manifests, Packaging, Rendering};
pub use node::pod_ip;
pub use object::Fields;
