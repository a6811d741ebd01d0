//! One endpoint's listening sockets, which the engine opens and closes.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use brownout_base::{Error, lock};
use brownout_net::{Datagrams, DialCounter, DialEstimate, Listener, Mode, Network, Transport};
use brownout_profiles::Protocol;
use brownout_rules::{DialMode, DialSwitch};

/// A port that is free for TCP may be taken for UDP.
const PORT_TRIES: usize = 20;

pub(super) struct Sockets {
    pub tcp: Arc<Listener>,
    pub udp: Option<Arc<Datagrams>>,
    network: Network,
    counters: Mutex<Vec<DialCounter>>,
    /// A pod's counters do not say which port was dialed, so only the API server gets them.
    may_estimate: bool,
    estimate: Mutex<Option<DialEstimate>>,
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
            Ok(Arc::new(Self {
                tcp,
                udp,
                network: network.clone(),
                counters: Mutex::default(),
                may_estimate: protocol == Protocol::Kubernetes,
                estimate: Mutex::default(),
            }))
        };
        let retries = if address.port() == 0 { PORT_TRIES } else { 0 };
        (0..retries).find_map(|_| bind().ok()).map_or_else(bind, Ok).map_err(|error| {
            Error::cannot_listen(&format!("the target `{target}`"), address, &error)
        })
    }

    fn sees_dials(&self) -> bool {
        self.network.is_private() || DialCounter::is_available()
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
        let estimates = mode != Mode::Open && self.may_estimate && !self.sees_dials();
        *lock(&self.estimate) = estimates.then(DialEstimate::begin).flatten();
        if mode != Mode::Open && self.sees_dials() {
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
        self.sees_dials() || (self.may_estimate && DialEstimate::is_available())
    }

    fn turned_away(&self) -> Vec<SocketAddr> {
        let estimated = lock(&self.estimate).as_mut().map_or(0, DialEstimate::drain);
        let unknown = (0..estimated).map(|_| SocketAddr::new(Ipv4Addr::LOCALHOST.into(), 0));
        lock(&self.counters).iter_mut().flat_map(DialCounter::drain).chain(unknown).collect()
    }
}
