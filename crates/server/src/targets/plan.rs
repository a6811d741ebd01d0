//! A target that has been checked and has its certificates, but no sockets yet.

use std::net::{IpAddr, SocketAddr, SocketAddrV6};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::{Blame, Error};
use brownout_dns::{AnswerListener, Claims};
use brownout_net::{Network, Upstream};
use brownout_profiles::{Address, Certificates as Serving, Protocol, TargetShape};
use brownout_proxy::tls::{Authority, Issuer, Termination};
use brownout_proxy::{HttpRoute, fetch, is_distrust};

use super::endpoint::EndpointPlan;
use super::tls::{Pem, TlsSettings};
use super::token_copy::TokenFile;
use crate::settings::{at, target_name};

const MAX_ENDPOINTS: usize = 64;
const REACH_TIMEOUT: Duration = Duration::from_secs(10);
/// In a network namespace, loopback is the first.
const LOOPBACK_INTERFACE: u32 = 1;

/// What pods call the API server.
pub const APISERVER_NAMES: [&str; 4] = [
    "kubernetes.default.svc.cluster.local",
    "kubernetes.default.svc",
    "kubernetes.default",
    "kubernetes",
];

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

impl TargetPlan {
    pub(crate) fn new(name: &str, protocol: Protocol, place: &str) -> Result<Self, Error> {
        Ok(Self {
            name: target_name(name).map_err(at(place))?.into(),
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
        listen: &[SocketAddr],
        names: &[String],
        upstream: &str,
        trusted: &Path,
        authority: impl Fn() -> Result<Authority, Error>,
    ) -> Result<Self, Error> {
        let place = "the pod's API server";
        let tls = TlsSettings {
            upstream_ca: Some(Pem::read(place.into(), trusted)?),
            ..TlsSettings::default()
        };
        let mut plan = Self::new(name, Protocol::Kubernetes, place)?;
        let addresses = listen.iter().map(|listen| listen.ip().to_string());
        let hosts = addresses.chain(["localhost".into()]).chain(names.iter().cloned());
        for listen in listen {
            let endpoint = plan.add_endpoint(Some(&listen.to_string()), upstream, &tls, place)?;
            endpoint.route.termination =
                Some(Termination::issued(authority()?, hosts.clone().collect())?);
        }
        Ok(plan)
    }

    /// A service's endpoints. `tls` says that its server speaks TLS, and with `Some(pem)` whom to trust.
    pub fn of_service(
        name: &str,
        protocol: Protocol,
        listen: &[SocketAddr],
        upstream: &Address,
        tls: Option<Option<&str>>,
        issuer: &Arc<Issuer>,
    ) -> Result<Self, Error> {
        let place = format!("the service `{name}`");
        let trusted = tls.flatten().map(|pem| Pem { place: place.clone(), bytes: pem.into() });
        let tls = TlsSettings {
            upstream_tls: tls.is_some(),
            upstream_ca: trusted,
            ..TlsSettings::default()
        };
        let mut plan = Self::new(name, protocol, &place)?;
        for listen in listen.iter().map(SocketAddr::to_string) {
            let endpoint = plan.add_endpoint(Some(&listen), &upstream.to_string(), &tls, &place)?;
            endpoint.route.issuer = protocol.is_any_api().then(|| issuer.clone());
        }
        Ok(plan)
    }

    /// Has it dial something other than the address that it is known by.
    pub fn lead_to(&mut self, upstream: Upstream) {
        self.endpoints.iter_mut().for_each(|endpoint| endpoint.route.upstream = upstream.clone());
    }

    /// For a `dns` target: has it answer for the names that services claim, and pass the rest on as before.
    pub fn answer_for(&mut self, claims: &Claims) {
        for EndpointPlan { records, route, .. } in &mut self.endpoints {
            let passes_on = records.is_none();
            let records = records.get_or_insert_default();
            records.upstream = passes_on.then(|| route.upstream.clone());
            records.claims = Some(claims.clone());
        }
    }

    pub(crate) fn add_endpoint(
        &mut self,
        listen: Option<&str>,
        upstream: &str,
        tls: &TlsSettings,
        place: &str,
    ) -> Result<&mut EndpointPlan, Error> {
        let endpoint = EndpointPlan::new(self.protocol, listen, upstream, tls, place)?;
        if self.endpoints.len() >= MAX_ENDPOINTS {
            let name = &self.name;
            let cause =
                format!("the target `{name}` is over the limit of {MAX_ENDPOINTS} endpoints");
            return Err(Error::new(Blame::Limit, cause).with_help("split it"));
        }
        self.secrets
            .extend([&tls.key, &tls.upstream_key].into_iter().flatten().flat_map(Pem::spellings));
        Ok(self.endpoints.push_mut(endpoint))
    }

    pub fn shape(&self) -> TargetShape {
        let terminations =
            || self.endpoints.iter().map(|endpoint| endpoint.route.termination.as_ref());
        let certificates = match terminations().collect::<Option<Vec<_>>>() {
            None if self.route().is_some_and(|route| route.issuer.is_some()) => Serving::Given,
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

    /// Whether several runs can each have it at once: its ports are free ones, and lookups leave nothing behind.
    pub fn suits_runs_at_once(&self) -> bool {
        self.protocol == Protocol::Dns && self.listen_addresses().iter().all(|it| it.port() == 0)
    }

    /// Whether it has records or an address that only the subject's own resolver would use.
    pub fn is_a_nameserver(&self) -> bool {
        self.endpoints.iter().any(|it| it.records.is_some() || it.nameserver.is_some())
    }

    /// An address for each endpoint, since resolv.conf cannot name a port.
    pub fn nameserver_addresses(&self) -> Vec<IpAddr> {
        let endpoints = self.endpoints.iter().enumerate();
        endpoints.map(|(index, it)| it.nameserver.unwrap_or(usual_nameserver(index))).collect()
    }

    pub fn listen_as_nameservers(&mut self) {
        for (ip, endpoint) in self.nameserver_addresses().into_iter().zip(&mut self.endpoints) {
            endpoint.route.listen = match ip {
                IpAddr::V6(ip) if ip.is_unicast_link_local() => {
                    SocketAddrV6::new(ip, 53, 0, LOOPBACK_INTERFACE).into()
                }
                _ => (ip, 53).into(),
            };
        }
    }

    /// The way to the first endpoint's upstream, for requests of Brownout's own.
    pub fn route(&self) -> Option<&HttpRoute> {
        self.endpoints.first().map(|endpoint| &endpoint.route)
    }

    /// A request of Brownout's own, as the kubeconfig's user.
    pub async fn get(
        &self,
        path: &str,
    ) -> Result<http::Response<bytes::Bytes>, Box<dyn std::error::Error + Send + Sync>> {
        let route = self.route().ok_or("the target has no endpoint")?;
        let mut request = route.own_get(path);
        if !self.token.is_empty() {
            request = request.header("authorization", format!("Bearer {}", self.token.trim()));
        }
        fetch(route, request.body(bytes::Bytes::new())?).await
    }

    /// Fails unless the cluster answers, with a certificate that the kubeconfig trusts.
    /// Gives its version, if it tells that.
    pub async fn check_reachable(&self) -> Result<Option<String>, Error> {
        let Some(HttpRoute { authority, .. }) = self.route() else { return Ok(None) };
        let error = match tokio::time::timeout(REACH_TIMEOUT, self.get("/version")).await {
            Ok(Ok(reply)) => {
                let about = serde_json::from_slice(reply.body()).unwrap_or(serde_json::Value::Null);
                return Ok(about["gitVersion"]
                    .as_str()
                    .map(|it| it.trim_start_matches('v').into()));
            }
            Ok(Err(error)) => error,
            Err(_) => format!("no answer in {} s", REACH_TIMEOUT.as_secs()).into(),
        };
        Err(match is_distrust(&*error) {
            true => Error::invalid(
                format!("the kubeconfig does not trust the cluster at {authority}: {error}"),
                "check `certificate-authority`, or set `tls-server-name` to a name on the server's certificate",
            ),
            false => Error::environment(
                format!("cannot reach the cluster at {authority}: {error}"),
                "start it, or choose another with --kubeconfig and --context",
            ),
        })
    }
}

pub(super) fn usual_nameserver(endpoint: usize) -> IpAddr {
    [127, 0, 53, endpoint as u8 + 1].into()
}
