//! The command lines of the local cluster's servers, and the keys that they name. Each runs in the cluster's folder.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use brownout_base::Error;
use brownout_host::process::Scratch;
use brownout_proxy::tls::{Authority, signing_key_pair};
use serde_json::json;
use tokio::process::Command;

use crate::programs::Programs;
use crate::stand_in::SERVICE_RANGE;

/// Those that need no cloud, and would not take the simulated node for a dead one.
const CONTROLLERS: &str = "garbagecollector,namespace,serviceaccount,deployment,replicaset,statefulset,daemonset,job,cronjob,ttl-after-finished,disruption,resourcequota,endpoint,endpointslice,pvc-protection,pv-protection,root-ca-cert-publisher,clusterrole-aggregation";

pub(super) fn etcd(program: &Path, address: SocketAddr) -> Command {
    let mut etcd = Command::new(program);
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
    etcd
}

pub(super) async fn apiserver(
    programs: &Programs,
    address: SocketAddr,
    etcd: SocketAddr,
) -> Command {
    let mut apiserver = Command::new(&programs.apiserver);
    apiserver.args([
        &format!("--etcd-servers=http://{etcd}"),
        &format!("--service-cluster-ip-range={SERVICE_RANGE}"),
        &format!("--secure-port={}", address.port()),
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
    if programs.lose_watch_list().await {
        apiserver.arg("--feature-gates=WatchList=false");
    }
    apiserver
}

pub(super) fn controller_manager(program: &Path) -> Command {
    let mut manager = Command::new(program);
    manager.arg(format!("--controllers={CONTROLLERS}")).args([
        "--kubeconfig=kubeconfig",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
    ]);
    manager
}

/// Gives the path of an administrator's kubeconfig.
pub(super) fn write_credentials(
    folder: &Scratch,
    address: SocketAddr,
    namespace: &str,
) -> Result<PathBuf, Error> {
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
    files.iter().try_for_each(|(name, text)| folder.write(name, text).map(drop))?;
    folder.write("kubeconfig", &kubeconfig.to_string())
}
