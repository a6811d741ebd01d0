//! What Brownout takes from the machine that it runs on: files, child processes and signals.

pub mod access;
pub mod files;
pub mod process;
pub mod profiles;
pub mod project;
pub mod resolver;
pub mod signals;
pub mod targets;
