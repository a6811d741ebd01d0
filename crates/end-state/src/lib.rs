//! End states: what clean runs leave in the cluster, and how another run differs.

mod admission;
mod baseline;
pub mod calls;
mod ignore;
mod mirror;
mod objects;
mod schema;
mod shape;
mod snapshot;
pub mod version1;

pub use baseline::{Baseline, Place, StageState};
pub use ignore::IgnoredPath;
pub use mirror::Mirror;
pub use schema::Size;
pub use snapshot::Snapshot;
