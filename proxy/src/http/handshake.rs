//! Sets up both legs of a connection, and carries out `badCertificate`.
//!
//! The client's handshake comes first, because its certificate decides the identity used upstream.

use std::io::Cursor;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brownout_base::lock;
use brownout_journal::Reply;
use brownout_profiles::{Fault, Protocol};
use rustls::pki_types::CertificateDer;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::liveness::Liveness;
use super::{HttpRoute, Io, is_distrust};
use crate::connection::{Ending, Link, Wire};
use crate::tls::{H2, HTTP1, Hello, Identity, Issuer, Termination};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
const H2_PREFACE: &[u8] = b"PRI * HTTP/2.0";

/// For one endpoint.
pub(crate) struct Handshakes {
    pub route: Arc<HttpRoute>,
    liveness: Arc<Liveness>,
    /// Whether the upstream offered HTTP/2 when last asked.
    upstream_has_h2: Mutex<Option<bool>>,
}

pub(crate) struct Legs {
    pub client: Box<dyn Io>,
    pub upstream: Box<dyn Io>,
    pub is_h2: bool,
    /// The certificate that was lent to this caller.
    pub identity: Option<Identity>,
    pub liveness: Arc<Liveness>,
}

struct Client {
    io: Box<dyn Io>,
    is_h2: bool,
    certificate: Option<CertificateDer<'static>>,
}

impl Handshakes {
    pub fn new(route: HttpRoute) -> Self {
        let route = Arc::new(route);
        Self { liveness: Liveness::new(&route), route, upstream_has_h2: Mutex::default() }
    }

    pub async fn both_legs(&self, link: &Arc<Link>, upstream: TcpStream) -> Result<Legs, Ending> {
        // A client may connect long before its first request. It may stay as long as the upstream lets it.
        let server = &upstream;
        let upstream_left = || async move {
            if let Ok(1..) = server.peek(&mut [0]).await {
                std::future::pending::<()>().await;
            }
            Ending::Close(Reply::OK)
        };
        let issued = match &self.route.issuer {
            Some(issuer) => tokio::select! {
                issued = Box::pin(termination_for_hello(issuer, link)) => issued?,
                ending = upstream_left() => return Err(ending),
            },
            None => None,
        };
        let client = match issued.as_deref().or(self.route.termination.as_ref()) {
            Some(termination) => {
                let offer_h2 =
                    matches!(link.flow().target().protocol(), Protocol::Etcd | Protocol::Grpc)
                        || self.upstream_has_h2(link).await;
                accept_tls(termination, link, offer_h2).await?
            }
            None => tokio::select! {
                client = accept_plaintext(link) => client?,
                ending = upstream_left() => return Err(ending),
            },
        };
        self.liveness.expect_answer(link.flow());
        let liveness = self.liveness.clone();
        let Client { io: client, is_h2, certificate } = client;
        let Some(origination) = &self.route.origination else {
            let upstream = Box::new(upstream);
            return Ok(Legs { client, upstream, is_h2, identity: None, liveness });
        };
        let identity = certificate.and_then(|certificate| origination.identity_for(&certificate));
        let protocols = [if is_h2 { H2 } else { HTTP1 }];
        let connected = timeout(
            HANDSHAKE_TIMEOUT,
            origination.connect(upstream, &protocols, identity.as_ref()),
        )
        .await;
        let upstream =
            connected.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| {
                *lock(&self.upstream_has_h2) = None;
                self.report_distrust(link, &error);
                Ending::upstream_failed(error)
            })?;
        if is_h2 && upstream.get_ref().1.alpn_protocol() != Some(H2) {
            *lock(&self.upstream_has_h2) = Some(false);
            return Err(Ending::upstream_failed("it does not speak HTTP/2"));
        }
        Ok(Legs { client, upstream: Box::new(upstream), is_h2, identity, liveness })
    }

    /// Asks once, on a connection of its own, so that clients are offered what the upstream offers.
    async fn upstream_has_h2(&self, link: &Link) -> bool {
        let Some(origination) = &self.route.origination else { return false };
        if let Some(known) = *lock(&self.upstream_has_h2) {
            return known;
        }
        self.liveness.expect_answer(link.flow());
        let probe = async {
            origination
                .connect(
                    self.route.upstream.connect().await?,
                    &[H2, HTTP1],
                    origination.own_identity(),
                )
                .await
        };
        let Ok(probed) = timeout(HANDSHAKE_TIMEOUT, probe).await else { return true };
        let Ok(stream) = probed.inspect_err(|error| self.report_distrust(link, error)) else {
            return true;
        };
        *lock(&self.upstream_has_h2).insert(stream.get_ref().1.alpn_protocol() == Some(H2))
    }

    /// That is Brownout's set-up failing, which must not be held against the subject.
    fn report_distrust(&self, link: &Link, error: &std::io::Error) {
        if is_distrust(error) {
            link.flow().target().gap(format!(
                "Brownout does not trust the certificate of {}: {error}",
                self.route.authority
            ));
        }
    }
}

