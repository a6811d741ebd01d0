//! `--local-cluster`: a throwaway etcd and kube-apiserver, with the target `etcd` between them.

mod blueprint;
mod commands;
mod fixtures;
mod rewind;
mod servers;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;

pub use blueprint::{Blueprint, Installed};
use brownout_base::Error;
use brownout_host::process::Scratch;
use brownout_net::Network;
use brownout_profiles::{Certificates, Protocol, TargetShape};
use brownout_project::access::{APISERVER, ClusterAccess};
use brownout_proxy::fetch;
use brownout_server::{Server, TargetPlan, TargetSpec};
use rewind::Checkpoint;
use servers::{Servers, StartFailure};
use tokio::net::UnixListener;
use tokio::process::Command;
use tokio::task::JoinSet;

use crate::programs::{self, Programs};
use crate::stand_in::{EGRESS_CONFIG, serve_egress};
use crate::{Admin, Client, node};

pub const ETCD: &str = "etcd";
/// A port that was free can be taken before the server binds it.
const PORT_TRIES: usize = 3;

/// What its targets will be like, so that profiles can be checked before it starts.
pub fn shapes() -> [TargetShape; 2] {
    [
        TargetShape::foreseen(APISERVER, Protocol::Kubernetes, Certificates::Issued),
        TargetShape::foreseen(ETCD, Protocol::Etcd, Certificates::None),
    ]
}

pub struct LocalCluster {
    /// An administrator's, which leads straight to the API server.
    pub kubeconfig: PathBuf,
    pub installed: Installed,
    servers: Servers,
    /// The simulated node, and the way to Services.
    helpers: JoinSet<()>,
    folder: Scratch,
    etcd: SocketAddr,
    has_controllers: bool,
    checkpoint: Option<Checkpoint>,
}

impl LocalCluster {
    /// Adds the targets `etcd` and `apiserver` to `server`. The latter listens in the subject's `network`.
    pub async fn start(
        blueprint: &Blueprint,
        server: &Server,
        network: &Network,
    ) -> Result<Self, Error> {
        let mut tries = 1;
        loop {
            let mut cluster = Self {
                kubeconfig: PathBuf::new(),
                installed: Installed::default(),
                servers: Servers::default(),
                helpers: JoinSet::new(),
                folder: Scratch::new()?,
                etcd: free_address()?,
                has_controllers: blueprint.programs.controller_manager.is_some(),
                checkpoint: None,
            };
            let Err(failure) = cluster.boot(blueprint, server, network).await else {
                return Ok(cluster);
            };
            let may_pass = matches!(&failure, StartFailure::Died(death) if death.port_was_taken);
            let error = cluster.explain(failure);
            cluster.stop(server).await;
            if tries == PORT_TRIES || !may_pass {
                return Err(error);
            }
            tries += 1;
        }
    }

    async fn boot(
        &mut self,
        blueprint: &Blueprint,
        server: &Server,
        network: &Network,
    ) -> Result<(), StartFailure> {
        let etcd = server.add_target(self.start_etcd(&blueprint.programs).await?)?;
        let proxy = etcd.endpoints.first().filter(|_| !blueprint.spares_etcd);
        let etcd = proxy.map_or(self.etcd, |endpoint| endpoint.listen);
        let client = self.start_apiserver(blueprint, etcd, network).await?;
        let mut apiserver = self.access()?.plan(None).await?;
        self.installed = blueprint.install(&client).await?;
        self.start_controllers(&blueprint.programs, &client).await?;
        apiserver.move_into(network);
        server.add_target(apiserver)?;
        Ok(())
    }

    async fn start_etcd(&mut self, programs: &Programs) -> Result<TargetPlan, StartFailure> {
        let spec = format!("name={ETCD},upstream={},protocol=etcd", self.etcd);
        let plan = TargetSpec::plan_all(&[spec.parse().map_err(Error::bad_input)?])?.remove(0);
        let is_healthy = async || {
            let request = http::Request::get("/health").body(bytes::Bytes::new());
            let Some((route, request)) = plan.route().zip(request.ok()) else { return false };
            fetch(route, request).await.is_ok_and(|response| response.status().is_success())
        };
        let etcd = self.in_folder(commands::etcd(&programs.etcd, self.etcd));
        self.servers.start(programs::ETCD, etcd, is_healthy).await?;
        Ok(plan)
    }

