//! Drives one or more running servers, or the sidecars of pods, as one.

mod apply;
mod finished;
mod instance;
pub mod link;
mod lives;
mod log;
mod own_pod;
mod pod;
mod run;
mod verify;
mod workload;

pub use apply::{ApplySpec, apply};
pub use finished::{journal_for_log, verify_finished};
pub use instance::Instance;
pub use own_pod::follow_own_pod;
pub use pod::PodSelection;
pub use run::poll;
pub use verify::{VerifySpec, verify};
pub use workload::{WorkloadPath, WorkloadSpec, run_workload};
