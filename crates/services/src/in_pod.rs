//! Services in a sidecar. With no right to redirect dials, it gives each name a loopback address, and listens there.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;

use brownout_base::Error;
use brownout_profiles::{Address, Host, Protocol};
use brownout_project::services::{Backend, Claim, Place, Service};
use brownout_proxy::tls::Issuer;
use brownout_server::{Claims, TargetPlan};
use serde::{Deserialize, Serialize};

use crate::directory::Directory;
use crate::trust;

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 45, 1);

/// All that a sidecar needs to know of a service. Stored manifests hold it, as JSON: add to it, never rename.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct PodService {
    pub name: String,
    pub protocol: Protocol,
    hosts: Vec<String>,
    upstream: String,
    upstream_tls: bool,
    /// In PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    upstream_ca: Option<String>,
}

impl PodService {
    /// Fails for one that needs more than a sidecar can do.
    pub fn of(service: &Service) -> Result<Self, Error> {
        let refusal = |why: &str, fix: &str| {
            Error::invalid(
                format!("a sidecar cannot serve the service `{}`: {why}", service.name),
                format!("{fix}, here or in another project file that --config names"),
            )
        };
        let real_server = "give it `hosts`, and its real server as `upstream`";
        let (address, tls) = match &service.backend {
            _ if service.pods.is_some() => {
                return Err(refusal("`pods` is for simulated pods", real_server));
            }
            Backend::Command(_) => return Err(refusal("it starts no `command`", real_server)),
            Backend::Replies(_) => return Err(refusal("it plays no `replies`", real_server)),
            Backend::Upstream { address, tls } => (address, tls),
        };
        if service.setup.is_some() || service.state.is_some() {
            return Err(refusal("it runs no `setup` or `state`", "leave those out"));
        }
        if matches!(address.host, Host::Socket(_)) {
            return Err(refusal("it has none of this machine's sockets", real_server));
        }
        if service.claims.is_empty() {
            return Err(refusal("nothing leads the subject to it", real_server));
        }
        for claim in &service.claims {
            if !matches!(claim.place, Place::Names(_) | Place::Ip(Ipv4Addr::LOCALHOST)) {
                let why = format!("it can stand in for a name, but not for {claim}");
                return Err(refusal(&why, "have the subject dial a name, and claim that"));
            }
            if claim.port.is_none() {
                let why = format!("it cannot listen on every port of {claim}");
                return Err(refusal(&why, &format!("add the port, as in {claim}:443")));
            }
        }
        Ok(Self {
            name: service.name.clone(),
            protocol: service.protocol,
            hosts: service.claims.iter().map(Claim::to_string).collect(),
            upstream: address.to_string(),
            upstream_tls: tls.is_some(),
            upstream_ca: trust::upstream_authorities(service)?,
        })
    }

    fn claims(&self) -> Result<Vec<Claim>, Error> {
        let parsed = self.hosts.iter().map(|host| host.parse());
        parsed.collect::<Result<_, _>>().map_err(|it| Error::in_setting(&self.name, &it))
    }

    /// Whether its server's certificate is verified with the system's authorities.
    pub fn needs_system_authorities(&self) -> bool {
        self.upstream_tls && self.upstream_ca.is_none()
    }
}

impl FromStr for PodService {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_str(text)
    }
}

/// The services of one sidecar.
pub struct PodServices<'a> {
    all: &'a [PodService],
    directory: Arc<Directory>,
}

impl<'a> PodServices<'a> {
    pub fn new(all: &'a [PodService]) -> Result<Self, Error> {
        let mut claims = Vec::new();
        for service in all {
            claims.extend(service.claims()?.into_iter().map(|claim| (claim, service.name.clone())));
        }
        Ok(Self { all, directory: Arc::new(Directory::of_claims(claims, FIRST_ADDRESS)?) })
    }

    /// Whether TLS ends at one of them, so that the subject must trust their issuer.
    pub fn end_tls(&self) -> bool {
        self.all.iter().any(|service| service.protocol.is_any_api())
    }

    pub fn claim(&self, name: &str) -> bool {
        self.directory.addresses_of(name).is_some()
    }

    /// For the subject's nameserver. A claim of `vault` must also hold once a resolver has added one of `search_list`.
    pub fn claims(&self, search_list: Vec<String>) -> Option<Claims> {
        let directory = self.directory.clone();
        let claims: Claims = Arc::new(move |name| {
            let stems =
                search_list.iter().filter_map(|it| name.strip_suffix(it)?.strip_suffix('.'));
            [name].into_iter().chain(stems).find_map(|name| directory.addresses_of(name))
        });
        (!self.all.is_empty()).then_some(claims)
    }

    /// Where the sidecar listens, and for which service.
    pub fn listeners(&self) -> BTreeMap<SocketAddr, &str> {
        let mut listeners = BTreeMap::new();
        for (ip, port, service) in self.directory.routes("") {
            if let Some(port) = port {
                listeners.entry((ip, port).into()).or_insert(service);
            }
        }
        listeners
    }

    pub fn plans(&self, issuer: &Arc<Issuer>) -> Result<Vec<TargetPlan>, Error> {
        let listeners = self.listeners();
        let plan = |service: &PodService| {
            let PodService { name, protocol, upstream, upstream_tls, upstream_ca, .. } = service;
            let own = listeners.iter().filter(|(_, owner)| *owner == name);
            let listen = Vec::from_iter(own.map(|(address, _)| *address));
            let upstream: Address = upstream.parse().map_err(|it| Error::in_setting(name, &it))?;
            let tls = upstream_tls.then_some(upstream_ca.as_deref());
            TargetPlan::of_service(name, *protocol, &listen, &upstream, tls, issuer)
        };
        self.all.iter().map(plan).collect()
    }
}

#[test]
fn each_name_leads_to_a_listener_of_its_nearest_service_under_any_search_domain() {
    let service = |name: &str, hosts: &[&str]| PodService {
        name: name.into(),
        protocol: Protocol::Http,
        hosts: hosts.iter().map(ToString::to_string).collect(),
        upstream: "real.test:80".into(),
        upstream_tls: false,
        upstream_ca: None,
    };
    let all = [
        service("all", &["*.aws.test:443", "*.aws.test:80"]),
        service("s3", &["s3.aws.test:443"]),
        service("vault", &["vault:8200", "vault.keys.svc:8200"]),
    ];
    let services = PodServices::new(&all).unwrap();
    let claims = services.claims(vec!["apps.svc.example".into(), "example".into()]).unwrap();
    let reached = |name, port| services.listeners().get(&(claims(name)?[0], port).into()).copied();
    assert_eq!(reached("s3.aws.test", 443), Some("s3"));
    assert_eq!(reached("s3.aws.test", 80), Some("all"));
    assert_eq!(reached("ec2.aws.test", 443), Some("all"));
    assert_eq!(reached("vault.apps.svc.example", 8200), Some("vault"));
    assert_eq!(reached("vault.keys.svc.example", 8200), Some("vault"));
    assert_eq!(claims("vault.other.svc.example"), None);
}
