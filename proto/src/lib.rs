//! Brownout's gRPC API, and a client for tests.
//!
//! [`Brownout`] starts or dials a server. [`Target::hold`] injects a profile until its [`Fault`]
//! guard is dropped. Everything else is in [`v1`], through [`Brownout::control`].

mod client;
mod cluster;
mod connect;
mod error;
mod fault;
mod poller;
mod program;
mod subject;
mod work;

pub use client::{Brownout, Profile, Target};
pub use cluster::{ClusterOptions, LocalCluster};
pub use connect::{Access, Control, DEFAULT_ADDRESS, connect, unix_path};
pub use error::Error;
pub use fault::Fault;
pub use subject::Subject;

/// The messages and stubs of `brownout.v1`.
#[allow(clippy::all, clippy::unwrap_used)]
pub mod v1 {
    include!("generated/brownout.v1.rs");
}

/// For gRPC reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!("generated/descriptors.binpb");
