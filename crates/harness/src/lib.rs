//! A program on this machine as the subject: its cluster, its private network, its environment and its lives.

mod clock;
mod copies;
mod feed;
mod isolate;
mod parallel;
mod preparation;
mod process;
#[cfg_attr(not(target_os = "linux"), path = "no_sandbox.rs")]
mod sandbox;
mod session;
mod suite;
mod testbed;
mod trial;
mod vitals;

pub use sandbox::Isolation;
pub use session::{Session, open_session};
pub use suite::{build_subject, run};
