//! One listener of a target, and the way from it to its upstream.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use brownout_base::Error;
use brownout_dns::Records;
use brownout_net::Upstream;
use brownout_profiles::{Address, Host, Protocol};
use brownout_proxy::HttpRoute;
use http::uri::Authority;

use super::tls::TlsSettings;
use crate::settings::{at, listen_address};

pub(crate) struct EndpointPlan {
    pub address: Arc<Address>,
    /// A `tcp` or `dns` endpoint uses only its addresses.
    pub route: HttpRoute,
    /// On `dns`: what it answers from, in place of an upstream.
    pub records: Option<Records>,
    /// On `dns`: its address in a private network, if the user has chosen one.
    pub nameserver: Option<IpAddr>,
}

impl EndpointPlan {
    pub fn new(
        protocol: Protocol,
        listen: Option<&str>,
        upstream: &str,
        tls: &TlsSettings,
        place: &str,
    ) -> Result<Self, Error> {
        let listen =
            listen.map(listen_address).transpose().map_err(at(format!("{place}: listen")))?;
        let of_upstream = format!("{place}: upstream");
        let mut address: Address =
            upstream.parse().map_err(|text| Error::in_setting(&of_upstream, &text))?;
        if protocol == Protocol::Dns && matches!(address.host, Host::Socket(_)) {
            let cause = format!("{of_upstream}: a nameserver has no unix socket");
            return Err(Error::invalid(cause, "write HOST:PORT"));
        }
        address.port = address.port.or((protocol == Protocol::Dns).then_some(53));
        let mut plan = Self::plain(listen, address).map_err(at(of_upstream))?;
        plan.route.termination = tls.termination(protocol, place)?;
        plan.route.origination = tls.origination(&plan.address, place)?;
        if matches!(protocol, Protocol::Tcp | Protocol::Dns)
            && (plan.route.termination.is_some() || plan.route.origination.is_some())
        {
            let hint =
                "remove the TLS settings, or set `protocol` to http, grpc, kubernetes or etcd";
            return Err(Error::invalid(
                format!(
                    "{place}: a `{protocol}` target passes bytes through, and takes no TLS settings"
                ),
                hint,
            ));
        }
        Ok(plan)
    }

    /// With no TLS on either leg.
    pub fn plain(listen: Option<SocketAddr>, address: Address) -> Result<Self, Error> {
        let listen = listen.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
        if let Host::Socket(path) = &address.host {
            let upstream = Upstream::Socket(path.into());
            return Ok(Self::to(upstream, listen, address, Authority::from_static("localhost")));
        }
        let port = address
            .port
            .filter(|port| *port != 0)
            .ok_or_else(|| Error::invalid(format!("`{address}` has no port"), "write HOST:PORT"))?;
        let host = address.host.to_string();
        let upstream = Upstream::new(&host, address.zone.as_deref(), port)
            .map_err(|error| Error::invalid(error, "`ip link` lists them"))?;
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let is_same_host = host == listen.ip().to_string()
            || (is_local && listen.ip().is_unspecified())
            || (host == "localhost" && listen.ip().is_loopback());
        if is_same_host && port == listen.port() {
            let cause = format!("{address} is Brownout's own listener");
            return Err(Error::invalid(cause, "listen on another port"));
        }
        let authority = Address { zone: None, ..address.clone() }
            .to_string()
            .parse()
            .map_err(|_| Error::invalid(format!("`{address}` is not a host"), "check it"))?;
        Ok(Self::to(upstream, listen, address, authority))
    }

    fn to(upstream: Upstream, listen: SocketAddr, address: Address, authority: Authority) -> Self {
        let route = HttpRoute {
            listen,
            termination: None,
            issuer: None,
            upstream,
            authority,
            origination: None,
            path_prefix: String::new(),
            memory: Arc::default(),
        };
        Self { address: Arc::new(address), route, records: None, nameserver: None }
    }
}
