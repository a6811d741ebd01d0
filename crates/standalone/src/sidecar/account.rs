//! The subject's copy of its service account, in which `ca.crt` trusts Brownout too.
//!
//! The token stays the subject's: Brownout hands it on, and never uses it.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use brownout_base::Error;
use brownout_host::files;
use brownout_inject::sidecar::{
    ACCOUNT, ACCOUNT_COPY, APISERVER_PORT, HOSTS_COPY, PRIVATE, SERVICE_VARIABLE, SHARED,
};
use brownout_project::access::APISERVER;
use brownout_project::resolver::ResolvConf;
use brownout_proxy::tls::{Authority, signing_key_pair};
use brownout_server::{APISERVER_NAMES, TargetPlan};

use super::write;

const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Account {
    folder: PathBuf,
    /// Brownout's own, in PEM.
    pub authority: String,
    copied: HashMap<PathBuf, String>,
}

impl Account {
    pub fn open() -> Result<Self, Error> {
        let folder = Path::new(SHARED).join(ACCOUNT_COPY);
        std::fs::create_dir_all(&folder).map_err(|error| {
            Error::environment(
                format!("cannot make {}: {error}", folder.display()),
                "check the sidecar's volumes",
            )
        })?;
        Ok(Self { folder, authority: String::new(), copied: HashMap::new() })
    }

    /// A pod with no service account has no such target.
    pub fn plan(&mut self) -> Result<Option<TargetPlan>, Error> {
        let trusted = Path::new(ACCOUNT).join("ca.crt");
        let variable = |name| std::env::var(name).ok();
        let service = variable(SERVICE_VARIABLE).and_then(|address| address.parse().ok());
        let mut names = APISERVER_NAMES.map(String::from);
        if let Some(domain) = ResolvConf::of_system().cluster_domain() {
            names[0] = format!("kubernetes.default.svc.{domain}");
        }
        copy_hosts(service.filter(|_| trusted.exists()), &names)?;
        let Some((host, port)) = variable("KUBERNETES_SERVICE_HOST")
            .zip(variable("KUBERNETES_SERVICE_PORT"))
            .filter(|_| trusted.exists())
        else {
            tracing::warn!("the pod has no service account, so there is no target `{APISERVER}`");
            return Ok(None);
        };
        let authority =
            || Authority::with_key("Brownout", &lasting_key()?).map_err(Error::internal);
        self.authority += &authority()?.certificate_pem();
        let upstream =
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let listen = Vec::from_iter(
            [(Ipv4Addr::LOCALHOST, APISERVER_PORT).into()].into_iter().chain(service),
        );
        TargetPlan::in_cluster(APISERVER, &listen, &names, &upstream, &trusted, authority).map(Some)
    }

    pub fn token_file(&self) -> PathBuf {
        self.folder.join("token")
    }

    /// The kubelet keeps its own bookkeeping in names that start with a dot.
    pub fn copy(&mut self) -> Result<(), Error> {
        let entries = Path::new(ACCOUNT).read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        {
            let (Ok(mut text), copy) =
                (std::fs::read_to_string(entry.path()), self.folder.join(entry.file_name()))
            else {
                continue;
            };
            if entry.file_name() == "ca.crt" {
                text.insert_str(0, &self.authority);
            }
            if self.copied.get(&copy) != Some(&text) {
                write(&copy, &text)?;
                self.copied.insert(copy, text);
            }
        }
        Ok(())
    }

    pub async fn keep_fresh(&mut self) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if let Err(error) = self.copy() {
                tracing::error!("{error}");
            }
        }
    }
}

/// The pod's hosts file, in which the API server's `names` lead to `service`.
fn copy_hosts(service: Option<SocketAddr>, names: &[String]) -> Result<(), Error> {
    let copy = Path::new(SHARED).join(HOSTS_COPY);
    // After a restart, the subject has the first one mounted.
    if copy.exists() {
        return Ok(());
    }
    std::fs::create_dir_all(files::folder_of(&copy))
        .map_err(|error| files::unwritten(&copy, error))?;
    let line = service.map(|service| format!("{}\t{}\n", service.ip(), names.join(" ")));
    write(
        &copy,
        &(line.unwrap_or_default() + &std::fs::read_to_string("/etc/hosts").unwrap_or_default()),
    )
}

/// The subject read `ca.crt` once, so a restarted sidecar must sign with the same key.
pub(super) fn lasting_key() -> Result<String, Error> {
    let path = Path::new(PRIVATE).join("authority.key");
    if let Ok(key) = std::fs::read_to_string(&path) {
        return Ok(key);
    }
    let (_, key) = signing_key_pair().map_err(Error::internal)?;
    files::write_whole(&path, &key, false).map_err(|error| {
        Error::environment(
            format!("cannot write {}: {error}", path.display()),
            "check the sidecar's volumes",
        )
    })?;
    Ok(key)
}
