//! The kernel's table of sockets, as `ss` shows it.

use std::io;
use std::net::SocketAddr;

use super::netlink::{self, Netlink, field, find};
use super::zoned;
use crate::{Network, Transport};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const SOCK_DESTROY: u16 = 21;
const INET_DIAG_INFO: u16 = 2;
const INET_DIAG_MARK: u16 = 15;
const INET_DIAG_CGROUP_ID: u16 = 21;
const REPLY_BYTES: usize = 72;
/// Where `tcp_info` has `tcpi_bytes_acked`, and then `tcpi_bytes_received`.
const BYTES_ACKED: usize = 120;
pub(super) const ESTABLISHED: u32 = 1 << 1;
pub(super) const LISTENING: u32 = 1 << 10;

#[derive(Clone, Debug)]
pub(super) struct TcpSocket {
    pub local: SocketAddr,
    pub peer: SocketAddr,
    pub uid: u32,
    pub mark: u32,
    pub cgroup: Option<u64>,
    /// Sent and acknowledged; received.
    pub bytes: [u64; 2],
    family: u8,
    id: [u8; 48],
}

pub(super) fn list(states: u32) -> io::Result<Vec<TcpSocket>> {
    SocketTable::open()?.list(states)
}

/// That of one network namespace.
pub struct SocketTable(Netlink);

impl SocketTable {
    pub fn open() -> io::Result<Self> {
        Self::of(&Network::default())
    }

    pub(super) fn of(network: &Network) -> io::Result<Self> {
        Netlink::open(network, libc::NETLINK_SOCK_DIAG).map(Self)
    }

    pub(super) fn listeners(&self) -> io::Result<Vec<SocketAddr>> {
        Ok(self.list(LISTENING)?.iter().map(|socket| socket.local).collect())
    }

    fn list(&self, states: u32) -> io::Result<Vec<TcpSocket>> {
        let dump = |family: i32| {
            self.0.ask(&request(
                SOCK_DIAG_BY_FAMILY,
                libc::NLM_F_DUMP,
                family as u8,
                states,
                &[0; 48],
            ))
        };
        let replies = [dump(libc::AF_INET)?, dump(libc::AF_INET6).unwrap_or_default()].concat();
        Ok(replies.iter().filter_map(|reply| TcpSocket::parse(reply)).collect())
    }

    /// The inode of the socket at `own` that talks to `peer`, or that listens there if `peer` has port 0.
    pub fn inode(&self, transport: Transport, own: SocketAddr, peer: SocketAddr) -> Option<u32> {
        const INODE_AT: usize = 68;
        const NO_COOKIE: [u8; 8] = [0xff; 8];
        // For UDP, the kernel takes the ends as an arriving packet has them.
        let (protocol, ends) = match transport {
            Transport::Tcp => (libc::IPPROTO_TCP, [own, peer]),
            Transport::Udp => (libc::IPPROTO_UDP, [peer, own]),
        };
        let mut id = [0; 48];
        for (index, end) in ends.into_iter().enumerate() {
            let ip = netlink::octets(end.ip());
            id[index * 2..][..2].copy_from_slice(&end.port().to_be_bytes());
            id[4 + index * 16..][..ip.len()].copy_from_slice(&ip);
            if let SocketAddr::V6(end) = end
                && end.scope_id() != 0
            {
                id[36..40].copy_from_slice(&end.scope_id().to_ne_bytes());
            }
        }
        id[40..].copy_from_slice(&NO_COOKIE);
        let head = [netlink::family(own.ip()) as u8, protocol as u8, 0, 0];
        let request = netlink::message(SOCK_DIAG_BY_FAMILY, 0, &[&head, &[0xff; 4], &id]);
        let mut buffer = [0; 1024];
        let reply = self.0.ask_once(&request, &mut buffer)?;
        field(reply, INODE_AT).map(u32::from_ne_bytes).filter(|inode| *inode != 0)
    }
}

fn request(kind: u16, flags: i32, family: u8, states: u32, id: &[u8; 48]) -> Vec<u8> {
    let with_info = 1 << (INET_DIAG_INFO - 1);
    netlink::message(
        kind,
        flags,
        &[&[family, libc::IPPROTO_TCP as u8, with_info, 0], &states.to_ne_bytes(), id],
    )
}

impl TcpSocket {
    fn parse(reply: &[u8]) -> Option<Self> {
        let family = *reply.first()?;
        let id = field::<48>(reply, 4)?;
        let attributes = reply.get(REPLY_BYTES..)?;
        let address = |port_at, ip_at| {
            let ip = netlink::ip_at(&id, ip_at, i32::from(family) == libc::AF_INET)?;
            Some(zoned(
                SocketAddr::new(ip, u16::from_be_bytes(field(&id, port_at)?)),
                u32::from_ne_bytes(field(&id, 36)?),
            ))
        };
        let number =
            |kind, offset| field(find(attributes, &[kind])?, offset).map(u64::from_ne_bytes);
        Some(Self {
            local: address(0, 4)?,
            peer: address(2, 20)?,
            uid: u32::from_ne_bytes(field(reply, 64)?),
            mark: find(attributes, &[INET_DIAG_MARK])
                .and_then(|mark| field(mark, 0))
                .map_or(0, u32::from_ne_bytes),
            cgroup: number(INET_DIAG_CGROUP_ID, 0),
            bytes: [BYTES_ACKED, BYTES_ACKED + 8]
                .map(|offset| number(INET_DIAG_INFO, offset).unwrap_or(0)),
            family,
            id,
        })
    }

    /// Aborts it, which resets its peer. The id holds the socket's cookie, so no successor is hit.
    pub fn destroy(&self) -> io::Result<()> {
        let netlink = Netlink::open(&Network::default(), libc::NETLINK_SOCK_DIAG)?;
        match netlink.ask(&request(SOCK_DESTROY, netlink::ACK, self.family, u32::MAX, &self.id)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}
