//! The services of one run: their servers, their targets, and the subject's ways to them.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use brownout_base::Error;
use brownout_cluster::Client;
use brownout_cluster::stand_in::Mount;
use brownout_end_state::ServiceContents;
use brownout_host::process::{Environment, Scratch};
use brownout_net::Network;
use brownout_profiles::{Address, Host};
use brownout_project::services::{Backend, Place, Service};
use brownout_server::{Server, TargetPlan};
use futures_util::future::{join_all, try_join_all};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;

use crate::contents::{Servers, Stated};
use crate::instance::{Instance, Surroundings};
use crate::pods::{self, PodServers};
use crate::{Alias, Services, sockets, trust};

/// Replaces the aliases of one owner, in the subject's private network.
pub type Aliases = Arc<dyn Fn(&str, Vec<Alias>) -> Result<(), Error> + Send + Sync>;

/// Where a run takes place.
pub struct Site<'a> {
    pub server: &'a Arc<Server>,
    /// The subject's.
    pub network: Network,
    /// There are none without a private network.
    pub aliases: Option<Aliases>,
    /// The local cluster's.
    pub client: Option<Client>,
    /// For the services' commands.
    pub environment: Environment,
    /// It has the files that `environment` names.
    pub files: Scratch,
}

/// Dropping it kills the servers.
pub struct Running {
    /// Of those with a `state`, by name.
    pub stated: BTreeMap<String, Arc<dyn ServiceContents>>,
    /// The unix sockets that the subject must find.
    pub sockets: Vec<Mount>,
    targets: Vec<String>,
    instances: Vec<Arc<Instance>>,
    of_pods: Vec<Arc<PodServers>>,
    tasks: JoinSet<()>,
    failures: Mutex<mpsc::Receiver<Error>>,
    surroundings: Surroundings,
    files: Scratch,
}

impl Services {
    /// Adds a target for each, or none.
    pub async fn start(&self, site: Site<'_>) -> Result<Running, Error> {
        let Site { server, network, aliases, client, environment, files } = site;
        let (failed, failures) = mpsc::channel(1);
        let surroundings = Surroundings { server: server.clone(), environment, failures: failed };
        let start = async |service: &Arc<Service>| match (&service.backend, &service.pods) {
            (Backend::Command(_), Some(_)) => Ok(Servers::OfPods(Arc::default())),
            _ => Instance::start(service, None, &surroundings)
                .await
                .map(|it| Servers::One(it.into())),
        };
        let all_servers = try_join_all(self.all.iter().map(start)).await?;
        let mut running = Running {
            stated: BTreeMap::new(),
            sockets: Vec::new(),
            targets: Vec::new(),
            instances: Vec::new(),
            of_pods: Vec::new(),
            tasks: JoinSet::new(),
            failures: failures.into(),
            surroundings,
            files,
        };
        let wired = async {
            let mut ports = BTreeMap::new();
            for (service, servers) in self.all.iter().zip(all_servers) {
                let listen = running.add_target(self, service, &servers, &network)?;
                ports.insert(&*service.name, listen.port());
                running.open_sockets(service, &network, listen)?;
                if let Some((client, aliases)) = client.clone().zip(aliases.clone()) {
                    running.follow_pods(self, service, &servers, client, aliases, listen.port());
                }
                running.read_state(service, servers).await?;
            }
            let hosts_file = std::fs::read_to_string("/etc/hosts").unwrap_or_default();
            aliases.iter().try_for_each(|set| {
                set("hosts", self.directory.aliases(|name| ports[name], &hosts_file))
            })
        };
        match wired.await {
            Ok(()) => Ok(running),
            Err(error) => {
                running.stop().await;
                Err(error)
            }
        }
    }
}

impl Running {
    /// Gives where it listens.
    fn add_target(
        &mut self,
        services: &Services,
        service: &Service,
        servers: &Servers,
        network: &Network,
    ) -> Result<SocketAddr, Error> {
        let (address, upstream) = match servers {
            Servers::One(instance) => {
                self.instances.push(instance.clone());
                (instance.address.clone(), instance.upstream.clone())
            }
            Servers::OfPods(of_pods) => {
                self.of_pods.push(of_pods.clone());
                let port = service.pods.as_ref().map(|pods| pods.port);
                (Address { host: Host::Name("pods".into()), zone: None, port }, of_pods.upstream())
            }
        };
        let authorities = trust::upstream_authorities(service)?;
        let has_tls = matches!(service.backend, Backend::Upstream { tls: Some(_), .. });
        let mut plan = TargetPlan::of_service(
            &service.name,
            service.protocol,
            &[(Ipv4Addr::LOCALHOST, 0).into()],
            &address,
            has_tls.then_some(authorities.as_deref()),
            &services.issuer,
        )?;
        plan.lead_to(upstream);
        plan.move_into(network);
        let added = self.surroundings.server.add_target(plan)?;
        self.targets.push(added.name);
        Ok(added.endpoints[0].listen)
    }

    fn open_sockets(
        &mut self,
        service: &Service,
        network: &Network,
        target: SocketAddr,
    ) -> Result<(), Error> {
        for claim in &service.claims {
            let Place::Socket(place) = &claim.place else { continue };
            let source = self.files.path().join(format!("{}.sock", self.sockets.len()));
            self.tasks.spawn(sockets::relay(&source, network.clone(), target)?);
            self.sockets.push(Mount { source, place: place.clone() });
        }
        Ok(())
    }

    fn follow_pods(
        &mut self,
        services: &Services,
        service: &Arc<Service>,
        servers: &Servers,
        client: Client,
        aliases: Aliases,
        to: u16,
    ) {
        let Some(pods) = service.pods.clone() else { return };
        let of_pods =
            if let Servers::OfPods(of_pods) = servers { Some(of_pods.clone()) } else { None };
        let (service, directory, surroundings) =
            (service.clone(), services.directory.clone(), self.surroundings.clone());
        directory.set_names_of_pods(&service.name, BTreeMap::new());
        self.tasks.spawn(pods::follow(client, pods, move |pods, routes| {
            of_pods.iter().for_each(|it| it.update(pods, &routes, &service, &surroundings));
            let led =
                routes.addresses.keys().map(|it| Alias { ip: *it.ip(), port: Some(it.port()), to });
            if let Err(error) = aliases(&format!("pods of {}", service.name), led.collect()) {
                surroundings.fail(error);
            }
            directory.set_names_of_pods(&service.name, routes.names);
        }));
    }

    async fn read_state(&mut self, service: &Arc<Service>, servers: Servers) -> Result<(), Error> {
        let effects = self.surroundings.server.effects(&service.name);
        let Some(effects) = effects.filter(|_| service.state.is_some()) else { return Ok(()) };
        effects.follow_afresh();
        let stated =
            Stated::begin(service.clone(), servers, effects, self.surroundings.clone()).await?;
        self.stated.insert(service.name.clone(), Arc::new(stated));
        Ok(())
    }

    /// Waits for a server to die, or for a `state` to fail.
    pub async fn failure(&self) -> Error {
        match self.failures.lock().await.recv().await {
            Some(error) => error,
            None => std::future::pending().await,
        }
    }

    pub async fn stop(mut self) {
        self.tasks.shutdown().await;
        for target in &self.targets {
            let _ = self.surroundings.server.remove_target(target).await;
        }
        self.of_pods.iter().for_each(|servers| servers.clear());
        join_all(self.instances.iter().map(|instance| instance.stop())).await;
    }
}
