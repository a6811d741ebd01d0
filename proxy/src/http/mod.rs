//! The HTTP data plane, which `http`, `kubernetes` and `etcd` targets share.
//!
//! Each client connection has one upstream connection of the same HTTP version, and the fate of
//! either is passed on to the other.

pub(crate) mod body;
pub(crate) mod exchange;
mod fetch;
mod frame_tap;
mod gathered;
pub(crate) mod guard;
mod handshake;
pub(crate) mod head;
mod node;
pub(crate) mod session;
mod tunnel;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use brownout_net::Upstream;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

pub use fetch::fetch;
pub use node::NodePlane;

use crate::tls::{Origination, Termination};
use crate::{Ending, Link, Plane};

/// Both ends of one endpoint.
pub struct HttpRoute {
    pub listen: SocketAddr,
    pub termination: Option<Termination>,
    pub upstream: Upstream,
    /// The upstream's `host:port`, for requests that name Brownout as their host.
    pub authority: ::http::uri::Authority,
    pub origination: Option<Origination>,
    /// The path of a kubeconfig's server URL, which comes before the API's own paths.
    pub path_prefix: String,
}

impl HttpRoute {
    /// In plaintext, for clients that name the real server themselves.
    pub fn transparent(server: SocketAddr) -> Option<Self> {
        Some(Self {
            listen: (std::net::Ipv4Addr::UNSPECIFIED, 0).into(),
            termination: None,
            upstream: Upstream::Fixed(server),
            authority: SocketAddr::new(server.ip(), server.port()).to_string().parse().ok()?,
            origination: None,
            path_prefix: String::new(),
        })
    }
}

pub struct HttpPlane {
    route: Arc<HttpRoute>,
    /// Whether the upstream offered HTTP/2 when last asked.
    upstream_has_h2: Mutex<Option<bool>>,
}

impl HttpPlane {
    pub fn new(route: HttpRoute) -> Self {
        Self { route: Arc::new(route), upstream_has_h2: Mutex::default() }
    }
}

impl Plane for HttpPlane {
    async fn serve(&self, client: Arc<Link>, upstream: TcpStream) -> Ending {
        match handshake::both_legs(self, &client, upstream).await {
            Ok(legs) => session::serve(self.route.clone(), client, legs).await,
            Err(ending) => ending,
        }
    }
}

/// A byte stream, with or without TLS.
trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}
