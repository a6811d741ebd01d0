//! Gives a fresh network namespace addresses and default routes, with no need for `ip`.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};

use crate::Network;
use crate::linux::netlink::{ACK, CREATE, Netlink, attribute, family, message, octets};

const LOOPBACK: u32 = 1;
/// Resolvers ask for addresses of a family only if the host has one.
pub(super) const OWN_ADDRESSES: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(169, 254, 53, 1)),
    IpAddr::V6(Ipv6Addr::new(0xfdb7, 0, 0, 0, 0, 0, 0, 1)),
];

/// `further` are addresses to have besides.
pub(super) fn bring_up(network: &Network, further: &[IpAddr]) -> io::Result<()> {
    let netlink = Netlink::open(network, libc::NETLINK_ROUTE)?;
    let index = LOOPBACK.to_ne_bytes();
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    netlink.ask(&message(libc::RTM_NEWLINK, ACK, &[&[0; 4], &index, &up, &up]))?;
    let add = |ip: IpAddr| {
        let address = octets(ip);
        let head = [
            family(ip) as u8,
            8 * address.len() as u8,
            libc::IFA_F_NODAD as u8,
            libc::RT_SCOPE_UNIVERSE,
        ];
        let parts: [&[u8]; 3] = [&head, &index, &attribute(libc::IFA_LOCAL, &address)];
        netlink.ask(&message(libc::RTM_NEWADDR, CREATE, &parts)).map(drop)
    };
    further.iter().filter(|ip| !OWN_ADDRESSES.contains(ip)).try_for_each(|ip| add(*ip))?;
    for ip in OWN_ADDRESSES.into_iter().filter(|ip| ip.is_ipv4() || host_has_ipv6()) {
        add(ip)?;
        let family = family(ip) as u8;
        let address = octets(ip);
        // Every address counts as local. Otherwise IPv6 would refuse a route through loopback, and IPv4 could send no "host unreachable".
        let scope = if ip.is_ipv4() { libc::RT_SCOPE_HOST } else { libc::RT_SCOPE_UNIVERSE };
        let head =
            [family, 0, 0, 0, libc::RT_TABLE_MAIN, libc::RTPROT_STATIC, scope, libc::RTN_LOCAL];
        let parts: [&[u8]; 4] = [
            &head,
            &[0; 4],
            &attribute(libc::RTA_OIF, &index),
            &attribute(libc::RTA_PREFSRC, &address),
        ];
        netlink.ask(&message(libc::RTM_NEWROUTE, CREATE, &parts))?;
    }
    Ok(())
}

/// Without this, a client would get a connection and a reset where it expects to fall back to IPv4. Nothing is sent.
fn host_has_ipv6() -> bool {
    UdpSocket::bind("[::]:0").and_then(|socket| socket.connect("[2001:db8::1]:9")).is_ok()
}
