//! `staleRead` on a service: a read gets its previous answer, as from a replica that is behind.

use std::sync::Arc;
use std::time::SystemTime;

use brownout_profiles::Fault;
use brownout_rules::{Offer, Past};
use futures_util::{StreamExt, stream};
use http::Response;
use http::header::{DATE, TRANSFER_ENCODING};
use http_body::Frame;

use crate::http::body::Outgoing;
use crate::http::exchange::Exchange;
use crate::memory::answers::Answer;
use crate::service::MAX_SEEN_BYTES;

pub(crate) fn may_come(exchange: &Exchange) -> bool {
    exchange.flow.may_face(|fault| matches!(fault, Fault::StaleRead(_)))
}

/// `request` is a digest of what is asked. A read that has never been answered is not hit.
pub(crate) fn repeat(exchange: &Exchange, request: u64) -> Option<Response<Outgoing>> {
    let previous =
        |past: Option<Past>| exchange.memory().answers.previous(request, past.map(|it| it.wanted));
    let hits = exchange.flow.decide(|Offer { fault, past, .. }| {
        matches!(fault, Fault::StaleRead(stale) if past.is_some() || stale.to.is_none())
            && previous(past).is_some()
    });
    let Answer { status, mut headers, body, trailers } = previous(hits.first()?.past())?;
    headers.remove(TRANSFER_ENCODING);
    if let Some((date, now)) =
        headers.get_mut(DATE).zip(httpdate::fmt_http_date(SystemTime::now()).parse().ok())
    {
        *date = now;
    }
    let mut response = Response::new(match trailers {
        None => body.into(),
        Some(trailers) => {
            let frames = [Frame::data(body), Frame::trailers(trailers)];
            Outgoing { frames: Some(stream::iter(frames.map(Ok)).boxed()), length: None }
        }
    });
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    Some(response)
}

/// A passing error is no state to go back to.
pub(crate) fn remember(exchange: &Arc<Exchange>, request: u64, response: &mut Response<Outgoing>) {
    let (status, headers) = (response.status(), response.headers().clone());
    if status.is_success() || matches!(status.as_u16(), 400 | 404) {
        let (memory, now) = (exchange.session.route.memory.clone(), exchange.flow.target().now());
        response.body_mut().tap(MAX_SEEN_BYTES, move |body, trailers| {
            memory.answers.note(
                request,
                now,
                Answer { status, headers, body, trailers: trailers.cloned() },
            );
        });
    }
}
