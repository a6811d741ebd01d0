//! DNS over UDP. All clients share one upstream socket, so each query travels under an id of its own.

use std::collections::HashMap;
use std::io;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use brownout_engine::{Event, Kind, Reply, TargetHandle, lock};
use brownout_net::{UdpClients, Upstream};
use brownout_profiles::Address;
use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RecordType};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::exchange::{Exchange, Plan};
use crate::faults::truncate;
use crate::{UPSTREAM_TIMEOUT, message};

/// Half of the id space, so that a free id is found quickly.
const MAX_IN_FLIGHT: usize = 1 << 15;
const MAX_PACKET: usize = 65_535;
const PROBE_EVERY: Duration = Duration::from_millis(100);

struct Forwarder<S: UdpClients> {
    target: TargetHandle,
    socket: Arc<S>,
    address: Arc<Address>,
    upstream: UdpSocket,
    pending: Mutex<HashMap<u16, Pending<S::Client>>>,
    refused: Notify,
}

struct Pending<C> {
    exchange: Exchange,
    client: C,
    client_id: u16,
    question: Option<Query>,
    since: Instant,
}

/// Serves queries until dropped. While the upstream refuses, so does `socket`.
pub async fn serve_datagrams(
    target: TargetHandle,
    socket: Arc<impl UdpClients>,
    address: Arc<Address>,
    upstream: Upstream,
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
    timeout(Duration::from_secs(1), receive(&socket, &mut [0; 512]))
        .await
        .unwrap_or(Ok(0))
        .map(drop)
}

/// A refusal arrives as an error on the socket, which a plain `recv` does not wake for.
async fn receive(socket: &UdpSocket, buffer: &mut [u8]) -> io::Result<usize> {
    tokio::select! {
        biased;
        received = socket.recv(buffer) => received,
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
        let mut buffer = vec![0; MAX_PACKET];
        let mut delayed = JoinSet::new();
        loop {
            let (length, client) = self.socket.receive(&mut buffer).await;
            let packet = &mut buffer[..length];
            if !message::is_query(packet) {
                continue;
            }
            let question = message::question(packet);
            let call = message::describe(
                self.target.call(Kind::Query, self.address.clone(), client.into()),
                question.as_ref(),
                "udp",
            );
            let exchange = Exchange::begin(self.target.open(call), packet, true);
            let query = Pending {
                exchange,
                client,
                client_id: message::id(packet).unwrap_or(0),
                question,
                since: Instant::now(),
            };
            if query.exchange.is_plain() {
                self.forward(query, packet).await;
            } else if self.has_room(&mut delayed, &query) {
                delayed.spawn(self.clone().carry_out(query, packet.to_vec()));
            }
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
                self.forward(Pending { since: Instant::now(), ..query }, &mut packet).await
            }
            Plan::Answer(reply, outcome) => {
                query.exchange.conclude(outcome).await;
                self.socket.send(&reply, query.client).await;
            }
            Plan::Drop | Plan::Reset(_) => {}
        }
    }

    async fn forward(&self, query: Pending<S::Client>, packet: &mut [u8]) {
        {
            let mut pending = lock(&self.pending);
            if pending.len() >= MAX_IN_FLIGHT {
                return self.overflow(&query);
            }
            let id = std::iter::repeat_with(|| fastrand::u16(..))
                .find(|id| !pending.contains_key(id))
                .unwrap_or(0);
            message::set_id(packet, id);
            pending.insert(id, query);
        }
        if self
            .upstream
            .send(packet)
            .await
            .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
        {
            self.refused.notify_one();
        }
    }

    async fn take_replies(self: &Arc<Self>) {
        let mut buffer = vec![0; MAX_PACKET];
        let mut delayed = JoinSet::new();
        while let Ok(length) = receive(&self.upstream, &mut buffer).await {
            let packet = &mut buffer[..length];
            let Some(query) = self.claim(packet) else { continue };
            if query.exchange.is_plain() {
                self.deliver(query, packet).await;
            } else if self.has_room(&mut delayed, &query) {
                let forwarder = self.clone();
                let mut packet = packet.to_vec();
                delayed.spawn(async move { forwarder.deliver(query, &mut packet).await });
            }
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

    async fn deliver(&self, query: Pending<S::Client>, reply: &mut [u8]) {
        message::set_id(reply, query.client_id);
        let (shortened, outcome) = truncate::shorten(&query.exchange.flow, reply).unzip();
        query.exchange.conclude(outcome.unwrap_or_else(|| message::outcome(reply))).await;
        self.socket.send(shortened.as_deref().unwrap_or(reply), query.client).await;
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
