//! Runs the `brownout` program.

use std::ffi::OsString;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::Error;

pub(crate) fn binary() -> OsString {
    std::env::var_os("BROWNOUT_BIN").unwrap_or_else(|| "brownout".into())
}

/// Waits for its first line, and gives that line's `field`. It stops once the child's pipe closes.
pub(crate) async fn begin(command: &mut Command, field: &str) -> Result<(Child, String), Error> {
    let binary = command.as_std().get_program().display().to_string();
    let mut process =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(|cause| {
            Error::Settings(format!(
                "cannot start {binary}: {cause}; install it, or set BROWNOUT_BIN"
            ))
        })?;
    let mut greeting = String::new();
    if let Some(output) = &mut process.stdout {
        BufReader::new(output).read_line(&mut greeting).await?;
    }
    let greeting: serde_json::Value = serde_json::from_str(&greeting).unwrap_or_default();
    let value = greeting[field].as_str().ok_or_else(|| {
        Error::Settings(format!("cannot start {binary}; its standard error says why"))
    })?;
    Ok((process, value.into()))
}
