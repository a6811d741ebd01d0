//! The command line.

mod ctl;
mod explore;
mod host;
mod pods;
mod project;
mod setting;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use brownout_base::Error;
use brownout_profiles::parse_duration;
use brownout_project::Project;
use brownout_project::access::ClusterChoice;
use brownout_report::ReportFiles;
use brownout_server::{TargetSpec, parse_listen};
use clap::{Args, Parser, Subcommand};
pub use ctl::{Action, Ctl, Events, Poll};
pub use explore::{Explore, State, ignored_paths, project_of};
pub use host::{Capturing, Host, Internal};
pub use pods::{Cleanup, Deployed, Inject, Pods, Sidecar, project_for_pods};
pub use project::{Cluster, Init, Setup, Source};
pub use setting::Setting;

const EXIT_CODES: &str = "Exit codes: 0 pass, 1 fail, 2 bad usage or profile, 3 inconclusive, 4 the environment is at fault.";

/// Injects kube-apiserver, etcd and DNS faults, and judges whether a program retries or crashes, hangs or hammers.
#[derive(Parser)]
#[command(name = "brownout", version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write brownout.yaml for the operator in this folder
    Init(Init),
    /// Fetch etcd, kube-apiserver, kube-controller-manager and kubectl for --local-cluster
    Setup(Setup),
    /// Run a throwaway etcd and kube-apiserver, and print the path of their kubeconfig
    Cluster(Cluster),
    /// Run a program under faults, and give a verdict
    #[command(after_help = format!("Example: brownout run apiserver-refused-at-startup --local-cluster -- ./operator\n\n{EXIT_CODES}"))]
    Run(Run),
    /// Find a program's unguarded calls, with no profile written
    #[command(after_help = format!("Example: brownout explore --local-cluster --apply crds/ --apply samples/ -- ./operator\n\n{EXIT_CODES}"))]
    Explore(Explore),
    /// What the profiles of `explore` run
    #[command(subcommand, hide = true)]
    State(State),
    /// Proxy targets, and take profiles over gRPC
    Serve(Box<Serve>),
    /// Control a running `brownout serve`
    Ctl(Ctl),
    /// Add the sidecar to the workloads in Kubernetes manifests
    #[command(
        after_help = "Example: helm template ./chart | brownout inject --profile apiserver-refused-at-startup - | kubectl apply -f -"
    )]
    Inject(Inject),
    /// What `inject` runs in a pod
    #[command(hide = true)]
    Sidecar(Sidecar),
    /// List, show and check profiles
    #[command(subcommand)]
    Profiles(Profiles),
    /// Judge a journal again, or merge the shards of an exploration
    Report(Report),
    /// Say what works on this host, and how to get the rest
    Doctor(Host),
    /// Remove what a run or a capture left behind when it was killed
    Cleanup(Cleanup),
    #[command(subcommand, hide = true)]
    Internal(Internal),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write a manual page for each command into a folder
    #[command(hide = true)]
    Manual { folder: PathBuf },
}

#[derive(Args)]
pub struct Run {
    /// A file, a folder of them, - for standard input, a built-in name, or suite:NAME
    #[arg(required = true, value_name = "PROFILE")]
    pub profiles: Vec<String>,
    #[command(flatten)]
    pub tuning: Tuning,
    /// What is still open after this is INCONCLUSIVE [default: as long as the profile can need]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// Never start the subject without faults: neither first, nor after an early death
    #[arg(long)]
    pub no_control: bool,
    /// The most profiles at once, each on a local cluster of its own [default: four for each core under --as, or else 1]
    #[arg(long, value_name = "N", conflicts_with = "workload", value_parser = clap::value_parser!(u8).range(1..=64))]
    pub jobs: Option<u8>,
    /// Do not echo the subject's output
    #[arg(long, short)]
    pub quiet: bool,
    #[command(flatten)]
    pub records: Records,
    #[command(flatten)]
    pub setting: Setting,
    #[command(flatten)]
    pub deployed: Deployed,
}

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    pub targets: Targets,
    /// Write the kubeconfig that leads through Brownout
    #[arg(long, value_name = "OUT", requires = "kubeconfig")]
    pub write_kubeconfig: Option<PathBuf>,
    /// Where the kubeconfig's target listens [default: 127.0.0.1:0]
    #[arg(long, value_name = "ADDR", requires = "kubeconfig", value_parser = parse_listen)]
    pub kubeconfig_listen: Option<SocketAddr>,
    /// Apply this profile at once
    #[arg(long)]
    pub profile: Vec<String>,
    #[command(flatten)]
    pub tuning: Tuning,
    /// Where the gRPC service listens: HOST:PORT or unix:PATH [default: 127.0.0.1:7474, or with --capture unix:/run/brownout/control.sock]
    #[arg(long, value_name = "ADDR")]
    pub control: Option<String>,
    #[command(flatten)]
    pub credentials: Credentials,
    /// Require client certificates from this authority
    #[arg(long, value_name = "F")]
    pub control_client_ca: Option<PathBuf>,
    /// End the faults of a caller that has been frozen this long
    #[arg(long, value_name = "D", default_value = "10s", value_parser = parse_keepalive)]
    pub keepalive: Duration,
    /// Serve Prometheus metrics at /metrics
    #[arg(long, value_name = "ADDR")]
    pub metrics: Option<String>,
    #[command(flatten)]
    pub records: Records,
    /// Stop after this long, and exit with the verdict [default with --capture: 10m, or once --profile is decided]
    #[arg(long = "for", value_name = "D", value_parser = parse_duration)]
    pub lifetime: Option<Duration>,
    /// Stop when standard input closes, as it does when the parent process dies
    #[arg(long)]
    pub until_stdin_closes: bool,
    /// Remember in this file what a restart must not begin again [default with --capture: /run/brownout/capture.json]
    #[arg(long, value_name = "F")]
    pub state: Option<PathBuf>,
    #[command(flatten)]
    pub capturing: Capturing,
}

