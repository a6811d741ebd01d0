//! The commands and flags that need Linux. `elsewhere.rs` stands in for this module on other systems.

mod capture;
mod doctor;
mod isolation;
mod unit;

use brownout_net::{capture::guard, sandbox};
use brownout_server::Error;
pub use capture::{Captured, Capturing, cleanup, exempt_group};
pub use doctor::doctor;
pub use isolation::Isolation;

use crate::Status;
use crate::args::Internal;

/// The helper processes that Brownout starts from its own executable.
pub fn internal(command: Internal) -> Result<Status, Error> {
    let (done, code) = match command {
        Internal::Guard { root, nft, listeners } => (guard(&root, &nft, &listeners), 1),
        Internal::Hold { files } => (
            sandbox::hold(
                &files
                    .chunks_exact(2)
                    .map(|pair| (pair[0].clone(), pair[1].clone()))
                    .collect::<Vec<_>>(),
            ),
            1,
        ),
        Internal::Enter { holder, program, arguments } => {
            (sandbox::enter(holder, &program, &arguments), 126)
        }
    };
    if let Err(error) = done {
        crate::output::note(format!("Error: {error}"));
        std::process::exit(code);
    }
    Ok(Status::Pass)
}
