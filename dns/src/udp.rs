//! DNS over UDP. All clients share one upstream socket, so each query travels under an id of its own.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brownout_base::lock;
use brownout_journal::{Event, Kind, Reply};
use brownout_net::{Inbox, UdpClients, Upstream, send_all};
use brownout_profiles::Address;
use brownout_rules::TargetHandle;
use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RecordType};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::exchange::{Exchange, Plan};
use crate::faults::truncate;
use crate::{AnswerListener, UPSTREAM_TIMEOUT, message};

/// Half of the id space, so that a free id is found quickly.
const MAX_IN_FLIGHT: usize = 1 << 15;
const PROBE_EVERY: Duration = Duration::from_millis(100);

struct Forwarder<S: UdpClients> {
    target: TargetHandle,
    socket: Arc<S>,
    address: Arc<Address>,
    upstream: UdpSocket,
    pending: Mutex<HashMap<u16, Pending<S::Client>>>,
    refused: Notify,
    answers: AnswerListener,
}

struct Pending<C> {
    exchange: Exchange,
    client: C,
    client_id: u16,
    question: Option<Query>,
    since: Instant,
}

impl<C> Pending<C> {
    /// Records the outcome, and gives what the client is to be sent.
    async fn conclude<'a>(&self, reply: &'a mut [u8]) -> Cow<'a, [u8]> {
        message::set_id(reply, self.client_id);
        let (shortened, outcome) = truncate::shorten(&self.exchange.flow, reply).unzip();
        self.exchange.conclude(outcome.unwrap_or_else(|| message::outcome(reply))).await;
        shortened.map_or(Cow::Borrowed(reply), Cow::Owned)
    }
}

/// Serves queries until dropped. While the upstream refuses, so does `socket`.
pub async fn serve_datagrams(
    target: TargetHandle,
    socket: Arc<impl UdpClients>,
    address: Arc<Address>,
    upstream: Upstream,
    answers: AnswerListener,
) {
    let set_reachable = |reachable: bool| {
        target.record(Event::Upstream {
            target: target.name().clone(),
            upstream: address.clone(),
            reachable,
        });
        if let Err(error) = socket.set_upstream_down(!reachable) {
            target.gap(format!(
                "the UDP socket for {address} could not follow its upstream: {error}"
            ));
        }
    };
    loop {
        if let Ok(upstream) = upstream.connect_udp().await {
            let target = target.clone();
            let socket = socket.clone();
            let address = address.clone();
            Arc::new(Forwarder {
                target,
                socket,
                address,
                upstream,
                pending: Mutex::default(),
                refused: Notify::new(),
                answers: answers.clone(),
            })
            .run()
            .await;
        }
        tracing::warn!("{}: {address} refuses UDP, so Brownout does too", target.name());
        set_reachable(false);
        while probe(&upstream).await.is_err() {
            sleep(PROBE_EVERY).await;
        }
        set_reachable(true);
    }
}

/// Silence is no refusal, so only an error counts against the server.
async fn probe(upstream: &Upstream) -> io::Result<()> {
    let mut query = Message::query();
    query.add_query(Query::query(Name::root(), RecordType::NS));
    let socket = upstream.connect_udp().await?;
    socket.send(&query.to_vec().map_err(io::Error::other)?).await?;
    timeout(Duration::from_secs(1), unless_refused(&socket, socket.recv(&mut [0; 512])))
        .await
        .unwrap_or(Ok(0))
        .map(drop)
}

/// A refusal arrives as an error on the socket, which a plain `recv` does not wake for.
pub(crate) async fn unless_refused<T>(
    socket: &UdpSocket,
    receiving: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    tokio::select! {
        biased;
        received = receiving => received,
        _ = socket.ready(Interest::ERROR) => Err(socket.take_error()?.unwrap_or_else(|| io::ErrorKind::ConnectionRefused.into())),
    }
}

impl<S: UdpClients> Forwarder<S> {
    /// Returns when the upstream refuses.
    async fn run(self: Arc<Self>) {
        tokio::select! {
            () = self.take_queries() => {}
            () = self.take_replies() => {}
            () = self.expire() => {}
            () = self.refused.notified() => {}
        }
        for (_, pending) in lock(&self.pending).drain() {
            pending.exchange.flow.end(Reply::failed("the upstream refused"));
        }
    }

