//! Keeps a target's switches, or its filter, in step with the rules that close them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use brownout_journal::matching::Traffic;
use brownout_journal::{Call, Kind};
use brownout_profiles::{Address, Fault, Protocol};

use crate::window::{Snapshot, Window};
use crate::{DialFilter, DialMode, DialSwitch};

pub(crate) struct DialControl {
    target: Arc<str>,
    protocol: Protocol,
    mechanism: Mechanism,
    /// Refusals come first, because they beat a blackhole.
    closed_by: Vec<Arc<Window>>,
}

pub(crate) enum Mechanism {
    Switch(Arc<Address>, Arc<dyn DialSwitch>),
    Filter(Arc<dyn DialFilter>),
}

impl DialControl {
    pub fn new(target: Arc<str>, protocol: Protocol, mechanism: Mechanism) -> Self {
        Self { target, protocol, mechanism, closed_by: Vec::new() }
    }

    pub fn counts_dials(&self) -> bool {
        match &self.mechanism {
            Mechanism::Switch(_, switch) => switch.counts_dials(),
            Mechanism::Filter(_) => true,
        }
    }

    pub fn is_filter(&self) -> bool {
        matches!(self.mechanism, Mechanism::Filter(_))
    }

    pub fn is_counting(&self) -> bool {
        !self.closed_by.is_empty() && self.counts_dials()
    }

    fn dial(&self, client: SocketAddr, upstream: Arc<Address>) -> Call {
        Call::new(Kind::Dial, self.target.clone(), self.protocol, upstream, client)
    }

    pub fn follow(&mut self, snapshot: &Snapshot) -> io::Result<()> {
        let mut closers: Vec<_> = snapshot
            .windows
            .iter()
            .filter(|window| window.rule.inject.closes_endpoint())
            .cloned()
            .collect();
        closers.sort_by_key(|window| state(window) != DialMode::Refusing);
        if let Mechanism::Switch(upstream, _) = &self.mechanism {
            let dial = self.dial((Ipv4Addr::UNSPECIFIED, 0).into(), upstream.clone());
            closers.retain(|window| Traffic::recorded(&dial, None).is_aimed_at_by(&window.rule));
        }
        let before = std::mem::replace(&mut self.closed_by, closers);
        let first = |closers: &[Arc<Window>]| {
            closers.first().map_or(DialMode::Open, |window| state(window))
        };
        match &self.mechanism {
            Mechanism::Switch(_, switch) if first(&before) != first(&self.closed_by) => {
                switch.set(first(&self.closed_by))
            }
            Mechanism::Filter(filter)
                if before
                    .iter()
                    .map(|window| window.id)
                    .ne(self.closed_by.iter().map(|window| window.id)) =>
            {
                filter.set(
                    &self
                        .closed_by
                        .iter()
                        .map(|window| (state(window), &*window.rule))
                        .collect::<Vec<_>>(),
                )
            }
            _ => Ok(()),
        }
    }

    /// Each dial, with the window that turned it away.
    pub fn turned_away(&self) -> Vec<(Call, Arc<Window>)> {
        let dials = match &self.mechanism {
            _ if self.closed_by.is_empty() => Vec::new(),
            Mechanism::Switch(upstream, switch) => switch
                .turned_away()
                .into_iter()
                .map(|client| self.dial(client, upstream.clone()))
                .collect(),
            Mechanism::Filter(filter) => filter.turned_away(),
        };
        let blame = |dial: Call| {
            let window = self
                .closed_by
                .iter()
                .find(|window| Traffic::recorded(&dial, None).is_aimed_at_by(&window.rule))?;
            Some((dial, window.clone()))
        };
        dials.into_iter().filter_map(blame).collect()
    }
}

fn state(closer: &Window) -> DialMode {
    if matches!(closer.rule.inject, Fault::Refuse(_)) {
        DialMode::Refusing
    } else {
        DialMode::Silent
    }
}
