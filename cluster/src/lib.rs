//! The Kubernetes side: the one client, the local cluster, manifests and pod specs.

mod client;
pub mod inject;
pub mod local;
mod manifests;
mod object;
pub mod sidecar;

pub use client::{ApiError, Change, Client, Collection, Patch};
pub use local::LocalCluster;
pub use manifests::Manifests;
pub use object::Fields;
