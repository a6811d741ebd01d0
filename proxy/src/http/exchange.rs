//! One request and its response: forwarding it, and recording how it ended.

use std::error::Error;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use brownout_journal::{Call, Reply};
use brownout_rules::Flow;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::AUTHORIZATION;
use http::{HeaderMap, Request, Response, StatusCode};
use hyper::body::Incoming;
use serde_json::Value;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::body::{Answer, BoxError, Outgoing};
use super::fetch::fetch_as;
use super::head::{self, Head};
use super::order::Order;
use super::session::Session;
use crate::connection::Ending;
use crate::memory::Memory;

const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Exchange {
    pub session: Arc<Session>,
    pub flow: Arc<Flow>,
    pub head: Arc<Head>,
    /// How the whole response ended.
    pub fate: OnceLock<Reply>,
    _open: TaskTrackerToken,
}

impl Exchange {
    pub fn open(session: Arc<Session>, call: Call, head: Arc<Head>) -> Arc<Self> {
        let flow = Arc::new(session.link.flow().open_inner(call, Some(head.clone())));
        let _open = session.exchanges.token();
        Arc::new(Self { session, flow, head, fate: OnceLock::new(), _open })
    }

    pub fn end(&self, mut reply: Reply) {
        // gRPC's NOT_FOUND and ALREADY_EXISTS.
        reply.declined |= self.flow.call().service.is_some()
            && reply.fault.is_none()
            && matches!(reply.code.as_deref(), Some("5" | "6"));
        self.flow.end(self.fate.get_or_init(|| reply).clone());
    }

    pub fn memory(&self) -> &Memory {
        &self.session.route.memory
    }

    /// The token that the server would know the caller by. A certificate comes first.
    pub fn bearer_token(&self) -> Option<&str> {
        let (scheme, token) = head::text(&self.head.headers, AUTHORIZATION).split_once(' ')?;
        (scheme.eq_ignore_ascii_case("bearer") && self.session.identity.is_none())
            .then(|| token.trim())
    }

    /// Puts the real token in place of one that `expireToken` made up.
    pub fn restore_token(&self, headers: &mut HeaderMap) {
        let real = self.bearer_token().and_then(|token| self.memory().tokens.real(token));
        if let Some(Ok(value)) = real.map(|token| format!("Bearer {token}").try_into()) {
            headers.insert(AUTHORIZATION, value);
        }
    }

    /// Gets a JSON document from the upstream as this caller, with no faults and no journal.
    pub async fn look_up(&self, path: &str) -> Result<Value, BoxError> {
        let route = &self.session.route;
        let mut request = route.own_get(path);
        for (name, value) in &self.head.headers {
            if name == AUTHORIZATION || name.as_str().starts_with("impersonate-") {
                request = request.header(name, value);
            }
        }
        let mut request = request.body(Bytes::new())?;
        self.restore_token(request.headers_mut());
        let asking = fetch_as(route, self.session.identity.as_ref(), request);
        let response = tokio::time::timeout(LOOK_UP_TIMEOUT, asking).await??;
        if !response.status().is_success() {
            return Err(format!("GET {path} got {}", response.status()).into());
        }
        Ok(serde_json::from_slice(response.body())?)
    }

    /// Waits for `work`, unless the client gives up first. hyper does not listen to a connection
    /// that may be half closed while a request is open, and would miss that.
    pub async fn while_client_waits<T>(&self, work: impl Future<Output = T>) -> T {
        let session = &self.session;
        tokio::select! {
            done = work => done,
            () = brownout_net::peer_closed(session.link.socket()), if session.allows_half_close() => {
                session.abort(Order::End(Ending::client_left())).await
            }
        }
    }

    pub fn forward(
        &self,
        request: Request<Outgoing>,
        upgrading: bool,
    ) -> impl Future<Output = Answer> {
        let (mut parts, body) = request.into_parts();
        head::readdress(&mut parts, &self.session.route);
        self.session.upgrading.store(upgrading, Ordering::SeqCst);
        self.session.liveness.expect_answer(&self.flow);
        self.await_response(self.session.send(Request::from_parts(parts, body)))
    }

    async fn await_response(
        &self,
        sent: BoxFuture<'_, hyper::Result<Response<Incoming>>>,
    ) -> Answer {
        match sent.await {
            Ok(response) => {
                self.session.liveness.note_answer();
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
}