    async fn take_queries(self: &Arc<Self>) {
        let mut inbox = Inbox::default();
        let mut delayed = JoinSet::new();
        loop {
            self.socket.receive(&mut inbox).await;
            let mut plain = Vec::new();
            for (packet, client) in inbox.drain().filter(|(packet, _)| message::is_query(packet)) {
                let query = self.begin(packet, client);
                if query.exchange.is_plain() {
                    plain.extend(self.enrol(query, packet).then_some((&*packet, None)));
                } else if self.has_room(&mut delayed, &query) {
                    delayed.spawn(self.clone().carry_out(query, packet.to_vec()));
                }
            }
            self.forward(&plain).await;
        }
    }

    fn begin(&self, packet: &[u8], client: S::Client) -> Pending<S::Client> {
        let question = message::question(packet);
        let call = self.target.call(Kind::Query, self.address.clone(), client.into());
        let flow = self.target.open(message::describe(call, question.as_ref(), "udp"));
        Pending {
            exchange: Exchange::begin(flow, packet, true),
            client,
            client_id: message::id(packet).unwrap_or(0),
            question,
            since: Instant::now(),
        }
    }

    fn has_room(&self, tasks: &mut JoinSet<()>, query: &Pending<S::Client>) -> bool {
        while tasks.try_join_next().is_some() {}
        let room = tasks.len() < MAX_IN_FLIGHT;
        if !room {
            self.overflow(query);
        }
        room
    }

    fn overflow(&self, query: &Pending<S::Client>) {
        query.exchange.flow.end(Reply::failed("dropped by Brownout"));
        self.target.gap(format!(
            "more than {MAX_IN_FLIGHT} DNS queries were in flight, and Brownout dropped some"
        ));
    }

    async fn carry_out(self: Arc<Self>, query: Pending<S::Client>, mut packet: Vec<u8>) {
        match query.exchange.plan(&packet).await {
            Plan::Forward => {
                if self.enrol(Pending { since: Instant::now(), ..query }, &mut packet) {
                    self.forward(&[(&packet, None)]).await;
                }
            }
            Plan::Answer(reply, outcome) => {
                query.exchange.conclude(outcome).await;
                self.socket.send(&[(&reply, query.client)]).await;
            }
            Plan::Drop | Plan::Reset(_) => {}
        }
    }

    /// Gives the query an id of its own, to know its reply by. Returns whether there was room.
    fn enrol(&self, query: Pending<S::Client>, packet: &mut [u8]) -> bool {
        let mut pending = lock(&self.pending);
        if pending.len() >= MAX_IN_FLIGHT {
            self.overflow(&query);
            return false;
        }
        let id = std::iter::repeat_with(|| fastrand::u16(..))
            .find(|id| !pending.contains_key(id))
            .unwrap_or(0);
        message::set_id(packet, id);
        pending.insert(id, query);
        true
    }

    async fn forward(&self, queries: &[(&[u8], Option<SocketAddr>)]) {
        let sent = send_all(&self.upstream, queries).await;
        if sent.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
            self.refused.notify_one();
        }
    }

    async fn take_replies(self: &Arc<Self>) {
        let mut inbox = Inbox::default();
        let mut delayed = JoinSet::new();
        while unless_refused(&self.upstream, inbox.receive(&self.upstream)).await.is_ok() {
            let mut plain = Vec::new();
            for (packet, _) in inbox.drain() {
                let Some(query) = self.claim(packet) else { continue };
                self.answers.tell(packet);
                if query.exchange.is_plain() {
                    plain.push((query.conclude(packet).await, query.client));
                } else if self.has_room(&mut delayed, &query) {
                    delayed.spawn(self.clone().deliver_late(query, packet.to_vec()));
                }
            }
            let replies: Vec<_> = plain.iter().map(|(reply, client)| (&**reply, *client)).collect();
            self.socket.send(&replies).await;
        }
    }

    /// A late reply may find its id in use again, so the question must agree too.
    fn claim(&self, reply: &[u8]) -> Option<Pending<S::Client>> {
        let id = message::id(reply)?;
        let question = message::question(reply);
        let mut pending = lock(&self.pending);
        let asked = &pending.get(&id)?.question;
        (question.is_none() || asked.is_none() || *asked == question)
            .then(|| pending.remove(&id))?
    }

    async fn deliver_late(self: Arc<Self>, query: Pending<S::Client>, mut reply: Vec<u8>) {
        let reply = query.conclude(&mut reply).await;
        self.socket.send(&[(&reply, query.client)]).await;
    }

    async fn expire(&self) {
        loop {
            sleep(Duration::from_secs(1)).await;
            for (_, late) in
                lock(&self.pending).extract_if(|_, query| query.since.elapsed() > UPSTREAM_TIMEOUT)
            {
                late.exchange.flow.end(Reply::failed("the upstream did not answer"));
            }
        }
    }
}
