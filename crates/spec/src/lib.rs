//! What to run. Flags, the project file and `explore` all make the same spec.

mod allow;
mod command_line;
pub mod crds;
mod project;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

pub use allow::Allowed;
use brownout_cluster::Rendering;
use brownout_cluster::stand_in::WorkloadName;
use brownout_end_state::IgnoredPath;
use brownout_profiles::{Pattern, Profile};
use brownout_project::profiles::Source;
use brownout_project::services::Service;
use brownout_project::targets::Targets;
pub use brownout_project::{Clock, Isolate};
pub use command_line::CommandLine;

/// An operator's finalizer may wait for a cloud.
pub const CLEANUP_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default)]
pub struct RunSpec {
    /// Each meets a fresh subject.
    pub profiles: Vec<Source>,
    pub params: BTreeMap<String, String>,
    pub seed: Option<u64>,
    /// By default, as long as each profile can need.
    pub timeout: Option<Duration>,
    /// No failure is checked against a run without faults.
    pub no_control: bool,
    /// The subject's output is not echoed.
    pub quiet: bool,
    /// The local cluster is taken back between runs, instead of being replaced. No profile may break its etcd.
    pub rewinds: bool,
    /// How many profiles run at once. By default, several where subjects cannot collide.
    pub jobs: Option<usize>,
    pub journal: Option<PathBuf>,
    /// Places that `reconciles` does not compare.
    pub ignored: Vec<IgnoredPath>,
    pub setting: Setting,
}

/// The subject, and what it runs against.
#[derive(Clone, Debug, Default)]
pub struct Setting {
    pub command: Vec<OsString>,
    /// Where the command runs. Empty for the current folder.
    pub folder: PathBuf,
    /// A shell command that makes the subject.
    pub build: Option<String>,
    pub targets: Targets,
    pub services: Vec<Service>,
    pub local_cluster: bool,
    pub controllers: bool,
    pub apply: Vec<PathBuf>,
    /// By name. They are applied too.
    pub crds: Vec<String>,
    pub work: Vec<PathBuf>,
    pub rendering: Rendering,
    pub stand_in: Option<WorkloadName>,
    /// The subject is one-shot.
    pub job: bool,
    pub start_when: Option<Pattern>,
    pub clock: Option<Clock>,
    pub replicas: Option<u8>,
    pub isolate: Isolate,
    pub publish: Vec<Publish>,
    pub allow: Vec<Allowed>,
    /// For the subject. One with no value is taken from Brownout's own environment.
    pub env: BTreeMap<String, Option<String>>,
    pub cleanup_timeout: Option<Duration>,
    /// What the project file says, and a command that repeats the run need not.
    pub of_project: Option<Box<Setting>>,
}

impl Setting {
    /// Whether the subject's dials are to be kept from other hosts.
    pub fn is_confined(&self) -> bool {
        self.local_cluster && !self.allow.iter().any(Allowed::is_everything)
    }

    /// End states are recorded from one process, so stages get more only for `failsOver`.
    pub fn replicas_for(&self, profile: &Profile) -> u8 {
        match profile.expects("failsOver") {
            true => self.replicas.unwrap_or(2),
            false => self.replicas.filter(|_| profile.stages.is_empty()).unwrap_or(1),
        }
    }

    pub fn cleanup_timeout(&self) -> Duration {
        self.cleanup_timeout.unwrap_or(CLEANUP_TIMEOUT)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Publish {
    pub outside: SocketAddr,
    pub port: u16,
}

impl FromStr for Publish {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (outside, port) = text.rsplit_once(':').unwrap_or((text, text));
        let outside = outside
            .parse()
            .ok()
            .or_else(|| Some((Ipv4Addr::LOCALHOST, outside.parse().ok()?).into()));
        let publish = outside.zip(port.parse().ok()).map(|(outside, port)| Self { outside, port });
        publish
            .filter(|publish| publish.port != 0 && publish.outside.port() != 0)
            .ok_or("write it like 9443, 8443:9443 or 0.0.0.0:8443:9443")
    }
}

impl fmt::Display for Publish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.outside, self.port)
    }
}
