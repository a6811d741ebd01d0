//! A second private network behind the first, for a program that needs the same ports for itself.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::task::JoinSet;

use super::bridge::{forward, on_loopback};
use super::firewall::{Firewall, Gate};
use super::routes;
use crate::linux::socket_table::SocketTable;
use crate::linux::{anywhere, original_destination};
use crate::{Listener, Network};

/// Dropping it closes its way out.
pub struct Annex {
    _relay: JoinSet<()>,
}

impl Annex {
    /// Each TCP dial from `inside` is made again in `first`, from `source`, and fares as it would there.
    /// Of its loopback, only `targets` and the ports that are open on the host are led on.
    pub fn start(
        inside: &Network,
        first: &Network,
        source: Ipv4Addr,
        targets: &[SocketAddr],
    ) -> io::Result<Self> {
        routes::bring_up(inside, &[])?;
        let exit = Listener::bind(inside, anywhere())?;
        let exit_port = exit.address().port();
        let on_host = SocketTable::open()?.listeners()?;
        let open = on_host.into_iter().chain(targets.iter().copied()).flat_map(on_loopback);
        let gates = open.map(|it| Gate { ip: Some(it.ip()), port: Some(it.port()) });
        let gates = gates.chain([Gate { ip: None, port: None }]).collect();
        Firewall::new(inside, Vec::new(), exit_port)?.set_gates(gates)?;
        let first = first.as_guest(source);
        let relay = forward(exit, move |client| {
            let dialed = original_destination(client).ok().filter(|it| it.port() != exit_port);
            Vec::from_iter(
                dialed.map(|it| (first.clone(), (it.ip().to_canonical(), it.port()).into())),
            )
        });
        Ok(Self { _relay: JoinSet::from_iter([relay]) })
    }
}
