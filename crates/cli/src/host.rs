//! `brownout doctor`, and the helper processes that Brownout starts from its own executable.

use brownout_base::Error;
use brownout_standalone::CAPTURE_FOLDER;
use tokio::runtime::Handle;

use crate::args::{Host, Internal};
use crate::exit::Status;
use crate::terminal;

pub async fn doctor(host: Host, traffic: Handle) -> Result<Status, Error> {
    let diagnosis = brownout_standalone::diagnose(&host.host_root, &traffic);
    terminal::print("yes  every fault, on clients that are pointed at Brownout");
    for (what, ability) in diagnosis.abilities {
        terminal::print(match ability {
            Ok(()) => format!("yes  {what}"),
            Err(error) => format!("no   {what}: {}", error.to_string().replace("\n  ", "\n     ")),
        });
    }
    if diagnosis.has_leftovers {
        terminal::print(format!(
            "\nAn earlier capture left files in {CAPTURE_FOLDER}; `brownout cleanup` removes them."
        ));
    }
    Ok(Status::Pass)
}

#[cfg(not(target_os = "linux"))]
pub fn internal(_: Internal) -> Result<Status, Error> {
    Err(Error::environment("this needs Linux", "point the clients at Brownout instead"))
}

#[cfg(target_os = "linux")]
pub fn internal(command: Internal) -> Result<Status, Error> {
    match command {
        Internal::Guard { root, nft, listeners } => {
            or_exit(1, brownout_net::capture::guard(&root, &nft, &listeners))
        }
        Internal::Hold { files } => or_exit(1, brownout_net::sandbox::hold(&pairs(&files))),
        Internal::Enter { root, hostname, mount, keep, holder, program, arguments } => {
            let root = root.zip(hostname).map(|(folder, hostname)| brownout_net::sandbox::Root {
                folder,
                hostname,
                mounts: pairs(&mount),
                kept: keep,
            });
            or_exit(126, brownout_net::sandbox::enter(holder, root, &program, &arguments))
        }
    }
}

#[cfg(target_os = "linux")]
fn pairs<T: Clone>(items: &[T]) -> Vec<(T, T)> {
    items.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect()
}

#[cfg(target_os = "linux")]
fn or_exit(code: i32, done: std::io::Result<()>) -> Result<Status, Error> {
    if let Err(error) = done {
        terminal::note(format!("Error: {error}"));
        std::process::exit(code);
    }
    Ok(Status::Pass)
}
