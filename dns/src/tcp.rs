//! DNS over TCP: one upstream connection per client, with queries pipelined.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use brownout_base::lock;
use brownout_journal::{Kind, Reply};
use brownout_rules::Flow;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, WriteHalf, split};
use tokio::net::TcpStream;
use tokio::sync::oneshot;

use crate::exchange::{Exchange, Plan};
use crate::{AnswerListener, UPSTREAM_TIMEOUT, message};

/// Past this, the client is not read until a query finishes.
const MAX_PIPELINED: usize = 256;

/// How the client's connection should end.
pub enum StreamEnd {
    Close(Reply),
    Reset(Reply),
}

struct Session<C> {
    connection: Arc<Flow>,
    client: tokio::sync::Mutex<WriteHalf<C>>,
    upstream: tokio::sync::Mutex<WriteHalf<TcpStream>>,
    /// Who waits for a reply, by query id.
    waiting: Mutex<HashMap<u16, oneshot::Sender<Vec<u8>>>>,
    answers: AnswerListener,
}

pub async fn serve_stream(
    connection: Arc<Flow>,
    client: impl AsyncRead + AsyncWrite + Send,
    upstream: TcpStream,
    answers: AnswerListener,
) -> StreamEnd {
    connection.opened(Reply::OK);
    let (from_client, client) = split(client);
    let (from_upstream, upstream) = split(upstream);
    let session = Session {
        connection,
        client: client.into(),
        upstream: upstream.into(),
        waiting: Mutex::default(),
        answers,
    };
    let mut queries = std::pin::pin!(messages(from_client));
    let mut replies = std::pin::pin!(messages(from_upstream));
    let mut work: FuturesUnordered<BoxFuture<'_, Result<(), StreamEnd>>> = FuturesUnordered::new();
    let mut client_open = true;
    let mut upstream_open = true;
    let mut told_upstream = false;
    while upstream_open || !work.is_empty() {
        if !client_open && work.is_empty() && !std::mem::replace(&mut told_upstream, true) {
            let _ = session.upstream.lock().await.shutdown().await;
        }
        tokio::select! {
            biased;
            Some(done) = work.next() => if let Err(end) = done { return end },
            reply = replies.next(), if upstream_open && work.len() <= MAX_PIPELINED => match reply {
                Some(Ok(reply)) => work.extend(session.route(reply).map(FutureExt::boxed)),
                Some(Err(error)) => return StreamEnd::Reset(Reply::failed(format!("upstream: {error}"))),
                None => {
                    upstream_open = false;
                    lock(&session.waiting).clear();
                }
            },
            query = queries.next(), if client_open && upstream_open && work.len() < MAX_PIPELINED => match query {
                Some(Ok(query)) if message::is_query(&query) => work.push(session.exchange(query).boxed()),
                Some(Ok(_)) => return StreamEnd::Close(Reply::OK.with_detail("closed after a malformed message")),
                Some(Err(_)) => return client_gone(),
                None => client_open = false,
            },
        }
    }
    StreamEnd::Close(Reply::OK)
}

fn client_gone() -> StreamEnd {
    StreamEnd::Close(Reply::closed_by_client())
}

/// Each message has a two-byte length before it.
pub(crate) fn messages(
    reader: impl AsyncRead + Unpin,
) -> impl futures_util::Stream<Item = io::Result<Vec<u8>>> {
    stream::try_unfold(reader, |mut reader| async {
        let mut message = match reader.read_u16().await {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            length => vec![0; usize::from(length?)],
        };
        reader.read_exact(&mut message).await?;
        Ok(Some((message, reader)))
    })
}

pub(crate) fn framed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u16).to_be_bytes(), message].concat()
}

impl<C: AsyncWrite + Send> Session<C> {
    /// Hands a reply to its query. The further messages of a zone transfer have none, and need sending.
    fn route(&self, reply: Vec<u8>) -> Option<impl Future<Output = Result<(), StreamEnd>> + Send> {
        let unclaimed = match message::id(&reply).and_then(|id| lock(&self.waiting).remove(&id)) {
            Some(waiter) => waiter.send(reply).err(),
            None => Some(reply),
        };
        unclaimed.map(|reply| async move { self.send(&framed(&reply)).await })
    }

    async fn send(&self, bytes: &[u8]) -> Result<(), StreamEnd> {
        self.client.lock().await.write_all(bytes).await.map_err(|_| client_gone())
    }

    async fn exchange(&self, query: Vec<u8>) -> Result<(), StreamEnd> {
        let call = message::describe(
            self.connection.inner_call(Kind::Query),
            message::question(&query).as_ref(),
            "tcp",
        );
        let exchange = Exchange::begin(self.connection.open_inner(call, None), &query, false);
        let (reply, outcome) = match exchange.plan(&query).await {
            Plan::Answer(reply, outcome) => (reply, outcome),
            Plan::Drop => return Ok(()),
            Plan::Reset(outcome) => {
                exchange.conclude(outcome.clone()).await;
                return Err(StreamEnd::Reset(outcome));
            }
            Plan::Forward => match self.ask_upstream(&query).await {
                Some(reply) => (reply.clone(), message::outcome(&reply)),
                None => {
                    exchange.flow.end(Reply::failed("the upstream did not answer"));
                    return Ok(());
                }
            },
        };
        let reply = framed(&reply);
        let Some((length, outcome)) = exchange.cut().filter(|(length, _)| *length < reply.len())
        else {
            exchange.conclude(outcome).await;
            return self.send(&reply).await;
        };
        exchange.conclude(outcome.clone()).await;
        self.send(&reply[..length]).await?;
        Err(StreamEnd::Close(outcome))
    }

    async fn ask_upstream(&self, query: &[u8]) -> Option<Vec<u8>> {
        let (waiter, reply) = oneshot::channel();
        lock(&self.waiting).insert(message::id(query)?, waiter);
        self.upstream.lock().await.write_all(&framed(query)).await.ok()?;
        tokio::time::timeout(UPSTREAM_TIMEOUT, reply)
            .await
            .ok()?
            .ok()
            .inspect(|it| self.answers.tell(it))
    }
}
