//! The flags of `explore`, and of the command that its profiles call.

use std::path::PathBuf;
use std::time::Duration;

use brownout_profiles::parse_duration;
use clap::{Args, Subcommand};

use super::{Reports, Setting, Tuning};
use crate::explore::Family;

#[derive(Args)]
pub struct Explore {
    /// A profile with no faults, for its `steps`, `expect` and `settle`
    #[arg(long, value_name = "F")]
    pub profile: Option<String>,
    #[command(flatten)]
    pub tuning: Tuning,
    /// Try only these [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub faults: Vec<Family>,
    /// For a profile of each finding, and what is needed to resume
    #[arg(long, value_name = "DIR", default_value = "brownout-findings")]
    pub out: PathBuf,
    /// Start no further case after this long
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub budget: Option<Duration>,
    /// How many cases run at once [default: with --local-cluster six for each core, up to 12; otherwise 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    pub jobs: Option<u8>,
    /// Try only this share of the cases. I counts from 0
    #[arg(long, value_name = "I/N", default_value = "0/1", value_parser = parse_shard)]
    pub shard: (u64, u64),
    /// A shell command that brings your cluster back to a clean state, before each run
    #[arg(long, value_name = "COMMAND", conflicts_with = "local_cluster")]
    pub reset: Option<String>,
    /// How long the subject may take to get over a fault
    #[arg(long, value_name = "D", default_value = "75s", value_parser = parse_duration)]
    pub within: Duration,
    #[command(flatten)]
    pub reports: Reports,
    #[command(flatten)]
    pub setting: Setting,
}

#[derive(Subcommand)]
pub enum State {
    #[command(hide = true)]
    Record {
        file: PathBuf,
        #[arg(long, value_parser = parse_duration)]
        quiet: Duration,
        #[arg(long)]
        written: Vec<String>,
        #[arg(long)]
        read: Vec<String>,
    },
    /// Exit 0 if the cluster in KUBECONFIG is as the clean runs of an exploration left it
    Check {
        file: PathBuf,
        /// It must stay so for this long
        #[arg(long, value_name = "D", default_value = "0s", value_parser = parse_duration)]
        hold: Duration,
    },
}

fn parse_shard(text: &str) -> Result<(u64, u64), &'static str> {
    let numbers =
        text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    numbers
        .filter(|(index, count)| index < count)
        .ok_or("write it like 0/4, with the first number from 0 to one less than the second")
}
