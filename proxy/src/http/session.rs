//! One client connection and its upstream twin, from the handshakes to the end.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use brownout_journal::Reply;
use brownout_profiles::Protocol;
use futures_util::future::{BoxFuture, OptionFuture};
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn as client;
use hyper::rt::Executor;
use hyper::server::conn as server;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::body::{Answer, Outgoing};
use super::frame_tap::FrameTap;
use super::gathered::Gathered;
use super::handshake::Legs;
use super::liveness::Liveness;
use super::order::{Order, Orders};
use super::{HttpRoute, Io};
use crate::connection::{Ending, Link};
use crate::tls::Identity;

/// What one stream may have unread in each direction, which bounds a stalled one's memory.
const STREAM_WINDOW: u32 = 1 << 20;
/// So large that stalled streams never starve the others.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;
const MAX_STREAMS: u32 = 2000;
const MAX_HEADER_BYTES: u32 = 1 << 20;
const MAX_HTTP1_HEADERS: usize = 500;
const SETTINGS_TIMEOUT: Duration = Duration::from_secs(30);
/// hyper does not say when it has written what was queued, so a close after bytes waits this long.
const FLUSH_TIME: Duration = Duration::from_millis(50);

pub(crate) struct Session {
    pub route: Arc<HttpRoute>,
    pub link: Arc<Link>,
    pub orders: Orders,
    /// The certificate that was lent to this caller.
    pub identity: Option<Identity>,
    /// The upstream's HTTP/1.1 driver ends at an upgrade, which is no reason to close.
    pub(super) upgrading: Arc<AtomicBool>,
    /// Each open exchange holds a token of it.
    pub(super) exchanges: TaskTracker,
    pub(super) liveness: Arc<Liveness>,
    sender: Sender,
}

enum Sender {
    Http1(tokio::sync::Mutex<client::http1::SendRequest<Outgoing>>),
    Http2(client::http2::SendRequest<Outgoing>),
}

impl Session {
    pub fn is_h2(&self) -> bool {
        matches!(self.sender, Sender::Http2(_))
    }

    pub fn protocol(&self) -> Protocol {
        self.link.flow().target().protocol()
    }

    /// Some clients close their sending side and then wait for the response. Go's servers, which
    /// the other protocols have, take that for a cancellation.
    pub fn allows_half_close(&self) -> bool {
        self.protocol() == Protocol::Http && !self.is_h2()
    }

    pub(super) fn send(
        &self,
        request: Request<Outgoing>,
    ) -> BoxFuture<'_, hyper::Result<Response<Incoming>>> {
        match &self.sender {
            Sender::Http2(sender) => Box::pin(sender.clone().send_request(request)),
            Sender::Http1(sender) => Box::pin(async move {
                let mut sender = sender.lock().await;
                sender.ready().await?;
                sender.send_request(request).await
            }),
        }
    }

    /// Waits until the client has been sent all that was queued for it.
    pub async fn drained(&self) {
        let (sender, drained) = oneshot::channel();
        self.orders.give(Order::Drain(sender));
        if drained.await.is_err() {
            std::future::pending().await
        }
    }

    /// Ends the connection. The caller never goes on, so it cannot send an answer first.
    pub async fn abort<T>(&self, order: Order) -> T {
        self.orders.give(order);
        std::future::pending().await
    }
}

/// Spawns hyper's tasks so that none outlives the connection.
#[derive(Clone)]
struct Tasks(CancellationToken);

impl<F: Future<Output: Send> + Send + 'static> Executor<F> for Tasks {
    fn execute(&self, task: F) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(Box::pin(task)));
    }
}

pub(crate) async fn serve<F: Future<Output = Answer> + Send + 'static>(
    route: Arc<HttpRoute>,
    link: Arc<Link>,
    legs: Legs,
    handle: impl Fn(Arc<Session>, Request<Incoming>) -> F + Send,
) -> Ending {
    let tasks = Tasks(CancellationToken::new());
    let _end_tasks = tasks.0.clone().drop_guard();
    let (orders, inbox) = mpsc::unbounded_channel();
    let orders = Orders(orders);
    let upgrading = Arc::<AtomicBool>::default();
    let connected = match legs.is_h2 {
        true => connect_h2(legs.upstream, &tasks, &orders).await,
        false => connect_http1(legs.upstream, &tasks, &orders, upgrading.clone()).await,
    };
    let (sender, max_streams) = match connected {
        Ok(connected) => connected,
        Err(error) => return Ending::upstream_failed(error),
    };
    link.flow().opened(Reply::OK);
    let exchanges = TaskTracker::new();
    exchanges.close();
    let session = Arc::new(Session {
        route,
        link: link.clone(),
        orders,
        identity: legs.identity,
        liveness: legs.liveness,
        upgrading,
        exchanges: exchanges.clone(),
        sender,
    });
    let half_close = session.allows_half_close();
    let service = service_fn(move |request| handle(session.clone(), request));
    if legs.is_h2 {
        let connection = server::http2::Builder::new(tasks)
            .auto_date_header(false)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_concurrent_streams(max_streams)
            .max_pending_accept_reset_streams(MAX_STREAMS as usize)
            .max_header_list_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(Gathered::new(legs.client)), service);
        return drive(
            pin!(connection),
            |connection| connection.graceful_shutdown(),
            inbox,
            exchanges,
            &link,
        )
        .await;
    }
    let connection = server::http1::Builder::new()
        .auto_date_header(false)
        .preserve_header_case(true)
        // Go servers write `Retry-After`, and some clients look for no other spelling.
        .title_case_headers(true)
        .half_close(half_close)
        .max_headers(MAX_HTTP1_HEADERS)
        .serve_connection(TokioIo::new(legs.client), service)
        .with_upgrades();
    drive(pin!(connection), |connection| connection.graceful_shutdown(), inbox, exchanges, &link)
        .await
}

