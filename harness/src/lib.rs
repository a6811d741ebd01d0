//! One run, or several in turn: from a [`RunSpec`] to a [`RunOutcome`].

mod command_line;
mod commands;
mod conductor;
mod control;
mod feed;
mod isolate;
mod launch;
mod preparation;
#[cfg_attr(not(target_os = "linux"), path = "no_sandbox.rs")]
mod sandbox;
mod session;
mod spec;
mod stage;
mod subject;

pub use command_line::CommandLine;
pub use commands::{Attended, Commands, Finished};
pub use feed::Narration;
pub use sandbox::Isolation;
pub use session::{Session, run};
pub use spec::{Isolate, Publish, RunOutcome, RunSpec, Setting};
