//! One request: describe it, ask for its faults, carry them out or forward it, and record the result.

use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Kind, RequestHead};
use brownout_profiles::faults::Direction;
use brownout_profiles::{Fault, Protocol};
use brownout_rules::Hit;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, UPGRADE};
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;

use super::etcd_gateway_watch::GatewayWatch;
use super::etcd_watches::Watches;
use super::guard::Guard;
use super::{kubernetes_replies, service_calls, tunnel};
use crate::http::body::{Answer, Filter, MAX_INSPECTED_BYTES, Outgoing};
use crate::http::exchange::Exchange;
use crate::http::head::{self, Head};
use crate::http::order::Order;
use crate::http::session::Session;
use crate::{etcd, faults, kubernetes, service};

const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// This future is moved several times for each request, so what is rare or brief in it is boxed.
pub(super) fn handle(
    session: Arc<Session>,
    request: Request<Incoming>,
) -> impl Future<Output = Answer> + Send {
    let opening = Box::pin(open(session, request));
    Box::pin(async move {
        let (exchange, mut request) = opening.await;
        if let Some((error, hit)) = faults::remembered(&exchange) {
            Box::pin(drain(&exchange, request.body_mut())).await;
            return Ok(faults::status::respond(&error, &hit, &exchange));
        }
        let hits = exchange.flow.decide(|offer| faults::hits_request(offer.fault, &exchange));
        if !hits.is_empty() {
            return Box::pin(exchange.while_client_waits(carry_out(&exchange, request, &hits)))
                .await;
        }
        let followers = prepare(&exchange, &mut request);
        let upgrading = followers.upgrade.is_some();
        let response = match service_calls::is_looked_into(&exchange) {
            true => Box::pin(service_calls::forward(&exchange, request, upgrading)).await?,
            false => exchange.forward(request, upgrading).await?,
        };
        Ok(Box::pin(relay(&exchange, response, followers)).await)
    })
}

async fn open(
    session: Arc<Session>,
    request: Request<Incoming>,
) -> (Arc<Exchange>, Request<Outgoing>) {
    let (parts, body) = request.into_parts();
    let mut body = Outgoing::from(body);
    let head = Arc::new(Head { uri: parts.uri.clone(), headers: parts.headers.clone() });
    let mut call = session.link.flow().inner_call(Kind::Request);
    head::describe(&mut call, &parts, &session.route);
    match session.protocol() {
        Protocol::Kubernetes => kubernetes::describe(&mut call, &head, &mut body).await,
        Protocol::Etcd => etcd::describe(&mut call, &head, &mut body).await,
        _ => service::describe(&mut call, &head, &mut body).await,
    }
    (Exchange::open(session, call, head), Request::from_parts(parts, body))
}

async fn carry_out(
    exchange: &Arc<Exchange>,
    mut request: Request<Outgoing>,
    hits: &[Hit],
) -> Answer {
    let wait = |towards| exchange.flow.await_latency(hits, towards);
    faults::goaway::announce(hits, &exchange.session);
    wait(Direction::Upstream).await;
    let last = hits.iter().find(|hit| hit.fault().is_final());
    match last.map(|hit| (hit, hit.fault())) {
        None | Some((_, Fault::LoseResponse(_))) => {}
        Some((hit, Fault::Hang(_))) => faults::hang::hold(hit, exchange).await?,
        Some((hit, fault)) => {
            drain(exchange, request.body_mut()).await;
            wait(Direction::Downstream).await;
            return faults::end_request(fault, hit, exchange).await;
        }
    }
    let followers = prepare(exchange, &mut request);
    let upgrading = followers.upgrade.is_some();
    let mut response = match service_calls::is_looked_into(exchange) {
        true => service_calls::forward(exchange, request, upgrading).await?,
        false => exchange.forward(request, upgrading).await?,
    };
    if last.is_some_and(|hit| matches!(hit.fault(), Fault::LoseResponse(_))) {
        service_calls::read_before_loss(exchange, &mut response).await;
        if kubernetes_replies::is_edit_in_stage(exchange.flow.call(), response.status()) {
            kubernetes_replies::note_stored(exchange, &mut response).await;
        }
    }
    wait(Direction::Downstream).await;
    if let Some(hit) = last
        && let Some(answer) = faults::lose_response::instead(hit, exchange).await
    {
        return answer;
    }
    Ok(relay(exchange, response, followers).await)
}

/// An HTTP/1.1 connection stays usable only if each request is read to its end.
async fn drain(exchange: &Exchange, body: &mut Outgoing) {
    if !exchange.session.is_h2() {
        let reading = body.peek(|read| read.len() > MAX_INSPECTED_BYTES);
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, reading).await;
    }
}

