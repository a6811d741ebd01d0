//! Child processes and scratch folders that cannot outlive Brownout, even after `kill -9`.
//!
//! Each has a small shell beside it, which waits for a pipe from Brownout to close and then cleans up.

mod group;
mod lines;
mod scratch;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Stdio;

use brownout_base::Error;
pub use group::Group;
pub use lines::Lines;
pub use scratch::Scratch;

/// Variables to set for a child.
pub type Environment = Vec<(String, std::ffi::OsString)>;

/// `script` runs in a process group of its own, with the pipe as its standard input.
fn watchdog(script: &str, argument: &OsStr) -> std::io::Result<tokio::process::Child> {
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell
        .arg("-c")
        .arg(format!("trap '' HUP INT QUIT TERM; {script}"))
        .arg("watchdog")
        .arg(argument);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()
}

/// A name with a `/` is a path, and any other is looked for on `PATH`.
pub fn find_program(name: impl AsRef<OsStr>) -> Option<PathBuf> {
    which::which(name).ok()
}

/// For a thread, a runtime or a child of Brownout's own.
pub fn cannot_start(error: std::io::Error) -> Error {
    Error::environment(
        format!("cannot start: {error}"),
        "raise the limits on processes and open files",
    )
}
