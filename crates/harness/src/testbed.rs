//! What the runs of one spec share: the server, the private network and the cluster's programs.

use std::path::Path;
use std::sync::Arc;

use brownout_base::Error;
use brownout_cluster::local::ETCD;
use brownout_cluster::{Blueprint, Client, Ledger, LocalCluster, programs};
use brownout_conductor::{Ground, LocalRun, LocalTraffic, Plan, Purpose, Updates};
use brownout_end_state::ServiceContents;
use brownout_host::process::{Environment, Scratch};
use brownout_journal::{Egress, EndReason, Event};
use brownout_net::Network;
use brownout_profiles::Profile;
use brownout_project::access::APISERVER;
use brownout_project::targets;
use brownout_server::{Arming, Server, TargetInfo, is_secret_param};
use brownout_services::{Running, Site, counted};
use brownout_spec::RunSpec;
use futures_util::future::OptionFuture;
use tokio_util::sync::CancellationToken;

use crate::preparation::Preparation;
use crate::process::{Launch, Pod, Ways, home_with, past_web_proxies};
use crate::sandbox::Isolation;

pub(crate) struct Testbed {
    pub spec: RunSpec,
    pub prepared: Preparation,
    pub server: Arc<Server>,
    pub stop: CancellationToken,
    pub updates: Updates,
}

impl Testbed {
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
            self.updates.note(match self.spec.setting.controllers {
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
            notices.for_each(|notice| self.updates.note_once(notice));
        }
        Ok(!self.stop.is_cancelled())
    }

    /// Each run has its own, in a clean state. There are none after a request to stop.
    pub async fn start_services(
        &self,
        cluster: Option<&LocalCluster>,
    ) -> Result<Option<Running>, Error> {
        let files = Scratch::new()?;
        let has_pods = self.spec.setting.services.iter().any(|service| service.pods.is_some());
        let admin = OptionFuture::from(cluster.filter(|_| has_pods).map(LocalCluster::admin)).await;
        let site = Site {
            server: &self.server,
            network: self.network(),
            aliases: self.prepared.isolation.as_ref().map(Isolation::aliases),
            client: admin.transpose()?.map(|admin| Client::clone(&admin)),
            environment: self.real_servers(cluster, &files)?,
            files,
        };
        self.stop.run_until_cancelled(self.prepared.services.start(site)).await.transpose()
    }

    /// What is compared beside the cluster.
    fn contents(&self, services: Option<&Running>) -> Vec<Arc<dyn ServiceContents>> {
        let contents =
            |target: TargetInfo| match services.and_then(|it| it.stated.get(&target.name)) {
                Some(stated) => Some(stated.clone()),
                None if target.protocol.is_any_api() => {
                    Some(counted(&target.name, self.server.effects(&target.name)?))
                }
                None => None,
            };
        self.server.targets().into_iter().filter_map(contents).collect()
    }

    /// The subject's.
    fn network(&self) -> Network {
        self.prepared.isolation.as_ref().map(Isolation::network).cloned().unwrap_or_default()
    }

    /// `files` gets the kubeconfig of the profile's commands.
    pub async fn ground(
        &self,
        cluster: Option<&LocalCluster>,
        services: Option<&Running>,
        profile: &Profile,
        files: &Scratch,
    ) -> Result<Ground, Error> {
        let setting = &self.spec.setting;
        let writes = !setting.work.is_empty() || !profile.stages.is_empty();
        let ledger = match (cluster, &self.prepared.access) {
            (Some(cluster), _) => Some(Ledger::of_throwaway(cluster.admin().await?)),
            (None, Some(access)) if writes => Some(Ledger::open(access).await?),
            (None, _) => None,
        };
        let installed = cluster.map(|cluster| &cluster.installed);
        Ok(Ground {
            ledger: ledger
                .map(|ledger| ledger.in_namespace(setting.rendering.namespace.as_deref())),
            traffic: Arc::new(LocalTraffic::from_now(&self.server)),
            server: Some(self.server.clone()),
            indirect: self.prepared.indirect.clone(),
            environment: self.real_servers(cluster, files)?,
            webhook_ports: installed.map(|it| it.webhook_ports.clone()).unwrap_or_default(),
            network: self.network(),
            deferred: installed.map(|it| it.deferred.clone()).unwrap_or_default(),
            services: self.contents(services),
        })
    }

    pub async fn launch(
        &self,
        cluster: Option<&LocalCluster>,
        services: Option<&Running>,
        replica: u8,
        named_as: u8,
    ) -> Result<Arc<Launch>, Error> {
        let files = Scratch::new()?;
        let targets = self.server.targets();
        let stand_in = self.prepared.local.as_ref().and_then(Blueprint::stand_in);
        let apiserver = targets.iter().find(|target| target.name == APISERVER);
        let mut pod = None;
        if let (Some(stand_in), Some(cluster), Some(apiserver)) = (stand_in, cluster, apiserver) {
            let command = &self.spec.setting.command;
            let program = command.first().map_or(Path::new(""), Path::new);
            let admin = cluster.admin().await?;
            let made =
                Pod::new(stand_in, program, &admin, apiserver, &self.server, named_as, &files)
                    .await?;
            if made.skips_script && command.len() == 1 {
                self.updates.note_once(format!(
                    "its container's script is not run, and the subject gets the arguments `{}`; give others after CMD",
                    self.server.redact(&made.arguments.join(" "))
                ));
            }
            for (isolation, endpoint) in self.prepared.isolation.iter().zip(&apiserver.endpoints) {
                isolation.serve_apiserver_at(endpoint.listen.port())?;
            }
            made.liveness.not_run().iter().for_each(|why| self.updates.note_once(why));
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
        let ways = Ways {
            targets: &targets,
            isolation: self.prepared.isolation.as_ref(),
            services: &self.prepared.services,
            sockets: services.map_or(&[], |it| &it.sockets),
            engine: self.server.engine(),
            replica,
            named_as,
        };
        Launch::new(&self.spec.setting, &ways, pod, files).map(Arc::new)
    }

    /// The environment of a profile's commands.
    fn real_servers(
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

    /// Gives the run's seed too.
    pub fn arm(&self, plan: &Plan) -> Result<(LocalRun, u64), Error> {
        let mut arming = Arming {
            seed: self.spec.seed,
            job: self.spec.setting.job,
            supervised: true,
            indirect: self.prepared.indirect.clone(),
            servers: self.prepared.servers.clone(),
            is_control: plan.purpose == Purpose::Rehearsal,
            ..Arming::default()
        };
        if let Purpose::Listed { runs_after } = plan.purpose {
            arming.command =
                self.spec.command_line(plan.found.source.argument(), &plan.found.params);
            arming.runs_after = runs_after;
        }
        let (id, seed) = self.server.arm(&plan.found.loaded, arming)?;
        Ok((LocalRun { server: self.server.clone(), id }, seed))
    }

    /// Records what the subject has failed to reach since its last start, and makes the verdict final.
    pub fn end(&self, run: &LocalRun, reason: EndReason) {
        let egress = match &self.prepared.isolation {
            Some(isolation) => isolation.egress(),
            None => Vec::from_iter(self.spec.setting.is_confined().then_some(Egress::Unconfined)),
        };
        egress
            .into_iter()
            .for_each(|what| self.server.engine().record(Event::Egress { run: run.id, what }));
        self.server.end(run.id, reason);
    }
}