type Connected = Result<(Sender, u32), super::body::BoxError>;

/// Clients get the upstream's own limit on streams, so that they open more connections when it would make them.
async fn connect_h2(io: Box<dyn Io>, tasks: &Tasks, orders: &Orders) -> Connected {
    let (tap, stream_limit) = FrameTap::new(Box::new(Gathered::new(io)), orders.clone());
    let (sender, connection) = client::http2::Builder::new(tasks.clone())
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_concurrent_reset_streams(MAX_STREAMS as usize)
        .max_header_list_size(MAX_HEADER_BYTES)
        .handshake(TokioIo::new(tap))
        .await?;
    tasks.execute(connection);
    let limit = timeout(SETTINGS_TIMEOUT, stream_limit)
        .await?
        .map_err(|_| "it closed the connection before its HTTP/2 settings")?;
    Ok((Sender::Http2(sender), limit.unwrap_or(MAX_STREAMS).min(MAX_STREAMS)))
}

async fn connect_http1(
    io: Box<dyn Io>,
    tasks: &Tasks,
    orders: &Orders,
    upgrading: Arc<AtomicBool>,
) -> Connected {
    let mut builder = client::http1::Builder::new();
    let (sender, connection) = builder
        .preserve_header_case(true)
        .max_headers(MAX_HTTP1_HEADERS)
        .handshake(TokioIo::new(io))
        .await?;
    let orders = orders.clone();
    tasks.execute(async move {
        // A request that was under way reports the error itself.
        let _ = connection.with_upgrades().await;
        if !upgrading.load(Ordering::SeqCst) {
            orders.give(Order::GoAway);
        }
    });
    Ok((Sender::Http1(sender.into()), 1))
}

async fn drive<C: Future<Output = hyper::Result<()>>>(
    mut connection: Pin<&mut C>,
    go_away: fn(Pin<&mut C>),
    mut inbox: mpsc::UnboundedReceiver<Order>,
    exchanges: TaskTracker,
    link: &Link,
) -> Ending {
    let mut tunnel = None;
    let mut leaving = None;
    let mut drains = Vec::new();
    let finished = loop {
        let order = tokio::select! {
            biased;
            Some(order) = inbox.recv() => order,
            finished = poll_fn(|cx| poll_draining(connection.as_mut(), link, &mut drains, cx)) => {
                break finished;
            }
            Some(_) = OptionFuture::from(leaving.as_mut()) => {
                leaving = None;
                Order::GoAway
            }
        };
        match order {
            Order::GoAway => go_away(connection.as_mut()),
            Order::GoAwayAfterResponses => {
                leaving.get_or_insert_with(|| Box::pin(timeout(FLUSH_TIME, exchanges.wait())));
            }
            Order::End(ending) => return ending,
            Order::FlushThen(ending) => {
                let _ = timeout(FLUSH_TIME, connection).await;
                return ending;
            }
            Order::Drain(sender) => drains.push(sender),
            Order::Tunnel(upgraded) => tunnel = Some(upgraded),
        }
    };
    // The response that upgrades can be written in the same poll that ordered its tunnel.
    let ordered = std::iter::from_fn(|| inbox.try_recv().ok()).find_map(|order| match order {
        Order::Tunnel(upgraded) => Some(upgraded),
        _ => None,
    });
    match (finished, tunnel.or(ordered)) {
        (Ok(()), Some(mut tunnel)) => loop {
            let order = tokio::select! {
                ending = &mut tunnel => return ending,
                Some(order) = inbox.recv() => order,
            };
            match order {
                Order::End(ending) | Order::FlushThen(ending) => return ending,
                // A tunnel flushes each frame by itself.
                Order::Drain(sender) => _ = sender.send(()),
                _ => {}
            }
        },
        (Err(error), _) if error.is_parse() => {
            Ending::Close(Reply::failed(format!("malformed request: {error}")))
        }
        _ => Ending::client_left(),
    }
}

/// Polls the connection, and answers `drains` if it has nothing left to write.
fn poll_draining<C: Future>(
    mut connection: Pin<&mut C>,
    link: &Link,
    drains: &mut Vec<oneshot::Sender<()>>,
    cx: &mut Context<'_>,
) -> Poll<C::Output> {
    // What one turn gathers leaves in the next.
    for _ in 0..2 {
        let polled = connection.as_mut().poll(cx);
        if polled.is_ready() || drains.is_empty() || link.is_backed_up() {
            return polled;
        }
    }
    drains.drain(..).for_each(|sender| _ = sender.send(()));
    Poll::Pending
}
