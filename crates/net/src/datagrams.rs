//! A UDP socket that can answer "port unreachable", or nothing, and keep its port meanwhile.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use socket2::{Domain, SockRef, Type};
use tokio::net::UdpSocket;

use crate::mode::Demands;
use crate::{Inbox, Mode, Network, lock, send_all};

const RECEIVE_BUFFER: usize = 4 << 20;

/// The side of a UDP endpoint that faces its clients.
pub trait UdpClients: Send + Sync + 'static {
    type Client: Into<SocketAddr> + Copy + Send + Sync;

    /// Waits for datagrams, and puts them in place of those in `inbox`.
    fn receive(&self, inbox: &mut Inbox<Self::Client>) -> impl Future<Output = ()> + Send;

    /// A reply that cannot be sent is lost, as UDP allows.
    fn send(&self, replies: &[(&[u8], Self::Client)]) -> impl Future<Output = ()> + Send;

    /// Refuses as long as the upstream does, unless a fault says otherwise.
    fn set_upstream_down(&self, down: bool) -> io::Result<()>;
}

pub struct Datagrams {
    socket: UdpSocket,
    address: SocketAddr,
    demands: Mutex<Demands>,
}

impl Datagrams {
    /// `address` must name its port: Linux takes back one that it chose when a refusal ends.
    pub fn bind(network: &Network, address: SocketAddr) -> io::Result<Arc<Self>> {
        let socket = network.socket(Domain::for_address(address), Type::DGRAM, None)?;
        socket.bind(&address.into())?;
        // The system's cap applies, and a smaller buffer only costs bursts.
        let _ = socket.set_recv_buffer_size(RECEIVE_BUFFER);
        Ok(Arc::new(Self {
            socket: UdpSocket::from_std(socket.into())?,
            address,
            demands: Mutex::default(),
        }))
    }

    /// In force on return.
    pub fn set_fault(&self, mode: Mode) -> io::Result<()> {
        self.update(|demands| demands.fault = mode)
    }

    fn update(&self, change: impl FnOnce(&mut Demands)) -> io::Result<()> {
        let mut demands = lock(&self.demands);
        let was_refusing = demands.mode() == Mode::Refusing;
        change(&mut demands);
        // A socket that is connected to itself is, to everyone else, a closed port.
        match (was_refusing, demands.mode() == Mode::Refusing) {
            (false, true) => SockRef::from(&self.socket).connect(&self.address.into()),
            (true, false) => match rustix::net::connect_unspec(&self.socket) {
                // BSD disconnects, and then complains about the address.
                Err(rustix::io::Errno::AFNOSUPPORT) | Ok(()) => Ok(()),
                Err(error) => Err(error.into()),
            },
            _ => Ok(()),
        }
    }

    fn is_silent(&self) -> bool {
        lock(&self.demands).mode() == Mode::Silent
    }
}

impl UdpClients for Datagrams {
    type Client = SocketAddr;

    fn set_upstream_down(&self, down: bool) -> io::Result<()> {
        self.update(|demands| demands.upstream_down = down)
    }

    async fn receive(&self, inbox: &mut Inbox<SocketAddr>) {
        // Errors here are echoes of earlier replies that found nobody.
        while inbox.receive(&self.socket).await.is_err() || self.is_silent() {}
    }

    async fn send(&self, replies: &[(&[u8], SocketAddr)]) {
        if !self.is_silent() {
            let packets: Vec<_> = replies.iter().map(|(reply, to)| (*reply, Some(*to))).collect();
            let _ = send_all(&self.socket, &packets).await;
        }
    }
}
