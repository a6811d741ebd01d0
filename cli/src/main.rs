//! The `brownout` command.

mod args;
mod cluster;
mod commands;
mod ctl;
mod explore;
mod files;
mod inject;
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod linux;
mod output;
mod process;
mod profiles;
mod repeat;
mod reports;
mod resolver;
mod run;
mod serve;
mod sidecar;
mod signals;
mod sources;
mod state;
mod targets;
mod yaml;

use std::process::ExitCode;

use brownout_engine::verdict::Verdict;
use brownout_server::Error;
use clap::{CommandFactory, Parser};
use tokio::runtime::{Builder, Handle};

use args::{Cli, Command};

/// Records are made on one thread and freed on another, which glibc's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Pass = 0,
    Fail = 1,
    Usage = 2,
    Inconclusive = 3,
    Environment = 4,
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Pass,
            Verdict::Fail => Self::Fail,
            Verdict::Inconclusive => Self::Inconclusive,
        }
    }
}

fn main() -> ExitCode {
    let status = dispatch(Cli::parse().command).unwrap_or_else(|error| {
        output::error(&error);
        match error {
            Error::Invalid(_) | Error::NotFound(_) | Error::Exists(_) => Status::Usage,
            Error::Environment(_) | Error::Limit(_) => Status::Environment,
        }
    });
    ExitCode::from(status as u8)
}

fn dispatch(command: Command) -> Result<Status, Error> {
    match command {
        Command::Run(args) => {
            with_traffic(tracing::Level::ERROR, |traffic| run::run(args, traffic))
        }
        Command::Serve(args) => {
            with_traffic(tracing::Level::INFO, |traffic| serve::serve(*args, traffic))
        }
        Command::Explore(args) => block_on(explore::explore(args)),
        Command::State(command) => block_on(state::state(command)),
        Command::Ctl(args) => block_on(ctl::ctl(args)),
        Command::Inject(args) => inject::inject(&args),
        Command::Sidecar(args) => {
            with_traffic(tracing::Level::INFO, |traffic| sidecar::sidecar(args, traffic))
        }
        Command::Profiles(command) => profiles::profiles(command),
        Command::Report(args) => reports::replay(&args),
        Command::Doctor(host) => {
            with_traffic(tracing::Level::ERROR, |traffic| linux::doctor(host, traffic))
        }
        Command::Cleanup(host) => linux::cleanup(&host),
        Command::Internal(command) => linux::internal(command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "brownout", &mut script);
            output::print(String::from_utf8_lossy(&script).trim_end());
            Ok(Status::Pass)
        }
    }
}

/// Traffic gets threads of its own, so that load never delays timers, signals or the control service.
fn with_traffic<F: Future<Output = Result<Status, Error>>>(
    level: tracing::Level,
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
    brownout_engine::finish_delays_with(|until| Box::pin(brownout_net::sleep_finely(until)));
    block_on(work(brownout_net::start_workers().map_err(cannot_start)?))
}

fn block_on(work: impl Future<Output = Result<Status, Error>>) -> Result<Status, Error> {
    Builder::new_current_thread().enable_all().build().map_err(cannot_start)?.block_on(work)
}

fn cannot_start(error: std::io::Error) -> Error {
    Error::environment(
        format!("cannot start: {error}"),
        "raise the limits on processes and open files",
    )
}
