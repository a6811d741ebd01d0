//! The replicas that a fault has cut off, and that have yet to watch again.
//!
//! A former leader that has not stepped down shows that only on work that it hears of.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use brownout_journal::{Call, Event, FlowId, Kind, ReplicaChange};
use tokio::time::Instant;

/// client-go's longest pause between two tries. One that has stepped down may never watch again.
const PATIENCE: Duration = Duration::from_secs(30);

/// It is empty where there is only one replica.
#[derive(Default)]
pub(crate) struct Absentees(HashMap<u8, Life>);

#[derive(Default)]
struct Life {
    watches: HashSet<FlowId>,
    most_watches: usize,
    last_hit: Option<Instant>,
}

impl Absentees {
    pub fn observe(&mut self, event: &Event, call: Option<&Call>) {
        if let Event::Replica { replica, change, .. } = event
            && !matches!(change, ReplicaChange::Frozen | ReplicaChange::Thawed)
        {
            self.0.insert(*replica, Life::default());
        }
        let Some(call) = call else { return };
        let Some(life) = self.0.get_mut(&call.replica()) else { return };
        match event {
            Event::Hit { .. } => life.last_hit = Some(Instant::now()),
            Event::Response { id, open: true, .. } if call.kind == Kind::Watch => {
                life.watches.insert(*id);
                life.most_watches = life.most_watches.max(life.watches.len());
            }
            Event::Closed { id, .. } => _ = life.watches.remove(id),
            _ => {}
        }
    }

    pub fn are_awaited(&self) -> bool {
        self.0.values().any(|life| {
            life.watches.len() < life.most_watches
                && life.last_hit.is_some_and(|at| at.elapsed() < PATIENCE)
        })
    }
}
