//! When rules are active, what they hit, the journal's events, and the verdicts on them.
//!
//! There are no sockets here. Time comes from a [`Clock`], and randomness from each run's seed.

mod call;
mod dial_control;
mod dials;
mod egress;
mod engine;
mod event;
mod flow;
mod latest_calls;
mod matching;
mod program;
mod queue;
mod reply;
mod rule_index;
mod schedule;
mod stage;
mod state;
mod target;
pub mod verdict;
mod window;

pub use call::{Call, Kind, LeaseClaim, Representation, RequestHead};
pub use dials::{DialFilter, DialMode, DialSwitch};
pub use egress::Egress;
pub use engine::{Clock, Engine, RunPlan};
pub use event::{
    EndReason, Endpoint, Event, Exit, FlowId, Record, RuleRef, RunId, RunSetup, Script, Task,
    WatchedTarget, WorkStage,
};
pub use flow::{Flow, Offer};
pub use program::{Attribution, Caller, Program};
pub use reply::{Rejection, Reply};
pub use stage::{Difference, DifferenceKind, StageResult};
pub use target::{RuleChanges, TargetHandle};
pub use window::{Hit, Past, delay, finish_delays_with};

/// Locks a mutex even if a holder panicked: one broken task must not stop faults from being cleared.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
