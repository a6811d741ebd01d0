//! What the runs of one spec share: the server, the private network and the cluster's programs.

use std::sync::Arc;

use brownout_cluster::{LocalCluster, local};
use brownout_engine::RunId;
use brownout_engine::verdict::Judge;
use brownout_host::process::Scratch;
use brownout_host::targets::{self, Environment};
use brownout_server::{Error, Server};
use tokio_util::sync::CancellationToken;

use crate::launch::Launch;
use crate::preparation::Preparation;
use crate::{Isolation, Narration, RunSpec};

pub(crate) struct Stage {
    pub spec: RunSpec,
    pub prepared: Preparation,
    pub server: Arc<Server>,
    pub stop: CancellationToken,
    pub narration: Narration,
}

impl Stage {
    /// Replaces the local cluster, if there is to be one. Returns whether to go on.
    pub async fn renew(&self, cluster: &mut Option<LocalCluster>) -> Result<bool, Error> {
        if let Some(old) = cluster.take() {
            old.stop(&self.server).await;
        }
        if let Some((binaries, manifests)) =
            self.prepared.local.as_ref().filter(|_| !self.stop.is_cancelled())
        {
            self.narration.note("starting etcd and kube-apiserver");
            let isolation = self.prepared.isolation.as_ref();
            let network = isolation.map(Isolation::network).cloned().unwrap_or_default();
            let start = LocalCluster::start(binaries, manifests, &self.server, &network);
            *cluster = self.stop.run_until_cancelled(start).await.transpose()?;
        }
        Ok(!self.stop.is_cancelled())
    }

    pub fn launch(&self, scratch: &Scratch) -> Result<Launch, Error> {
        let _on_traffic_runtime = self.server.traffic().enter();
        let prefix = self.prepared.isolation.as_ref().map(Isolation::command_prefix);
        let command = &self.spec.setting.command;
        Launch::new(prefix.unwrap_or_default(), command, &self.server.targets(), scratch)
    }

    /// The environment of a profile's commands.
    pub fn real_servers(
        &self,
        cluster: Option<&LocalCluster>,
        scratch: &Scratch,
    ) -> Result<Environment, Error> {
        let kubeconfig =
            cluster.map(|cluster| &*cluster.kubeconfig).or(self.prepared.kubeconfig.as_deref());
        let context = self.spec.setting.targets.context.as_deref();
        let mut environment =
            targets::real_servers(&self.server.targets(), kubeconfig, context, scratch)?;
        // kubectl often lies beside the cluster's own binaries.
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path)
            .chain(local::assets_folder().filter(|_| cluster.is_some()));
        environment.extend(std::env::join_paths(folders).map(|path| ("PATH".into(), path)));
        Ok(environment)
    }

    pub fn judge<T>(&self, run: RunId, look: impl FnOnce(&Judge) -> T) -> Result<T, Error> {
        let seen = self.server.journal().verdicts(|verdicts| verdicts.judge(run).map(look));
        seen.ok_or_else(|| Error::Environment("the run is missing from the journal".into()))
    }
}
