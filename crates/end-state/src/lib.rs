//! End states: what clean runs leave in the cluster, and how another run differs.

mod admission;
mod baseline;
pub mod calls;
mod health;
mod ignore;
mod mirror;
mod objects;
mod revisions;
mod schema;
mod scope;
mod service;
mod shape;
mod snapshot;
mod steady;
pub mod version1;

pub use baseline::{Baseline, Place, StageState};
pub use health::{Trouble, summaries_of, trouble_of};
pub use ignore::IgnoredPath;
pub use mirror::Mirror;
pub use revisions::version_of;
pub use schema::Size;
pub use scope::Scope;
pub use service::{Entry, ServiceContents, without_ids};
pub use snapshot::Snapshot;
pub use steady::adds_only_bookkeeping;
