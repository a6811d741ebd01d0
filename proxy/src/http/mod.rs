//! HTTP on both legs: handshakes, sessions, heads and bodies.
//!
//! Each client connection has one upstream connection of the same HTTP version, and the fate of
//! either is passed on to the other.

pub(crate) mod body;
pub(crate) mod exchange;
mod fetch;
mod frame_tap;
mod gathered;
pub(crate) mod handshake;
pub(crate) mod head;
mod liveness;
pub(crate) mod order;
pub(crate) mod session;

use std::net::SocketAddr;
use std::sync::Arc;

use brownout_net::Upstream;
pub use fetch::{fetch, is_distrust};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::memory::Memory;
use crate::tls::{Issuer, Origination, Termination};

/// Both ends of one endpoint.
pub struct HttpRoute {
    pub listen: SocketAddr,
    pub termination: Option<Termination>,
    /// Of a service, whose clients may speak TLS or not, and may ask for any name.
    pub issuer: Option<Arc<Issuer>>,
    pub upstream: Upstream,
    /// The upstream's `host:port`, for requests that name Brownout as their host.
    pub authority: ::http::uri::Authority,
    pub origination: Option<Origination>,
    /// The path of a kubeconfig's server URL, which comes before the API's own paths.
    pub path_prefix: String,
    pub memory: Arc<Memory>,
}

impl HttpRoute {
    /// In plaintext, for clients that name the real server themselves.
    pub fn transparent(server: SocketAddr) -> Option<Self> {
        Some(Self {
            listen: (std::net::Ipv4Addr::UNSPECIFIED, 0).into(),
            termination: None,
            issuer: None,
            upstream: Upstream::Fixed(server),
            authority: SocketAddr::new(server.ip(), server.port()).to_string().parse().ok()?,
            origination: None,
            path_prefix: String::new(),
            memory: Arc::default(),
        })
    }

    /// Begins a request of Brownout's own, for [`fetch`].
    pub fn own_get(&self, path: &str) -> ::http::request::Builder {
        ::http::Request::get(format!("{}{path}", self.path_prefix)).header("user-agent", "brownout")
    }
}

/// A byte stream, with or without TLS.
pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}
