//! The Kubernetes side: the one client, the local cluster, manifests and pod specs.

mod blueprint;
mod client;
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

pub use blueprint::{Blueprint, Installed};
pub use client::{ApiError, Change, Client, Collection, Patch};
pub use local::LocalCluster;
pub use manifests::Manifests;
pub use object::Fields;
pub use render::{Packaging, Rendering};
