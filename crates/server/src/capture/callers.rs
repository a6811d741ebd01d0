//! Attributes each socket to its program, and records when that ends.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::{SocketAddr, SocketAddrV6};
use std::os::unix::process::ExitStatusExt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use brownout_base::lock;
use brownout_journal::{Attribution, Caller, Event, Exit, Kind, Program};
use brownout_net::Transport;
use brownout_net::processes::{self, Holders, SocketTable, Stat, Watched};
use brownout_profiles::{Address, Host};
use brownout_rules::Engine;
use tokio::runtime::Handle;

use super::naming::{self, Named};

/// How long a UDP port is taken to have one owner, and a server's port to have none.
const TRUSTED_FOR: Duration = Duration::from_millis(250);
const MAX_REMEMBERED: usize = 4096;

pub(super) struct Callers {
    engine: Engine,
    runtime: Handle,
    known: Arc<Mutex<Known>>,
}

struct Known {
    sockets: SocketTable,
    holders: Holders,
    /// By the process that holds the socket. Each goes with that process.
    programs: HashMap<u32, Arc<Program>>,
    datagram_ports: HashMap<SocketAddr, (Instant, Caller)>,
    /// Whether a process listens at an address that it dials.
    servers: HashMap<(u32, SocketAddr), (Instant, bool)>,
}

impl Callers {
    pub fn new(engine: Engine, runtime: Handle) -> std::io::Result<Arc<Self>> {
        let known = Known {
            sockets: SocketTable::open()?,
            holders: Holders::default(),
            programs: HashMap::new(),
            datagram_ports: HashMap::new(),
            servers: HashMap::new(),
        };
        Ok(Arc::new(Self { engine, runtime, known: Arc::new(known.into()) }))
    }

    pub fn find(&self, transport: Transport, client: SocketAddr, server: SocketAddr) -> Caller {
        let known = &mut *lock(&self.known);
        let recent = known.datagram_ports.get(&client).filter(|_| transport == Transport::Udp);
        if let Some((_, caller)) = recent.filter(|(at, _)| at.elapsed() < TRUSTED_FOR) {
            return caller.clone();
        }
        let inode = known.sockets.inode(transport, client, server);
        let Some(pid) = inode.and_then(|inode| known.holders.find(inode)) else {
            return Caller::default();
        };
        let is_local = server.ip().is_loopback() || server.ip() == client.ip();
        let caller = Caller {
            program: known.programs.get(&pid).cloned().or_else(|| self.meet(pid, known)),
            is_server: is_local && known.listens(pid, transport, server),
        };
        if transport == Transport::Udp {
            make_room(&mut known.datagram_ports);
            known.datagram_ports.insert(client, (Instant::now(), caller.clone()));
        }
        caller
    }

    fn meet(&self, pid: u32, known: &mut Known) -> Option<Arc<Program>> {
        let Named { name, is_managed, leader } = naming::name(pid)?;
        if let Entry::Vacant(unknown) = known.programs.entry(leader) {
            let started_micros =
                self.engine.now().as_micros() as i64 - Stat::of(leader)?.age().as_micros() as i64;
            self.watch(leader, true)?;
            let program = Program { name, is_managed, pid: leader, started_micros };
            unknown.insert(program.into());
        }
        let program = known.programs.get(&leader)?.clone();
        if pid != leader && self.watch(pid, false).is_some() {
            known.programs.insert(pid, program.clone());
        }
        Some(program)
    }

    /// Forgets a process when it ends, since its id may be used again.
    fn watch(&self, pid: u32, is_leader: bool) -> Option<()> {
        let watched = Watched::open(pid).ok()?;
        let engine = self.engine.clone();
        let known = self.known.clone();
        self.runtime.spawn(async move {
            let status = watched.exit().await.ok().flatten();
            lock(&known).programs.remove(&pid);
            let exit = status.map(|status| Exit { code: status.code(), signal: status.signal() });
            if is_leader {
                engine.record(Event::ProgramExited { pid, exit: exit.unwrap_or_default() });
            }
        });
        Some(())
    }
}

impl Known {
    fn listens(&mut self, pid: u32, transport: Transport, address: SocketAddr) -> bool {
        let earlier = self.servers.get(&(pid, address));
        if let Some((_, listens)) = earlier.filter(|(at, _)| at.elapsed() < TRUSTED_FOR) {
            return *listens;
        }
        let listener = self.sockets.inode(transport, address, SocketAddr::new(address.ip(), 0));
        let listens = listener.is_some_and(|inode| processes::holds_socket(pid, inode));
        make_room(&mut self.servers);
        self.servers.insert((pid, address), (Instant::now(), listens));
        listens
    }
}

fn make_room<K, V>(remembered: &mut HashMap<K, V>) {
    if remembered.len() >= MAX_REMEMBERED {
        remembered.clear();
    }
}

impl Attribution for Callers {
    fn caller(&self, kind: Kind, client: SocketAddr, server: &Address) -> Caller {
        let (Host::Ip(ip), Some(port)) = (&server.host, server.port) else {
            return Caller::default();
        };
        let mut client = match client {
            SocketAddr::V6(it) if it.ip().is_unicast_link_local() => client,
            _ => SocketAddr::new(client.ip().to_canonical(), client.port()),
        };
        // A socket that dials a link-local address is bound to that address's interface.
        if let (SocketAddr::V6(it), Some(zone)) = (client, &server.zone) {
            let interface = brownout_net::interface_index(zone).unwrap_or(it.scope_id());
            client = SocketAddrV6::new(*it.ip(), it.port(), 0, interface).into();
        }
        let transport = if kind == Kind::Query { Transport::Udp } else { Transport::Tcp };
        self.find(transport, client, SocketAddr::new(*ip, port))
    }
}
