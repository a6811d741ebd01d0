//! Where diverted flows arrive, and what their clients had dialed.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;
use std::sync::Arc;

use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, sendmsg, setsockopt,
    sockopt,
};
use socket2::{Domain, Type};
use tokio::io::Interest;
use tokio::net::{TcpStream, UdpSocket};

use super::conntrack::Conntrack;
use crate::linux::{anywhere, original_destination, zoned};
use crate::{Listener, Network};

/// A port that is free for TCP may be taken for UDP.
const PORT_TRIES: usize = 20;

pub struct Inlet {
    pub tcp: Arc<Listener>,
    pub udp: Option<Arc<UdpInlet>>,
}

impl Inlet {
    pub fn bind(with_udp: bool) -> io::Result<Self> {
        let bind = || {
            let tcp = Listener::bind(&Network::default(), anywhere())?;
            let udp = with_udp.then(|| UdpInlet::bind(tcp.address())).transpose()?;
            Ok(Self { tcp, udp: udp.map(Arc::new) })
        };
        (0..PORT_TRIES).find_map(|_| bind().ok()).map_or_else(bind, Ok)
    }

    /// What the client dialed, unless it dialed the inlet itself.
    pub fn destination(stream: &TcpStream) -> Option<SocketAddr> {
        let local = stream.local_addr().ok()?;
        let dialed = original_destination(stream).ok()?;
        (dialed.port() != local.port())
            .then(|| zoned(dialed, scope_id(local).max(scope_id(dialed))))
    }
}

fn scope_id(address: SocketAddr) -> u32 {
    match address {
        SocketAddr::V6(address) => address.scope_id(),
        SocketAddr::V4(_) => 0,
    }
}

/// Both ends of a datagram as it arrived. The reply must have the same, for the kernel to undo the NAT.
#[derive(Clone, Copy, Debug)]
pub struct Sender {
    peer: SocketAddr,
    local: IpAddr,
    /// NAT gives a socket another port while it has an entry in another zone.
    own_port: u16,
}

impl From<Sender> for SocketAddr {
    fn from(sender: Sender) -> Self {
        let mut client = sender.peer;
        client.set_port(sender.own_port);
        client
    }
}

pub struct UdpInlet {
    socket: UdpSocket,
    port: u16,
    conntrack: Conntrack,
}

impl UdpInlet {
    fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = Network::default().socket(Domain::for_address(address), Type::DGRAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
            setsockopt(&socket, sockopt::Ipv6RecvPacketInfo, &true)?;
        } else {
            setsockopt(&socket, sockopt::Ipv4PacketInfo, &true)?;
        }
        socket.set_recv_buffer_size(4 << 20)?;
        socket.bind(&address.into())?;
        Ok(Self {
            socket: UdpSocket::from_std(socket.into())?,
            port: address.port(),
            conntrack: Conntrack::open()?,
        })
    }

    /// The next diverted datagram's length, its sender, and where it was going. There should be one reader.
    pub async fn receive(&self, buffer: &mut [u8]) -> (usize, Sender, SocketAddr) {
        loop {
            let Ok(Some((length, sender, interface))) =
                self.socket.async_io(Interest::READABLE, || self.try_receive(buffer)).await
            else {
                continue;
            };
            let local = SocketAddr::new(sender.local.to_canonical(), self.port);
            if let Some((own_port, dialed)) = self
                .conntrack
                .origin(local, zoned(sender.peer, 0))
                .filter(|(_, dialed)| dialed.port() != self.port)
            {
                return (length, Sender { own_port, ..sender }, zoned(dialed, interface));
            }
        }
    }

    fn try_receive(&self, buffer: &mut [u8]) -> io::Result<Option<(usize, Sender, u32)>> {
        let mut slices = [IoSliceMut::new(buffer)];
        let mut control = nix::cmsg_space!(libc::in6_pktinfo);
        let message = recvmsg::<SockaddrStorage>(
            self.socket.as_raw_fd(),
            &mut slices,
            Some(&mut control),
            MsgFlags::empty(),
        )?;
        let arrival = message.cmsgs()?.find_map(|control| match control {
            ControlMessageOwned::Ipv6PacketInfo(info) => {
                Some((IpAddr::from(info.ipi6_addr.s6_addr), info.ipi6_ifindex))
            }
            ControlMessageOwned::Ipv4PacketInfo(info) => {
                Some((IpAddr::from(info.ipi_addr.s_addr.to_ne_bytes()), 0))
            }
            _ => None,
        });
        let peer = message.address.and_then(|peer| {
            peer.as_sockaddr_in6()
                .map(|peer| SocketAddr::from(*peer))
                .or(peer.as_sockaddr_in().map(|peer| SocketAddr::from(*peer)))
        });
        Ok(peer.zip(arrival).map(|(peer, (local, interface))| {
            (message.bytes, Sender { peer, local, own_port: peer.port() }, interface)
        }))
    }

    /// A reply that cannot be sent is lost, as UDP allows.
    pub async fn send(&self, packet: &[u8], Sender { peer, local, .. }: Sender) {
        let send = |from: ControlMessage<'_>| {
            Ok(sendmsg(
                self.socket.as_raw_fd(),
                &[IoSlice::new(packet)],
                &[from],
                MsgFlags::empty(),
                Some(&SockaddrStorage::from(peer)),
            )?)
        };
        let attempt = || match local {
            IpAddr::V6(ip) => send(ControlMessage::Ipv6PacketInfo(&libc::in6_pktinfo {
                ipi6_addr: libc::in6_addr { s6_addr: ip.octets() },
                ipi6_ifindex: scope_id(peer),
            })),
            IpAddr::V4(ip) => {
                let from = libc::in_addr { s_addr: u32::from_ne_bytes(ip.octets()) };
                send(ControlMessage::Ipv4PacketInfo(&libc::in_pktinfo {
                    ipi_ifindex: 0,
                    ipi_spec_dst: from,
                    ipi_addr: from,
                }))
            }
        };
        let _ = self.socket.async_io(Interest::WRITABLE, attempt).await;
    }
}
