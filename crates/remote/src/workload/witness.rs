//! A sidecar's journal and what it says is due, as the giver of work sees them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brownout_base::{Error, lock};
use brownout_harness::Witness;
use brownout_journal::{Call, Event, FlowId, Record, RunId, Task, WorkStage};
use brownout_proto::v1;
use brownout_server::Entry;
use brownout_server::control::convert::to_subject_event;
use tokio::time::{Instant, sleep};

use crate::Instance;

const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct SidecarWitness(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    entries: Vec<Arc<Entry>>,
    open_calls: HashMap<FlowId, Arc<Call>>,
    /// The time of the latest record, and when it arrived.
    latest: Option<(Duration, Instant)>,
    due: Vec<Task>,
    unsent: Vec<WorkStage>,
}

impl SidecarWitness {
    /// Keeps up with the sidecar, and with its `run` if it has one. It returns only on failure.
    pub async fn follow(
        &self,
        instance: &Instance,
        run: Option<RunId>,
    ) -> Result<Infallible, Error> {
        let request = v1::EventsRequest { follow: true, with_json: true, ..Default::default() };
        let reading = instance.events(request, |event| {
            serde_json::from_str(&event.json).map(|record| self.take(record)).is_ok()
        });
        let talking = async {
            loop {
                sleep(LOOK_EVERY).await;
                let Some(run) = run else { continue };
                let unsent = std::mem::take(&mut lock(&self.0).unsent);
                tell(instance, run, unsent).await?;
                let due = instance.due(run).await?.unwrap_or_default();
                lock(&self.0).due = due;
            }
        };
        tokio::select! {
            failed = talking => failed,
            read = reading => Err(read.err().unwrap_or_else(|| Error::environment(
                format!("cannot follow the journal of {}", instance.address),
                "give --image the image of this version of Brownout",
            ))),
        }
    }

    fn take(&self, record: Record) {
        let seen = &mut *lock(&self.0);
        seen.latest = Some((record.at(), Instant::now()));
        let call = match &record.event {
            Event::Request { id, call } => return drop(seen.open_calls.insert(*id, call.clone())),
            Event::Response { id, open: true, .. } => seen.open_calls.get(id).cloned(),
            Event::Response { id, .. } | Event::Closed { id, .. } => seen.open_calls.remove(id),
            _ => return,
        };
        seen.entries.push(Arc::new(Entry { record, call }));
    }
}

pub(super) async fn tell(
    instance: &Instance,
    run: RunId,
    stages: Vec<WorkStage>,
) -> Result<(), Error> {
    let events =
        stages.into_iter().filter_map(|stage| to_subject_event(&Event::Work { run, stage }));
    let events: Vec<_> = events.collect();
    if events.is_empty() { Ok(()) } else { instance.report_events(run, events).await }
}

impl Witness for SidecarWitness {
    fn now(&self) -> Duration {
        lock(&self.0).latest.map_or(Duration::ZERO, |(at, arrived)| at + arrived.elapsed())
    }

    fn new_entries(&self) -> Vec<Arc<Entry>> {
        std::mem::take(&mut lock(&self.0).entries)
    }

    fn due(&self, _: RunId) -> Vec<Task> {
        lock(&self.0).due.clone()
    }

    fn record(&self, _: RunId, stage: WorkStage) {
        lock(&self.0).unsent.push(stage);
    }
}
