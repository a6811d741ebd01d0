//! One run, or several: from a [`RunSpec`] to a [`RunOutcome`].

mod allow;
mod command_line;
mod commands;
mod conductor;
mod control;
mod environment;
mod feed;
mod inheritance;
mod isolate;
mod launch;
mod life;
mod parallel;
mod pod;
mod preparation;
mod project;
#[cfg_attr(not(target_os = "linux"), path = "no_sandbox.rs")]
mod sandbox;
mod session;
mod spec;
mod stage;
mod starvation;
mod subject;
mod suite;
mod work;

pub use allow::Allowed;
pub use brownout_project::Isolate;
pub use command_line::CommandLine;
pub use commands::{Attended, Commands, Finished};
pub use environment::set_environment;
pub use feed::{Narration, waiting_for};
pub use life::check_stages;
pub use sandbox::Isolation;
pub use session::Session;
pub use spec::{CLEANUP_TIMEOUT, Publish, RunOutcome, RunSpec, Setting};
pub use suite::run;
pub use work::{DeployedWork, Giver, Witness};
