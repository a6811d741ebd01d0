//! A connection after `101 Switching Protocols`: exec, attach, port-forward, and WebSocket watches.

use std::io;
use std::sync::Arc;

use brownout_engine::{Kind, Reply};
use futures_util::{StreamExt, TryStreamExt};
use http_body::Frame;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWriteExt, copy, split};
use tokio_util::io::ReaderStream;

use super::body::Filter;
use super::exchange::Exchange;
use super::guard::Guard;
use crate::{Ending, kubernetes};

const READ_BYTES: usize = 32 << 10;

pub(super) async fn run(
    exchange: Arc<Exchange>,
    client: OnUpgrade,
    upstream: OnUpgrade,
    outcome: Reply,
) -> Ending {
    let (client, upstream) = match tokio::join!(client, upstream) {
        (Ok(client), Ok(upstream)) => (client, upstream),
        (Err(_), _) => return Ending::client_left(),
        (_, Err(error)) => return Ending::upstream_failed(error),
    };
    let ((mut from_client, mut to_client), (from_upstream, mut to_upstream)) =
        (split(TokioIo::new(client)), split(TokioIo::new(upstream)));
    // Many servers close TLS without a goodbye.
    let is_end = |read: &io::Result<_>| {
        read.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof)
    };
    let reads = ReaderStream::with_capacity(from_upstream, READ_BYTES)
        .take_while(move |read| std::future::ready(!is_end(read)));
    let mut frames = reads.map_ok(Frame::data).err_into().boxed();
    if exchange.flow.call().kind == Kind::Watch {
        frames = kubernetes::follow_websocket_watch(&exchange, frames);
    }
    let mut guard = Guard::new(exchange, frames, outcome, None, true);
    let downstream = async {
        while let Some(Ok(frame)) = guard.next().await {
            to_client.write_all(frame.data_ref().map_or(&[], |data| data)).await?;
            to_client.flush().await?;
        }
        to_client.shutdown().await
    };
    let upstream = async {
        copy(&mut from_client, &mut to_upstream).await?;
        to_upstream.shutdown().await
    };
    let _: io::Result<_> = tokio::try_join!(downstream, upstream);
    Ending::client_left()
}
