//! Keeps a target's doors, or its filter, in step with the rules that close them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use brownout_profiles::{Address, Fault, Protocol};

use crate::matching::Traffic;
use crate::window::{Snapshot, Window};
use crate::{Call, Door, DoorState, Filter, Kind};

pub(crate) struct Entrance {
    target: Arc<str>,
    protocol: Protocol,
    way: Way,
    /// Refusals come first, because they beat a blackhole.
    closed_by: Vec<Arc<Window>>,
}

pub(crate) enum Way {
    Door(Arc<Address>, Arc<dyn Door>),
    Filter(Arc<dyn Filter>),
}

impl Entrance {
    pub fn new(target: Arc<str>, protocol: Protocol, way: Way) -> Self {
        Self { target, protocol, way, closed_by: Vec::new() }
    }

    pub fn counts_dials(&self) -> bool {
        match &self.way {
            Way::Door(_, door) => door.counts_dials(),
            Way::Filter(_) => true,
        }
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
        closers.sort_by_key(|window| state(window) != DoorState::Refusing);
        if let Way::Door(upstream, _) = &self.way {
            let dial = self.dial((Ipv4Addr::UNSPECIFIED, 0).into(), upstream.clone());
            closers.retain(|window| Traffic::recorded(&dial, None).is_aimed_at_by(&window.rule));
        }
        let before = std::mem::replace(&mut self.closed_by, closers);
        let first = |closers: &[Arc<Window>]| {
            closers.first().map_or(DoorState::Open, |window| state(window))
        };
        match &self.way {
            Way::Door(_, door) if first(&before) != first(&self.closed_by) => {
                door.set(first(&self.closed_by))
            }
            Way::Filter(filter)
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
        let dials = match &self.way {
            _ if self.closed_by.is_empty() => Vec::new(),
            Way::Door(upstream, door) => {
                door.turned_away().into_iter().map(|client| (client, upstream.clone())).collect()
            }
            Way::Filter(filter) => filter.turned_away(),
        };
        let blame = |(client, upstream)| {
            let dial = self.dial(client, upstream);
            let window = self
                .closed_by
                .iter()
                .find(|window| Traffic::recorded(&dial, None).is_aimed_at_by(&window.rule))?;
            Some((dial, window.clone()))
        };
        dials.into_iter().filter_map(blame).collect()
    }
}

fn state(closer: &Window) -> DoorState {
    if matches!(closer.rule.inject, Fault::Refuse(_)) {
        DoorState::Refusing
    } else {
        DoorState::Silent
    }
}
