//! The nftables rules inside a private network. It speaks netlink itself, so that `nft` need not be installed.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv6Addr};

use super::routes::OWN_ADDRESSES;
use crate::Network;
use crate::linux::netlink::{self, ACK, Netlink, attribute, nested, octets};

const TABLE: &[u8] = b"brownout\0";
const GATES: &[u8] = b"gates\0";
const ALIAS: &[u8] = b"alias\0";
const FENCE: &[u8] = b"fence\0";
/// A batch must fit in the socket's buffer.
const RULES_AT_ONCE: usize = 100;

/// TCP dials that are led to the exit. No address stands for any other host, and no port for any port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gate {
    pub ip: Option<IpAddr>,
    pub port: Option<u16>,
}

pub(super) struct Firewall {
    netlink: Netlink,
    /// Like loopback, these are no other hosts.
    own: Vec<IpAddr>,
    exit: u16,
    gates: BTreeSet<Gate>,
}

impl Firewall {
    /// `exit` is the port of the listener that gates lead to.
    pub fn new(network: &Network, own: Vec<IpAddr>, exit: u16) -> io::Result<Self> {
        let netlink = Netlink::open(network, libc::NETLINK_NETFILTER)?;
        let firewall = Self { netlink, own, exit, gates: BTreeSet::new() };
        firewall.commit(&[
            (libc::NFT_MSG_NEWTABLE, Vec::new()),
            chain(ALIAS, b"nat\0", -110),
            chain(GATES, b"nat\0", -100),
        ])?;
        Ok(firewall)
    }

    /// Logs each dial to another host that no gate has taken, and answers "host unreachable".
    pub fn fence_in(&self, log_group: u16) -> io::Result<()> {
        let at_once = attribute(4, &1u16.to_be_bytes());
        let log = expression(b"log\0", &[&attribute(1, &log_group.to_be_bytes()), &at_once]);
        let unreachable = attribute(2, &[libc::NFT_REJECT_ICMPX_HOST_UNREACH as u8]);
        let reject =
            expression(b"reject\0", &[&number(1, libc::NFT_REJECT_ICMPX_UNREACH), &unreachable]);
        let rules = OWN_ADDRESSES.map(|own| {
            let is_foreign = destination(libc::NFT_CMP_NEQ, own.is_ipv4(), &octets(own));
            rule(FENCE, &[&self.tcp_to_other_hosts(own.is_ipv4()), &is_foreign, &log, &reject])
        });
        self.commit(&[&[chain(FENCE, b"filter\0", 0)][..], &rules].concat())
    }

    pub fn set_gates(&mut self, gates: BTreeSet<Gate>) -> io::Result<()> {
        let mut commands = Vec::new();
        if !self.gates.is_subset(&gates) {
            commands.push((libc::NFT_MSG_DELRULE, attribute(2, GATES)));
            self.gates.clear();
        }
        commands.extend(
            gates.difference(&self.gates).flat_map(|gate| self.rules_of(*gate, GATES, self.exit)),
        );
        commands.chunks(RULES_AT_ONCE).try_for_each(|batch| self.commit(batch))?;
        self.gates = gates;
        Ok(())
    }

    /// Leads each gate to a loopback port. The first that fits a dial counts.
    pub fn set_aliases(&self, aliases: &[(Gate, u16)]) -> io::Result<()> {
        let flush = (libc::NFT_MSG_DELRULE, attribute(2, ALIAS));
        let rules = aliases.iter().flat_map(|(gate, to)| self.rules_of(*gate, ALIAS, *to));
        let commands = Vec::from_iter([flush].into_iter().chain(rules));
        commands.chunks(RULES_AT_ONCE).try_for_each(|batch| self.commit(batch))
    }

    fn tcp_to_other_hosts(&self, is_ipv4: bool) -> Vec<u8> {
        let loopback = if is_ipv4 { vec![127] } else { Ipv6Addr::LOCALHOST.octets().into() };
        let own = self.own.iter().filter(|ip| ip.is_ipv4() == is_ipv4).map(|ip| octets(*ip));
        let others =
            own.chain([loopback]).flat_map(|it| destination(libc::NFT_CMP_NEQ, is_ipv4, &it));
        tcp(is_ipv4).into_iter().chain(others).collect()
    }

