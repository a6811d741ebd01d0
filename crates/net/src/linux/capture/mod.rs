//! Diverts a host's traffic to Brownout's listeners, with nftables.
//!
//! Three things keep the rules from outlasting their use:
//! - The table belongs to an `nft` process, which ends when its input does. The kernel then removes it.
//! - A guard between the two ends that input when Brownout falls silent.
//! - The rules apply only while a set holds elements that expire, for when all three are frozen.

mod conntrack;
mod dial_log;
mod existing;
mod guard;
mod inlet;
mod leftovers;
mod nft;
mod resend;
mod rules;
mod scope;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

pub use dial_log::Dial;
pub(super) use dial_log::DialLog;
pub use existing::{Connection, can_reset};
pub use guard::guard;
pub use inlet::{Inlet, Sender, UdpInlet};
pub use leftovers::{Claim, remove_leftovers};
use nft::Nft;
pub use nft::{Launcher, has_privilege};
use resend::Resender;
pub use rules::{Barrier, Clause, EXEMPT_GROUP, Port, Ruleset};
pub use scope::{Cgroup, Scope};

use crate::socket::watch_readable;
use crate::{Mode, Transport, lock};

/// The rules while they are in force. Every change is in force on return.
pub struct Diversion {
    nft: Mutex<Option<(Nft, Ruleset)>>,
    log: Mutex<DialLog>,
    resender: Option<Mutex<Resender>>,
}

impl Diversion {
    /// Installs all of the rules, or none. TCP dials to the `closed` addresses are refused from the start.
    pub fn start(
        launcher: &Launcher,
        mut ruleset: Ruleset,
        closed: &[SocketAddr],
    ) -> io::Result<Self> {
        let log = DialLog::open(&crate::Network::default())?;
        ruleset.log_group = log.group;
        let resender = Resender::open().ok().map(Mutex::new);
        ruleset.holds_dials = resender.is_some();
        crate::network::mark_dials(rules::EXEMPT_MARK);
        let listeners: Vec<_> = ruleset.ports.iter().map(|port| port.listener).collect();
        let mut nft = Nft::start(launcher, &listeners)?;
        let refusals =
            closed.iter().flat_map(|server| rules::set_down(Transport::Tcp, *server, true));
        nft.run(&ruleset.installation().into_iter().chain(refusals).collect::<Vec<_>>())?;
        Ok(Self { nft: Mutex::new(Some((nft, ruleset))), log: Mutex::new(log), resender })
    }

    /// After the end there is nothing to change.
    fn change(&self, commands: impl FnOnce(&mut Ruleset) -> Vec<String>) -> io::Result<()> {
        lock(&self.nft).as_mut().map_or(Ok(()), |(nft, ruleset)| nft.run(&commands(ruleset)))
    }

    /// Call it every second. An error means that the rules are gone.
    pub fn keep_alive(&self) -> io::Result<()> {
        self.change(|_| rules::heartbeat())
    }

    /// Replaces what turns away the dials to the ports of `listener`.
    pub fn set_barriers(&self, listener: u16, barriers: Vec<Barrier>) -> io::Result<()> {
        self.change(|ruleset| {
            ruleset.barriers.insert(listener, barriers);
            ruleset.rules()
        })
    }

    /// Refuses for as long as the real server does.
    pub fn set_down(&self, transport: Transport, server: SocketAddr, down: bool) -> io::Result<()> {
        self.change(|_| rules::set_down(transport, server, down))
    }

    /// Drops the packets of a connection that does not pass through Brownout.
    pub fn set_silent(&self, connection: &Connection, silent: bool) -> io::Result<()> {
        self.change(|_| rules::set_silent(connection.client, connection.server, silent))
    }

    /// A service's cgroup is a new one after each restart. Returns whether it has changed.
    pub fn follow_cgroup(&self) -> io::Result<bool> {
        let mut state = lock(&self.nft);
        let Some((nft, ruleset)) = state.as_mut() else { return Ok(false) };
        while ruleset.scope.cgroup.as_mut().is_some_and(Cgroup::refresh) {
            let result = nft.run(&ruleset.rules());
            // It may have gone again meanwhile.
            if result.is_ok() || !ruleset.scope.cgroup.as_ref().is_some_and(Cgroup::is_stale) {
                return result.map(|()| true);
            }
        }
        Ok(false)
    }

    /// Hands over the dials that are turned away or held, as they come. An error says that some were lost.
    pub async fn follow_dials(&self, take: impl Fn(io::Result<Dial>)) -> io::Result<Infallible> {
        let doorbell = watch_readable(Arc::new(lock(&self.log).doorbell()?))?;
        loop {
            let mut rung = doorbell.readable().await?;
            let dials = lock(&self.log).drain();
            match dials {
                Ok(dials) if dials.is_empty() => rung.clear_ready(),
                Ok(dials) => dials.into_iter().map(Ok).for_each(&take),
                Err(error) => take(Err(error)),
            }
            tokio::task::yield_now().await;
        }
    }

    /// Whether this host's dials wait for [`Diversion::release`], in place of being turned away at once.
    pub fn holds_dials(&self) -> bool {
        self.resender.is_some()
    }

    /// Lets a held dial go on, or has it refused.
    pub fn release(&self, dial: &Dial, mode: Mode) -> io::Result<()> {
        match (&self.resender, &dial.held) {
            (Some(resender), Some(held)) if mode != Mode::Silent => {
                lock(resender).send(dial, held, mode == Mode::Refusing)
            }
            _ => Ok(()),
        }
    }

    /// The connections that the rules would have taken, but which go straight to their server.
    pub fn undiverted(&self) -> io::Result<Vec<Connection>> {
        let ruleset = lock(&self.nft).as_ref().map(|(_, ruleset)| ruleset.clone());
        ruleset.map_or(Ok(Vec::new()), |ruleset| existing::undiverted(&ruleset))
    }

    /// Takes no new flows. Those that are diverted can still be told of their end.
    pub fn stand_down(&self) -> io::Result<()> {
        self.change(|ruleset| {
            ruleset.ports.clear();
            ruleset.rules()
        })
    }

    /// The table is gone on return.
    pub fn remove(&self) {
        drop(lock(&self.nft).take());
    }
}

/// Has the kernel take the rules without their ever applying.
pub fn check(launcher: &Launcher, ruleset: &Ruleset) -> io::Result<()> {
    let mut commands = ruleset.installation();
    commands.truncate(commands.len() - rules::heartbeat().len());
    Nft::start(launcher, &[])?.run(&commands)
}
