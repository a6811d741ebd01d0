//! One request: describe it, ask for its faults, carry them out or forward it, and record the result.

use std::error::Error;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use brownout_engine::{Flow, Hit, Kind, Reply, RequestHead, delay};
use brownout_profiles::faults::Direction;
use brownout_profiles::{Fault, Protocol};
use futures_util::future::BoxFuture;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, UPGRADE};
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::body::{BoxError, Filter, Outgoing};
use super::guard::Guard;
use super::head::{self, Head};
use super::session::{Order, Session};
use super::tunnel;
use crate::{Ending, etcd, faults, kubernetes};

/// How much of a request's body is read to describe it, or to keep its connection usable.
pub(crate) const MAX_INSPECTED_BYTES: usize = 4 << 20;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// An error resets the stream.
pub(crate) type Answer = Result<Response<Outgoing>, BoxError>;

pub(crate) struct Exchange {
    pub session: Arc<Session>,
    pub flow: Arc<Flow>,
    pub head: Arc<Head>,
    /// How the whole response ended.
    pub fate: OnceLock<Reply>,
    _open: TaskTrackerToken,
}

async fn open(
    session: Arc<Session>,
    request: Request<Incoming>,
) -> (Arc<Exchange>, Request<Outgoing>, Vec<Hit>) {
    let (parts, body) = request.into_parts();
    let mut body = Outgoing::from(body);
    let head = Arc::new(Head { uri: parts.uri.clone(), headers: parts.headers.clone() });
    let mut call = session.link.flow().inner_call(Kind::Request);
    head::describe(&mut call, &parts, &session.route);
    match session.protocol() {
        Protocol::Kubernetes => kubernetes::describe(&mut call, &head, &mut body).await,
        Protocol::Etcd => etcd::describe(&mut call, &head, &mut body).await,
        _ => {}
    }
    let flow = Arc::new(session.link.flow().open_inner(call, Some(head.clone())));
    let exchange = Arc::new(Exchange {
        _open: session.exchanges.token(),
        session,
        flow,
        head,
        fate: OnceLock::new(),
    });
    let hits = exchange.flow.decide(|offer| faults::hits_request(offer.fault, &exchange));
    let request = Request::from_parts(parts, body);
    (exchange, request, hits)
}

/// This future is moved several times for each request, so what is rare or brief in it is boxed.
pub(super) fn handle(
    session: Arc<Session>,
    request: Request<Incoming>,
) -> impl Future<Output = Answer> + Send {
    let opening = Box::pin(open(session, request));
    Box::pin(async move {
        let (exchange, request, hits) = opening.await;
        if hits.is_empty() {
            exchange.pass(request).await
        } else {
            Box::pin(carry_out(&exchange, request, &hits)).await
        }
    })
}

async fn carry_out(exchange: &Arc<Exchange>, request: Request<Outgoing>, hits: &[Hit]) -> Answer {
    let answer = exchange.answer(request, hits);
    if !exchange.session.allows_half_close() {
        return answer.await;
    }
    // hyper does not listen to such a connection while a request is open, and would miss the client giving up.
    tokio::select! {
        answer = answer => answer,
        () = brownout_net::peer_closed(exchange.session.link.socket()) => exchange.session.abort(Order::End(Ending::client_left())).await,
    }
}

impl Exchange {
    pub fn end(&self, reply: Reply) {
        self.flow.end(self.fate.get_or_init(|| reply).clone());
    }

    async fn answer(self: &Arc<Self>, mut request: Request<Outgoing>, hits: &[Hit]) -> Answer {
        let wait = |towards| delay(hits, Instant::now(), move |hit| hit.latency(towards, 0));
        faults::goaway::announce(hits, &self.session);
        wait(Direction::Upstream).await;
        let last = hits.iter().find(|hit| hit.fault().is_final());
        match last.map(|hit| (hit, hit.fault())) {
            None | Some((_, Fault::LoseResponse(_))) => {}
            Some((hit, Fault::Hang(_))) => faults::hang::hold(hit, self).await?,
            Some((hit, fault)) => {
                if !self.session.is_h2() {
                    let _ = tokio::time::timeout(
                        DRAIN_TIMEOUT,
                        request.body_mut().peek(|read| read.len() > MAX_INSPECTED_BYTES),
                    )
                    .await;
                }
                wait(Direction::Downstream).await;
                return faults::end_request(fault, hit, self).await;
            }
        }
        let (upgrade, watches) = self.prepare(&mut request);
        let response = self.forward(request, upgrade.is_some()).await?;
        wait(Direction::Downstream).await;
        if let Some(hit) = last
            && let Some(answer) = faults::lose_response::instead(hit, self).await
        {
            return answer;
        }
        Ok(self.relay(response, upgrade, watches).await)
    }

    async fn pass(self: &Arc<Self>, mut request: Request<Outgoing>) -> Answer {
        let (upgrade, watches) = self.prepare(&mut request);
        let response = self.forward(request, upgrade.is_some()).await?;
        Ok(Box::pin(self.relay(response, upgrade, watches)).await)
    }

