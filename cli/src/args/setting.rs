//! The flags that `run` and `explore` share.

use std::ffi::OsString;
use std::path::PathBuf;

use brownout_harness::{self as harness, Publish};
use brownout_profiles::Pattern;
use brownout_server::Error;
use clap::{Args, ValueEnum};

use super::Targets;

/// The subject, and what it runs against.
#[derive(Args)]
pub struct Setting {
    #[command(flatten)]
    pub targets: Targets,
    /// Start a throwaway etcd and kube-apiserver, found in KUBEBUILDER_ASSETS or on PATH
    #[arg(long, conflicts_with_all = ["kubeconfig", "context"])]
    pub local_cluster: bool,
    /// Apply this manifest, or folder of them, to the local cluster first
    #[arg(long, value_name = "PATH", requires = "local_cluster")]
    pub apply: Vec<PathBuf>,
    /// The subject is one-shot, and should exit 0
    #[arg(long)]
    pub job: bool,
    /// Time zero is when the subject prints a matching line
    #[arg(long, value_name = "REGEX")]
    pub start_when: Option<Pattern>,
    /// Give the subject a private network. `auto` does when a profile needs the system's DNS or counted dials
    #[arg(long, value_enum, default_value_t, value_name = "WHEN")]
    pub isolate: Isolate,
    /// Let the host reach a TCP port of an isolated subject: PORT, HOST_PORT:PORT or IP:HOST_PORT:PORT
    #[arg(long, value_name = "PORT")]
    pub publish: Vec<Publish>,
    /// The subject. {kubeconfig} and {target:NAME} are replaced
    #[arg(last = true, required = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Isolate {
    #[default]
    Auto,
    Always,
    Never,
}

impl Setting {
    pub fn spec(&self) -> Result<harness::Setting, Error> {
        Ok(harness::Setting {
            command: self.command.clone(),
            targets: self.targets.spec(),
            local_cluster: self.local_cluster,
            apply: self.apply.clone(),
            job: self.job,
            start_when: self.start_when.clone(),
            isolate: match self.isolate {
                Isolate::Auto => harness::Isolate::Auto,
                Isolate::Always => harness::Isolate::Always,
                Isolate::Never => harness::Isolate::Never,
            },
            publish: self.publish.clone(),
        })
    }
}