    async fn start_apiserver(
        &mut self,
        blueprint: &Blueprint,
        etcd: SocketAddr,
        network: &Network,
    ) -> Result<Admin, StartFailure> {
        let address = free_address()?;
        self.kubeconfig = commands::write_credentials(&self.folder, address, &blueprint.namespace)?;
        let mut apiserver =
            self.in_folder(commands::apiserver(&blueprint.programs, address, etcd).await);
        let client = self.admin().await?;
        if blueprint.has_node() {
            let config = self.folder.write("egress.yaml", EGRESS_CONFIG)?;
            apiserver.arg("--egress-selector-config-file").arg(config);
            let listener =
                UnixListener::bind(self.folder.path().join("egress.sock")).map_err(|error| {
                    Error::environment(
                        format!("cannot listen for the API server's calls to Services: {error}"),
                        "point TMPDIR at a folder with a short path",
                    )
                })?;
            let pod = blueprint.stand_in.clone().map(|stand_in| (stand_in, network.clone()));
            self.helpers.spawn(serve_egress(listener, Client::clone(&client), pod));
        }
        let is_ready = async || {
            client.get_text("/readyz").await.is_ok()
                && matches!(client.get("/api/v1/namespaces/default").await, Ok(Some(_)))
        };
        self.servers.start(programs::APISERVER, apiserver, is_ready).await?;
        Ok(client)
    }

    /// They start after the manifests, because the garbage collector is slow to notice new kinds.
    async fn start_controllers(
        &mut self,
        programs: &Programs,
        client: &Admin,
    ) -> Result<(), StartFailure> {
        let Some(program) = &programs.controller_manager else { return Ok(()) };
        self.helpers.spawn(node::simulate(client.clone()));
        let is_ready = async || {
            let published =
                client.get("/api/v1/namespaces/kube-public/configmaps/kube-root-ca.crt");
            matches!(published.await, Ok(Some(_)))
        };
        let manager = self.in_folder(commands::controller_manager(program));
        self.servers.start(programs::CONTROLLER_MANAGER, manager, is_ready).await
    }

    fn in_folder(&self, mut command: Command) -> Command {
        command.current_dir(self.folder.path());
        command
    }

    fn explain(&self, failure: StartFailure) -> Error {
        let usual = "check that it runs on this machine; `brownout setup` fetches programs of matching versions";
        match failure {
            StartFailure::Other(error) => error,
            _ => Error::environment(failure, self.folder.advice_if_full().unwrap_or(usual)),
        }
    }

    pub fn access(&self) -> Result<ClusterAccess, Error> {
        ClusterAccess::of_file(&self.kubeconfig)
    }

    pub async fn admin(&self) -> Result<Admin, Error> {
        Ok(Admin::of_local_cluster(Client::new(&self.access()?).await?))
    }

    /// Notes what it holds now, for [`LocalCluster::rewind`].
    pub async fn mark(&mut self) -> Result<(), Error> {
        self.checkpoint = Some(match self.has_controllers {
            true => Checkpoint::take_when_settled(self.etcd, &*self.admin().await?).await?,
            false => Checkpoint::take(self.etcd).await?,
        });
        Ok(())
    }

    /// Returns whether it is as it was at its mark.
    pub async fn rewind(&mut self) -> bool {
        match &mut self.checkpoint {
            Some(checkpoint) => checkpoint.restore().await.is_ok(),
            None => false,
        }
    }

    /// Those of its processes that put dates into objects, or check them.
    pub fn date_keepers(&self) -> Vec<u32> {
        let servers = self.servers.pids.iter().filter(|(name, _)| *name != programs::ETCD);
        servers.map(|(_, pid)| *pid).collect()
    }

    /// Waits for a server to die.
    pub async fn death(&mut self) -> Error {
        let death = self.servers.death().await;
        let usual = "no verdict is given on a cluster that died; shorten the etcd fault, or look at its output above";
        Error::environment(death, self.folder.advice_if_full().unwrap_or(usual))
    }

    pub async fn stop(mut self, server: &Server) {
        for target in [APISERVER, ETCD] {
            // After a failed start, a target may be missing.
            let _ = server.remove_target(target).await;
        }
        self.servers.stop().await;
    }
}

fn free_address() -> Result<SocketAddr, Error> {
    let address =
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
    address.map_err(|error| {
        Error::environment(
            format!("cannot listen on loopback: {error}"),
            "bring the loopback interface up",
        )
    })
}
