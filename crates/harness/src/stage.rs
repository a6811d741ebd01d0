//! What the runs of one spec share: the server, the private network and the cluster's programs.

use std::sync::{Arc, Mutex};

use brownout_base::Error;
use brownout_cluster::local::ETCD;
use brownout_cluster::{Blueprint, Ledger, LocalCluster, programs};
use brownout_host::process::{Environment, Scratch};
use brownout_journal::{Egress, Event, RunId};
use brownout_net::Network;
use brownout_project::access::APISERVER;
use brownout_project::targets;
use brownout_server::{Arming, Server, is_secret_param};
use brownout_verdict::Judge;
use tokio_util::sync::CancellationToken;

use crate::environment::{home_with, past_web_proxies};
use crate::feed::Notices;
use crate::launch::Launch;
use crate::pod::Pod;
use crate::preparation::Preparation;
use crate::{Isolation, Narration, RunSpec};

pub(crate) struct Stage {
    pub spec: RunSpec,
    pub prepared: Preparation,
    pub server: Arc<Server>,
    pub stop: CancellationToken,
    pub narration: Narration,
    pub notices: Notices,
    /// Names the work that could not be removed. No run follows then.
    pub leftovers: Mutex<Option<Error>>,
}

impl Stage {
    /// Replaces the local cluster, if there is to be one. Returns whether to go on.
    pub async fn renew(&self, cluster: &mut Option<LocalCluster>) -> Result<bool, Error> {
        if let Some(old) = cluster
            && old.rewind().await
        {
            return Ok(!self.stop.is_cancelled());
        }
        if let Some(old) = cluster.take() {
            old.stop(&self.server).await;
        }
        if let Some(blueprint) = self.prepared.local.as_ref().filter(|_| !self.stop.is_cancelled())
        {
            self.narration.note(match self.spec.setting.controllers {
                true => "starting etcd, kube-apiserver and kube-controller-manager",
                false => "starting etcd and kube-apiserver",
            });
            let network = self.network();
            let start = LocalCluster::start(blueprint, &self.server, &network);
            *cluster = self.stop.run_until_cancelled(start).await.transpose()?;
            if let Some(new) = cluster.as_mut().filter(|_| self.spec.rewinds) {
                new.mark().await?;
            }
            let notices = cluster.iter().flat_map(|cluster| &cluster.installed.notices);
            notices.for_each(|notice| self.notices.once(notice));
        }
        Ok(!self.stop.is_cancelled())
    }

    /// The subject's.
    pub fn network(&self) -> Network {
        self.prepared.isolation.as_ref().map(Isolation::network).cloned().unwrap_or_default()
    }

    /// A new one, if the run has a cluster.
    pub async fn ledger(&self, cluster: Option<&LocalCluster>) -> Result<Option<Ledger>, Error> {
        let ledger = match (cluster, &self.prepared.access) {
            (Some(cluster), _) => Ledger::of_throwaway(cluster.admin().await?),
            (None, Some(access)) => Ledger::open(access).await?,
            (None, None) => return Ok(None),
        };
        Ok(Some(ledger.in_namespace(self.spec.setting.rendering.namespace.as_deref())))
    }

    /// Records what the subject has failed to reach since its last run began.
    pub fn record_egress(&self, run: RunId) {
        let egress = match &self.prepared.isolation {
            Some(isolation) => isolation.egress(),
            None => Vec::from_iter(self.spec.setting.is_confined().then_some(Egress::Unconfined)),
        };
        egress
            .into_iter()
            .for_each(|what| self.server.engine().record(Event::Egress { run, what }));
    }

    pub async fn launch(&self, cluster: Option<&LocalCluster>) -> Result<Arc<Launch>, Error> {
        let files = Scratch::new()?;
        let targets = self.server.targets();
        let stand_in = self.prepared.local.as_ref().and_then(Blueprint::stand_in);
        let apiserver = targets.iter().find(|target| target.name == APISERVER);
        let mut pod = None;
        if let (Some(stand_in), Some(cluster), Some(apiserver)) = (stand_in, cluster, apiserver) {
            let made = Pod::new(stand_in, &cluster.admin().await?, apiserver, &self.server, &files)
                .await?;
            made.liveness.not_run().iter().for_each(|why| self.notices.once(&why.to_string()));
            pod = Some(made);
        }
        let secrets =
            self.spec.setting.variables()?.into_iter().filter(|(name, _)| is_secret_param(name));
        self.server
            .learn_secrets(&Vec::from_iter(secrets.map(|(_, it)| it.to_string_lossy().into())));
        let _on_traffic_runtime = self.server.traffic().enter();
        if let Some(isolation) = &self.prepared.isolation {
            // A local cluster's etcd is dialed by its API server, and so listens outside.
            let inside = targets.iter().filter(|target| cluster.is_none() || target.name != ETCD);
            isolation.reserve(inside.flat_map(|it| &it.endpoints).map(|it| it.listen).collect())?;
        }
        Launch::new(&self.spec.setting, &targets, self.prepared.isolation.as_ref(), pod, files)
            .map(Arc::new)
    }

    /// The environment of a profile's commands.
    pub fn real_servers(
        &self,
        cluster: Option<&LocalCluster>,
        scratch: &Scratch,
    ) -> Result<Environment, Error> {
        let local = cluster.map(LocalCluster::access).transpose()?;
        let access = local.as_ref().or(self.prepared.access.as_ref());
        let mut environment = targets::real_servers(&self.server.targets(), access, scratch)?;
        // kubectl often lies beside the cluster's own binaries.
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path)
            .chain(programs::folders().into_iter().filter(|_| cluster.is_some()));
        environment.extend(std::env::join_paths(folders).map(|path| ("PATH".into(), path)));
        if let Some(cluster) = cluster {
            environment.extend(past_web_proxies([std::net::Ipv4Addr::LOCALHOST.into()]));
            let home = home_with(&cluster.kubeconfig, scratch);
            environment.extend(
                home.map_err(|error| brownout_host::files::unwritten(scratch.path(), error))?,
            );
        }
        Ok(environment)
    }

    /// Completes what the caller knows of a run.
    pub fn arming(&self, arming: Arming) -> Arming {
        Arming {
            seed: self.spec.seed,
            job: self.spec.setting.job,
            supervised: true,
            indirect: self.prepared.indirect.clone(),
            ..arming
        }
    }

    pub fn judge<T>(&self, run: RunId, look: impl FnOnce(&Judge) -> T) -> Result<T, Error> {
        let seen = self.server.journal().verdicts(|verdicts| verdicts.judge(run).map(look));
        seen.ok_or_else(|| Error::internal("the run is missing from the journal"))
    }
}
