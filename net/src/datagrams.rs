//! A UDP socket that can answer "port unreachable", or nothing, and keep its port meanwhile.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use socket2::SockRef;
use tokio::net::UdpSocket;

use crate::{Demands, Mode, lock};

const RECEIVE_BUFFER: usize = 4 << 20;

pub struct Datagrams {
    socket: UdpSocket,
    address: SocketAddr,
    demands: Mutex<Demands>,
}

impl Datagrams {
    /// `address` must name its port: Linux takes back one that it chose when a refusal ends.
    pub fn bind(address: SocketAddr) -> io::Result<Arc<Self>> {
        let socket = std::net::UdpSocket::bind(address)?;
        socket.set_nonblocking(true)?;
        // The system's cap applies, and a smaller buffer only costs bursts.
        let _ = SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER);
        Ok(Arc::new(Self {
            socket: UdpSocket::from_std(socket)?,
            address,
            demands: Mutex::default(),
        }))
    }

    /// In force on return.
    pub fn set_fault(&self, mode: Mode) -> io::Result<()> {
        self.update(|demands| demands.fault = mode)
    }

    /// Refuses as long as the upstream does, unless a fault says otherwise.
    pub fn set_upstream_down(&self, down: bool) -> io::Result<()> {
        self.update(|demands| demands.upstream_down = down)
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

    pub async fn receive(&self, buffer: &mut [u8]) -> (usize, SocketAddr) {
        loop {
            // Errors here are echoes of earlier replies that found nobody.
            if let Ok(received) = self.socket.recv_from(buffer).await
                && !self.is_silent()
            {
                return received;
            }
        }
    }

    /// A reply that cannot be sent is lost, as UDP allows.
    pub async fn send(&self, packet: &[u8], client: SocketAddr) {
        if !self.is_silent() {
            let _ = self.socket.send_to(packet, client).await;
        }
    }
}
