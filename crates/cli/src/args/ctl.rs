//! The flags of `ctl`.

use std::path::PathBuf;
use std::time::Duration;

use brownout_profiles::parse_duration;
use clap::{Args, Subcommand};

use super::{Credentials, Pods, Reports, Tuning, parse_pair};

#[derive(Args)]
pub struct Ctl {
    /// The server: HOST:PORT or unix:PATH. Repeat it to act on several as one [default: a running capture, or 127.0.0.1:7474]
    #[arg(
        long,
        global = true,
        value_name = "ADDR",
        env = "BROWNOUT_CONTROL",
        value_delimiter = ','
    )]
    pub control: Vec<String>,
    #[command(flatten)]
    pub pods: Pods,
    #[command(flatten)]
    pub credentials: Credentials,
    /// Use TLS, and verify the server with this authority
    #[arg(long, global = true, value_name = "F")]
    pub control_ca: Option<PathBuf>,
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Subcommand)]
pub enum Action {
    /// Arm a profile, and run its steps. Faults due at time zero are in force on return
    Apply(Apply),
    /// End the faults of one profile, or all
    Clear {
        /// The id or the name of an applied profile
        which: Option<String>,
    },
    /// Show targets, rules and hit counts
    Status {
        #[arg(long)]
        json: bool,
    },
    /// Print the journal
    Events(Events),
    /// Wait for the verdict on an applied profile, and clear its faults
    Verify(Verify),
    /// Print a local address for the control service of --pod, and keep it open until standard input closes
    Forward,
    /// Run an applied profile's `converges` and `holds`, until it is judged or standard input closes
    Poll(Poll),
}

#[derive(Args)]
pub struct Apply {
    /// A file, a folder of them, - for standard input, or a built-in name
    pub profile: String,
    #[command(flatten)]
    pub tuning: Tuning,
    /// Clear the faults after this long
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub ttl: Option<Duration>,
    /// Point one of the profile's target names at another target
    #[arg(long, value_name = "FROM=TO", value_parser = parse_pair)]
    pub map: Vec<(String, String)>,
}

#[derive(Args)]
pub struct Events {
    /// Go on with events as they happen
    #[arg(long, short)]
    pub follow: bool,
    /// Only this target's events
    #[arg(long, value_name = "NAME")]
    pub target: Option<String>,
    /// Print journal lines
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Verify {
    /// The profile as it was applied. Its `converges` commands run here [default: the last applied]
    pub profile: Option<String>,
    /// The applied profile's id
    #[arg(long)]
    pub id: Option<u64>,
    /// Set one of the profile's params, for its commands
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_pair, requires = "profile")]
    pub set: Vec<(String, String)>,
    /// What is still open after this is INCONCLUSIVE [default: as long as the profile can need]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// Replace the profile's `settle`
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub settle: Option<Duration>,
    /// Wait for `converges` and `holds`, which `ctl poll` runs
    #[arg(long, conflicts_with = "profile")]
    pub polled: bool,
    #[command(flatten)]
    pub reports: Reports,
}

#[derive(Args)]
pub struct Poll {
    /// The profile as it was applied: a file or a built-in name
    #[arg(required_unless_present = "text", conflicts_with = "text")]
    pub profile: Option<String>,
    /// The profile itself, in place of a file
    #[arg(long, value_name = "YAML")]
    pub text: Option<String>,
    /// The applied profile's id
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    pub id: u64,
    /// Set one of the profile's params, for its commands
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_pair)]
    pub set: Vec<(String, String)>,
}
