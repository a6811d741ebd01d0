//! A real etcd and kube-apiserver, started without Brownout's help so that they can be compared with it.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};

use brownout_proxy::tls::{Authority, signing_key_pair};

use super::{Folder, Run, Running, Serve, free_address, subject_file, until, words};

/// An authority, with a certificate for 127.0.0.1 as `server`, and client certificates.
pub struct Pki(pub Folder);

impl Pki {
    pub fn new() -> Self {
        let folder = Folder::new();
        let authority = Authority::new("test authority").unwrap();
        folder.write("ca.crt", authority.certificate_pem());
        let server = authority
            .issue_server(&["127.0.0.1", "api.test", super::node::SERVICE_IP].map(String::from));
        let clients = [("admin", Some("system:masters")), ("other", None)]
            .map(|(name, group)| (name, authority.issue_client(name, group)));
        for (name, pair) in clients.into_iter().chain([("server", server)]) {
            let pair = pair.unwrap();
            folder.write(&format!("{name}.crt"), pair.certificate);
            folder.write(&format!("{name}.key"), pair.key);
        }
        Self(folder)
    }

    /// As kubeadm makes them: RSA keys in PKCS#1, the authority's key beside it, and a user in two groups.
    pub fn like_kubeadm() -> Self {
        let pki = Self(Folder::new());
        let script = r#"cd "$0"; mkdir etcd
  key() { openssl genrsa -traditional -out $1.key 2048; }
  issue() { key $1; openssl req -new -key $1.key -subj $2 -addext $3 | openssl x509 -req -CA ca.crt -CAkey ca.key -copy_extensions copy -out $1.crt; }
  key ca; openssl req -x509 -key ca.key -subj /CN=kubernetes -out ca.crt; cp ca.* etcd
  issue server /CN=kube-apiserver subjectAltName=IP:127.0.0.1,DNS:api.test
  issue admin /CN=admin/O=system:masters extendedKeyUsage=clientAuth
  issue other /CN=other/O=red/O=blue extendedKeyUsage=clientAuth"#;
        words("sh -ec").args([script, &pki.0.path("")]).run().ok();
        pki
    }

    /// Replaces `@NAME` with the path of that file.
    pub fn fill(&self, text: &str) -> String {
        text.replace('@', &self.0.path(""))
    }
}

pub struct Etcd {
    pub address: SocketAddr,
    process: Mutex<Running>,
    _data: Folder,
}

impl Etcd {
    /// With a PKI, it demands client certificates.
    pub fn start(pki: Option<&Pki>) -> Self {
        Self::start_at(free_address(), pki)
    }

    pub fn start_at(address: SocketAddr, pki: Option<&Pki>) -> Self {
        let data = Folder::new();
        let tls = pki.map(|pki| pki.fill("--cert-file @server.crt --key-file @server.key --trusted-ca-file @ca.crt --client-cert-auth"));
        let url = format!("{}://{address}", if pki.is_some() { "https" } else { "http" });
        let urls = format!(
            "--listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls http://127.0.0.1:0"
        );
        let mut process = words(&format!(
            "etcd-current --data-dir {} {urls} {}",
            data.path("etcd"),
            tls.unwrap_or_default()
        ))
        .start();
        process.expect("serving client traffic");
        Self { address, process: Mutex::new(process), _data: data }
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        self.process.lock().unwrap().signal(signal);
    }
}

pub struct Cluster {
    pub address: SocketAddr,
    pub pki: Pki,
    /// An administrator's, with a client certificate at a relative path.
    pub kubeconfig: String,
    _process: Mutex<Running>,
    _etcd: Option<Etcd>,
}

impl Cluster {
    pub const ADMIN_TOKEN: &str = "admin-token-0123456789";
    pub const LOW_TOKEN: &str = "low-token-0123456789";

