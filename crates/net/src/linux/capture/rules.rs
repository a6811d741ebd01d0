//! The text of the nftables rules. Each change replaces them all, in one transaction.
//!
//! Only numbers, addresses and checked names get into it.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;

use super::Scope;
use crate::{Mode, Transport};

pub(super) const TABLE: &str = "inet brownout";
/// On Brownout's own sockets. It avoids the bits that kube-proxy, Calico and Cilium use.
pub(super) const EXEMPT_MARK: u32 = 0xb7;
/// A process with this group id is never captured.
pub const EXEMPT_GROUP: u32 = 47_031;
/// On a packet that was held, and that Brownout sends again.
pub(super) const PASS_MARK: u32 = 0xb5;
pub(super) const REFUSE_MARK: u32 = 0xb6;
/// Enough for a whole DNS query.
pub(super) const LOGGED_BYTES: u32 = 1500;
pub(super) const HELD: &str = "held";
pub(super) const REAL_REFUSAL: &str = "down";
pub(super) const FIRST_LOG_GROUP: u16 = 47_031;
/// How long Brownout may go without a heartbeat before its rules are removed.
pub(super) const SILENCE: Duration = Duration::from_secs(6);
const SYN: &str = "tcp flags & (syn | ack) == syn";
const FAMILIES: [(&str, &str); 2] = [("ip", "ipv4_addr"), ("ip6", "ipv6_addr")];
const BASE_CHAINS: [(&str, &str); 8] = [
    ("udp_out", "filter hook output priority -300"),
    ("udp_in", "filter hook prerouting priority -300"),
    // After conntrack, so that a firewall takes the reset for a reply.
    ("tcp_out", "filter hook output priority -190"),
    ("tcp_in", "filter hook prerouting priority -190"),
    // Before kube-proxy, so that a Service is known by the address that the client dialed.
    ("divert_out", "nat hook output priority -150"),
    ("divert_in", "nat hook prerouting priority -150"),
    ("deliver", "filter hook input priority -150"),
    // Old kernels undo NAT for replies only where a chain is hooked.
    ("reply", "nat hook postrouting priority 150"),
];

#[derive(Clone, Copy, Debug)]
pub struct Port {
    pub dialed: u16,
    pub listener: u16,
    pub with_udp: bool,
}

/// Turns away the dials that one of `matches` holds for, and none of `except`.
#[derive(Clone, Debug)]
pub struct Barrier {
    pub mode: Mode,
    pub matches: Vec<Clause>,
    pub except: Vec<Clause>,
}

#[derive(Clone, Debug, Default)]
pub struct Clause {
    /// Any, if it is empty.
    pub clients: Vec<IpNet>,
    pub server: Option<IpAddr>,
    pub port: Option<u16>,
    pub interface: Option<String>,
    pub names_program: bool,
}

#[derive(Clone, Debug)]
pub struct Ruleset {
    pub(super) ports: Vec<Port>,
    pub(super) scope: Scope,
    pub(super) log_group: u16,
    /// A barrier only holds this host's own dials, and Brownout decides on each.
    pub(super) holds_dials: bool,
    /// By listener.
    pub(super) barriers: BTreeMap<u16, Vec<Barrier>>,
}

impl Ruleset {
    pub fn new(ports: Vec<Port>, scope: Scope) -> Self {
        Self {
            ports,
            scope,
            log_group: FIRST_LOG_GROUP,
            holds_dials: true,
            barriers: BTreeMap::new(),
        }
    }

    /// The commands that make the table, as `nft` takes them.
    pub fn installation(&self) -> Vec<String> {
        let mut commands = vec![
            format!("create table {TABLE} {{ flags owner; }}"),
            format!("add set {TABLE} alive {{ type inet_proto; flags timeout; }}"),
        ];
        for (family, address) in FAMILIES {
            let end = format!("{address} . inet_service");
            commands.push(format!("add set {TABLE} down_{family} {{ type inet_proto . {end}; }}"));
            commands.push(format!("add set {TABLE} silent_{family} {{ type {end} . {end}; }}"));
        }
        commands.extend(
            BASE_CHAINS.map(|(name, hook)| format!("add chain {TABLE} {name} {{ type {hook}; }}")),
        );
        [commands, self.rules(), heartbeat()].concat()
    }

