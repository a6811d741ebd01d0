//! What Brownout takes from the machine that it runs on: files, child processes and signals.

pub mod files;
pub mod process;
pub mod signals;
