//! Sends a packet that the rules have held once more, with a mark that says what becomes of it.
//!
//! A dial that is refused at once has no socket by the time that Brownout hears of it. One that is
//! held still has, so its program can be found.

use std::io;
use std::net::SocketAddr;

use socket2::{Domain, Socket, Type};

use super::Dial;
use super::dial_log::HeldPacket;
use super::rules::{PASS_MARK, REFUSE_MARK};
use crate::Transport;
use crate::linux::netlink::octets;

pub(super) struct Resender {
    ipv4: Socket,
    /// The kernel may have no IPv6.
    ipv6: Option<Socket>,
}

impl Resender {
    /// It needs `CAP_NET_RAW`.
    pub fn open() -> io::Result<Self> {
        let raw =
            |domain| Socket::new(domain, Type::RAW.nonblocking(), Some(libc::IPPROTO_RAW.into()));
        Ok(Self { ipv4: raw(Domain::IPV4)?, ipv6: raw(Domain::IPV6).ok() })
    }

    /// If it fails, the packet is lost, and the client sends it again.
    pub fn send(&self, dial: &Dial, held: &HeldPacket, refuse: bool) -> io::Result<()> {
        let socket = if dial.server.is_ipv4() { Some(&self.ipv4) } else { self.ipv6.as_ref() };
        let socket = socket.ok_or(io::ErrorKind::Unsupported)?;
        let mut packet = held.bytes.clone();
        let segment = packet.get_mut(held.header_length..).ok_or(io::ErrorKind::InvalidData)?;
        fill_checksum(segment, dial).ok_or(io::ErrorKind::InvalidData)?;
        let mut to: SocketAddr = dial.server;
        to.set_port(0);
        socket.set_mark(if refuse { REFUSE_MARK } else { PASS_MARK })?;
        match socket.send_to(&packet, &to.into()) {
            // So the kernel says that a rule has rejected it.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            sent => sent.map(drop),
        }
    }
}

/// The kernel logs a packet before the network card has finished its checksum.
fn fill_checksum(segment: &mut [u8], dial: &Dial) -> Option<()> {
    let (protocol, place) = match dial.transport {
        Transport::Tcp => (libc::IPPROTO_TCP, 16..18),
        Transport::Udp => (libc::IPPROTO_UDP, 6..8),
    };
    segment.get_mut(place.clone())?.fill(0);
    let addresses = [octets(dial.client.ip()), octets(dial.server.ip())].concat();
    let word = |pair: &[u8]| u32::from(pair[0]) << 8 | u32::from(*pair.get(1).unwrap_or(&0));
    let mut sum: u32 = addresses.chunks(2).chain(segment.chunks(2)).map(word).sum();
    sum += protocol as u32 + segment.len() as u32;
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    // In UDP, zero means that there is none.
    let checksum = if sum == 0xffff { 0xffff } else { !sum as u16 };
    segment[place].copy_from_slice(&checksum.to_be_bytes());
    Some(())
}
