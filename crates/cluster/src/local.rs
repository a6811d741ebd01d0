//! `--local-cluster`: a throwaway etcd and kube-apiserver, with the target `etcd` between them.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use brownout_base::Error;
use brownout_host::process::{Group, Scratch};
use brownout_net::Network;
use brownout_profiles::{Certificates, Protocol, TargetShape};
use brownout_project::access::{APISERVER, ClusterAccess};
use brownout_proxy::fetch;
use brownout_proxy::tls::{Authority, signing_key_pair};
use brownout_server::{Server, TargetPlan, TargetSpec};
use serde_json::json;
use tokio::net::UnixListener;
use tokio::process::Command;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::programs::Programs;
use crate::rewind::Checkpoint;
use crate::stand_in::{EGRESS_CONFIG, SERVICE_RANGE, serve_egress};
use crate::{Admin, Blueprint, Client, Installed, node};

pub const ETCD: &str = "etcd";
const START_TIMEOUT: Duration = Duration::from_secs(120);
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// A port that was free can be taken before the server binds it.
const PORT_TRIES: usize = 3;
const LAST_LINES: usize = 5;
/// Those that need no cloud, and would not take the simulated node for a dead one.
const CONTROLLERS: &str = "garbagecollector,namespace,serviceaccount,deployment,replicaset,statefulset,daemonset,job,cronjob,ttl-after-finished,disruption,resourcequota,endpoint,endpointslice,pvc-protection,pv-protection,root-ca-cert-publisher,clusterrole-aggregation";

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
    /// Each ends with an account of how its server died. Dropping them kills the servers.
    servers: JoinSet<String>,
    /// The simulated node, and the way to Services.
    helpers: JoinSet<()>,
    folder: Scratch,
    etcd: SocketAddr,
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
                servers: JoinSet::new(),
                helpers: JoinSet::new(),
                folder: Scratch::new()?,
                etcd: free_address()?,
                checkpoint: None,
            };
            let Err(error) = cluster.boot(blueprint, server, network).await else {
                return Ok(cluster);
            };
            cluster.stop(server).await;
            if tries == PORT_TRIES || !error.to_string().contains("address already in use") {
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
    ) -> Result<(), Error> {
        let etcd = self.start_etcd(&blueprint.programs).await?;
        let etcd = server.add_target(etcd)?;
        let proxy = etcd.endpoints.first().filter(|_| !blueprint.spares_etcd);
        let etcd_url = format!("http://{}", proxy.map_or(self.etcd, |endpoint| endpoint.listen));
        let mut apiserver = self.start_apiserver(blueprint, &etcd_url, network).await?;
        self.installed = blueprint.install(&self.admin().await?).await?;
        self.start_controllers(&blueprint.programs).await?;
        apiserver.move_into(network);
        server.add_target(apiserver).map(drop)
    }

    async fn start_etcd(&mut self, programs: &Programs) -> Result<TargetPlan, Error> {
        let address = self.etcd;
        let mut etcd = Command::new(&programs.etcd);
        // etcd refuses to start when a variable shadows a flag.
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ETCD_"))
        {
            etcd.env_remove(name);
        }
        etcd.env("ETCD_UNSAFE_NO_FSYNC", "true")
            .args(["--data-dir=etcd", "--listen-peer-urls=http://127.0.0.1:0"]);
        etcd.args([
            format!("--listen-client-urls=http://{address}"),
            format!("--advertise-client-urls=http://{address}"),
        ]);
        let spec = format!("name={ETCD},upstream={address},protocol=etcd")
            .parse::<TargetSpec>()
            .map_err(Error::bad_input)?;
        let plan = TargetSpec::plan_all(&[spec])?.remove(0);
        let is_healthy = async || {
            let request = http::Request::get("/health").body(bytes::Bytes::new());
            let Some((route, request)) = plan.route().zip(request.ok()) else { return false };
            fetch(route, request).await.is_ok_and(|response| response.status().is_success())
        };
        self.launch("etcd", etcd, is_healthy).await?;
        Ok(plan)
    }

    async fn start_apiserver(
        &mut self,
        blueprint: &Blueprint,
        etcd_url: &str,
        network: &Network,
    ) -> Result<TargetPlan, Error> {
        let address = free_address()?;
        self.write_credentials(address, &blueprint.namespace)?;
        let mut apiserver = Command::new(&blueprint.programs.apiserver);
        apiserver
            .args([
                format!("--etcd-servers={etcd_url}"),
                format!("--service-cluster-ip-range={SERVICE_RANGE}"),
                format!("--secure-port={}", address.port()),
            ])
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--authorization-mode=RBAC",
                "--allow-privileged",
                // Only under --controllers would anything create the accounts that it asks for.
                "--disable-admission-plugins=ServiceAccount",
                "--client-ca-file=ca.crt",
                "--tls-cert-file=server.crt",
                "--tls-private-key-file=server.key",
                "--service-account-issuer=https://kubernetes.default.svc",
                "--service-account-key-file=tokens.pub",
                "--service-account-signing-key-file=tokens.key",
            ]);
        if blueprint.programs.etcd_is_too_old_for_watch_lists().await {
            apiserver.arg("--feature-gates=WatchList=false");
        }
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
        self.launch("kube-apiserver", apiserver, is_ready).await?;
        self.access()?.plan(None).await
    }

    /// They start after the manifests, because the garbage collector is slow to notice new kinds.
    async fn start_controllers(&mut self, programs: &Programs) -> Result<(), Error> {
        let Some(program) = &programs.controller_manager else { return Ok(()) };
        let mut manager = Command::new(program);
        manager.arg(format!("--controllers={CONTROLLERS}")).args([
            "--kubeconfig=kubeconfig",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        ]);
        let client = self.admin().await?;
        self.helpers.spawn(node::simulate(client.clone()));
        let is_ready = async || {
            let published =
                client.get("/api/v1/namespaces/kube-public/configmaps/kube-root-ca.crt");
            matches!(published.await, Ok(Some(_)))
        };
        self.launch("kube-controller-manager", manager, is_ready).await
    }

    fn write_credentials(&mut self, address: SocketAddr, namespace: &str) -> Result<(), Error> {
        let issue = || {
            let authority = Authority::new("Brownout's local cluster")?;
            let server = authority.issue_server(&[address.ip().to_string()])?;
            let admin = authority.issue_portable_client("admin", Some("system:masters"))?;
            Ok::<_, String>((authority.certificate_pem(), server, admin, signing_key_pair()?))
        };
        let (authority, server, admin, (public, private)) = issue().map_err(Error::internal)?;
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "local",
            "clusters": [{"name": "local", "cluster": {"server": format!("https://{address}"), "certificate-authority-data": BASE64.encode(&authority)}}],
            "users": [{"name": "admin", "user": {"client-certificate-data": BASE64.encode(admin.certificate), "client-key-data": BASE64.encode(admin.key)}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin", "namespace": namespace}}],
        });
        let files = [
            ("ca.crt", authority),
            ("server.crt", server.certificate),
            ("server.key", server.key),
            ("tokens.pub", public),
            ("tokens.key", private),
        ];
        files.iter().try_for_each(|(name, text)| self.folder.write(name, text).map(drop))?;
        self.kubeconfig = self.folder.write("kubeconfig", &kubeconfig.to_string())?;
        Ok(())
    }

    /// Starts a server, and waits until it is ready.
    async fn launch(
        &mut self,
        name: &'static str,
        mut command: Command,
        is_ready: impl AsyncFn() -> bool,
    ) -> Result<(), Error> {
        // Much of a small cluster's time goes to collecting garbage.
        command.current_dir(self.folder.path()).env("GOGC", "200");
        let (mut group, lines) = Group::spawn(command)
            .await
            .map_err(|error| self.failure(format!("cannot start {name}: {error}")))?;
        self.servers.spawn(async move {
            let (exit, last_lines) = tokio::join!(group.wait(), lines.tail(LAST_LINES));
            format!("the local cluster's {name} {exit}:\n    {}", last_lines.join("\n    "))
        });
        let ready = async {
            while !is_ready().await {
                sleep(LOOK_EVERY).await;
            }
        };
        let cause = tokio::select! {
            ready = timeout(START_TIMEOUT, ready) => match ready {
                Ok(()) => return Ok(()),
                Err(_) => format!("{name} was not ready after {} s", START_TIMEOUT.as_secs()),
            },
            account = self.last_account() => account,
        };
        Err(self.failure(cause))
    }

    fn failure(&self, cause: String) -> Error {
        let usual = "check that it runs on this machine; `brownout setup` fetches programs of matching versions";
        Error::environment(cause, self.folder.advice_if_full().unwrap_or(usual))
    }

    pub fn access(&self) -> Result<ClusterAccess, Error> {
        ClusterAccess::of_file(&self.kubeconfig)
    }

    pub async fn admin(&self) -> Result<Admin, Error> {
        Ok(Admin::of_local_cluster(Client::new(&self.access()?).await?))
    }

    /// Notes what it holds now, for [`LocalCluster::rewind`].
    pub async fn mark(&mut self) -> Result<(), Error> {
        self.checkpoint = Some(Checkpoint::take(self.etcd).await?);
        Ok(())
    }

    /// Returns whether it is as it was at its mark.
    pub async fn rewind(&mut self) -> bool {
        match &mut self.checkpoint {
            Some(checkpoint) => checkpoint.restore().await.is_ok(),
            None => false,
        }
    }

    /// Waits for a server to die.
    pub async fn death(&mut self) -> Error {
        let account = self.last_account().await;
        let usual = "no verdict is given on a cluster that died; shorten the etcd fault, or look at its output above";
        Error::environment(account, self.folder.advice_if_full().unwrap_or(usual))
    }

    async fn last_account(&mut self) -> String {
        match self.servers.join_next().await {
            Some(Ok(account)) => account,
            _ => std::future::pending().await,
        }
    }

    pub async fn stop(mut self, server: &Server) {
        for target in [APISERVER, ETCD] {
            // After a failed start, a target may be missing.
            let _ = server.remove_target(target).await;
        }
        self.servers.shutdown().await;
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