    /// For tests that keep to a namespace of their own. It has the Widget CRD.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> = LazyLock::new(|| {
            let etcd = Etcd::start(None);
            let cluster =
                Cluster::start(Pki::new(), &format!("--etcd-servers http://{}", etcd.address));
            cluster.kubectl(&format!("apply -f {}", subject_file("widgets.yaml"))).run().ok();
            until("widgets are served", || cluster.kubectl("get widgets").run().code == Some(0));
            Cluster { _etcd: Some(etcd), ..cluster }
        });
        &SHARED
    }

    pub fn start(pki: Pki, flags: &str) -> Self {
        Self::start_at(free_address(), pki, flags)
    }

    pub fn start_at(address: SocketAddr, pki: Pki, flags: &str) -> Self {
        let (public, private) = signing_key_pair().unwrap();
        pki.0.write("tokens.pub", public);
        pki.0.write("tokens.key", private);
        pki.0.write(
            "tokens.csv",
            format!(
                "{},token-admin,1,system:masters\n{},low,2\n",
                Self::ADMIN_TOKEN,
                Self::LOW_TOKEN
            ),
        );
        // Without a controller manager, there are no accounts for it to find.
        let admission = if flags.contains("--allow-privileged") {
            ""
        } else {
            "--disable-admission-plugins ServiceAccount"
        };
        let command = format!(
            "kube-apiserver --secure-port {} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
             --service-cluster-ip-range 10.0.0.0/24 --authorization-mode RBAC {admission} \
             --tls-cert-file @server.crt --tls-private-key-file @server.key --client-ca-file @ca.crt --token-auth-file @tokens.csv \
             --service-account-issuer https://issuer.test --service-account-key-file @tokens.pub --service-account-signing-key-file @tokens.key {flags}",
            address.port()
        );
        let process = Mutex::new(words(&pki.fill(&command)).start());
        let mut cluster =
            Self { address, pki, kubeconfig: String::new(), _process: process, _etcd: None };
        cluster.kubeconfig =
            cluster.write_kubeconfig("", "client-certificate: admin.crt, client-key: admin.key");
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            until("the API server is ready", || {
                cluster.curl(Self::ADMIN_TOKEN, path).arg("--fail").run().code == Some(0)
            });
        }
        cluster
    }

    /// Beside the certificates. `cluster` replaces the usual server and authority.
    pub fn write_kubeconfig(&self, cluster: &str, user: &str) -> String {
        let usual = format!("server: 'https://{}', certificate-authority: ca.crt", self.address);
        let cluster = if cluster.is_empty() { &usual } else { cluster };
        let text = format!(
            "apiVersion: v1\nkind: Config\ncurrent-context: x\ncontexts: [{{name: x, context: {{cluster: c, user: u}}}}]\n\
             clusters: [{{name: c, cluster: {{{cluster}}}}}]\nusers: [{{name: u, user: {{{user}}}}}]\n"
        );
        self.pki.0.write(&unique("kubeconfig"), text)
    }

    pub fn kubectl(&self, arguments: &str) -> Command {
        kubectl(&self.kubeconfig, arguments)
    }

    pub fn curl(&self, token: &str, path: &str) -> Command {
        curl(self.address, &self.pki.0.path("ca.crt"), token, path)
    }

    pub fn namespace(&self) -> String {
        let name = unique("test");
        self.kubectl(&format!("create namespace {name}")).run().ok();
        name
    }

    /// Creates a ConfigMap, past Brownout.
    pub fn put(&self, namespace: &str, name: &str) {
        let body = format!(r#"{{"metadata": {{"name": "{name}"}}, "data": {{"value": "real"}}}}"#);
        self.curl(Self::ADMIN_TOKEN, &format!("/api/v1/namespaces/{namespace}/configmaps"))
            .args(["--fail", "--json", &body])
            .run()
            .ok();
    }

    pub fn proxied(&self) -> Proxied {
        self.proxied_as(&self.kubeconfig)
    }

    pub fn proxied_as(&self, real_kubeconfig: &str) -> Proxied {
        let folder = Folder::new();
        let kubeconfig = folder.path("kubeconfig");
        let journal = folder.path("journal");
        let serve = Serve::start(&format!(
            "--kubeconfig {real_kubeconfig} --write-kubeconfig {kubeconfig} --journal {journal}"
        ));
        let written: serde_json::Value = serde_json::from_str(&folder.read("kubeconfig")).unwrap();
        let authority = words("base64 -d")
            .feed(written["clusters"][0]["cluster"]["certificate-authority-data"].as_str().unwrap())
            .ok();
        Proxied { serve, kubeconfig, authority: folder.write("ca.crt", authority), folder }
    }
}

/// Brownout in front of a cluster.
pub struct Proxied {
    pub serve: Serve,
    pub kubeconfig: String,
    pub authority: String,
    pub folder: Folder,
}

impl Proxied {
    pub fn kubectl(&self, arguments: &str) -> Command {
        kubectl(&self.kubeconfig, arguments)
    }

    pub fn curl(&self, token: &str, path: &str) -> Command {
        curl(self.serve.address(), &self.authority, token, path)
    }

    pub fn start(&self, line: &str) -> Running {
        words(line).env("KUBECONFIG", &self.kubeconfig).start()
    }
}

pub fn kubectl(kubeconfig: &str, arguments: &str) -> Command {
    let mut kubectl = words(&format!("kubectl {arguments}"));
    kubectl.env("KUBECONFIG", kubeconfig);
    kubectl
}

/// With no token, it is anonymous. The API server indents its JSON for curl's own user agent.
fn curl(address: SocketAddr, authority: &str, token: &str, path: &str) -> Command {
    let mut curl =
        words(&format!("curl -sS --user-agent test --cacert {authority} https://{address}{path}"));
    if !token.is_empty() {
        curl.args(["--oauth2-bearer", token]);
    }
    curl
}

fn unique(prefix: &str) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("{prefix}-{}", COUNT.fetch_add(1, Ordering::Relaxed))
}
