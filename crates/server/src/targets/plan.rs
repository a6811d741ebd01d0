//! A target that has been checked and has its certificates, but no sockets yet.

use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use brownout_base::{Blame, Error};
use brownout_dns::AnswerListener;
use brownout_net::{Network, Upstream};
use brownout_profiles::{
    Address, Certificates as Serving, Mistake, Protocol, TargetShape, is_valid_name,
};
use brownout_proxy::HttpRoute;
use brownout_proxy::tls::{
    Authority, Borrowers, Callers, Certificates, Identity, Loan, Origination, Termination, Trust,
};

use super::parse_listen;
use super::token_copy::TokenFile;

const MAX_ENDPOINTS: usize = 64;
const MAX_PEM_BYTES: u64 = 4 << 20;

/// Writes the clients' kubeconfig, given the address that they dial and their token file.
type KubeconfigWriter = dyn FnOnce(SocketAddr, Option<&Path>) -> String + Send + Sync;

pub struct TargetPlan {
    pub(crate) name: String,
    pub(crate) protocol: Protocol,
    pub(crate) endpoints: Vec<EndpointPlan>,

    pub(crate) client: Option<Box<KubeconfigWriter>>,
    pub(crate) token_file: Option<TokenFile>,
    pub(crate) secrets: Vec<String>,
    /// For Brownout's own requests, never for a caller's.
    pub(crate) token: String,
    pub(crate) network: Network,
    pub(crate) answers: AnswerListener,
    /// Keeps a client certificate from an exec plugin fresh.
    pub(crate) renewal: Option<Pin<Box<dyn Future<Output = ()> + Send + Sync>>>,
}

pub(crate) struct EndpointPlan {
    pub address: Arc<Address>,
    /// A `tcp` or `dns` endpoint uses only its addresses.
    pub route: HttpRoute,
}

/// PEM text, and where it came from.
pub(crate) struct Pem {
    pub place: String,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct TlsSettings {
    pub cert: Option<Pem>,
    pub key: Option<Pem>,
    pub client_ca: Option<Pem>,
    pub upstream_ca: Option<Pem>,
    pub upstream_cert: Option<Pem>,
    pub upstream_key: Option<Pem>,
    pub upstream_name: Option<String>,
    pub upstream_tls: bool,
    pub lend_to: Vec<String>,
}

impl TargetPlan {
    pub(crate) fn new(name: &str, protocol: Protocol, place: &str) -> Result<Self, Error> {
        if !is_valid_name(name) {
            return Err(Error::invalid(
                format!("{place}: `{name}` cannot name a target"),
                "use at most 63 letters, digits, - and _",
            ));
        }
        Ok(Self {
            name: name.into(),
            protocol,
            endpoints: Vec::new(),
            client: None,
            token_file: None,
            secrets: Vec::new(),
            renewal: None,
            token: String::new(),
            network: Network::default(),
            answers: AnswerListener::default(),
        })
    }

    /// The API server as a pod sees it. Callers have tokens, so there is no certificate to lend.
    pub fn in_cluster(
        name: &str,
        listen: SocketAddr,
        upstream: &str,
        trusted: &Path,
        authority: Authority,
    ) -> Result<Self, Error> {
        let place = "the pod's API server";
        let tls = TlsSettings {
            upstream_ca: Some(Pem::read(place.into(), trusted)?),
            ..TlsSettings::default()
        };
        let mut endpoint = EndpointPlan::new(
            Protocol::Kubernetes,
            Some(&listen.to_string()),
            upstream,
            &tls,
            place,
        )?;
        let hosts = [
            &listen.ip().to_string(),
            "localhost",
            "kubernetes",
            "kubernetes.default",
            "kubernetes.default.svc",
        ]
        .map(String::from);
        endpoint.route.termination =
            Some(Termination::issued(authority, hosts.into()).map_err(Error::internal)?);
        let mut plan = Self::new(name, Protocol::Kubernetes, place)?;
        plan.add(endpoint, &tls).map(|()| plan)
    }

    pub(crate) fn add(&mut self, endpoint: EndpointPlan, tls: &TlsSettings) -> Result<(), Error> {
        if self.endpoints.len() >= MAX_ENDPOINTS {
            return Err(Error::new(
                Blame::Limit,
                format!(
                    "the target `{}` is over the limit of {MAX_ENDPOINTS} endpoints\n  help: split it",
                    self.name
                ),
            ));
        }
        self.endpoints.push(endpoint);
        self.secrets
            .extend([&tls.key, &tls.upstream_key].into_iter().flatten().flat_map(Pem::spellings));
        Ok(())
    }

