//! Drives one or more running servers, or the sidecars of pods, as one.

mod apply;
mod instance;
mod lives;
mod pod;
mod verify;

pub use apply::{ApplySpec, apply};
pub use instance::Instance;
pub use pod::PodSelection;
pub use verify::{VerifySpec, verify};
