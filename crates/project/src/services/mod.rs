//! The project file's `services`: the other APIs that the subject depends on.

mod claim;
mod selector;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use brownout_profiles::{Address, Host, Mistake, OneOrMany, Protocol, is_valid_name};
pub use claim::{Claim, Place};
use schemars::JsonSchema;
pub use selector::Selector;
use serde::Deserialize;

const MAX_SERVICES: usize = 32;
const MAX_HOSTS: usize = 200;
const TAKEN_NAMES: [&str; 4] = ["apiserver", "etcd", "dns", "resolver"];

/// As it is written. In `command`, `env`, `setup` and `state`, {port} and {dir} are replaced.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ServiceEntry {
    /// It is a target of this name.
    name: String,
    /// A server to start for each run. It listens on 127.0.0.1:{port}, or on the unix socket {socket}.
    command: Option<OneOrMany<String>>,
    /// A server that runs already: HOST:PORT, https://HOST or unix://PATH.
    upstream: Option<String>,
    /// The authorities of an https `upstream`, in place of the system's.
    upstream_ca: Option<PathBuf>,
    /// A file of canned replies.
    replies: Option<PathBuf>,
    /// What the subject dials: HOST, HOST:PORT, *.DOMAIN:PORT, IP:PORT or unix:///PATH.
    hosts: Option<OneOrMany<String>>,
    /// The simulated pods whose addresses, names and Services lead to it.
    pods: Option<PodsEntry>,
    /// Defaults to http.
    #[schemars(with = "Option<String>", extend("enum" = ["http", "grpc", "tcp"]))]
    protocol: Option<Protocol>,
    /// Variables for `command`, `setup` and `state`.
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// A shell command that runs once it listens, before each run.
    setup: Option<String>,
    /// A shell command that prints what it holds, as JSON or as one line for each thing.
    state: Option<String>,
    /// A read always sees the last write, so `explore` tries no stale reads.
    #[serde(default)]
    consistent: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PodsEntry {
    /// Such as app=database.
    selector: String,
    /// The container's port.
    port: u16,
}

#[derive(Clone, Debug)]
pub struct Service {
    pub name: String,
    pub protocol: Protocol,
    pub backend: Backend,
    pub claims: Vec<Claim>,
    pub pods: Option<Pods>,
    pub env: BTreeMap<String, String>,
    pub setup: Option<String>,
    pub state: Option<String>,
    pub is_consistent: bool,
    /// Where its commands run.
    pub folder: PathBuf,
}

#[derive(Clone, Debug)]
pub enum Backend {
    Command(Vec<String>),
    /// With TLS, and then perhaps with authorities of its own.
    Upstream {
        address: Address,
        tls: Option<Option<PathBuf>>,
    },
    Replies(PathBuf),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pods {
    pub selector: Selector,
    pub port: u16,
}

/// The key that is wrong, below its service.
type Flaw = (String, Mistake);

fn flaw(key: &str, cause: impl Into<String>, hint: &str) -> Flaw {
    (key.into(), Mistake::new(cause, hint))
}

impl Service {
    /// The error's key is below `services`.
    pub(crate) fn all_of(entries: &[ServiceEntry], folder: &Path) -> Result<Vec<Self>, Flaw> {
        if entries.len() > MAX_SERVICES {
            return Err(flaw(
                "",
                format!("there are more than {MAX_SERVICES} services"),
                "give one of them several `hosts`",
            ));
        }
        let mut all = Vec::<Self>::new();
        for (index, entry) in entries.iter().enumerate() {
            let service = entry.read(folder).and_then(|service| {
                all.iter().find_map(|earlier| service.clash_with(earlier)).map_or(Ok(service), Err)
            });
            all.push(service.map_err(|(key, mistake)| (format!("{index}/{key}"), mistake))?);
        }
        Ok(all)
    }

    fn clash_with(&self, earlier: &Self) -> Option<Flaw> {
        let both = |what: &dyn std::fmt::Display| {
            format!("the services `{}` and `{}` both claim {what}", earlier.name, self.name)
        };
        let shared =
            self.claims.iter().find(|it| earlier.claims.iter().any(|other| it.clashes_with(other)));
        match (shared, &self.pods) {
            _ if self.name == earlier.name => Some(flaw(
                "name",
                format!("two services are named `{}`", self.name),
                "rename one of them",
            )),
            (Some(claim), _) => Some(flaw(
                "hosts",
                both(claim),
                "leave it to one of them, or give each its own port",
            )),
            (_, Some(pods)) if earlier.pods.as_ref() == Some(pods) => Some(flaw(
                "pods",
                both(&format_args!("port {} of the same pods", pods.port)),
                "leave it to one of them",
            )),
            _ => None,
        }
    }

    /// Whether the subject reaches it only in a private network.
    pub fn is_transparent(&self) -> bool {
        !self.claims.is_empty() || self.pods.is_some()
    }