    pub fn shape(&self) -> TargetShape {
        let terminations =
            || self.endpoints.iter().map(|endpoint| endpoint.route.termination.as_ref());
        let certificates = match terminations().collect::<Option<Vec<_>>>() {
            None => Serving::None,
            Some(all) if all.iter().all(|termination| termination.has_authority()) => {
                Serving::Issued
            }
            Some(_) => Serving::Given,
        };
        let upstreams =
            self.endpoints.iter().map(|endpoint| Address::clone(&endpoint.address)).collect();
        TargetShape {
            name: self.name.clone(),
            protocol: self.protocol,
            certificates,
            upstreams,
            captured: false,
        }
    }

    /// Has it listen in another network namespace. It still dials from this one.
    pub fn move_into(&mut self, network: &Network) {
        self.network = network.clone();
    }

    /// For a `dns` target: `listener` learns the addresses of each name before the client does.
    pub fn on_answers(&mut self, listener: impl Fn(&str, &[IpAddr]) + Send + Sync + 'static) {
        self.answers = AnswerListener::new(listener);
    }

    /// Has the copy of a `tokenFile` made where the clients can read it.
    pub fn copy_token_into(&mut self, folder: &Path) {
        if let Some(token_file) = &mut self.token_file {
            token_file.folder = Some(folder.to_owned());
        }
    }

    pub fn listen_addresses(&self) -> Vec<SocketAddr> {
        self.endpoints.iter().map(|endpoint| endpoint.route.listen).collect()
    }

    /// An address for each endpoint, since resolv.conf cannot name a port.
    pub fn nameserver_addresses(&self) -> Vec<IpAddr> {
        (1..=self.endpoints.len() as u8).map(|number| [127, 0, 53, number].into()).collect()
    }

    pub fn listen_as_nameservers(&mut self) {
        for (ip, endpoint) in self.nameserver_addresses().into_iter().zip(&mut self.endpoints) {
            endpoint.route.listen = (ip, 53).into();
        }
    }

    /// The way to the first endpoint's upstream, for requests of Brownout's own.
    pub fn route(&self) -> Option<&HttpRoute> {
        self.endpoints.first().map(|endpoint| &endpoint.route)
    }
}

impl EndpointPlan {
    pub fn new(
        protocol: Protocol,
        listen: Option<&str>,
        upstream: &str,
        tls: &TlsSettings,
        place: &str,
    ) -> Result<Self, Error> {
        let wrong = |key: &'static str| {
            move |text: Mistake| Error::in_setting(format!("{place}: {key}"), &text)
        };
        let listen = listen.map(parse_listen).transpose().map_err(wrong("listen"))?;
        let mut address: Address = upstream.parse().map_err(wrong("upstream"))?;
        address.port = address.port.or((protocol == Protocol::Dns).then_some(53));
        let mut plan = Self::plain(listen, address).map_err(wrong("upstream"))?;
        plan.route.termination = tls.termination(protocol, place)?;
        plan.route.origination = tls.origination(&plan.address, place)?;
        if matches!(protocol, Protocol::Tcp | Protocol::Dns)
            && (plan.route.termination.is_some() || plan.route.origination.is_some())
        {
            let hint = "remove the TLS settings, or set `protocol` to http, kubernetes or etcd";
            return Err(Error::invalid(
                format!(
                    "{place}: a `{protocol}` target passes bytes through, and takes no TLS settings"
                ),
                hint,
            ));
        }
        Ok(plan)
    }

    pub fn plain(listen: Option<SocketAddr>, address: Address) -> Result<Self, Mistake> {
        let listen = listen.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
        let port = address
            .port
            .filter(|port| *port != 0)
            .ok_or_else(|| Mistake::new(format!("`{address}` has no port"), "write HOST:PORT"))?;
        let host = address.host.to_string();
        let upstream = Upstream::new(&host, address.zone.as_deref(), port)
            .map_err(|error| Mistake::new(error.to_string(), "`ip link` lists them"))?;
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let is_same_host = host == listen.ip().to_string()
            || (is_local && listen.ip().is_unspecified())
            || (host == "localhost" && listen.ip().is_loopback());
        if is_same_host && port == listen.port() {
            return Err(Mistake::new(
                format!("{address} is Brownout's own listener"),
                "listen on another port",
            ));
        }
        let authority = Address { zone: None, ..address.clone() }
            .to_string()
            .parse()
            .map_err(|_| Mistake::new(format!("`{address}` is not a host"), "check it"))?;
        let route = HttpRoute {
            listen,
            termination: None,
            upstream,
            authority,
            origination: None,
            path_prefix: String::new(),
            memory: Arc::default(),
        };
        Ok(Self { address: Arc::new(address), route })
    }
}

