//! Sees the dials that the kernel refuses or drops, through raw sockets. Needs Linux and `CAP_NET_RAW`.

use std::collections::HashSet;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::OnceLock;

use socket2::{Domain, Protocol, Socket, Type};

use crate::Network;

const SYN: u8 = 0x02;
const ACK: u8 = 0x10;
/// The longest IPv4 header, and a TCP header up to its flags.
const HEADER_BYTES: usize = 80;
const MAX_REMEMBERED: usize = 1 << 16;
const MAX_PER_DRAIN: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Tcp,
    Udp,
}

/// The kernel copies packets to it for as long as it lives, so keep one only while a port is closed.
pub struct DialCounter {
    /// Raw sockets, held as UDP ones for their `recv_from`.
    sockets: Vec<UdpSocket>,
    transport: Transport,
    port: u16,
    /// Each SYN's sender and sequence number, which a retransmit repeats.
    seen: HashSet<(SocketAddr, [u8; 4])>,
}

impl DialCounter {
    pub fn is_available() -> bool {
        static AVAILABLE: OnceLock<bool> = OnceLock::new();
        *AVAILABLE.get_or_init(|| {
            raw_socket(&Network::default(), (Ipv4Addr::LOCALHOST, 1).into(), Transport::Tcp).is_ok()
        })
    }

    pub fn open(network: &Network, address: SocketAddr, transport: Transport) -> io::Result<Self> {
        let takes_ipv4_too = address.is_ipv6() && address.ip().is_unspecified();
        let addresses = std::iter::once(address)
            .chain(takes_ipv4_too.then(|| (Ipv4Addr::UNSPECIFIED, address.port()).into()));
        let sockets = addresses
            .map(|address| raw_socket(network, address, transport))
            .collect::<io::Result<_>>()?;
        Ok(Self { sockets, transport, port: address.port(), seen: HashSet::new() })
    }

    /// The clients that have dialed since the last call.
    pub fn drain(&mut self) -> Vec<SocketAddr> {
        let mut clients = Vec::new();
        let mut packet = [0; HEADER_BYTES];
        if self.seen.len() > MAX_REMEMBERED {
            self.seen.clear();
        }
        for socket in &self.sockets {
            for _ in 0..MAX_PER_DRAIN {
                let Ok((length, mut client)) = socket.recv_from(&mut packet) else { break };
                // IPv4 raw sockets deliver the IP header; IPv6 ones do not.
                let offset = if client.is_ipv4() { usize::from(packet[0] & 0x0f) * 4 } else { 0 };
                let Some(&[from_high, from_low, to_high, to_low, a, b, c, d, ref rest @ ..]) =
                    packet.get(offset..length)
                else {
                    continue;
                };
                client.set_port(u16::from_be_bytes([from_high, from_low]));
                let is_dial = u16::from_be_bytes([to_high, to_low]) == self.port
                    && (self.transport == Transport::Udp
                        || (rest.get(5).is_some_and(|flags| flags & (SYN | ACK) == SYN)
                            && self.seen.insert((client, [a, b, c, d]))));
                clients.extend(is_dial.then_some(client));
            }
        }
        clients
    }
}

fn raw_socket(
    network: &Network,
    mut address: SocketAddr,
    transport: Transport,
) -> io::Result<UdpSocket> {
    let protocol = if transport == Transport::Tcp { Protocol::TCP } else { Protocol::UDP };
    let socket = network.socket(Domain::for_address(address), Type::RAW, Some(protocol))?;
    keep_only_port(&socket, address)?;

    socket.set_recv_buffer_size(4 << 20)?;
    address.set_port(0);
    socket.bind(&address.into())?;
    Ok(socket.into())
}

/// Classic BPF, so that the host's other traffic cannot fill the buffer.
#[cfg(target_os = "linux")]
fn keep_only_port(socket: &Socket, address: SocketAddr) -> io::Result<()> {
    use libc::{
        BPF_B, BPF_H, BPF_IMM, BPF_IND, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_LDX, BPF_MSH, BPF_RET,
    };

    let instruction =
        |code: u32, if_false, value| socket2::SockFilter::new(code as u16, 0, if_false, value);
    let header_length =
        if address.is_ipv4() { BPF_LDX | BPF_B | BPF_MSH } else { BPF_LDX | BPF_IMM };
    socket.attach_filter(&[
        instruction(header_length, 0, 0),
        instruction(BPF_LD | BPF_H | BPF_IND, 0, 2),
        instruction(BPF_JMP | BPF_JEQ | BPF_K, 1, address.port().into()),
        instruction(BPF_RET | BPF_K, 0, HEADER_BYTES as u32),
        instruction(BPF_RET | BPF_K, 0, 0),
    ])
}

#[cfg(not(target_os = "linux"))]
fn keep_only_port(_: &Socket, _: SocketAddr) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
