//! The `brownout` command: flags become specs, and results become output and an exit code.

mod args;
mod cleanup;
mod cluster;
mod ctl;
mod exit;
mod explore;
mod host;
#[cfg(test)]
mod manual;
mod pods;
mod profiles;
mod project;
#[cfg(test)]
mod released_flags;
mod reporter;
mod run;
mod serve;
mod status;
mod terminal;

use std::process::ExitCode;

use args::{Cli, Command};
use brownout_base::Error;
use brownout_host::process::cannot_start;
use clap::{CommandFactory, Parser};
use exit::Status;
use tokio::runtime::{Builder, Handle};
use tracing::Level;

pub fn main() -> ExitCode {
    let status =
        dispatch(Cli::parse().command).and_then(|status| terminal::check_output().map(|()| status));
    let status = status.unwrap_or_else(|error| {
        terminal::error(&error);
        Status::from(&error)
    });
    status.into()
}

fn dispatch(command: Command) -> Result<Status, Error> {
    match command {
        Command::Init(args) => with_traffic(Level::ERROR, |traffic| project::init(args, traffic)),
        Command::Setup(args) => project::set_up(&args),
        Command::Cluster(args) => {
            with_traffic(Level::ERROR, |traffic| cluster::cluster(args, traffic))
        }
        Command::Run(args) => with_traffic(Level::ERROR, |traffic| run::run(args, traffic)),
        Command::Serve(args) => with_traffic(Level::INFO, |traffic| serve::serve(*args, traffic)),
        Command::Explore(args) => {
            with_traffic(Level::ERROR, |traffic| explore::explore(args, traffic))
        }
        Command::State(command) => block_on(explore::state(command)),
        Command::Ctl(args) => block_on(ctl::ctl(args)),
        Command::Inject(args) => pods::inject(args),
        Command::Sidecar(args) => with_traffic(Level::INFO, |traffic| pods::sidecar(args, traffic)),
        Command::Profiles(command) => profiles::profiles(command),
        Command::Report(args) => run::replay(&args),
        Command::Doctor(args) => with_traffic(Level::ERROR, |traffic| host::doctor(args, traffic)),
        Command::Cleanup(args) => block_on(cleanup::cleanup(args)),
        Command::Internal(command) => host::internal(command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "brownout", &mut script);
            terminal::print(String::from_utf8_lossy(&script).trim_end());
            Ok(Status::Pass)
        }
        Command::Manual { folder } => clap_mangen::generate_to(Cli::command(), &folder)
            .map(|()| Status::Pass)
            .map_err(|error| brownout_host::files::unwritten(&folder, error)),
    }
}

/// Traffic gets threads of its own, so that load never delays timers, signals or the control service.
fn with_traffic<F: Future<Output = Result<Status, Error>>>(
    level: Level,
    work: impl FnOnce(Handle) -> F,
) -> Result<Status, Error> {
    use tracing_subscriber::layer::SubscriberExt;
    let own_logs = tracing_subscriber::filter::Targets::new().with_target("brownout", level);
    let logger = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .finish();
    let _ = tracing::subscriber::set_global_default(logger.with(own_logs));
    brownout_net::raise_descriptor_limit();
    brownout_rules::finish_delays_with(|until| Box::pin(brownout_net::sleep_finely(until)));
    block_on(work(brownout_net::start_workers().map_err(cannot_start)?))
}

fn block_on(work: impl Future<Output = Result<Status, Error>>) -> Result<Status, Error> {
    Builder::new_current_thread().enable_all().build().map_err(cannot_start)?.block_on(work)
}
