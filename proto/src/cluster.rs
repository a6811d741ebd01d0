//! A throwaway cluster.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tokio::process::{Child, Command};

use crate::{Error, program};

/// What a local cluster starts with.
#[derive(Clone, Debug, Default)]
pub struct ClusterOptions {
    binary: Option<OsString>,
    arguments: Vec<OsString>,
}

impl ClusterOptions {
    /// A manifest, a folder of them, a kustomization or a Helm chart.
    pub fn apply(mut self, path: impl AsRef<Path>) -> Self {
        self.arguments.extend(["--apply".into(), path.as_ref().into()]);
        self
    }

    /// Adds kube-controller-manager and a simulated node, so that pods turn Ready.
    pub fn controllers(mut self) -> Self {
        self.arguments.push("--controllers".into());
        self
    }

    /// In place of `BROWNOUT_BIN`, or `brownout` from `PATH`.
    pub fn binary(mut self, binary: impl Into<OsString>) -> Self {
        self.binary = Some(binary.into());
        self
    }
}

/// The etcd and kube-apiserver that `brownout setup` fetched. They stop when this is dropped.
pub struct LocalCluster {
    path: PathBuf,
    kubeconfig: String,
    _process: Child,
}

impl LocalCluster {
    pub async fn start(options: ClusterOptions) -> Result<Self, Error> {
        let mut command = Command::new(options.binary.unwrap_or_else(program::binary));
        command.args(["cluster", "--until-stdin-closes"]).args(options.arguments);
        let (process, path) = program::begin(&mut command, "kubeconfig").await?;
        let kubeconfig = tokio::fs::read_to_string(&path).await?;
        Ok(Self { path: path.into(), kubeconfig, _process: process })
    }

    /// An administrator's, with its credentials inline. It leads straight to the API server.
    pub fn kubeconfig(&self) -> &str {
        &self.kubeconfig
    }

    /// A file with the same text.
    pub fn kubeconfig_path(&self) -> &Path {
        &self.path
    }
}