#[derive(Subcommand)]
pub enum Profiles {
    /// List the built-in profiles
    List,
    /// Print a built-in profile
    Show { name: String },
    /// Check profiles without running them
    Check {
        #[arg(required = true, value_name = "PROFILE")]
        profiles: Vec<String>,
        #[command(flatten)]
        tuning: Tuning,
        /// Check against these targets too
        #[arg(long, value_name = "SPEC", value_parser = check_target)]
        target: Vec<String>,
        /// Check against the targets of this config file too
        #[arg(long, value_name = "F")]
        config: Option<PathBuf>,
    },
    /// Print the JSON Schema of profiles
    Schema,
}

#[derive(Args)]
pub struct Report {
    /// A journal, or the --out folders of an exploration's shards
    #[arg(required = true, value_name = "JOURNAL|DIR")]
    pub sources: Vec<PathBuf>,
    /// Print only this finding, as Markdown for the operator's tracker
    #[arg(long, value_name = "ID")]
    pub finding: Option<String>,
    /// Print the table of an exploration's cases too
    #[arg(long)]
    pub verbose: bool,
    #[command(flatten)]
    pub acceptance: explore::Acceptance,
    #[command(flatten)]
    pub reports: Reports,
}

#[derive(Args, Default)]
pub struct Tuning {
    /// Set one of the profile's params
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_pair)]
    pub set: Vec<(String, String)>,
    /// Repeat an earlier run's random choices
    #[arg(long)]
    pub seed: Option<u64>,
}

impl Tuning {
    pub fn params(&self) -> BTreeMap<String, String> {
        self.set.iter().cloned().collect()
    }
}

#[derive(Args)]
pub struct Targets {
    /// Proxy this cluster as the target `apiserver`. Takes a list, as KUBECONFIG does
    #[arg(long, value_name = "F")]
    pub kubeconfig: Option<OsString>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "C")]
    pub context: Option<String>,
    /// Proxy a dependency: name=NAME,upstream=HOST:PORT[,listen=ADDR][,protocol=tcp|http|grpc|kubernetes|etcd|dns]
    #[arg(long, value_name = "SPEC", value_parser = check_target)]
    pub target: Vec<String>,
    /// Read targets, and for `run` and `explore` all else, from this project file
    #[arg(long, value_name = "F")]
    pub config: Option<PathBuf>,
}

impl Targets {
    pub fn spec(&self) -> brownout_project::targets::Targets {
        brownout_project::targets::Targets {
            cluster: ClusterChoice::new(self.kubeconfig.clone(), self.context.clone()),
            endpoints: self.target.clone(),
            config: self.config.clone(),
        }
    }
}

#[derive(Args)]
pub struct Credentials {
    /// A file with the control service's token [env: BROWNOUT_TOKEN holds the token itself]
    #[arg(long, global = true, value_name = "F")]
    pub control_token_file: Option<PathBuf>,
    /// This side's certificate for the control service
    #[arg(long, global = true, value_name = "F", requires = "control_key")]
    pub control_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, global = true, value_name = "F", requires = "control_cert")]
    pub control_key: Option<PathBuf>,
}

#[derive(Args)]
pub struct Records {
    #[command(flatten)]
    pub reports: Reports,
    /// Write every event to this file, as JSON Lines
    #[arg(long, value_name = "F")]
    pub journal: Option<PathBuf>,
}

#[derive(Args)]
pub struct Reports {
    /// Write the verdict to this .html, .json, .xml (JUnit), .sarif or .md file
    #[arg(long, value_name = "F")]
    pub report: Vec<PathBuf>,
}

impl Records {
    pub fn outputs(&self) -> Vec<(&'static str, &Path)> {
        let journal = self.journal.iter().map(|path| ("--journal", path.as_path()));
        journal.chain(self.reports.outputs()).collect()
    }
}

impl Reports {
    pub fn outputs(&self) -> Vec<(&'static str, &Path)> {
        self.report.iter().map(|path| ("--report", path.as_path())).collect()
    }

    pub fn files(&self) -> Result<ReportFiles, Error> {
        ReportFiles::new(&self.report)
    }
}

/// For a command that reads nothing else of the project file.
fn cluster_of(
    kubeconfig: &Option<OsString>,
    context: &Option<String>,
) -> Result<ClusterChoice, Error> {
    let of_flags = ClusterChoice::new(kubeconfig.clone(), context.clone());
    if kubeconfig.is_some() {
        return Ok(of_flags);
    }
    Ok(of_flags.or(&Project::of_current_folder()?.cluster()))
}

fn check_target(text: &str) -> Result<String, String> {
    text.parse::<TargetSpec>().map(|_| text.into())
}

fn parse_pair(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or_else(|| "there is no `=`; write NAME=VALUE".into())
}

fn parse_keepalive(text: &str) -> Result<Duration, String> {
    parse_duration(text).map_err(String::from).and_then(|period| {
        if period < Duration::from_secs(1) {
            Err("it is too short; give 1s or more".into())
        } else {
            Ok(period)
        }
    })
}
