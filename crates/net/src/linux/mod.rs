//! What only Linux has: nftables, netlink and namespaces.

pub mod capture;
mod netlink;
pub mod processes;
pub mod sandbox;
mod socket_table;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};

use socket2::SockRef;
use tokio::net::TcpStream;

/// The address that the client of a redirected connection dialed.
pub(crate) fn original_destination(stream: &TcpStream) -> io::Result<SocketAddr> {
    let socket = SockRef::from(stream);
    let original = match stream.local_addr()?.ip().to_canonical().is_ipv4() {
        true => socket.original_dst_v4(),
        false => socket.original_dst_v6(),
    };
    original?.as_socket().ok_or_else(|| io::ErrorKind::InvalidData.into())
}

/// Every address, of both families unless the kernel has no IPv6.
fn anywhere() -> SocketAddr {
    match socket2::Socket::new(socket2::Domain::IPV6, socket2::Type::DGRAM, None) {
        Ok(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
        Err(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
    }
}

/// The address with plain IPv4 for a mapped one, and with the interface only if it is link-local.
fn zoned(address: SocketAddr, interface: u32) -> SocketAddr {
    match address.ip().to_canonical() {
        IpAddr::V6(ip) if ip.is_unicast_link_local() => {
            SocketAddrV6::new(ip, address.port(), 0, interface).into()
        }
        ip => (ip, address.port()).into(),
    }
}
