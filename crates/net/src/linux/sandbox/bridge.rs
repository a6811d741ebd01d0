//! Carries the TCP that is none of Brownout's business across the private network's edge.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::{AbortHandle, JoinSet};

use super::firewall::{Firewall, Gate};
use super::routes;
use crate::linux::capture::DialLog;
use crate::linux::socket_table::SocketTable;
use crate::linux::{anywhere, original_destination};
use crate::{Listener, Network, lock, relay_both_ways, reset_on_close};

const LOOK_EVERY: Duration = Duration::from_millis(250);
const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Which other hosts a program inside can dial. It always reaches the host's loopback.
#[derive(Clone, Copy)]
pub enum Reach {
    /// All, but for those that the function names.
    AllBut(fn(IpAddr) -> bool),
    /// Those that [`Bridge::open`] is given.
    OnlyOpened,
}

/// Dropping it closes its listeners.
pub struct Bridge {
    inside: Network,
    state: Mutex<State>,
}

struct State {
    firewall: Firewall,
    barred: Option<DialLog>,
    opened: BTreeSet<Gate>,
    /// By their owner.
    aliases: BTreeMap<String, Vec<(Gate, u16)>>,
    /// The host's sockets, and those inside.
    tables: [SocketTable; 2],
    /// Addresses inside that are Brownout's own, also while they refuse.
    reserved: HashSet<SocketAddr>,
    exit_port: u16,
    published: HashSet<u16>,
    /// If the subject's ports are shared: for each, its listener on the host.
    shared: Option<HashMap<SocketAddr, AbortHandle>>,
    tasks: JoinSet<()>,
}

impl Bridge {
    /// With `shares_ports`, what listens inside is open on the host's loopback too, where that port is free.
    /// `own` are further addresses for listeners inside.
    pub fn start(
        inside: &Network,
        own: &[IpAddr],
        reach: Reach,
        shares_ports: bool,
    ) -> io::Result<Arc<Self>> {
        let own = Vec::from_iter(own.iter().copied().filter(|ip| !ip.is_loopback()));
        routes::bring_up(inside, &own)?;
        let exit = Listener::bind(inside, anywhere())?;
        let exit_port = exit.address().port();
        let mut state = State {
            firewall: Firewall::new(inside, own, exit_port)?,
            barred: None,
            opened: BTreeSet::new(),
            aliases: BTreeMap::new(),
            tables: [SocketTable::of(&Network::default())?, SocketTable::of(inside)?],
            reserved: HashSet::new(),
            exit_port,
            published: HashSet::new(),
            shared: shares_ports.then(HashMap::new),
            tasks: JoinSet::new(),
        };
        match reach {
            Reach::AllBut(_) => _ = state.opened.insert(Gate { ip: None, port: None }),
            Reach::OnlyOpened => {
                let log = DialLog::open(inside)?;
                state.firewall.fence_in(log.group)?;
                state.barred = Some(log);
            }
        }
        state.firewall.set_gates(state.opened.clone())?;
        let own = inside.clone();
        state.tasks.spawn(forward(exit, move |client| {
            let Ok(dialed) = original_destination(client) else { return Vec::new() };
            match (dialed.ip().to_canonical(), reach) {
                (ip, _) if ip.is_loopback() && dialed.port() == exit_port => Vec::new(),
                // The subject may have taken the port since the last look.
                (ip, _) if ip.is_loopback() => {
                    vec![(own.clone(), dialed), (Network::default(), dialed)]
                }
                (ip, Reach::AllBut(is_barred)) if is_barred(ip) => Vec::new(),
                _ => vec![(Network::default(), dialed)],
            }
        }));
        let bridge = Arc::new(Self { inside: inside.clone(), state: Mutex::new(state) });
        let weak = Arc::downgrade(&bridge);
        lock(&bridge.state).tasks.spawn(async move {
            loop {
                tokio::time::sleep(LOOK_EVERY).await;
                // The next look tries again.
                weak.upgrade().map(|bridge| bridge.follow_listeners());
            }
        });
        Ok(bridge)
    }

    /// Lets dials out. It is in force on return.
    pub fn open(&self, gates: impl IntoIterator<Item = Gate>) -> io::Result<()> {
        let is_new = {
            let opened = &mut lock(&self.state).opened;
            gates.into_iter().filter(|gate| opened.insert(*gate)).count() > 0
        };
        if is_new { self.follow_listeners() } else { Ok(()) }
    }