impl TlsSettings {
    fn termination(&self, protocol: Protocol, place: &str) -> Result<Option<Termination>, Error> {
        let identity = identity(&self.cert, &self.key, place, "`cert` and `key`")?;
        let callers = match &self.client_ca {
            None => Callers::Anyone,
            Some(_) if identity.is_none() => {
                return Err(Error::invalid(
                    format!("{place}: `client-ca` needs TLS towards clients"),
                    "add `cert` and `key`",
                ));
            }
            // The API server takes tokens too.
            Some(authorities) if protocol == Protocol::Kubernetes => {
                Callers::Optional(authorities.certificates()?)
            }
            Some(authorities) => Callers::Required(authorities.certificates()?),
        };
        identity
            .map(|identity| {
                Termination::given(identity, callers)
                    .map_err(|text| Error::in_setting(place, &text))
            })
            .transpose()
    }

    fn origination(&self, address: &Address, place: &str) -> Result<Option<Origination>, Error> {
        let identity = identity(
            &self.upstream_cert,
            &self.upstream_key,
            place,
            "`upstream-cert` and `upstream-key`",
        )?;
        if identity.is_some() && self.client_ca.is_none() {
            let cause =
                format!("{place}: `upstream-cert` would give its identity to anyone who connects");
            return Err(Error::invalid(
                cause,
                "add `client-ca`, so that it is lent only to callers with the same subject or those in `lend-to`",
            ));
        }
        if identity.is_none() && !self.lend_to.is_empty() {
            return Err(Error::invalid(
                format!("{place}: `lend-to` has nothing to lend"),
                "add `upstream-cert` and `upstream-key`",
            ));
        }
        if !self.upstream_tls
            && identity.is_none()
            && self.upstream_ca.is_none()
            && self.upstream_name.is_none()
        {
            return Ok(None);
        }
        let trust = self
            .upstream_ca
            .as_ref()
            .map(Pem::certificates)
            .transpose()?
            .map_or(Trust::System, Trust::Authorities);
        let loan = identity.map(|identity| Loan {
            identity,
            borrowers: Borrowers::SameSubjectOr(self.lend_to.clone()),
        });
        let name = self.upstream_name.clone().unwrap_or_else(|| address.host.to_string());
        Origination::new(&name, trust, loan)
            .map(Some)
            .map_err(|text| Error::in_setting(place, &text))
    }
}

pub(crate) fn identity(
    cert: &Option<Pem>,
    key: &Option<Pem>,
    place: &str,
    names: &str,
) -> Result<Option<Identity>, Error> {
    match (cert, key) {
        (None, None) => Ok(None),
        (Some(cert), Some(key)) => Identity::new(cert.certificates()?, &key.bytes)
            .map(Some)
            .map_err(|text| Error::in_setting(&key.place, &text)),
        _ => Err(Error::invalid(format!("{place}: {names} go together"), "give both, or neither")),
    }
}

impl Pem {
    pub fn read(place: String, path: &Path) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        match std::fs::File::open(path)
            .and_then(|file| file.take(MAX_PEM_BYTES + 1).read_to_end(&mut bytes))
        {
            Ok(length) if length as u64 <= MAX_PEM_BYTES => Ok(Self { place, bytes }),
            Ok(_) => Err(Error::invalid(
                format!("{place}: the file is over the limit of 4 MiB"),
                "check that this is the right file",
            )),
            Err(error) => Err(Error::invalid(
                format!("{place}: cannot read {}: {error}", path.display()),
                "check the path and its permissions",
            )),
        }
    }

    pub fn certificates(&self) -> Result<Certificates, Error> {
        Certificates::from_pem(&self.bytes).map_err(|text| Error::in_setting(&self.place, &text))
    }

    /// The ways that a program might print it.
    pub fn spellings(&self) -> [String; 2] {
        [String::from_utf8_lossy(&self.bytes).into_owned(), BASE64_STANDARD.encode(&self.bytes)]
    }
}
