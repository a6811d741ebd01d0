//! Opens the way to allowed hosts as their addresses become known, and lists the dials to others.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use brownout_base::lock;
use brownout_journal::Egress;
use brownout_net::sandbox::{Bridge, Gate};
use brownout_profiles::Host;
use brownout_spec::Allowed;

use super::lookups::Lookups;

pub(super) struct Confinement {
    bridge: Arc<Bridge>,
    allow: Vec<Allowed>,
    lookups: Mutex<Lookups>,
}

impl Confinement {
    pub fn new(bridge: Arc<Bridge>, allow: &[Allowed]) -> std::io::Result<Self> {
        bridge.open(
            allow.iter().filter_map(|it| Some(Gate { ip: it.addresses()?, port: it.port })),
        )?;
        let confinement = Self { bridge, allow: allow.into(), lookups: Mutex::default() };
        // No query is sent for these.
        for line in std::fs::read_to_string("/etc/hosts").unwrap_or_default().lines() {
            let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
            let Some(Ok(ip)) = words.next().map(str::parse) else { continue };
            words.rev().for_each(|name| confinement.learn(&name.to_ascii_lowercase(), &[ip]));
        }
        Ok(confinement)
    }

    pub fn learn(&self, name: &str, addresses: &[IpAddr]) {
        // Earlier dials are named first, since this name may take their address over.
        self.note_barred();
        lock(&self.lookups).learn(name, addresses);
        let host = Host::Name(name.into());
        let allowed = self.allow.iter().filter(|allowed| allowed.covers(&host));
        let foreign = || addresses.iter().filter(|ip| !ip.is_loopback());
        let gates =
            allowed.flat_map(|it| foreign().map(|ip| Gate { ip: Some(*ip), port: it.port }));
        // A gate that stays shut shows as a barred dial.
        let _ = self.bridge.open(gates);
    }

    pub fn begin_run(&self) {
        self.note_barred();
        lock(&self.lookups).begin_run();
    }

    pub fn egress(&self) -> Vec<Egress> {
        self.note_barred();
        lock(&self.lookups).egress()
    }

    pub fn note_barred(&self) {
        let dials = self.bridge.take_barred();
        let mut lookups = lock(&self.lookups);
        dials.into_iter().for_each(|dial| lookups.note_barred(dial));
    }
}
