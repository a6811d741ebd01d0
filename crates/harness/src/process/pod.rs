//! Under `--as`: what the subject gets from the pod that it stands in for.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use brownout_base::Error;
use brownout_cluster::stand_in::{
    APISERVER_SERVICE, Container, Liveness, Mount, Shortfall, StandIn, Volumes,
};
use brownout_cluster::{Admin, Fields};
use brownout_host::process::{Environment, Scratch};
use brownout_server::{APISERVER_NAMES, Server, TargetInfo};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

/// Dropping it stops the updates of its volumes.
pub(crate) struct Pod {
    pub hostname: String,
    pub mounts: Vec<Mount>,
    pub environment: Environment,
    pub arguments: Vec<String>,
    /// Its container runs a script, of which only the last command's arguments are used.
    pub skips_script: bool,
    /// The same identity, for a subject that has no place for the in-cluster files.
    pub kubeconfig: String,
    pub liveness: Liveness,
    _updates: AbortOnDropHandle<()>,
}

impl Pod {
    /// `apiserver` is the target that the subject is to dial, and `program` is the subject.
    pub async fn new(
        stand_in: &StandIn,
        program: &Path,
        client: &Admin,
        apiserver: &TargetInfo,
        server: &Server,
        replica: u8,
        scratch: &Scratch,
    ) -> Result<Self, Error> {
        let mut kubeconfig: Value = apiserver
            .kubeconfig
            .as_deref()
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        let authority = BASE64_STANDARD
            .decode(kubeconfig.text("/clusters/0/cluster/certificate-authority-data"))
            .unwrap_or_default();
        let container = Container::find(client, stand_in).await.map_err(cannot_start)?;
        let address = apiserver.endpoints.first().map_or(APISERVER_SERVICE, |it| it.listen);
        let given = container.environment(address, program).await.map_err(cannot_start)?;
        let authority = String::from_utf8_lossy(&authority);
        let volumes = Volumes::write(&container, &given.variables, scratch.path(), &authority)
            .await
            .map_err(cannot_start)?;
        let token = volumes.account().join("token");
        server.set_token_file(&apiserver.name, &token)?;
        server.learn_secrets(&given.secrets);
        server.learn_secrets(std::fs::read_to_string(&token).ok().as_slice());
        kubeconfig["users"][0]["user"] = json!({"tokenFile": token.display().to_string()});
        kubeconfig["contexts"][0]["context"]["namespace"] = container.namespace().into();

        // A replica's identity in the election is its host name, or its pod's name.
        let hostname = name_of_replica(container.hostname(), replica);
        let own =
            |value: String| if value == container.hostname() { hostname.clone() } else { value };
        let mut environment = vec![("HOSTNAME".into(), hostname.clone().into())];
        environment
            .extend(given.variables.into_iter().map(|(name, value)| (name, own(value).into())));
        let mut mounts = volumes.mounts();
        mounts.push(Mount { source: hosts_with(&hostname, scratch)?, place: "/etc/hosts".into() });
        Ok(Self {
            hostname,
            mounts,
            environment,
            arguments: given.arguments.words,
            skips_script: given.arguments.skips_script,
            kubeconfig: kubeconfig.to_string(),
            liveness: container.liveness(),
            _updates: AbortOnDropHandle::new(tokio::spawn(volumes.keep_fresh())),
        })
    }
}

pub(super) fn name_of_replica(first: &str, replica: u8) -> String {
    const ROOM: usize = 61;
    match replica {
        1 => first.into(),
        _ => format!("{}-{replica}", String::from_iter(first.chars().take(ROOM))),
    }
}

fn hosts_with(hostname: &str, scratch: &Scratch) -> Result<PathBuf, Error> {
    let hosts = std::fs::read(Path::new("/etc/hosts")).unwrap_or_default();
    let apiserver = format!("{}\t{}", APISERVER_SERVICE.ip(), APISERVER_NAMES.join(" "));
    let own = format!("{}\t{hostname}", Ipv4Addr::LOCALHOST);
    scratch.write("hosts", &format!("{apiserver}\n{}\n{own}\n", String::from_utf8_lossy(&hosts)))
}

fn cannot_start(shortfall: Shortfall) -> Error {
    let hint = match shortfall {
        Shortfall::Api(error) => return error.into(),
        Shortfall::Missing(_) => "--apply a manifest that makes it",
        Shortfall::Unsupported(_) => "give the value itself, in an overlay or a values file",
        Shortfall::Disk(_) => "point TMPDIR at a folder with room that you can write to",
    };
    Error::environment(format!("the subject cannot start: {shortfall}"), hint)
}
