//! A client's socket, together with the faults that shape its bytes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brownout_base::lock;
use brownout_profiles::{Fault, Protocol};
use brownout_rules::{Flow, Hit, Offer, delay};
use tokio::net::TcpStream;
use tokio::time::Instant;

pub struct Link {
    socket: TcpStream,
    flow: Arc<Flow>,
    /// The hits that shape this connection, as of a version of the rules.
    shapers: Mutex<(u64, Vec<Hit>)>,
    /// The last write had to wait, for a fault or for the client to read.
    pub(super) backed_up: AtomicBool,
    /// A fault keeps the connection from being read or written.
    pub(super) held: AtomicBool,
}

impl Link {
    pub(super) fn new(socket: TcpStream, flow: Flow) -> Self {
        Self {
            socket,
            flow: Arc::new(flow),
            shapers: Mutex::default(),
            backed_up: AtomicBool::default(),
            held: AtomicBool::default(),
        }
    }

    pub fn flow(&self) -> &Arc<Flow> {
        &self.flow
    }

    pub(crate) fn socket(&self) -> &TcpStream {
        &self.socket
    }

    /// Call it only when there are bytes to shape, so that an idle connection does not count as hit.
    pub(crate) fn shapers(&self) -> Vec<Hit> {
        let target = self.flow.target();
        let (version, hits) = &mut *lock(&self.shapers);
        let current = target.rules_version();
        if std::mem::replace(version, current) != current {
            hits.extend(self.flow.decide(|Offer { fault, .. }| match fault {
                Fault::Bandwidth(_) | Fault::Slice(_) => true,
                Fault::Latency(_) => target.protocol() == Protocol::Tcp,
                _ => false,
            }));
        }
        hits.retain(|hit| !hit.is_over());
        hits.clone()
    }

    pub(crate) fn is_backed_up(&self) -> bool {
        self.backed_up.load(Ordering::Relaxed)
    }

    /// Whether bytes that are sent now may reach the client late, or never.
    pub(crate) fn is_impaired(&self) -> bool {
        self.is_backed_up()
            || self.held.load(Ordering::Relaxed)
            || !self.shapers().is_empty()
            || self.flow.is_facing(|fault| matches!(fault, Fault::Refuse(_) | Fault::Blackhole(_)))
    }

    /// Sends the FIN, as late as `slowClose` says.
    pub(crate) async fn close_write(&self) {
        let hits = self.flow.decide(|offer| matches!(offer.fault, Fault::SlowClose(_)));
        let lateness = |hit: &Hit| {
            if let Fault::SlowClose(late) = hit.fault() { late.delay.0 } else { Duration::ZERO }
        };
        delay(&hits, Instant::now(), lateness).await;
        brownout_net::close_write(&self.socket);
    }

    pub(super) async fn discard_input(&self) {
        while self.socket.readable().await.is_ok() {
            match self.socket.try_read(&mut [0; 4096]) {
                Ok(1..) => tokio::task::coop::consume_budget().await,
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
                _ => return,
            }
        }
    }
}
