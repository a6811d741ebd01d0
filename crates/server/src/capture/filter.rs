//! `refuse` and `blackhole` as nftables rules, and the dials that those turn away.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use brownout_base::lock;
use brownout_journal::{Call, Kind};
use brownout_net::Mode;
use brownout_net::capture::{Barrier, Clause, Dial, Diversion};
use brownout_profiles::{Address, ClientRange, Host, Matcher, Protocol, Rule};
use brownout_rules::{DialFilter, DialMode};

use super::callers::Callers;

/// All targets share one log.
pub(super) struct Dials {
    pub diversion: Arc<Diversion>,
    callers: Arc<Callers>,
    unread: Mutex<Unread>,
}

#[derive(Default)]
pub(super) struct Unread {
    /// By port.
    closures: HashMap<u16, Arc<Closure>>,
    by_faults: Vec<Call>,
    /// Servers that were dialed while they were really down.
    pub missed: HashSet<SocketAddr>,
    /// How often the kernel has had to drop some.
    pub overflows: u64,
}

/// The rules that close a target right now. The first that matches decides.
struct Closure {
    target: Arc<str>,
    protocol: Protocol,
    rules: Vec<(Mode, Rule)>,
}

impl Dials {
    pub fn new(diversion: Arc<Diversion>, callers: Arc<Callers>) -> Arc<Self> {
        Arc::new(Self { diversion, callers, unread: Mutex::default() })
    }

    pub fn read<T>(&self, take: impl FnOnce(&mut Unread) -> T) -> T {
        take(&mut lock(&self.unread))
    }

    /// Decides on each dial as it is logged. It returns only on failure.
    pub async fn attend(&self) {
        let take = |dial: io::Result<Dial>| match dial {
            Ok(dial) => self.decide(&dial),
            Err(_) => self.read(|unread| unread.overflows += 1),
        };
        let Err(error) = self.diversion.follow_dials(take).await;
        tracing::error!("{error}");
    }

    fn decide(&self, dial: &Dial) {
        if !dial.by_fault {
            return self.read(|unread| _ = unread.missed.insert(dial.server));
        }
        let caller =
            dial.held.as_ref().map(|_| self.callers.find(dial.transport, dial.client, dial.server));
        // It is counted before its client can hear of it, and so before whatever that does next.
        let mode = self.read(|unread| {
            let Closure { target, protocol, rules } =
                &**unread.closures.get(&dial.server.port())?;
            let server = super::address_of(dial.server);
            let call = Call::new(Kind::Dial, target.clone(), *protocol, server, dial.client)
                .by(caller.unwrap_or_default());
            let (mode, _) = rules.iter().find(|(_, rule)| call.is_aimed_at_by(rule))?;
            unread.by_faults.extend((!dial.is_retransmitted).then_some(call));
            Some(*mode)
        });
        if let Err(error) = self.diversion.release(dial, mode.unwrap_or(Mode::Open)) {
            tracing::warn!("a dial to {} was lost: {error}", dial.server);
        }
    }
}

pub(super) struct PortFilter {
    pub dials: Arc<Dials>,
    pub target: Arc<str>,
    pub protocol: Protocol,
    pub listener: u16,
    pub ports: Vec<u16>,
}

impl DialFilter for PortFilter {
    fn set(&self, rules: &[(DialMode, &Rule)]) -> io::Result<()> {
        let mode =
            |it: &DialMode| if *it == DialMode::Silent { Mode::Silent } else { Mode::Refusing };
        let rules: Vec<_> = rules.iter().map(|(it, rule)| (mode(it), (*rule).clone())).collect();
        let barrier = |(mode, rule): &(Mode, Rule)| Barrier {
            mode: *mode,
            matches: rule.matcher.as_ref().map_or_else(|| vec![Clause::default()], clauses),
            except: rule.except.as_ref().map(clauses).unwrap_or_default(),
        };
        let barriers: Vec<_> = rules.iter().map(barrier).collect();
        let mut all_clauses = barriers.iter().flat_map(|it| it.matches.iter().chain(&it.except));
        if !self.dials.diversion.holds_dials() && all_clauses.any(|clause| clause.names_program) {
            return Err(io::Error::other(
                "to turn away one program's dials, Brownout needs CAP_NET_RAW",
            ));
        }
        let closure =
            Arc::new(Closure { target: self.target.clone(), protocol: self.protocol, rules });
        self.dials.read(|unread| {
            unread.closures.extend(self.ports.iter().map(|port| (*port, closure.clone())))
        });
        // The last dials of a window that has closed must not be laid to the next one.
        if barriers.is_empty() {
            self.turned_away();
        }
        self.dials.diversion.set_barriers(self.listener, barriers)
    }

    fn turned_away(&self) -> Vec<Call> {
        let is_ours = |dial: &mut Call| dial.target == self.target;
        self.dials.read(|unread| unread.by_faults.extract_if(.., is_ours).collect())
    }
}

fn clauses(matcher: &Matcher) -> Vec<Clause> {
    let mut clauses = Vec::new();
    for clause in matcher.iter() {
        let any_server = Clause {
            clients: clause
                .client
                .iter()
                .flat_map(|all| all.iter())
                .map(ClientRange::network)
                .collect(),
            names_program: clause.program.is_some(),
            ..Clause::default()
        };
        let Some(upstreams) = &clause.upstream else {
            clauses.push(any_server);
            continue;
        };
        for Address { host, zone, port } in upstreams.iter() {
            if let Host::Ip(ip) = host {
                clauses.push(Clause {
                    server: Some(*ip),
                    port: *port,
                    interface: zone.clone(),
                    ..any_server.clone()
                });
            }
        }
    }
    clauses
}
