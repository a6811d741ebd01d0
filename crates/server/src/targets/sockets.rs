//! One endpoint's listening sockets, which the engine opens and closes.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use brownout_base::{Error, lock};
use brownout_net::{Datagrams, DialCounter, Listener, Mode, Network, Transport};
use brownout_profiles::Protocol;
use brownout_rules::{DialMode, DialSwitch};

/// A port that is free for TCP may be taken for UDP.
const PORT_TRIES: usize = 20;

pub(super) struct Sockets {
    pub tcp: Arc<Listener>,
    pub udp: Option<Arc<Datagrams>>,
    network: Network,
    counters: Mutex<Vec<DialCounter>>,
}

impl Sockets {
    pub fn bind(
        network: &Network,
        target: &str,
        address: SocketAddr,
        protocol: Protocol,
    ) -> Result<Arc<Self>, Error> {
        let bind = || {
            let tcp = Listener::bind(network, address)?;
            let udp = (protocol == Protocol::Dns)
                .then(|| Datagrams::bind(network, tcp.address()))
                .transpose()?;
            Ok(Arc::new(Self { tcp, udp, network: network.clone(), counters: Mutex::default() }))
        };
        let retries = if address.port() == 0 { PORT_TRIES } else { 0 };
        (0..retries).find_map(|_| bind().ok()).map_or_else(bind, Ok).map_err(|error| {
            Error::cannot_listen(&format!("the target `{target}`"), address, &error)
        })
    }
}

impl DialSwitch for Sockets {
    /// Counting starts after the port has closed and stops before it opens, so a dial that got through is never counted.
    fn set(&self, state: DialMode) -> io::Result<()> {
        let mode = match state {
            DialMode::Open => Mode::Open,
            DialMode::Refusing => Mode::Refusing,
            DialMode::Silent => Mode::Silent,
        };
        let mut counters = lock(&self.counters);
        let closed = std::mem::take(&mut *counters);
        self.tcp
            .set_fault(mode)
            .and(self.udp.as_ref().map_or(Ok(()), |udp| udp.set_fault(mode)))?;
        if mode != Mode::Open && self.counts_dials() {
            let transports =
                [Transport::Tcp].into_iter().chain(self.udp.as_ref().map(|_| Transport::Udp));
            let open = || {
                transports
                    .map(|transport| {
                        DialCounter::open(&self.network, self.tcp.address(), transport)
                    })
                    .collect()
            };
            *counters = if closed.is_empty() { open() } else { io::Result::Ok(closed) }?;
        }
        Ok(())
    }

    fn counts_dials(&self) -> bool {
        self.network.is_private() || DialCounter::is_available()
    }

    fn turned_away(&self) -> Vec<SocketAddr> {
        lock(&self.counters).iter_mut().flat_map(DialCounter::drain).collect()
    }
}
