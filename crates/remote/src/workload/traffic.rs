//! The subject's calls, read from its sidecar's journal.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brownout_base::{Error, lock};
use brownout_conductor::Traffic;
use brownout_journal::{Call, Event, FlowId, Record};
use brownout_proto::v1;
use brownout_server::Entry;
use tokio::time::Instant;

use crate::Instance;

#[derive(Default)]
pub(super) struct SidecarTraffic(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    entries: Vec<Arc<Entry>>,
    open_calls: HashMap<FlowId, Arc<Call>>,
    /// The time of the latest record, and when it arrived.
    latest: Option<(Duration, Instant)>,
}

impl SidecarTraffic {
    pub async fn follow(&self, instance: &Instance) -> Error {
        let request = v1::EventsRequest { follow: true, with_json: true, ..Default::default() };
        let take = |event: v1::EventsResponse| {
            serde_json::from_str(&event.json).map(|record| self.take(record)).is_ok()
        };
        instance.events(request, take).await.err().unwrap_or_else(|| {
            Error::environment(
                format!("cannot follow the journal of {}", instance.address),
                "give --image the image of this version of Brownout",
            )
        })
    }

    fn take(&self, record: Record) {
        let seen = &mut *lock(&self.0);
        seen.latest = Some((record.at(), Instant::now()));
        let call = match &record.event {
            Event::Request { id, call } => {
                Some(seen.open_calls.entry(*id).or_insert(call.clone()).clone())
            }
            Event::Response { id, open: true, .. } => seen.open_calls.get(id).cloned(),
            Event::Response { id, .. } | Event::Closed { id, .. } => seen.open_calls.remove(id),
            Event::Hit { id, .. } => seen.open_calls.get(id).cloned(),
            Event::SubjectOutput { .. } => return,
            _ => None,
        };
        seen.entries.push(Arc::new(Entry { record, call }));
    }
}

impl Traffic for SidecarTraffic {
    fn now(&self) -> Duration {
        lock(&self.0).latest.map_or(Duration::ZERO, |(at, arrived)| at + arrived.elapsed())
    }

    fn new_entries(&self) -> Vec<Arc<Entry>> {
        std::mem::take(&mut lock(&self.0).entries)
    }
}