    pub(super) fn rules(&self) -> Vec<String> {
        let mut script = Script(vec![format!("flush table {TABLE}")]);
        for chain in ["udp_out", "udp_in", "tcp_out", "tcp_in", "divert_out", "divert_in"] {
            script.rule(chain, "meta l4proto != @alive return");
        }
        for chain in ["udp_out", "tcp_out", "divert_out"] {
            script.rule(chain, format!("meta mark {EXEMPT_MARK:#x} return"));
            script.rule(chain, format!("meta skgid {EXEMPT_GROUP} return"));
        }
        for (family, _) in FAMILIES.iter().filter(|_| !self.ports.is_empty()) {
            let ends = format!("{family} saddr . tcp sport . {family} daddr . tcp dport");
            ["tcp_out", "tcp_in"]
                .iter()
                .for_each(|chain| script.rule(chain, format!("{ends} @silent_{family} drop")));
        }
        for port in &self.ports {
            self.divert(&mut script, port, Transport::Tcp);
            if port.with_udp {
                self.divert(&mut script, port, Transport::Udp);
            }
        }
        script.0
    }

    fn divert(
        &self,
        script: &mut Script,
        &Port { dialed, listener, .. }: &Port,
        transport: Transport,
    ) {
        let name = keyword(transport);
        let flow = match transport {
            // Taking any other packet would break a connection that is older than the rules.
            Transport::Tcp => format!("tcp dport {dialed} {SYN}"),
            Transport::Udp => format!("udp dport {dialed}"),
        };
        // A packet that is sent again comes from Brownout's socket, whatever the scope.
        let resent = format!("meta mark {{ {PASS_MARK:#x}, {REFUSE_MARK:#x} }}");
        let senders = self.scope.condition().into_iter().chain([resent]);
        let outgoing: Vec<_> = senders.map(|sender| format!("{flow} {sender}")).collect();
        let incoming = format!("{flow} iifname != \"lo\" fib daddr type local");
        let incoming = self.scope.incoming.then(|| ("in", vec![incoming]));
        for (way, flows) in [("out", outgoing)].into_iter().chain(incoming) {
            let dial_chain = script.chain(format!("{name}_{way}_{dialed}"));
            self.turn_away(script, &dial_chain, listener, transport, way);
            for flow in flows {
                script.rule(&format!("{name}_{way}"), format!("{flow} goto {dial_chain}"));
                for (family, _) in FAMILIES {
                    // A socket that dials a link-local address is bound to its interface, and cannot reach
                    // loopback. The sender's own address always works, and keeps the zone.
                    let to = if way == "out" { "saddr" } else { "daddr" };
                    script.rule(
                        &format!("divert_{way}"),
                        format!("{flow} dnat {family} to {family} {to} : {listener}"),
                    );
                }
            }
        }
        if transport == Transport::Udp {
            script.rule(
                "deliver",
                format!(
                    "udp dport {listener} ct original zone {} reject",
                    zone(listener, Mode::Refusing)
                ),
            );
            script.rule(
                "deliver",
                format!(
                    "udp dport {listener} ct original zone {} drop",
                    zone(listener, Mode::Silent)
                ),
            );
        }
        let stray = if transport == Transport::Tcp {
            format!("{SYN} reject with tcp reset")
        } else {
            "reject".into()
        };
        script.rule("deliver", format!("{name} dport {listener} ct status dnat return"));
        script.rule("deliver", format!("{name} dport {listener} {stray}"));
    }

    fn turn_away(
        &self,
        script: &mut Script,
        dial_chain: &str,
        listener: u16,
        transport: Transport,
        way: &str,
    ) {
        let verdict = |mode| -> String {
            match (transport, mode) {
                (Transport::Tcp, Mode::Silent) => "drop".into(),
                (Transport::Tcp, _) => "reject with tcp reset".into(),
                (Transport::Udp, Mode::Silent) => {
                    format!("ct original zone set {} accept", zone(listener, Mode::Silent))
                }
                (Transport::Udp, _) => {
                    format!("ct original zone set {} accept", zone(listener, Mode::Refusing))
                }
            }
        };
        let action = |mode, reason: &str| {
            let group = self.log_group;
            format!(
                "log prefix \"{reason}\" group {group} snaplen {LOGGED_BYTES} queue-threshold 1 {}",
                verdict(mode)
            )
        };
        let holds = self.holds_dials && way == "out";
        if holds {
            let refused = format!("meta l4proto {} meta mark {REFUSE_MARK:#x}", keyword(transport));
            script.rule(dial_chain, format!("{refused} {}", verdict(Mode::Refusing)));
        }
        for (index, barrier) in self.barriers.get(&listener).into_iter().flatten().enumerate() {
            let chain = script.chain(format!("{dial_chain}_{index}"));
            script.rule(dial_chain, format!("meta mark != {PASS_MARK:#x} jump {chain}"));
            let on_match =
                if holds { action(Mode::Silent, HELD) } else { action(barrier.mode, "fault") };
            for (clauses, action) in
                [(&barrier.except, "return".into()), (&barrier.matches, on_match)]
            {
                // Only Brownout can tell a dial's program, and another host's dials have none.
                let may_hold =
                    |clause: &&Clause| !clause.names_program || (holds && action != "return");
                for condition in
                    clauses.iter().filter(may_hold).flat_map(|clause| clause.conditions(way))
                {
                    script.rule(
                        &chain,
                        format!("meta l4proto {} {condition} {action}", keyword(transport)),
                    );
                }
            }
        }
        for (family, _) in FAMILIES {
            let is_down = format!("meta l4proto . {family} daddr . th dport @down_{family}");
            script.rule(dial_chain, format!("{is_down} {}", action(Mode::Refusing, REAL_REFUSAL)));
        }
        if transport == Transport::Udp {
            script.rule(
                dial_chain,
                format!("ct original zone set {} accept", zone(listener, Mode::Open)),
            );
        }
    }
}

