//! Brownout's own calls to an API server. They meet no fault, and are not journaled.
//!
//! A [`Client`] can only read, so a write to a user's cluster needs a [`Ledger`]:
//!
//! ```no_run
//! async fn remove(ledger: brownout_cluster::Ledger) {
//!     let _ = ledger.delete("/api/v1/namespaces/default/secrets/a").await;
//! }
//! ```
//!
//! ```compile_fail
//! async fn remove(client: brownout_cluster::Client) {
//!     let _ = client.delete("/api/v1/namespaces/default/secrets/a").await;
//! }
//! ```

mod admin;
mod client;
mod collection;
mod ledger;
mod leftovers;
mod ownership;
mod pause;
mod removal;
mod run_id;

pub use admin::Admin;
pub use client::{ApiError, Change, Client, Patch, WATCH_PAUSE};
pub use collection::Collection;
pub use ledger::Ledger;
pub use leftovers::{Sweep, SweepReport};
pub use pause::Pause;
pub use removal::{Leftover, Patience};
pub use run_id::{RUN_LABEL, TWIN_LABEL};
