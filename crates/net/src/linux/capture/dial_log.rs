//! Reads the packets that the rules log as they turn them away.

use std::collections::HashSet;
use std::io::{self, Read};
use std::net::SocketAddr;

use nix::sys::socket::setsockopt;
use nix::sys::socket::sockopt::RcvBufForce;

use super::rules::{FIRST_LOG_GROUP, HELD, LOGGED_BYTES, REAL_REFUSAL};
use crate::linux::netlink::{self, Netlink, attribute, field, find};
use crate::linux::zoned;
use crate::{Network, Transport};

const CONFIGURE: (i32, i32) = (libc::NFNL_SUBSYS_ULOG, libc::NFULNL_MSG_CONFIG);
const MAX_REMEMBERED: usize = 1 << 16;
const MAX_PER_DRAIN: usize = 8192;
const RECEIVE_BUFFER: usize = 16 << 20;

#[derive(Clone, Debug)]
pub struct Dial {
    pub transport: Transport,
    pub client: SocketAddr,
    pub server: SocketAddr,
    /// Otherwise the real server is down.
    pub by_fault: bool,
    /// The kernel has sent the same SYN before.
    pub is_retransmitted: bool,
    /// It waits for [`super::Diversion::release`].
    pub held: Option<HeldPacket>,
}

#[derive(Clone, Debug)]
pub struct HeldPacket {
    pub(super) bytes: Vec<u8>,
    pub(super) header_length: usize,
}

pub(in crate::linux) struct DialLog {
    pub group: u16,
    netlink: Netlink,
    buffer: Vec<u8>,
    /// Each SYN's sender and sequence number, which a retransmit repeats.
    seen: HashSet<(SocketAddr, [u8; 4])>,
}

impl DialLog {
    pub fn open(network: &Network) -> io::Result<Self> {
        let netlink = Netlink::open(network, libc::NETLINK_NETFILTER)?;
        let bind = |group| {
            let command = attribute(libc::NFULA_CFG_CMD as u16, &[libc::NFULNL_CFG_CMD_BIND as u8]);
            let whole_packets = attribute(
                libc::NFULA_CFG_MODE as u16,
                &[&LOGGED_BYTES.to_be_bytes()[..], &[libc::NFULNL_COPY_PACKET as u8, 0]].concat(),
            );
            netlink
                .ask(&netlink::netfilter(
                    CONFIGURE,
                    netlink::ACK,
                    (libc::AF_UNSPEC, group),
                    &[&command, &whole_packets],
                ))
                .map(|_| group)
        };
        let group = (FIRST_LOG_GROUP..FIRST_LOG_GROUP + 16)
            .find_map(|group| bind(group).ok())
            .map_or_else(|| bind(FIRST_LOG_GROUP), Ok)?;
        if setsockopt(&netlink.0, RcvBufForce, &RECEIVE_BUFFER).is_err() {
            netlink.0.set_recv_buffer_size(RECEIVE_BUFFER)?;
        }
        netlink.0.set_nonblocking(true)?;
        Ok(Self { group, netlink, buffer: vec![0; netlink::BUFFER_BYTES], seen: HashSet::new() })
    }

    /// It is readable when there is something to drain.
    pub fn doorbell(&self) -> io::Result<socket2::Socket> {
        self.netlink.0.try_clone()
    }

    /// Fails if the kernel had to drop some.
    pub fn drain(&mut self) -> io::Result<Vec<Dial>> {
        if self.seen.len() > MAX_REMEMBERED {
            self.seen.clear();
        }
        let mut dials = Vec::new();
        for _ in 0..MAX_PER_DRAIN {
            let length = match (&self.netlink.0).read(&mut self.buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                length => length?,
            };
            let packets = netlink::split(&self.buffer[..length])
                .filter_map(|(_, body)| parse(body.get(4..)?));
            for (dial, sequence) in packets {
                let is_new =
                    sequence.is_none_or(|sequence| self.seen.insert((dial.client, sequence)));
                dials.push(Dial { is_retransmitted: !is_new, ..dial });
            }
        }
        Ok(dials)
    }
}

fn parse(attributes: &[u8]) -> Option<(Dial, Option<[u8; 4]>)> {
    let value = |kind: i32| find(attributes, &[kind as u16]);
    let packet = value(libc::NFULA_PAYLOAD)?;
    let is_ipv4 = packet.first()? >> 4 == 4;
    let (protocol_at, from, to, ports) =
        if is_ipv4 { (9, 12, 16, usize::from(packet[0] & 0x0f) * 4) } else { (6, 8, 24, 40) };
    let interface = value(libc::NFULA_IFINDEX_OUTDEV)
        .or(value(libc::NFULA_IFINDEX_INDEV))
        .and_then(|index| field(index, 0));
    let address = |ip_at, port_at| {
        let address = SocketAddr::new(
            netlink::ip_at(packet, ip_at, is_ipv4)?,
            u16::from_be_bytes(field(packet, port_at)?),
        );
        Some(with_real_zone(zoned(address, interface.map_or(0, u32::from_be_bytes))))
    };
    let reason = value(libc::NFULA_PREFIX)?;
    let is_tcp = packet.get(protocol_at) == Some(&(libc::IPPROTO_TCP as u8));
    let held = || HeldPacket { bytes: packet.into(), header_length: ports };
    let dial = Dial {
        transport: if is_tcp { Transport::Tcp } else { Transport::Udp },
        client: address(from, ports)?,
        server: address(to, ports + 2)?,
        by_fault: !reason.starts_with(REAL_REFUSAL.as_bytes()),
        is_retransmitted: false,
        held: reason.starts_with(HELD.as_bytes()).then(held),
    };
    Some((dial, field(packet, ports + 4).filter(|_| is_tcp)))
}

/// The host's own link-local address is reached over loopback, but belongs to another interface.
fn with_real_zone(address: SocketAddr) -> SocketAddr {
    const LOOPBACK: u32 = 1;
    if !matches!(address, SocketAddr::V6(address) if address.scope_id() == LOOPBACK) {
        return address;
    }
    let mut own = nix::ifaddrs::getifaddrs()
        .into_iter()
        .flatten()
        .filter_map(|found| found.address?.as_sockaddr_in6().copied());
    own.find(|own| own.ip() == address.ip()).map_or(address, |own| zoned(address, own.scope_id()))
}