    /// In nftables' words: `meta l4proto tcp ip daddr IP tcp dport PORT meta mark 0 redirect to :TO`.
    fn rules_of(&self, Gate { ip, port }: Gate, chain: &[u8], to: u16) -> Vec<Command> {
        let hosts = match ip {
            Some(ip) => vec![
                [tcp(ip.is_ipv4()), destination(libc::NFT_CMP_EQ, ip.is_ipv4(), &octets(ip))]
                    .concat(),
            ],
            None => [true, false].map(|is_ipv4| self.tcp_to_other_hosts(is_ipv4)).into(),
        };
        let port = port.map(|port| {
            payload(libc::NFT_PAYLOAD_TRANSPORT_HEADER, 2, libc::NFT_CMP_EQ, &port.to_be_bytes())
        });
        // Brownout's own dials inside are marked, and are meant for the subject.
        let is_subjects = meta_is(libc::NFT_META_MARK, &[0; 4]);
        let exit = expression(b"immediate\0", &[&register(1), &data(2, &to.to_be_bytes())]);
        let redirect = expression(b"redir\0", &[&register(1)]);
        let port = port.unwrap_or_default();
        hosts
            .iter()
            .map(|host| rule(chain, &[host, &port, &is_subjects, &exit, &redirect]))
            .collect()
    }

    fn commit(&self, commands: &[Command]) -> io::Result<()> {
        let subsystem = libc::NFNL_SUBSYS_NFTABLES;
        let bracket =
            |kind| netlink::netfilter((0, kind), 0, (libc::AF_UNSPEC, subsystem as u16), &[]);
        let mut batch = bracket(libc::NFNL_MSG_BATCH_BEGIN);
        for (index, (kind, attributes)) in commands.iter().enumerate() {
            let create = if *kind == libc::NFT_MSG_DELRULE { 0 } else { libc::NLM_F_CREATE };
            let flags = create | if index + 1 == commands.len() { ACK } else { 0 };
            let attributes: [&[u8]; 2] = [&attribute(1, TABLE), attributes];
            batch.extend(netlink::netfilter(
                (subsystem, *kind),
                flags,
                (libc::NFPROTO_INET, 0),
                &attributes,
            ));
        }
        batch.extend(bracket(libc::NFNL_MSG_BATCH_END));
        self.netlink.ask(&batch).map(drop)
    }
}

/// A message's kind, and its attributes but for the table.
type Command = (i32, Vec<u8>);

fn chain(name: &[u8], kind: &[u8], priority: i32) -> Command {
    let hook = nested(4, &[&number(1, libc::NF_INET_LOCAL_OUT), &number(2, priority)]);
    (libc::NFT_MSG_NEWCHAIN, [attribute(3, name), hook, attribute(7, kind)].concat())
}

fn rule(chain: &[u8], expressions: &[&[u8]]) -> Command {
    (libc::NFT_MSG_NEWRULE, [attribute(2, chain), nested(4, expressions)].concat())
}

fn tcp(is_ipv4: bool) -> Vec<u8> {
    let family = if is_ipv4 { libc::NFPROTO_IPV4 } else { libc::NFPROTO_IPV6 };
    let protocol = meta_is(libc::NFT_META_L4PROTO, &[libc::IPPROTO_TCP as u8]);
    [meta_is(libc::NFT_META_NFPROTO, &[family as u8]), protocol].concat()
}

fn destination(operator: i32, is_ipv4: bool, prefix: &[u8]) -> Vec<u8> {
    payload(libc::NFT_PAYLOAD_NETWORK_HEADER, if is_ipv4 { 16 } else { 24 }, operator, prefix)
}

fn payload(header: i32, offset: i32, operator: i32, value: &[u8]) -> Vec<u8> {
    let place = [number(2, header), number(3, offset), number(4, value.len() as i32)].concat();
    [expression(b"payload\0", &[&register(1), &place]), compare(operator, value)].concat()
}

fn meta_is(key: i32, value: &[u8]) -> Vec<u8> {
    [expression(b"meta\0", &[&register(1), &number(2, key)]), compare(libc::NFT_CMP_EQ, value)]
        .concat()
}

fn compare(operator: i32, value: &[u8]) -> Vec<u8> {
    expression(b"cmp\0", &[&register(1), &number(2, operator), &data(3, value)])
}

fn expression(name: &[u8], attributes: &[&[u8]]) -> Vec<u8> {
    nested(1, &[&attribute(1, name), &nested(2, attributes)])
}

fn register(kind: u16) -> Vec<u8> {
    number(kind, libc::NFT_REG_1)
}

fn number(kind: u16, value: i32) -> Vec<u8> {
    attribute(kind, &value.to_be_bytes())
}

fn data(kind: u16, value: &[u8]) -> Vec<u8> {
    nested(kind, &[&attribute(1, value)])
}
