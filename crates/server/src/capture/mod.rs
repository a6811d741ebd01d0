//! Targets whose flows nftables diverts, each on its way to the address that its client dialed.

mod callers;
mod destinations;
mod existing;
mod filter;
mod naming;
mod plan;

use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_journal::{Endpoint, Event};
use brownout_net::capture::{Diversion, Inlet, Launcher, Port, Ruleset, Scope};
use brownout_profiles::{Address, Host, Protocol};
use brownout_rules::TargetHandle;
use callers::Callers;
use existing::Existing;
use filter::{Dials, PortFilter};
pub use plan::CapturePlan;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::targets::Target;
use crate::{Server, TargetInfo};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// A service that restarts is in a new cgroup, and free until the rules have followed.
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// Dropping it removes the rules.
pub struct Capture {
    server: Arc<Server>,
    diversion: Arc<Diversion>,
    existing: Existing,
    names: Vec<String>,
    /// It ends only if held dials can no longer be heard of.
    dial_log: AbortOnDropHandle<()>,
}

impl CapturePlan {
    fn ports(&self, listeners: impl IntoIterator<Item = u16>) -> Vec<Port> {
        let ports = self.targets.iter().zip(listeners).flat_map(|(target, listener)| {
            target.ports.iter().map(move |&dialed| Port {
                dialed,
                listener,
                with_udp: target.protocol == Protocol::Dns,
            })
        });
        ports.collect()
    }

    /// The rules, with examples for the ports that the listeners will get.
    pub fn rules(&self, scope: Scope) -> Vec<String> {
        Ruleset::new(self.ports(40_001..), scope).installation()
    }
}

impl Capture {
    pub async fn start(
        server: &Arc<Server>,
        plan: CapturePlan,
        scope: Scope,
        launcher: &Launcher,
        reset_existing: bool,
    ) -> Result<Self, Error> {
        let inlets = {
            let _on_traffic_runtime = server.traffic().enter();
            let inlets =
                plan.targets.iter().map(|target| Inlet::bind(target.protocol == Protocol::Dns));
            inlets
                .collect::<Result<Vec<_>, _>>()
                .map_err(|error| Error::cannot_listen("the capture", "a free port", &error))?
        };
        let callers =
            Callers::new(server.engine().clone(), server.traffic().clone()).map_err(|error| {
                Error::environment(
                    format!("cannot look up sockets: {error}"),
                    "`brownout doctor` says what this kernel lacks",
                )
            })?;
        let closed = destinations::closed_loopback_ports(&plan).await;
        let ruleset =
            Ruleset::new(plan.ports(inlets.iter().map(|inlet| inlet.tcp.address().port())), scope);
        let diversion = Arc::new(Diversion::start(launcher, ruleset, &closed).map_err(|error| {
            Error::environment(format!("cannot install the rules: {error}"), "`brownout doctor` says what this host lacks, and `brownout cleanup` removes an old table")
        })?);
        let dials = Dials::new(diversion.clone(), callers.clone());
        let attended = dials.clone();
        let mut capture = Self {
            dial_log: AbortOnDropHandle::new(
                server.traffic().spawn(async move { attended.attend().await }),
            ),
            server: server.clone(),
            existing: Existing::new(diversion.clone(), server.traffic().clone()),
            diversion,
            names: Vec::new(),
        };
        for (target, inlet) in plan.targets.into_iter().zip(inlets) {
            let listen = inlet.tcp.address();
            let filter = Arc::new(PortFilter {
                dials: dials.clone(),
                target: target.name.as_str().into(),
                protocol: target.protocol,
                listener: listen.port(),
                ports: target.ports.clone(),
            });
            server.add(&target.name.clone(), |engine| {
                let handle = engine.add_captured_target(
                    &target.name,
                    target.protocol,
                    filter,
                    callers.clone(),
                );
                capture.existing.watch(&target.ports, &handle);
                let anywhere = |port: &u16| Address {
                    host: Host::Name("*".into()),
                    zone: None,
                    port: Some(*port),
                };
                let endpoints = target
                    .ports
                    .iter()
                    .map(|port| Endpoint { listen, upstream: Arc::new(anywhere(port)) })
                    .collect();
                let info = TargetInfo {
                    name: target.name.clone(),
                    protocol: target.protocol,
                    endpoints,
                    kubeconfig: None,
                };
                let _on_traffic_runtime = server.traffic().enter();
                let tasks = destinations::serve(&target, handle, inlet, &dials, &closed);
                Ok(Target {
                    info,
                    shape: target.shape(),
                    secrets: target.secrets.clone(),
                    memory: Arc::default(),
                    tasks,
                })
            })?;
            capture.names.push(target.name);
        }
        capture.existing.adopt(reset_existing)?;
        Ok(capture)
    }

    /// Keeps the rules in force. It returns only when they have been lost.
    pub async fn keep(&mut self) -> Error {
        let heartbeat = async {
            while self.diversion.keep_alive().inspect_err(|error| self.lost(error)).is_ok() {
                sleep(HEARTBEAT).await;
            }
        };
        let follow = async {
            while let Ok(changed) =
                self.diversion.follow_cgroup().inspect_err(|error| self.lost(error))
            {
                if let Some(Err(error)) = changed.then(|| self.existing.adopt(false)) {
                    return self.lost(&error);
                }
                if self.dial_log.is_finished() {
                    return self.lost(&"the log of dials cannot be read");
                }
                sleep(LOOK_EVERY).await;
            }
        };
        tokio::select! { () = heartbeat => {} () = follow => {} }
        Error::environment(
            "the capture ended early, and traffic flows as it did before",
            "start it again",
        )
    }

    fn lost(&self, error: &impl std::fmt::Display) {
        tracing::error!("{error}");
        self.server
            .engine()
            .record(Event::Gap { target: None, reason: format!("the capture was lost: {error}") });
    }

    /// Ends the diverted connections, so that their clients dial the real servers.
    pub async fn stop(self) {
        let _ = self.diversion.stand_down();
        for name in &self.names {
            let _ = self.server.remove_target_even_if_captured(name).await;
        }
        // The connections' tasks close their sockets on another thread.
        sleep(Duration::from_millis(100)).await;
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.diversion.remove();
    }
}

fn address_of(server: std::net::SocketAddr) -> Arc<Address> {
    Arc::new(Address {
        host: Host::Ip(server.ip()),
        zone: brownout_net::interface_name(server),
        port: Some(server.port()),
    })
}

fn record_reach(handle: &TargetHandle, server: std::net::SocketAddr, reachable: bool) {
    handle.record(Event::Upstream {
        target: handle.name().clone(),
        upstream: address_of(server),
        reachable,
    });
}