    /// Whether runs that go on at once would see each other's doings in it.
    pub fn is_shared_state(&self) -> bool {
        matches!(self.backend, Backend::Upstream { .. })
            && (self.state.is_some() || self.setup.is_some())
    }
}

impl ServiceEntry {
    fn read(&self, folder: &Path) -> Result<Service, Flaw> {
        if !is_valid_name(&self.name) || TAKEN_NAMES.contains(&&*self.name) {
            let hint = "use at most 63 letters, digits, - and _, and none of apiserver, etcd, dns and resolver";
            return Err(flaw("name", format!("`{}` cannot name a service", self.name), hint));
        }
        let protocol = self.protocol.unwrap_or(Protocol::Http);
        if !protocol.is_any_api() && protocol != Protocol::Tcp {
            let hint = "use http, grpc or tcp, or list it under `targets`";
            return Err(flaw("protocol", format!("a service cannot speak `{protocol}`"), hint));
        }
        let hosts = self.hosts.as_deref().unwrap_or_default();
        if hosts.len() > MAX_HOSTS {
            return Err(flaw(
                "hosts",
                format!("there are more than {MAX_HOSTS} hosts"),
                "write *.DOMAIN",
            ));
        }
        if let Some(name) =
            self.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0']))
        {
            return Err(flaw(
                "env",
                format!("`{name}` cannot name a variable"),
                "write NAME: VALUE",
            ));
        }
        let claims = hosts.iter().enumerate().map(|(index, host)| {
            host.parse().map_err(|mistake| (format!("hosts/{index}"), mistake))
        });
        let pods = self.pods.as_ref().map(|PodsEntry { selector, port }| match selector.parse() {
            _ if *port == 0 => Err(flaw("pods/port", "0 is no port", "give the container's")),
            Ok(selector) => Ok(Pods { selector, port: *port }),
            Err(mistake) => Err(("pods/selector".into(), mistake)),
        });
        Ok(Service {
            name: self.name.clone(),
            protocol,
            backend: self.backend(protocol, folder)?,
            claims: claims.collect::<Result<_, _>>()?,
            pods: pods.transpose()?,
            env: self.env.clone(),
            setup: self.setup.clone(),
            state: self.state.clone(),
            is_consistent: self.consistent,
            folder: Path::new(".").join(folder),
        })
    }

    fn backend(&self, protocol: Protocol, folder: &Path) -> Result<Backend, Flaw> {
        let backend = match (self.command.as_deref(), &self.upstream, &self.replies) {
            (Some(command), None, None) => Backend::Command(self.words(command)?),
            (None, Some(upstream), None) => self.upstream(upstream, protocol, folder)?,
            (None, None, Some(file)) if protocol == Protocol::Http => {
                Backend::Replies(folder.join(file))
            }
            (None, None, Some(_)) => {
                return Err(flaw(
                    "replies",
                    "canned replies are HTTP",
                    "leave `protocol` out, or give a `command`",
                ));
            }
            _ => {
                let cause = format!("the service `{}` needs one server", self.name);
                return Err(flaw(
                    "name",
                    cause,
                    "give it one of `command`, `upstream` and `replies`",
                ));
            }
        };
        match backend {
            Backend::Upstream { tls: Some(_), .. } => Ok(backend),
            _ if self.upstream_ca.is_none() => Ok(backend),
            _ => Err(flaw(
                "upstream-ca",
                "its server speaks no TLS",
                "write `upstream: https://HOST`",
            )),
        }
    }

    fn words(&self, command: &[String]) -> Result<Vec<String>, Flaw> {
        let words = crate::command_words(command).map_err(|mistake| ("command".into(), mistake))?;
        let mut texts = words.iter().chain(self.env.values());
        if words.is_empty()
            || !texts.any(|text| text.contains("{port}") || text.contains("{socket}"))
        {
            let hint = "put {port} or {socket} in `command` or `env`, since each run has a server of its own; name one that runs already under `upstream`";
            return Err(flaw("command", "nothing tells it where to listen", hint));
        }
        Ok(words)
    }

    fn upstream(&self, text: &str, protocol: Protocol, folder: &Path) -> Result<Backend, Flaw> {
        let (rest, usual_port) = match text.split_once("://") {
            Some(("http", rest)) => (rest.trim_end_matches('/'), Some(80)),
            Some(("https", rest)) => (rest.trim_end_matches('/'), Some(443)),
            _ => (text, None),
        };
        let mut address: Address = rest.parse().map_err(|mistake| ("upstream".into(), mistake))?;
        address.port = address.port.or(usual_port);
        let tls = (usual_port == Some(443))
            .then(|| self.upstream_ca.as_ref().map(|file| folder.join(file)));
        match &mut address.host {
            Host::Socket(path) => *path = folder.join(&*path).display().to_string(),
            _ if address.port.is_none() => {
                return Err(flaw("upstream", format!("`{text}` has no port"), "write HOST:PORT"));
            }
            _ if tls.is_some() && protocol == Protocol::Tcp => {
                return Err(flaw("upstream", "on `tcp`, TLS passes through", "write HOST:PORT"));
            }
            _ => {}
        }
        Ok(Backend::Upstream { address, tls })
    }
}

#[test]
fn each_mistake_names_its_key() {
    let flaw = |entries: serde_json::Value| {
        let entries: Vec<ServiceEntry> = serde_json::from_value(entries).unwrap();
        Service::all_of(&entries, Path::new("")).err().map(|(key, _)| key)
    };
    let service = |name, host| serde_json::json!({"name": name, "upstream": "https://real.test", "hosts": [host]});
    let pair = |one, other| flaw([service("a", one), service("b", other)].into());
    assert_eq!(pair("vault.test:443", "Vault.Test.").unwrap(), "1/hosts");
    assert_eq!(pair("vault.test:443", "vault.test:8200"), None);
    assert_eq!(pair("vault.test:443", "*.test:443"), None, "the nearer name wins");
    assert_eq!(pair("*", "b.test").unwrap(), "0/hosts/0");
    assert_eq!(
        flaw(serde_json::json!([{"name": "a", "command": ["server -p 80"]}])).unwrap(),
        "0/command"
    );
    assert_eq!(flaw(serde_json::json!([{"name": "a"}])).unwrap(), "0/name");
}