impl Clause {
    /// One for each address family that it can hold for.
    fn conditions(&self, way: &str) -> Vec<String> {
        let is_name = |name: &String| {
            name.len() < libc::IFNAMSIZ
                && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
        };
        let interface = match (&self.interface, way) {
            (None, _) => String::new(),
            (Some(name), _) if !is_name(name) => return Vec::new(),
            // The host's own link-local address is reached over loopback.
            (Some(name), "out") if name != "lo" => format!(" oifname {{ \"{name}\", \"lo\" }}"),
            (Some(name), "out") => format!(" oifname \"{name}\""),
            (Some(name), _) => format!(" iifname \"{name}\""),
        };
        let port = self.port.map(|port| format!(" th dport {port}")).unwrap_or_default();
        let for_family = |(family, is_ipv4): (&str, bool)| {
            let server = match self.server {
                Some(ip) if ip.is_ipv4() != is_ipv4 => return None,
                server => server.map(|ip| format!(" {family} daddr {ip}")).unwrap_or_default(),
            };
            let ranges = IpNet::aggregate(&self.clients)
                .into_iter()
                .filter(|range| range.addr().is_ipv4() == is_ipv4);
            let clients = match ranges.map(|range| range.to_string()).collect::<Vec<_>>().join(", ")
            {
                _ if self.clients.is_empty() => String::new(),
                ranges if ranges.is_empty() => return None,
                ranges => format!(" {family} saddr {{ {ranges} }}"),
            };
            Some(format!(
                "meta nfproto ipv{}{clients}{server}{port}{interface}",
                if is_ipv4 { 4 } else { 6 }
            ))
        };
        [("ip", true), ("ip6", false)].into_iter().filter_map(for_family).collect()
    }
}

struct Script(Vec<String>);

impl Script {
    fn chain(&mut self, name: String) -> String {
        self.0.push(format!("add chain {TABLE} {name}"));
        name
    }

    fn rule(&mut self, chain: &str, rule: impl std::fmt::Display) {
        self.0.push(format!("add rule {TABLE} {chain} {rule}"));
    }
}

/// Diverted UDP is tracked in conntrack zones that go with its listener. Once the rules are gone, a
/// socket that is used again no longer finds its entry, so nobody has to live on to delete it.
///
/// Dropping UDP on its way out would fail `send`, so the zone also carries that decision to the way in.
fn zone(listener: u16, mode: Mode) -> u16 {
    let flipped = match mode {
        Mode::Open => 0,
        Mode::Refusing => 1,
        Mode::Silent => 0x4001,
    };
    listener ^ flipped
}

fn keyword(transport: Transport) -> &'static str {
    if transport == Transport::Tcp { "tcp" } else { "udp" }
}

pub(super) fn heartbeat() -> Vec<String> {
    let seconds = SILENCE.as_secs() + 2;
    vec![
        format!("flush set {TABLE} alive"),
        format!("add element {TABLE} alive {{ tcp timeout {seconds}s, udp timeout {seconds}s }}"),
    ]
}

pub(super) fn set_down(transport: Transport, server: SocketAddr, down: bool) -> Vec<String> {
    set_element("down", server, &format!("{} . {}", keyword(transport), end(server)), down)
}

pub(super) fn set_silent(client: SocketAddr, server: SocketAddr, silent: bool) -> Vec<String> {
    let from = end(client);
    let to = end(server);
    set_element("silent", server, &format!("{from} . {to}, {to} . {from}"), silent)
}

fn end(address: SocketAddr) -> String {
    format!("{} . {}", address.ip(), address.port())
}

/// Deleting what is not there would fail, so it is added first.
fn set_element(set: &str, like: SocketAddr, elements: &str, present: bool) -> Vec<String> {
    let (family, _) = FAMILIES[usize::from(like.is_ipv6())];
    let verbs = ["add"].into_iter().chain((!present).then_some("delete"));
    verbs.map(|verb| format!("{verb} element {TABLE} {set}_{family} {{ {elements} }}")).collect()
}
