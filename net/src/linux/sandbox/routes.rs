//! Wires a fresh network namespace, so that every dial to another host ends at one listener.
//! It speaks netlink itself, so that neither `ip` nor `nft` has to be installed.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};

use crate::Network;
use crate::linux::netlink::{
    self, ACK, CREATE, Netlink, attribute, family, message, nested, octets,
};

const LOOPBACK: u32 = 1;
/// Resolvers ask for addresses of a family only if the host has one.
const OWN_ADDRESSES: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(169, 254, 53, 1)),
    IpAddr::V6(Ipv6Addr::new(0xfdb7, 0, 0, 0, 0, 0, 0, 1)),
];
const NAME: &[u8] = b"brownout\0";

pub(super) fn bring_up(network: &Network) -> io::Result<()> {
    let netlink = Netlink::open(network, libc::NETLINK_ROUTE)?;
    let index = LOOPBACK.to_ne_bytes();
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    netlink.ask(&message(libc::RTM_NEWLINK, ACK, &[&[0; 4], &index, &up, &up]))?;
    for ip in OWN_ADDRESSES.into_iter().filter(|ip| ip.is_ipv4() || host_has_ipv6()) {
        let family = family(ip) as u8;
        let address = octets(ip);
        let head =
            [family, 8 * address.len() as u8, libc::IFA_F_NODAD as u8, libc::RT_SCOPE_UNIVERSE];
        netlink.ask(&message(
            libc::RTM_NEWADDR,
            CREATE,
            &[&head, &index, &attribute(libc::IFA_LOCAL, &address)],
        ))?;
        let head = [
            family,
            0,
            0,
            0,
            libc::RT_TABLE_MAIN,
            libc::RTPROT_STATIC,
            libc::RT_SCOPE_UNIVERSE,
            libc::RTN_UNICAST,
        ];
        // The kernel turns an IPv6 route through loopback into a refusal, unless it is a local one.
        let head = if ip.is_ipv4() {
            head
        } else {
            [family, 0, 0, 0, head[4], head[5], head[6], libc::RTN_LOCAL]
        };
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

/// In nftables' words: `ip daddr != 127.0.0.0/8 meta l4proto tcp redirect to :PORT`, and the same for `::1`.
pub(super) fn redirect_to(network: &Network, port: u16) -> io::Result<()> {
    let number = |kind: u16, value: i32| attribute(kind, &value.to_be_bytes());
    let data = |kind: u16, value: &[u8]| nested(kind, &[&attribute(1, value)]);
    let expression = |name: &[u8], attributes: &[&[u8]]| {
        nested(1, &[&attribute(1, name), &nested(2, attributes)])
    };
    let register = |kind| number(kind, libc::NFT_REG_1);
    let compare = |operator, value: &[u8]| {
        expression(b"cmp\0", &[&register(1), &number(2, operator), &data(3, value)])
    };
    let meta_is = |key, value: i32| {
        [
            expression(b"meta\0", &[&register(1), &number(2, key)]),
            compare(libc::NFT_CMP_EQ, &[value as u8]),
        ]
        .concat()
    };
    let command = |kind, flags, attributes: &[&[u8]]| {
        netlink::netfilter(
            (libc::NFNL_SUBSYS_NFTABLES, kind),
            flags | libc::NLM_F_CREATE,
            (libc::NFPROTO_INET, 0),
            &[&attribute(1, NAME), &attributes.concat()],
        )
    };
    let rule = |flags, protocol, offset, loopback: &[u8]| {
        let expressions: [&[u8]; 6] = [
            &meta_is(libc::NFT_META_NFPROTO, protocol),
            &meta_is(libc::NFT_META_L4PROTO, libc::IPPROTO_TCP),
            &expression(
                b"payload\0",
                &[
                    &register(1),
                    &number(2, libc::NFT_PAYLOAD_NETWORK_HEADER),
                    &number(3, offset),
                    &number(4, loopback.len() as i32),
                ],
            ),
            &compare(libc::NFT_CMP_NEQ, loopback),
            &expression(b"immediate\0", &[&register(1), &data(2, &port.to_be_bytes())]),
            &expression(b"redir\0", &[&register(1)]),
        ];
        command(libc::NFT_MSG_NEWRULE, flags, &[&attribute(2, NAME), &nested(4, &expressions)])
    };
    let hook = nested(4, &[&number(1, libc::NF_INET_LOCAL_OUT), &number(2, -100)]);
    let bracket = |kind| {
        netlink::netfilter((0, kind), 0, (libc::AF_UNSPEC, libc::NFNL_SUBSYS_NFTABLES as u16), &[])
    };
    let batch = [
        bracket(libc::NFNL_MSG_BATCH_BEGIN),
        command(libc::NFT_MSG_NEWTABLE, 0, &[]),
        command(libc::NFT_MSG_NEWCHAIN, 0, &[&attribute(3, NAME), &hook, &attribute(7, b"nat\0")]),
        rule(0, libc::NFPROTO_IPV4, 16, &[127]),
        rule(ACK, libc::NFPROTO_IPV6, 24, &Ipv6Addr::LOCALHOST.octets()),
        bracket(libc::NFNL_MSG_BATCH_END),
    ];
    Netlink::open(network, libc::NETLINK_NETFILTER)?.ask(&batch.concat()).map(drop)
}
