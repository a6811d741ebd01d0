//! What to serve.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use brownout_project::profiles::Found;
use brownout_project::targets::Targets;
use brownout_report::ReportFiles;
use brownout_server::control;
use brownout_spec::CommandLine;

pub const CAPTURE_FOLDER: &str = "/run/brownout";
pub const CAPTURE_CONTROL: &str = "unix:/run/brownout/control.sock";

pub struct ServeSpec {
    pub targets: Targets,
    pub write_kubeconfig: Option<PathBuf>,
    pub kubeconfig_listen: Option<SocketAddr>,
    /// Armed at once.
    pub profiles: Vec<Found>,
    pub seed: Option<u64>,
    pub control: control::Options,
    pub metrics: Option<String>,
    pub journal: Option<PathBuf>,
    pub reports: ReportFiles,
    pub lifetime: Option<Duration>,
    pub until_stdin_closes: bool,
    pub capture: Option<CaptureSpec>,
}

pub struct CaptureSpec {
    /// Each as NAME=PORT, or `defaults`.
    pub ports: Vec<String>,
    pub uid: Option<u32>,
    pub cgroup: Option<String>,
    pub unit: Option<String>,
    pub incoming: bool,
    pub pki: Option<PathBuf>,
    pub reset_existing: bool,
    /// The verdict is served after the capture has ended.
    pub stay: bool,
    pub host_root: PathBuf,
    pub state: Option<PathBuf>,
    /// Tells a restart from another capture. It is only ever compared.
    pub identity: Vec<String>,
}

impl ServeSpec {
    /// The command that serves this profile in the same way, but for its seed and its files.
    pub(crate) fn command_line(&self, found: &Found) -> Vec<String> {
        let line = CommandLine::new("serve")
            .flag("--profile", [found.source.argument()])
            .params(&found.params)
            .targets(&self.targets)
            .flag("--write-kubeconfig", &self.write_kubeconfig)
            .flag("--kubeconfig-listen", self.kubeconfig_listen.map(|address| address.to_string()))
            .flag("--for", self.lifetime.map(|lifetime| format!("{}ms", lifetime.as_millis())));
        let Some(capture) = &self.capture else { return line.masked() };
        line.flag("--capture", [capture.ports.join(",")])
            .flag("--uid", capture.uid.map(|uid| uid.to_string()))
            .flag("--cgroup", &capture.cgroup)
            .flag("--unit", &capture.unit)
            .switch("--incoming", capture.incoming)
            .flag("--pki", &capture.pki)
            .switch("--reset-existing", capture.reset_existing)
            .flag("--host-root", Some(&capture.host_root).filter(|root| root.parent().is_some()))
            .masked()
    }
}
