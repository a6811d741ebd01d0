//! When rules are active, and what they hit.
//!
//! There are no sockets here. Time comes from a [`Clock`], and randomness from each run's seed.

mod dial_control;
mod dials;
mod engine;
mod flow;
mod latest_calls;
mod published;
mod queue;
mod rule_index;
mod schedule;
mod state;
mod window;

pub use dials::{DialFilter, DialMode, DialSwitch};
pub use engine::{Clock, ClockHold, Engine, RunPlan, TargetHandle};
pub use flow::{Flow, Offer};
pub use published::RuleChanges;
pub use window::{Hit, Past, delay, finish_delays_with};
