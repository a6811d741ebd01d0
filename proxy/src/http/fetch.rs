//! A request of Brownout's own, straight to an upstream.

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;

use super::body::BoxError;
use super::{HttpRoute, Io};
use crate::tls::{HTTP1, Identity, Origination};

const MAX_RESPONSE_BYTES: usize = 16 << 20;

/// Sends `request` under the route's own client certificate, with no faults and no journal.
pub async fn fetch(
    route: &HttpRoute,
    request: Request<Bytes>,
) -> Result<Response<Bytes>, BoxError> {
    fetch_as(route, route.origination.as_ref().and_then(Origination::own_identity), request).await
}

/// Whether a connection failed because Brownout does not trust the upstream's certificate.
pub fn is_distrust(error: &(dyn std::error::Error + 'static)) -> bool {
    let cause = error.downcast_ref().and_then(std::io::Error::get_ref);
    matches!(
        cause.and_then(|cause| cause.downcast_ref()),
        Some(rustls::Error::InvalidCertificate(_))
    )
}

pub(super) async fn fetch_as(
    route: &HttpRoute,
    identity: Option<&Identity>,
    mut request: Request<Bytes>,
) -> Result<Response<Bytes>, BoxError> {
    let socket = route.upstream.connect().await?;
    let io: Box<dyn Io> = match &route.origination {
        Some(origination) => Box::new(origination.connect(socket, &[HTTP1], identity).await?),
        None => Box::new(socket),
    };
    request.headers_mut().insert(HOST, HeaderValue::from_str(route.authority.as_str())?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(io)).await?;
    let exchange = async move {
        let (parts, body) = sender.send_request(request.map(Full::new)).await?.into_parts();
        Ok(Response::from_parts(
            parts,
            Limited::new(body, MAX_RESPONSE_BYTES).collect().await?.to_bytes(),
        ))
    };
    // The connection ends once the sender is dropped, and its errors reach the exchange too.
    tokio::join!(exchange, connection).0
}
