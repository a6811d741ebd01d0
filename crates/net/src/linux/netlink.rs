//! Just enough netlink for the few fixed messages that Brownout sends.

use std::io::{self, Read};
use std::net::IpAddr;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use crate::Network;

const HEADER_BYTES: usize = 16;
const NESTED: u16 = 1 << 15;
/// The kernel sends no more than this at once.
pub(super) const BUFFER_BYTES: usize = 32 << 10;
pub(super) const ACK: i32 = libc::NLM_F_ACK;
pub(super) const CREATE: i32 = libc::NLM_F_ACK | libc::NLM_F_CREATE;

pub(super) struct Netlink(pub Socket);

impl Netlink {
    pub fn open(network: &Network, family: i32) -> io::Result<Self> {
        let socket =
            network.socket(Domain::from(libc::AF_NETLINK), Type::RAW, Some(family.into()))?;
        socket.set_nonblocking(false)?;
        socket.set_read_timeout(Some(Duration::from_secs(5)))?;
        Ok(Self(socket))
    }

    /// Sends messages of which one asks for an acknowledgement or a dump, and gives the replies before its end.
    pub fn ask(&self, messages: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        self.0.send(messages)?;
        let mut replies = Vec::new();
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            let length = match (&self.0).read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                length => length?,
            };
            for (kind, body) in split(&buffer[..length]) {
                if !matches!(i32::from(kind), libc::NLMSG_ERROR | libc::NLMSG_DONE) {
                    replies.push(body.to_vec());
                    continue;
                }
                return match field(body, 0).map_or(0, i32::from_ne_bytes) {
                    0 => Ok(replies),
                    code => Err(io::Error::from_raw_os_error(-code)),
                };
            }
        }
    }

    /// For a message that gets one short reply, or an error.
    pub fn ask_once<'a>(&self, message: &[u8], buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        self.0.send(message).ok()?;
        let length = (&self.0).read(buffer).ok()?;
        let (kind, body) = split(&buffer[..length]).next()?;
        (i32::from(kind) != libc::NLMSG_ERROR).then_some(body)
    }
}

pub(super) fn message(kind: u16, flags: i32, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    let flags = (flags | libc::NLM_F_REQUEST) as u16;
    let length = (HEADER_BYTES + body.len()) as u32;
    [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body].concat()
}

/// A message to one of netfilter's subsystems.
pub(super) fn netfilter(
    (subsystem, command): (i32, i32),
    flags: i32,
    (family, resource): (i32, u16),
    attributes: &[&[u8]],
) -> Vec<u8> {
    let kind = (subsystem << 8 | command) as u16;
    message(kind, flags, &[&[family as u8, 0], &resource.to_be_bytes(), &attributes.concat()])
}

pub(super) fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes =
        [&(4 + value.len() as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub(super) fn nested(kind: u16, attributes: &[&[u8]]) -> Vec<u8> {
    attribute(kind | NESTED, &attributes.concat())
}

/// Each message's kind and body.
pub(super) fn split(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let length = u32::from_ne_bytes(field(bytes, 0)?) as usize;
        let message = (u16::from_ne_bytes(field(bytes, 4)?), bytes.get(HEADER_BYTES..length)?);
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some(message)
    })
}

/// The value of the attribute at `path`, through nested ones.
pub(super) fn find<'a>(mut attributes: &'a [u8], path: &[u16]) -> Option<&'a [u8]> {
    let Some((wanted, rest)) = path.split_first() else { return Some(attributes) };
    loop {
        let length = usize::from(u16::from_ne_bytes(field(attributes, 0)?));
        let value = attributes.get(4..length)?;
        if u16::from_ne_bytes(field(attributes, 2)?) & libc::NLA_TYPE_MASK as u16 == *wanted {
            return find(value, rest);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

pub(super) fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

pub(super) fn family(ip: IpAddr) -> i32 {
    if ip.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 }
}

pub(super) fn octets(ip: IpAddr) -> Vec<u8> {
    match ip {
        IpAddr::V4(ip) => ip.octets().into(),
        IpAddr::V6(ip) => ip.octets().into(),
    }
}

pub(super) fn ip_at(bytes: &[u8], offset: usize, is_ipv4: bool) -> Option<IpAddr> {
    if is_ipv4 {
        field::<4>(bytes, offset).map(IpAddr::from)
    } else {
        field::<16>(bytes, offset).map(IpAddr::from)
    }
}