    /// Where the dials went that were not let out, since the last call.
    pub fn take_barred(&self) -> Vec<SocketAddr> {
        let Some(log) = &mut lock(&self.state).barred else { return Vec::new() };
        // An overflow is reported once, and leaves what was queued.
        let dials = log.drain().or_else(|_| log.drain()).unwrap_or_default();
        dials.into_iter().map(|dial| dial.server).collect()
    }

    /// Names Brownout's own listeners inside, so that a dial to one that refuses is never led to the host.
    pub fn reserve(&self, addresses: impl IntoIterator<Item = SocketAddr>) -> io::Result<()> {
        lock(&self.state).reserved = addresses.into_iter().flat_map(on_loopback).collect();
        self.follow_listeners()
    }

    /// Leads the dials of each gate to a loopback port inside, in place of the earlier aliases of `owner`.
    /// No listener is between, so a refusal there reaches the client, and the subject may listen on the same port.
    pub fn alias(&self, owner: &str, aliases: Vec<(Gate, u16)>) -> io::Result<()> {
        let state = &mut *lock(&self.state);
        if state.aliases.get(owner) == Some(&aliases) {
            return Ok(());
        }
        state.aliases.insert(owner.into(), aliases);
        state.firewall.set_aliases(&Vec::from_iter(state.aliases.values().flatten().copied()))
    }

    /// Lets the host reach a port inside.
    pub fn publish(&self, outside: SocketAddr, port: u16) -> io::Result<()> {
        let relay = self.lead_inside(outside, (Ipv4Addr::LOCALHOST, port).into())?;
        let mut state = lock(&self.state);
        state.published.extend([outside.port(), port]);
        state.tasks.spawn(relay);
        Ok(())
    }

    fn lead_inside(
        &self,
        outside: SocketAddr,
        inside: SocketAddr,
    ) -> io::Result<impl Future<Output = ()> + use<>> {
        let network = self.inside.clone();
        let listener = Listener::bind(&Network::default(), outside)?;
        Ok(forward(listener, move |_| vec![(network.clone(), inside)]))
    }

    /// Opens inside the loopback ports that are open on the host, so that every other one still refuses.
    fn follow_listeners(&self) -> io::Result<()> {
        let state = &mut *lock(&self.state);
        let listening = |table: &SocketTable| -> io::Result<HashSet<_>> {
            let all = table.listeners()?.into_iter().flat_map(on_loopback);
            let is_free = |it: &SocketAddr| {
                it.port() != state.exit_port && !state.published.contains(&it.port())
            };
            Ok(all.filter(is_free).filter(|it| !state.reserved.contains(it)).collect())
        };
        let mut on_host = listening(&state.tables[0])?;
        let of_subject = listening(&state.tables[1])?;
        if let Some(shared) = &mut state.shared {
            on_host.retain(|address| !shared.contains_key(address));
            shared
                .extract_if(|address, _| !of_subject.contains(address))
                .for_each(|(_, task)| task.abort());
            while state.tasks.try_join_next().is_some() {}
            for &address in of_subject.difference(&on_host) {
                if !shared.contains_key(&address)
                    && let Ok(relay) = self.lead_inside(address, address)
                {
                    shared.insert(address, state.tasks.spawn(relay));
                }
            }
        }
        let gate =
            |address: &SocketAddr| Gate { ip: Some(address.ip()), port: Some(address.port()) };
        let to_host = on_host.difference(&of_subject).map(gate);
        state.firewall.set_gates(to_host.chain(state.opened.iter().copied()).collect())
    }
}

/// The loopback addresses at which a listener is reached.
pub(super) fn on_loopback(listener: SocketAddr) -> Vec<SocketAddr> {
    match listener.ip() {
        ip if ip.is_loopback() => vec![listener],
        ip if ip.is_unspecified() => {
            let loopbacks = &LOOPBACKS[..1 + usize::from(ip.is_ipv6())];
            loopbacks.iter().map(|ip| (*ip, listener.port()).into()).collect()
        }
        _ => Vec::new(),
    }
}

/// Relays each client to the first of `onward` that accepts. Connections outlive their listener, as they do a real one.
pub(super) async fn forward(
    listener: Arc<Listener>,
    onward: impl Fn(&TcpStream) -> Vec<(Network, SocketAddr)>,
) {
    let mut acceptor = listener.acceptor();
    loop {
        let Ok((client, _)) = acceptor.accept().await else {
            tokio::time::sleep(LOOK_EVERY).await;
            continue;
        };
        let places = onward(&client);
        tokio::spawn(async move {
            for (network, address) in places {
                let Ok(server) = network.dial(address).await else { continue };
                return relay_both_ways(client, server).await;
            }
            reset_on_close(&client);
        });
    }
}
