//! Terminates captured TLS with a node's own authority, wherever that authority signed the server's certificate.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use brownout_base::{Error, lock};
use tokio::net::TcpStream;

use super::{HttpPlane, TcpPlane};
use crate::connection::{Ending, Link, Plane};
use crate::http::HttpRoute;
use crate::memory::Memory;
use crate::tls::{Callers, Hello, NodeAuthority, Origination, Termination};

const MAX_NAMES: usize = 64;
/// The API server dials itself under this name, and trusts only a certificate that it keeps in memory.
const LOOPBACK_CLIENT: &str = "apiserver-loopback-client";

/// A bootstrap may make its authority long after the capture has begun.
pub type AuthoritySource = Arc<dyn Fn() -> Result<Arc<NodeAuthority>, Error> + Send + Sync>;

/// For one server.
pub struct NodePlane {
    authority: AuthoritySource,
    server: SocketAddr,
    memory: Arc<Memory>,
    /// A server may have a certificate for each name. With no plane, it is a stranger's.
    planes: Mutex<HashMap<Hello, Option<Arc<HttpPlane>>>>,
}

impl NodePlane {
    pub fn new(authority: AuthoritySource, server: SocketAddr) -> Self {
        Self { authority, server, memory: Arc::default(), planes: Mutex::default() }
    }

    async fn plane(&self, hello: &Hello) -> Result<Option<Arc<HttpPlane>>, Error> {
        if let Some(known) = lock(&self.planes).get(hello) {
            return Ok(known.clone());
        }
        let mut route = HttpRoute::transparent(self.server)
            .ok_or_else(|| Error::internal("its address is unusable"))?;
        route.memory = self.memory.clone();
        if let Hello::Tls(name) = hello {
            let certificate = Origination::certificate_of(&route.upstream, name).await?;
            let authority = (self.authority)()?;
            if let Some(twin) = authority.twin(&certificate) {
                route.termination = Some(Termination::given(twin, Callers::Unchecked)?);
                route.origination = Some(Origination::of_node(name, authority)?);
            }
        }
        let plane = (*hello == Hello::Plaintext || route.termination.is_some())
            .then(|| Arc::new(HttpPlane::new(route)));
        let mut planes = lock(&self.planes);
        if planes.len() == MAX_NAMES {
            planes.clear();
        }
        Ok(planes.entry(hello.clone()).or_insert(plane).clone())
    }
}

impl Plane for NodePlane {
    async fn serve(&self, client: Arc<Link>, upstream: TcpStream) -> Ending {
        // What says nothing, or nothing that Brownout understands, is for the real server to deal with.
        let hello = Hello::peek(client.socket(), self.server.ip()).await;
        if let Some(hello) = hello.filter(|hello| *hello != Hello::Tls(LOOPBACK_CLIENT.into())) {
            let cause = match self.plane(&hello).await {
                Ok(Some(plane)) => return plane.serve(client, upstream).await,
                Ok(None) => "its certificate is not from the authority in --pki".into(),
                Err(error) => error.cause().to_owned(),
            };
            client
                .flow()
                .target()
                .gap(format!("requests to {} passed unseen: {cause}", self.server));
        }
        TcpPlane.serve(client, upstream).await
    }
}