/// There is none for a client that speaks no TLS.
async fn termination_for_hello(
    issuer: &Issuer,
    link: &Link,
) -> Result<Option<Arc<Termination>>, Ending> {
    let client = link.socket();
    let _ = client.peek(&mut [0]).await;
    let dialed = brownout_net::dialed_address(client).ok_or_else(Ending::client_left)?;
    match Hello::peek(client, dialed.ip().to_canonical()).await.ok_or_else(Ending::client_left)? {
        Hello::Plaintext => Ok(None),
        Hello::Tls(name) => issuer.termination_for(&name).map(Some).map_err(|error| {
            Ending::Close(Reply::failed(format!("TLS handshake: {}", error.cause())))
        }),
    }
}

async fn accept_tls(
    termination: &Termination,
    link: &Arc<Link>,
    offer_h2: bool,
) -> Result<Client, Ending> {
    let hit = link.flow().decide(|offer| matches!(offer.fault, Fault::BadCertificate(_))).pop();
    let config = match hit.as_ref().map(|hit| hit.fault()) {
        Some(Fault::BadCertificate(bad)) => {
            termination.flawed_config(bad.kind, offer_h2).unwrap_or_else(|error| {
                link.flow()
                    .target()
                    .gap(format!("`badCertificate` could not be carried out: {error}"));
                termination.config(offer_h2)
            })
        }
        _ => termination.config(offer_h2),
    };
    let accepted =
        timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(config).accept(Wire::new(link.clone()))).await;
    let stream =
        accepted.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| match hit {
            Some(hit) => Ending::Close(hit.reply().with_detail("bad certificate")),
            // A port check is not a failed attempt.
            None if error.kind() == std::io::ErrorKind::UnexpectedEof => Ending::client_left(),
            None => Ending::Close(Reply::failed(format!("TLS handshake: {error}"))),
        })?;
    let session = stream.get_ref().1;
    let is_h2 = session.alpn_protocol() == Some(H2);
    let certificate = session.peer_certificates().and_then(<[_]>::first).cloned();
    Ok(Client { io: Box::new(stream), is_h2, certificate })
}

async fn accept_plaintext(link: &Arc<Link>) -> Result<Client, Ending> {
    let mut wire = Wire::new(link.clone());
    let mut start = Vec::with_capacity(H2_PREFACE.len());
    while start.len() < H2_PREFACE.len() && H2_PREFACE.starts_with(&start) {
        if !matches!(wire.read_buf(&mut start).await, Ok(1..)) {
            return Err(Ending::client_left());
        }
    }
    let is_h2 = start.starts_with(H2_PREFACE);
    let (reader, writer) = tokio::io::split(wire);
    Ok(Client {
        io: Box::new(tokio::io::join(Cursor::new(start).chain(reader), writer)),
        is_h2,
        certificate: None,
    })
}
