//! Asks connection tracking where a flow was going.

use std::io;
use std::net::SocketAddr;

use crate::linux::netlink::{self, Netlink, attribute, field, find, nested, octets};
use crate::{Network, Transport};

const GET: (i32, i32) = (libc::NFNL_SUBSYS_CTNETLINK, 1);
const ORIGINAL: u16 = 1;
const REPLY: u16 = 2;
const ADDRESSES: u16 = 1;
const PORTS: u16 = 2;

pub(super) struct Conntrack(Netlink);

impl Conntrack {
    pub fn open() -> io::Result<Self> {
        Netlink::open(&Network::default(), libc::NETLINK_NETFILTER).map(Self)
    }

    /// The client's own port and what it dialed, for a datagram that came from `peer` to `local`.
    pub fn origin(&self, local: SocketAddr, peer: SocketAddr) -> Option<(u16, SocketAddr)> {
        let entry = self.get(REPLY, Transport::Udp, local, peer)?;
        let (_, destination) = address_kinds(local);
        let ip =
            netlink::ip_at(find(&entry, &[ORIGINAL, ADDRESSES, destination])?, 0, local.is_ipv4())?;
        let port = |end| field(find(&entry, &[ORIGINAL, PORTS, end])?, 0).map(u16::from_be_bytes);
        Some((port(2)?, SocketAddr::new(ip, port(3)?)))
    }

    /// The port that really answers a connection.
    pub fn answering_port(&self, client: SocketAddr, server: SocketAddr) -> Option<u16> {
        let entry = self.get(ORIGINAL, Transport::Tcp, client, server)?;
        field(find(&entry, &[REPLY, PORTS, 2])?, 0).map(u16::from_be_bytes)
    }

    fn get(
        &self,
        way: u16,
        transport: Transport,
        from: SocketAddr,
        to: SocketAddr,
    ) -> Option<Vec<u8>> {
        let (source, destination) = address_kinds(from);
        let protocol =
            if transport == Transport::Tcp { libc::IPPROTO_TCP } else { libc::IPPROTO_UDP };
        let addresses = nested(
            ADDRESSES,
            &[&attribute(source, &octets(from.ip())), &attribute(destination, &octets(to.ip()))],
        );
        let ports = nested(
            PORTS,
            &[
                &attribute(1, &[protocol as u8]),
                &attribute(2, &from.port().to_be_bytes()),
                &attribute(3, &to.port().to_be_bytes()),
            ],
        );
        let request = netlink::netfilter(
            GET,
            netlink::ACK,
            (netlink::family(from.ip()), 0),
            &[&nested(way, &[&addresses, &ports])],
        );
        Some(self.0.ask(&request).ok()?.pop()?.get(4..)?.to_vec())
    }
}

fn address_kinds(like: SocketAddr) -> (u16, u16) {
    if like.is_ipv4() { (1, 2) } else { (3, 4) }
}
