//! Arms a profile, starts a [`Subject`], gives it work, and has it judged.
//!
//! It does not know whether the subject is a process here, a pod in a cluster or a node's programs.

#![expect(async_fn_in_trait, reason = "runs are led on one thread, so no caller needs a bound")]

mod absentees;
mod activity;
mod commands;
mod conductor;
mod environment;
mod fast_clock;
mod learning;
mod long_lease;
mod named_work;
mod observer;
mod replicas;
mod run;
mod sentinel;
mod signals;
mod stages;
mod starvation;
mod subject;
#[cfg(test)]
mod tests;
mod traffic;
mod updates;
mod work;

pub use commands::Commands;
pub use conductor::{Conductor, Options, Outcome, SuiteOutcome};
pub use environment::set_environment;
pub use learning::{Learned, Tryout};
pub use named_work::compare_named_work;
pub use observer::check_steady;
pub use replicas::{Replicas, Supervisor};
pub use run::{ArmedRun, Due, LocalRun};
pub use stages::check_stages;
pub use subject::{Ending, Ground, Plan, Purpose, Stop, Subject, Trial};
pub use traffic::{LocalTraffic, Traffic};
pub use updates::{Activity, Update, Updates};
pub use work::{Effect, Reaction, Work};
