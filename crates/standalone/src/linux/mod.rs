//! The commands and flags that need Linux. `elsewhere.rs` stands in for this module on other systems.

mod capture;
mod doctor;
mod unit;

pub use capture::{PlannedCapture, RunningCapture, cleanup, exempt_group};
pub use doctor::{Diagnosis, diagnose};
