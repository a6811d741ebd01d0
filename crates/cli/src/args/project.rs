//! The flags of `init`, `setup` and `cluster`.

use std::path::PathBuf;

use brownout_setup::{DEFAULT_VERSION, Version};
use clap::{Args, ValueEnum};

#[derive(Args)]
pub struct Init {
    /// Only write the file: build nothing, and start nothing
    #[arg(long)]
    pub no_check: bool,
    /// A values file for the operator's Helm chart
    #[arg(long, value_name = "F")]
    pub values: Vec<PathBuf>,
    /// Print the project file's JSON Schema, and write nothing
    #[arg(long)]
    pub schema: bool,
}

#[derive(Args)]
pub struct Setup {
    /// The version of Kubernetes, such as 1.34 or 1.34.3
    #[arg(id = "kubernetes", value_name = "VERSION", default_value = DEFAULT_VERSION)]
    pub version: Version,
    /// Where to fetch from [default: conda-forge if there is a client for it, otherwise releases]
    #[arg(long, value_enum, value_name = "SOURCE")]
    pub from: Option<Source>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Source {
    /// The Kubernetes and etcd projects' own builds, for Linux
    Releases,
    /// Through micromamba, mamba or conda
    CondaForge,
}

#[derive(Args)]
pub struct Cluster {
    /// Apply this first: a manifest, a folder, a kustomization or a Helm chart
    #[arg(long, value_name = "PATH")]
    pub apply: Vec<PathBuf>,
    /// Run kube-controller-manager and a simulated node too, so that pods turn Ready
    #[arg(long)]
    pub controllers: bool,
    /// Stop when standard input closes, as it does when the parent process dies
    #[arg(long)]
    pub until_stdin_closes: bool,
}
