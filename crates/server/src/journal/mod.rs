//! Takes the engine's records and passes each to the file, the judges, the metrics and the readers.

mod metrics;
mod recent;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::time::{Duration, SystemTime};

use brownout_base::{Error, lock};
use brownout_journal::{EndReason, Event, JournalFile, Record};
use brownout_rules::Engine;
use brownout_verdict::Verdicts;
use metrics::Metrics;
pub use recent::Entry;
use recent::Recent;
use tokio::sync::watch;

use crate::redact::Redactor;

/// Of runs that are no longer armed, this many can still be verified.
const FINISHED_RUNS_KEPT: usize = 256;
/// A cleared run is still judged on the traffic that follows. On each target only the latest are, since each costs time.
const CLEARED_RUNS_FOLLOWED: usize = 8;
/// Lets records gather, so that busy traffic costs few wake-ups.
const BATCH_TIME: Duration = Duration::from_millis(2);
const IDLE_CHECK: Duration = Duration::from_secs(1);

pub struct Journal {
    engine: Engine,
    began: SystemTime,
    redactor: Arc<Mutex<Redactor>>,
    state: Mutex<State>,
    latest: watch::Sender<u64>,
    failure: OnceLock<String>,
}

#[derive(Default)]
struct State {
    file: Option<JournalFile>,
    verdicts: Verdicts,
    recent: Recent,
    metrics: Metrics,
    /// Only a new reason is logged.
    last_gap: String,
}

impl Journal {
    pub(crate) fn start(
        engine: Engine,
        path: Option<&Path>,
        redactor: Arc<Mutex<Redactor>>,
    ) -> Result<Arc<Self>, Error> {
        let began = SystemTime::now();
        let file = path.map(|path| JournalFile::create(path, began)).transpose()?;
        let state = Mutex::new(State { file, ..State::default() });
        let journal = Arc::new(Self {
            engine: engine.clone(),
            began,
            redactor,
            state,
            latest: watch::Sender::new(0),
            failure: OnceLock::new(),
        });
        let weak = Arc::downgrade(&journal);
        let pump = move || {
            while Weak::upgrade(&weak).map(|journal| drop(journal.caught_up())).is_some() {
                std::thread::sleep(BATCH_TIME);
                engine.wait_for_records(IDLE_CHECK);
            }
        };
        let spawned = std::thread::Builder::new().name("journal".into()).spawn(pump);
        spawned.map_err(|error| {
            Error::environment(
                format!("cannot start a thread: {error}"),
                "raise the limit on processes",
            )
        })?;
        Ok(journal)
    }

    /// Every reader first takes in what has been recorded, so it sees its own doing.
    fn caught_up(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        let (mut records, now) = self.engine.take_records();
        lock(&self.redactor).mask_params(&mut records);
        if let Some(Err(failure)) = state.file.as_mut().map(|file| file.append(&records)) {
            tracing::error!("{failure}");
            self.engine.record(Event::Gap { target: None, reason: failure.clone() });
            state.file = None;
            self.failure.get_or_init(|| failure);
        }
        for record in &records {
            if let Event::Gap { reason, .. } = &record.event
                && state.last_gap != *reason
            {
                tracing::warn!("{}", brownout_base::printable(reason));
                state.last_gap.clone_from(reason);
            }
        }
        let last = records.last().map(|record| record.seq);
        let mut any_cleared = false;
        for record in records {
            any_cleared |= matches!(record.event, Event::Cleared { .. });
            let entry = Entry { call: state.verdicts.observe(&record), record };
            state.metrics.count(&entry);
            state.recent.push(entry);
        }
        state.verdicts.advance(now);
        if any_cleared {
            state.verdicts.forget_cleared(FINISHED_RUNS_KEPT);
            for run in state.verdicts.overtaken(CLEARED_RUNS_FOLLOWED) {
                self.engine.record(Event::Ended { run, reason: EndReason::Timeout });
            }
        }
        if let Some(last) = last {
            self.latest.send_replace(last);
        }
        state
    }

    /// Looks at the verdicts as of now.
    pub fn verdicts<T>(&self, look: impl FnOnce(&mut Verdicts) -> T) -> T {
        look(&mut self.caught_up().verdicts)
    }

    /// Up to `most` entries after `cursor`, and how many before them are no longer kept.
    pub fn read(&self, cursor: u64, most: usize) -> (u64, Vec<Arc<Entry>>) {
        self.caught_up().recent.after(cursor, most)
    }

    /// The gap that a reader gets in place of `count` entries that it missed, the last being `seq`.
    pub(crate) fn stand_in_for_missed(&self, count: u64, seq: u64) -> Entry {
        let event = Event::Gap {
            target: None,
            reason: format!("{count} events were too old for this reader to get"),
        };
        Entry {
            record: Record { seq, micros: self.engine.now().as_micros() as u64, event },
            call: None,
        }
    }

    /// Waits until there is an entry after `cursor`.
    pub async fn grown_past(&self, cursor: u64) {
        // The sender lives as long as `self`.
        let _ = self.latest.subscribe().wait_for(|latest| *latest > cursor).await;
    }

    /// Why the file is incomplete, if it is.
    pub fn failure(&self) -> Option<Error> {
        drop(self.caught_up());
        self.known_failure().map(|failure| Error::environment(failure, "make room on the disk"))
    }

    /// The same, without waiting for the records that are on their way.
    pub(crate) fn known_failure(&self) -> Option<String> {
        self.failure.get().cloned()
    }

    /// The wall-clock time of the journal's microsecond 0.
    pub fn began(&self) -> SystemTime {
        self.began
    }

    pub(crate) fn metrics_text(&self) -> String {
        self.caught_up().metrics.encode()
    }
}
