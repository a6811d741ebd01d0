//! A connection after `101 Switching Protocols`: exec, attach, port-forward, and WebSocket watches.

use std::io;
use std::sync::Arc;

use brownout_journal::{Kind, Reply};
use brownout_rules::Hit;
use futures_util::{StreamExt, TryStreamExt};
use http_body::Frame;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWriteExt, copy, split};
use tokio_util::io::{InspectReader, ReaderStream};

use super::guard::Guard;
use super::kubernetes_replies;
use crate::connection::Ending;
use crate::framing::WEBSOCKET_CLOSE;
use crate::http::body::Filter;
use crate::http::exchange::Exchange;

const READ_BYTES: usize = 32 << 10;

pub(super) async fn run(
    exchange: Arc<Exchange>,
    client: OnUpgrade,
    upstream: OnUpgrade,
    outcome: Reply,
    refusal: Option<Hit>,
) -> Ending {
    let (client, upstream) = match tokio::join!(client, upstream) {
        (Ok(client), Ok(upstream)) => (client, upstream),
        (Err(_), _) => return Ending::client_left(),
        (_, Err(error)) => return Ending::upstream_failed(error),
    };
    let (from_client, mut to_client) = split(TokioIo::new(client));
    let (from_upstream, mut to_upstream) = split(TokioIo::new(upstream));
    let is_watch = exchange.flow.call().kind == Kind::Watch;
    // A watcher sends only control frames. The server answers its goodbye with one of its own.
    let mut from_client = InspectReader::new(from_client, |read: &[u8]| {
        if is_watch && matches!(read.first(), None | Some(&WEBSOCKET_CLOSE)) {
            exchange.end(Reply::closed_by_client());
        }
    });
    // Many servers close TLS without a goodbye.
    let is_end = |read: &io::Result<_>| {
        read.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof)
    };
    let reads = ReaderStream::with_capacity(from_upstream, READ_BYTES)
        .take_while(move |read| std::future::ready(!is_end(read)));
    let mut frames = reads.map_ok(Frame::data).err_into().boxed();
    if is_watch {
        frames = kubernetes_replies::follow_websocket_watch(&exchange, frames, refusal);
    }
    let mut guard = Guard::new(exchange.clone(), frames, outcome, None, true);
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
