//! `brownout explore`: learns a subject's calls through its work's whole life, and faults each in turn.
//!
//! Only `driver` runs anything. Learning, planning, judging and merging are pure functions.

mod digest;
mod driver;
mod judge;
mod learn;
mod log;
mod merge;
mod plan;
#[cfg(test)]
mod recorded;
mod spec;
mod trace;

pub use driver::{ExploreOutcome, explore, report_on};
pub use merge::Policy;
pub use plan::Family;
pub use spec::ExploreSpec;