    /// Lets the protocol adjust a request, so that it can follow the response.
    fn prepare(
        self: &Arc<Self>,
        request: &mut Request<Outgoing>,
    ) -> (Option<OnUpgrade>, Option<etcd::Watches>) {
        let upgrade = request
            .extensions_mut()
            .remove::<OnUpgrade>()
            .filter(|_| request.headers().contains_key(UPGRADE));
        match self.session.protocol() {
            Protocol::Kubernetes => kubernetes::negotiate(&self.flow, request.headers_mut()),
            Protocol::Etcd if self.flow.call().kind == Kind::Watch => {
                return (upgrade, Some(etcd::Watches::follow_requests(self, request.body_mut())));
            }
            _ => {}
        }
        (upgrade, None)
    }

    fn forward(&self, request: Request<Outgoing>, upgrading: bool) -> impl Future<Output = Answer> {
        let (mut parts, body) = request.into_parts();
        head::readdress(&mut parts, &self.session.route);
        self.session.upgrading.store(upgrading, Ordering::SeqCst);
        self.await_response(self.session.send(Request::from_parts(parts, body)))
    }

    async fn await_response(
        &self,
        sent: BoxFuture<'_, hyper::Result<Response<Incoming>>>,
    ) -> Answer {
        match sent.await {
            Ok(response) => {
                self.session
                    .upgrading
                    .store(response.status() == StatusCode::SWITCHING_PROTOCOLS, Ordering::SeqCst);
                Ok(response.map(Outgoing::from))
            }
            Err(error) if error.is_user() => Err(error.into()),
            Err(error) => Err(Box::pin(self.upstream_failed(error.into())).await),
        }
    }

    /// Passes a failure on in kind: a stream's reset as one, and a connection's end as one.
    pub async fn upstream_failed(&self, error: BoxError) -> BoxError {
        let causes = || {
            std::iter::successors(Some(&*error as &(dyn Error + 'static)), |cause| {
                (*cause).source()
            })
        };
        let stream_reset =
            causes().find_map(|cause| cause.downcast_ref::<h2::Error>()).and_then(|error| {
                match error.reason() {
                    // The server never started on a stream beyond its GOAWAY, so the client may replay it.
                    Some(h2::Reason::NO_ERROR) if error.is_go_away() && error.is_remote() => {
                        Some(h2::Reason::REFUSED_STREAM)
                    }
                    reason => reason.filter(|_| error.is_reset()),
                }
            });
        let reply = Reply::failed(format!("upstream: {}", causes().last().unwrap_or(&*error)));
        self.end(reply.clone());
        if causes().any(|cause| cause.downcast_ref().is_some_and(h2::Error::is_go_away)) {
            self.session.orders.give(Order::GoAway);
        }
        if let Some(reason) = stream_reset {
            return h2::Error::from(reason).into();
        }
        let was_reset = causes()
            .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
            .any(|error| error.kind() == std::io::ErrorKind::ConnectionReset);
        self.session
            .abort(Order::FlushThen(if was_reset {
                Ending::Reset(reply)
            } else {
                Ending::Close(reply)
            }))
            .await
    }

    async fn relay(
        self: &Arc<Self>,
        mut response: Response<Outgoing>,
        upgrade: Option<OnUpgrade>,
        watches: Option<etcd::Watches>,
    ) -> Response<Outgoing> {
        let outcome = head::outcome(response.status(), response.headers());
        let upgrade = upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS);
        let stays_open = upgrade.is_some()
            || (response.status().is_success()
                && response.body().frames.is_some()
                && self.is_stream(&response));
        // The owner of the connection gets its turn, so that a fault triggered here is ahead of the response.
        if self
            .flow
            .fire_triggers(Some(&outcome).filter(|outcome| stays_open || outcome.code.is_some()))
        {
            tokio::task::yield_now().await;
        }
        if stays_open {
            self.flow.opened(outcome.clone());
        }
        if let Some(client) = upgrade {
            let tunnel =
                tunnel::run(self.clone(), client, hyper::upgrade::on(&mut response), outcome);
            self.session.orders.give(Order::Tunnel(Box::pin(tunnel)));
            return response;
        }
        match watches {
            Some(watches) => response.body_mut().filter(|frames| watches.follow_responses(frames)),
            None if self.session.protocol() == Protocol::Kubernetes => {
                kubernetes::filter_response(self, &mut response).await
            }
            None => {}
        }
        let body = response.body_mut();
        match body.frames.take() {
            Some(frames) => {
                body.frames = Some(
                    Guard::new(self.clone(), frames, outcome, body.length, stays_open)
                        .into_frames(),
                )
            }
            None => self.end(outcome),
        }
        if response.body().length.is_none() {
            response.headers_mut().remove(CONTENT_LENGTH);
        }
        response
    }

    /// Whether the response goes on for as long as the client cares to listen.
    fn is_stream(&self, response: &Response<Outgoing>) -> bool {
        let call = self.flow.call();
        call.kind == Kind::Watch
            || head::text(response.headers(), CONTENT_TYPE).starts_with("text/event-stream")
            || (call.protocol == Protocol::Etcd
                && matches!(call.method.as_deref(), Some("LeaseKeepAlive" | "Observe")))
            || (call.subresource.as_deref() == Some("log")
                && self.head.query("follow").iter().any(|follow| follow == "true"))
    }
}
