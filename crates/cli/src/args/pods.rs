//! The flags for pods: wiring one, running in it, and reaching it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use brownout_base::Error;
use brownout_profiles::parse_duration;
use brownout_project::Project;
use brownout_project::access::ClusterChoice;
use brownout_remote::{PodSelection, WorkloadPath};
use brownout_server::TargetSpec;
use brownout_services::PodService;
use clap::Args;

use super::{Host, Tuning, cluster_of};

const IMAGE: &str = concat!("localhost/brownout:", env!("CARGO_PKG_VERSION"));

#[derive(Args)]
pub struct Inject {
    /// The manifests, or - for standard input
    #[arg(default_value = "-")]
    pub file: PathBuf,
    /// Start the pod with this profile
    #[arg(long)]
    pub profile: Option<String>,
    #[command(flatten)]
    pub tuning: Tuning,
    /// Wire only this one: NAME or KIND/NAME [default: all]
    #[arg(long, value_name = "NAME")]
    pub workload: Vec<String>,
    /// The container to judge [default: the only one, or kubectl's default container]
    #[arg(long, value_name = "NAME")]
    pub container: Option<String>,
    /// Brownout's image, as `scripts/image` makes it
    #[arg(long, value_name = "REF", default_value = IMAGE)]
    pub image: String,
    /// A further target. The container finds it in BROWNOUT_TARGET_<NAME>
    #[arg(long, value_name = "SPEC")]
    pub target: Vec<String>,
    /// Route the `services` of this project file through the sidecar [default: brownout.yaml, if there is one]
    #[arg(long, value_name = "F")]
    pub config: Option<PathBuf>,
    /// Run the sidecar as root with NET_RAW, to count refused dials. That needs a `privileged` namespace
    #[arg(long)]
    pub count_dials: bool,
    /// Add a Role that lets the pod read pods and their logs, so that the sidecar keeps every life of the subject
    #[arg(long, requires = "profile")]
    pub grant_logs: bool,
}

#[derive(Args)]
#[command(next_help_heading = "A deployed operator")]
pub struct Deployed {
    /// Judge this Deployment, StatefulSet or DaemonSet in place of a CMD. It is paused while a twin with the sidecar runs
    #[arg(long, value_name = "NS/KIND/NAME", conflicts_with_all = [
        "command", "local_cluster", "controllers", "apply", "stand_in", "job", "start_when", "isolate", "publish", "journal", "allow", "env",
        "clock",
    ])]
    pub workload: Option<WorkloadPath>,
    /// Its container to judge [default: the only one, or kubectl's default container]
    #[arg(long, value_name = "NAME", requires = "workload")]
    pub container: Option<String>,
    /// Brownout's image, as `scripts/image` makes it
    #[arg(long, value_name = "REF", default_value = IMAGE)]
    pub image: String,
    /// Never run the sidecar as root, although the namespace allows it. Refused dials are then only estimated
    #[arg(long, requires = "workload")]
    pub unprivileged: bool,
}

#[derive(Args)]
pub struct Cleanup {
    #[command(flatten)]
    pub host: Host,
    /// Search this cluster for what killed runs left, and resume what they paused
    #[arg(long, value_name = "F")]
    pub kubeconfig: Option<OsString>,
    /// Search this context's cluster
    #[arg(long, value_name = "C")]
    pub context: Option<String>,
    /// Search only this namespace
    #[arg(long, short, value_name = "NAME")]
    pub namespace: Option<String>,
    /// Also put back this workload, if a killed run has wired it in place
    #[arg(long, value_name = "NS/KIND/NAME")]
    pub workload: Option<WorkloadPath>,
    /// How long to wait for each finalizer [default: 2m]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub cleanup_timeout: Option<Duration>,
}

impl Cleanup {
    pub fn cluster(&self) -> Result<ClusterChoice, Error> {
        cluster_of(&self.kubeconfig, &self.context)
    }

    pub fn is_about_a_cluster(&self) -> bool {
        self.kubeconfig.is_some()
            || self.context.is_some()
            || self.namespace.is_some()
            || self.workload.is_some()
    }
}

#[derive(Args)]
pub struct Sidecar {
    #[arg(long)]
    pub subject: String,
    #[arg(long)]
    pub job: bool,
    #[arg(long, default_value = "profile")]
    pub profile_name: String,
    #[command(flatten)]
    pub tuning: Tuning,
    #[arg(long)]
    pub target: Vec<TargetSpec>,
    #[arg(long)]
    pub service: Vec<PodService>,
    #[arg(long)]
    pub authorities: Vec<PathBuf>,
}

/// The project file whose services a sidecar gets.
pub fn project_for_pods(config: Option<&Path>) -> Result<Project, Error> {
    let Some(path) = config else { return Project::of_current_folder() };
    let project = Project::read(path)?;
    if !project.targets.is_empty() {
        let cause = "a sidecar takes no `targets` from a file";
        return Err(project.error("targets", cause, "give each with --target"));
    }
    Ok(project)
}

#[derive(Args)]
pub struct Pods {
    /// Reach this pod's sidecar: NS/NAME, or a label selector as NS/KEY=VALUE
    #[arg(long, global = true, value_name = "NS/NAME")]
    pub pod: Vec<String>,
    /// For --pod [default: the project file's, or kubectl's own]
    #[arg(long, global = true, value_name = "F", requires = "pod")]
    pub kubeconfig: Option<OsString>,
    /// For --pod [default: the project file's, or kubectl's own]
    #[arg(long, global = true, value_name = "C", requires = "pod")]
    pub context: Option<String>,
}

impl Pods {
    pub fn selection(&self) -> Result<PodSelection, Error> {
        let cluster = if self.pod.is_empty() {
            ClusterChoice::default()
        } else {
            cluster_of(&self.kubeconfig, &self.context)?
        };
        Ok(PodSelection { selectors: self.pod.clone(), cluster })
    }
}