/// What a request leaves behind for its response.
#[derive(Default)]
struct Followers {
    upgrade: Option<OnUpgrade>,
    etcd_watches: Option<Watches>,
    /// `staleRead` made it ask for the past.
    is_rewound: bool,
}

/// Lets the protocol adjust a request, so that it can follow the response.
fn prepare(exchange: &Arc<Exchange>, request: &mut Request<Outgoing>) -> Followers {
    let upgrade = request.extensions_mut().remove::<OnUpgrade>();
    let upgrade = upgrade.filter(|_| request.headers().contains_key(UPGRADE));
    let mut followers = Followers { upgrade, ..Followers::default() };
    match exchange.session.protocol() {
        Protocol::Kubernetes => {
            exchange.restore_token(request.headers_mut());
            kubernetes_replies::negotiate(exchange, request.headers_mut());
            followers.is_rewound = faults::stale_read::rewind(exchange, request.uri_mut());
        }
        Protocol::Etcd
            if exchange.flow.call().kind == Kind::Watch && !exchange.flow.call().gateway =>
        {
            followers.etcd_watches = Some(Watches::follow_requests(exchange, request.body_mut()));
        }
        _ => {}
    }
    followers
}

async fn relay(
    exchange: &Arc<Exchange>,
    mut response: Response<Outgoing>,
    followers: Followers,
) -> Response<Outgoing> {
    let Exchange { session, flow, .. } = &**exchange;
    let is_kubernetes = session.protocol() == Protocol::Kubernetes;
    let mut outcome = head::outcome(response.status(), response.headers());
    if is_kubernetes && response.status().as_u16() >= 400 {
        Box::pin(kubernetes::rejection::explain(flow.call(), &mut response, &mut outcome)).await;
    }
    if session.protocol() == Protocol::Http && response.status() == StatusCode::BAD_REQUEST {
        Box::pin(service::explain(exchange, &mut response, &mut outcome)).await;
    }
    if followers.is_rewound && response.status() == StatusCode::GONE {
        flow.target().gap(format!(
            "`staleRead` could not be carried out on {}: the server has compacted that state",
            flow.call()
        ));
    }
    let upgrade =
        followers.upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS);
    let has_body = response.body().frames.is_some();
    let stays_open = upgrade.is_some()
        || (response.status().is_success() && has_body && is_stream(exchange, &response));
    let is_watch = stays_open && flow.call().kind == Kind::Watch;
    let refusal =
        (is_watch && is_kubernetes).then(|| kubernetes_replies::refuse_watch(exchange)).flatten();
    let known = Some(&outcome)
        .filter(|outcome| refusal.is_none() && (stays_open || outcome.code.is_some()));
    // The owner of the connection gets its turn, so that a fault triggered here is ahead of the response.
    if flow.fire_triggers(known) {
        tokio::task::yield_now().await;
    }
    // The head of such a response is recorded as a success, so its way must be free.
    if (stays_open || !has_body) && session.link.is_impaired() {
        session.drained().await;
    }
    if stays_open {
        flow.opened(outcome.clone());
    }
    if let Some(client) = upgrade {
        let upstream = hyper::upgrade::on(&mut response);
        let tunnel = tunnel::run(exchange.clone(), client, upstream, outcome, refusal);
        session.orders.give(Order::Tunnel(Box::pin(tunnel)));
        return response;
    }
    match followers.etcd_watches {
        Some(watches) => response.body_mut().filter(|frames| watches.follow_responses(frames)),
        None if is_watch && is_kubernetes => {
            kubernetes_replies::follow_watch(exchange, &mut response, refusal)
        }
        None if is_watch => response
            .body_mut()
            .filter(|frames| GatewayWatch::new(exchange.clone(), frames).into_frames()),
        None if is_kubernetes => kubernetes_replies::filter_document(exchange, &mut response).await,
        None => service_calls::filter_document(exchange, &mut response).await,
    }
    let body = response.body_mut();
    match body.frames.take() {
        Some(frames) => {
            let frames = faults::hang::hold_body(exchange, frames);
            let guard = Guard::new(exchange.clone(), frames, outcome, body.length, stays_open);
            body.frames = Some(guard.into_frames());
        }
        None => exchange.end(outcome),
    }
    if response.body().length.is_none() {
        response.headers_mut().remove(CONTENT_LENGTH);
    }
    response
}

/// Whether the response goes on for as long as the client cares to listen.
fn is_stream(exchange: &Exchange, response: &Response<Outgoing>) -> bool {
    let call = exchange.flow.call();
    call.kind == Kind::Watch
        || head::text(response.headers(), CONTENT_TYPE).starts_with("text/event-stream")
        || (call.protocol == Protocol::Etcd && etcd::is_stream(call))
        || (call.subresource.as_deref() == Some("log")
            && exchange.head.query("follow").first().is_some_and(|value| kubernetes::is_on(value)))
}
