//! `refuse` and `blackhole` as nftables rules, and the dials that those turn away.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use brownout_engine::{DialFilter, DialMode, lock};
use brownout_net::Mode;
use brownout_net::capture::{Barrier, Clause, Dial, Diversion};
use brownout_profiles::{Address, ClientRange, Host, Matcher, Rule};

/// All targets share one log.
pub(super) struct Dials {
    pub diversion: Arc<Diversion>,
    unread: Mutex<Unread>,
}

#[derive(Default)]
pub(super) struct Unread {
    by_faults: Vec<Dial>,
    /// Servers that were dialed while they were really down.
    pub missed: HashSet<SocketAddr>,
    /// How often the kernel has had to drop some.
    pub overflows: u64,
}

impl Dials {
    pub fn new(diversion: Arc<Diversion>) -> Arc<Self> {
        Arc::new(Self { diversion, unread: Mutex::default() })
    }

    pub fn read<T>(&self, take: impl FnOnce(&mut Unread) -> T) -> T {
        let mut unread = lock(&self.unread);
        let dials = self.diversion.dials();
        unread.overflows += u64::from(dials.is_err());
        for dial in dials.unwrap_or_default() {
            if dial.by_fault {
                unread.by_faults.push(dial)
            } else {
                _ = unread.missed.insert(dial.server)
            }
        }
        take(&mut unread)
    }
}

pub(super) struct PortFilter {
    pub dials: Arc<Dials>,
    pub listener: u16,
    pub ports: Vec<u16>,
}

impl DialFilter for PortFilter {
    fn set(&self, rules: &[(DialMode, &Rule)]) -> io::Result<()> {
        let barrier = |(state, rule): &(DialMode, &Rule)| Barrier {
            mode: if *state == DialMode::Silent { Mode::Silent } else { Mode::Refusing },
            matches: rule.matcher.as_ref().map_or_else(|| vec![Clause::default()], clauses),
            except: rule.except.as_ref().map(clauses).unwrap_or_default(),
        };
        self.dials.diversion.set_barriers(self.listener, rules.iter().map(barrier).collect())?;
        // The last dials of a window that has closed must not be laid to the next one.
        if rules.is_empty() {
            self.turned_away();
        }
        Ok(())
    }

    fn turned_away(&self) -> Vec<(SocketAddr, Arc<Address>)> {
        let is_ours = |dial: &mut Dial| self.ports.contains(&dial.server.port());
        let dials: Vec<_> =
            self.dials.read(|unread| unread.by_faults.extract_if(.., is_ours).collect());
        dials.into_iter().map(|dial| (dial.client, super::address_of(dial.server))).collect()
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
