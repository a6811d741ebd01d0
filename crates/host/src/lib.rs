//! What Brownout takes from the machine that it runs on: files, child processes, signals and its load.

pub mod files;
pub mod load;
pub mod process;
pub mod signals;
