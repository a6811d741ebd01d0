//! The flags that `run` and `explore` share.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::stand_in::WorkloadName;
use brownout_profiles::document::read_text;
use brownout_profiles::{MAX_REPLICAS, Pattern, parse_duration};
use brownout_project::FILE_NAME;
use brownout_spec::{self as spec, Allowed, Publish};
use clap::{Args, ValueEnum};

use super::{Targets, project_for_pods};
use crate::terminal;

const MAX_STDIN_BYTES: usize = 64 << 20;

/// The subject, and what it runs against.
#[derive(Args)]
pub struct Setting {
    #[command(flatten)]
    pub targets: Targets,
    /// Start a throwaway etcd and kube-apiserver, which `brownout setup` fetches
    #[arg(long, conflicts_with_all = ["kubeconfig", "context"])]
    pub local_cluster: bool,
    /// Run kube-controller-manager and a simulated node too, so that pods turn Ready
    #[arg(long)]
    pub controllers: bool,
    /// Apply this to the local cluster first: a manifest, a folder, a kustomization, a Helm chart, or -
    #[arg(long, value_name = "PATH")]
    pub apply: Vec<PathBuf>,
    /// Apply this CRD too, from vendor/ or the modules of go.mod
    #[arg(long, value_name = "PLURAL.GROUP", value_delimiter = ',')]
    pub crds: Vec<String>,
    /// A values file for the Helm charts
    #[arg(long, value_name = "F")]
    pub values: Vec<PathBuf>,
    /// The namespace of the Helm charts, and of objects that name none
    #[arg(long, short, value_name = "NAME")]
    pub namespace: Option<String>,
    /// CMD stands in for this applied container, with its ServiceAccount, settings, webhooks and probe
    #[arg(long = "as", value_name = "KIND/NAME[:CONTAINER]")]
    pub stand_in: Option<WorkloadName>,
    /// The objects that the subject is meant to act on [default: the custom resources of --apply]
    #[arg(long, value_name = "PATH")]
    pub work: Vec<PathBuf>,
    /// The subject is one-shot, and should exit 0
    #[arg(long)]
    pub job: bool,
    /// Time zero is when the subject prints a matching line
    #[arg(long, value_name = "REGEX")]
    pub start_when: Option<Pattern>,
    /// For `run`: skip the time in which the subject is idle [default: auto, which does for a Go program on a local cluster]
    #[arg(long, value_enum, value_name = "WHICH")]
    pub clock: Option<Clock>,
    /// For `run`: copies of the subject, each with its own address. {replica} in CMD is its number [default: 1, or 2 for `failsOver`]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=i64::from(MAX_REPLICAS)))]
    pub replicas: Option<u8>,
    /// Give the subject a private network [default: auto, which does for --local-cluster, the system's DNS and counted dials]
    #[arg(long, value_enum, value_name = "WHEN")]
    pub isolate: Option<Isolate>,
    /// Let the host reach a TCP port of an isolated subject: PORT, HOST_PORT:PORT or IP:HOST_PORT:PORT
    #[arg(long, value_name = "PORT")]
    pub publish: Vec<Publish>,
    /// Let the subject of a local cluster dial this beyond the machine: HOST, HOST:PORT, *.DOMAIN, or * for anything
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',')]
    pub allow: Vec<Allowed>,
    /// Give the subject a variable. NAME alone passes on your own
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,
    /// On your own cluster: how long to wait for each finalizer of the work [default: 2m]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub cleanup_timeout: Option<Duration>,
    /// The subject. {kubeconfig} and {target:NAME} are replaced [default: as brownout.yaml says]
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Isolate {
    Auto,
    Always,
    Never,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Clock {
    Auto,
    Real,
    Fast,
}

impl Setting {
    /// The project file, with the flags over it. It may read standard input, so call it once.
    pub fn spec(&self) -> Result<spec::Setting, Error> {
        let usual =
            Some(Path::new(FILE_NAME)).filter(|path| self.command.is_empty() && path.exists());
        let project = self.targets.config.as_deref().or(usual).map(spec::Setting::from_project);
        let mut setting = project.transpose()?.unwrap_or_default();
        self.choose_cluster(&mut setting);
        if !self.command.is_empty() {
            setting.command = self.command.clone();
            setting.folder = PathBuf::new();
            setting.build = None;
        }
        setting.targets.endpoints = self.targets.target.clone();
        setting.controllers |= self.controllers;
        setting.job |= self.job;
        override_list(&mut setting.apply, &self.apply);
        override_list(&mut setting.crds, &self.crds);
        override_list(&mut setting.work, &self.work);
        override_list(&mut setting.rendering.values, &self.values);
        override_list(&mut setting.publish, &self.publish);
        override_list(&mut setting.allow, &self.allow);
        setting.env.extend(self.env.iter().map(|variable| match variable.split_once('=') {
            Some((name, value)) => (name.into(), Some(value.into())),
            None => (variable.clone(), None),
        }));
        setting.cleanup_timeout = self.cleanup_timeout.or(setting.cleanup_timeout);
        setting.rendering.namespace = self.namespace.clone().or(setting.rendering.namespace);
        setting.stand_in = self.stand_in.clone().or(setting.stand_in);
        setting.start_when = self.start_when.clone().or(setting.start_when);
        setting.replicas = self.replicas.or(setting.replicas);
        setting.clock = match self.clock {
            None => setting.clock,
            Some(Clock::Auto) => Some(spec::Clock::Auto),
            Some(Clock::Real) => Some(spec::Clock::Real),
            Some(Clock::Fast) => Some(spec::Clock::Fast),
        };
        setting.isolate = match self.isolate {
            None => setting.isolate,
            Some(Isolate::Auto) => spec::Isolate::Auto,
            Some(Isolate::Always) => spec::Isolate::Always,
            Some(Isolate::Never) => spec::Isolate::Never,
        };
        setting.check()?;
        Self::with_stdin(setting)
    }

    /// The flags that `--workload` takes. Of the project file, which describes a subject that runs here, only the cluster and the services count.
    pub fn of_deployed(&self) -> Result<spec::Setting, Error> {
        let project = project_for_pods(self.targets.config.as_deref())?;
        let mut setting = spec::Setting {
            targets: self.targets.spec(),
            services: project.services()?,
            work: self.work.clone(),
            replicas: self.replicas,
            cleanup_timeout: self.cleanup_timeout,
            ..spec::Setting::default()
        };
        if self.targets.kubeconfig.is_none() {
            setting.targets.cluster = self.targets.spec().cluster.or(&project.cluster());
        }
        setting.rendering.values = self.values.clone();
        setting.rendering.namespace = self.namespace.clone();
        Self::with_stdin(setting)
    }

    fn with_stdin(mut setting: spec::Setting) -> Result<spec::Setting, Error> {
        match setting
            .apply
            .iter()
            .chain(&setting.work)
            .filter(|path| *path == Path::new("-"))
            .count()
        {
            0 => {}
            1 => {
                setting.rendering.stdin =
                    Some(read_text("stdin", std::io::stdin(), MAX_STDIN_BYTES)?)
            }
            _ => {
                return Err(Error::invalid(
                    "standard input is named twice",
                    "give the others as files",
                ));
            }
        }
        Ok(setting)
    }

    /// What a project file asks of a throwaway cluster is never done to a real one.
    fn choose_cluster(&self, setting: &mut spec::Setting) {
        let of_flags = self.targets.spec().cluster;
        if of_flags.is_named() && std::mem::take(&mut setting.local_cluster) {
            terminal::note(
                "on your own cluster, the project file's `apply`, `as`, `controllers` and `work` are left out",
            );
            setting.apply.clear();
            setting.crds.clear();
            setting.work.clear();
            setting.allow.clear();
            setting.rendering.values.clear();
            setting.stand_in = None;
            setting.controllers = false;
        }
        let cluster = &mut setting.targets.cluster;
        *cluster = if self.local_cluster { of_flags } else { of_flags.or(cluster) };
        setting.local_cluster |= self.local_cluster;
    }
}

fn override_list<T: Clone>(of_project: &mut Vec<T>, of_flags: &[T]) {
    if !of_flags.is_empty() {
        *of_project = of_flags.to_vec();
    }
}
