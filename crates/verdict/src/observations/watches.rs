//! The watches that a fault broke, and that the subject must have open again.
//!
//! One that the subject closes while it works is not owed, unless that leaves it with nothing to do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Event, FlowId, Kind, ReplicaChange};
use brownout_profiles::Protocol;

use super::run::RunState;
use super::subject::Subject;
use crate::flows::{Attempt, Moment, Turn};

const FIRST_WATCHES_KEPT: usize = 4096;

#[derive(Default)]
pub(crate) struct OwedWatches {
    by_key: BTreeMap<u64, Watches>,
    /// Those that a life of the subject opened before its first write. A client opens others only once it needs them.
    first_watches: BTreeSet<u64>,
    has_life_written: bool,
    missing: usize,
    /// The subject's last watch, which ended with nothing coming after it.
    abandoned: Option<Arc<Call>>,
    /// The last watch to end failed as soon as it opened.
    flapping: bool,
    /// When the last watch to open will have been open for long enough to count.
    last_steady: Duration,
}

struct Watches {
    call: Arc<Call>,
    owed: usize,
    /// Each with when the server was asked to end it.
    live: BTreeMap<FlowId, Option<Duration>>,
    /// Open, and silenced by a fault.
    held: BTreeSet<FlowId>,
}

impl OwedWatches {
    /// `first` marks the record at which the first fault starts.
    pub fn observe(
        &mut self,
        moment: Moment<'_>,
        first: bool,
        run: &RunState,
        subject: &Subject,
        counts: impl Fn(&Call) -> bool,
    ) {
        let is_counted_watch =
            |attempt: &&Attempt| attempt.call.kind == Kind::Watch && counts(&attempt.call);
        // Holding or releasing a connection changes every watch on it.
        if let Event::Hit { id, held: Some(_), .. } = moment.event {
            for attempt in moment.flows.with_carried(*id).filter(is_counted_watch) {
                self.update(attempt, moment, run, Watches::owe_all);
            }
        }
        if first || matches!(moment.event, Event::FaultEnded { .. }) {
            for attempt in moment.flows.attempts().filter(is_counted_watch) {
                self.update(attempt, moment, run, |_| {});
            }
        }
        let Some((attempt, turn)) = moment.traffic else { return };
        if turn == Turn::Succeeded && counts(&attempt.call) {
            self.abandoned = None;
        }
        if is_counted_watch(&attempt) {
            self.follow(attempt, turn, moment, run, subject);
        }
    }

    /// It takes every record, and so also those from before the first fault.
    pub fn follow_lives(&mut self, moment: Moment<'_>, run: &RunState) {
        if let Some((attempt, Turn::Succeeded)) = moment.traffic {
            self.has_life_written |= attempt.call.writes_work();
            let has_room = self.first_watches.len() < FIRST_WATCHES_KEPT;
            if attempt.call.kind == Kind::Watch && !self.has_life_written && has_room {
                self.first_watches.insert(attempt.key);
            }
        }
        match *moment.event {
            Event::SubjectStarted { .. } if self.has_life_written => {
                self.has_life_written = false;
                self.by_key.retain(|key, watches| {
                    self.first_watches.contains(key) || !run.is_direct(&watches.call.target)
                });
            }
            // It comes back as a standby, which may need none.
            Event::Replica { replica, change: ReplicaChange::Started, .. } => {
                self.by_key.retain(|_, watches| watches.call.replica() != replica)
            }
            _ => return,
        }
        self.missing = self.by_key.values().map(Watches::missing).sum();
    }

    fn follow(
        &mut self,
        attempt: &Attempt,
        turn: Turn,
        moment: Moment<'_>,
        run: &RunState,
        subject: &Subject,
    ) {
        let steady = run.tolerances().steady_watch.0;
        let Event::Closed { reply, .. } = moment.event else {
            if turn == Turn::Succeeded {
                self.last_steady = run.now + steady;
            }
            let is_broken = turn == Turn::Failed && run.provoked(moment.event);
            return self.update(attempt, moment, run, |watches| {
                watches.owed = watches.owed.max(usize::from(is_broken));
            });
        };
        self.flapping = !reply.got_through() && run.now < attempt.began + steady;
        let is_intact = !attempt.was_disturbed && reply.fault.is_none();
        let has_run_its_course = reply.got_through()
            && !run.any_fault_active()
            && timeout_of(attempt).is_some_and(|at| at <= run.now + steady);
        self.update(attempt, moment, run, |watches| match is_intact {
            true if reply.by_client => {
                watches.live.remove(&attempt.id);
                watches.owed = watches.owed.min(watches.live.len() + watches.held.len());
            }
            true if has_run_its_course => {}
            // One that is closed long after it was silenced has been counted, and perhaps replaced.
            _ if watches.held.contains(&attempt.id) => {}
            _ => watches.owe_all(),
        });
        // A subject that Brownout does not run may have been stopped before the verdict was asked for.
        let is_meant_to_go_on = !reply.by_client || subject.is_running();
        if is_meant_to_go_on && self.missing == 0 && !self.any_live() {
            self.abandoned = Some(attempt.call.clone());
        }
    }

    /// `change` sees the watches as they were before this record.
    fn update(
        &mut self,
        attempt: &Attempt,
        moment: Moment<'_>,
        run: &RunState,
        change: impl FnOnce(&mut Watches),
    ) {
        let new = || Watches {
            call: attempt.call.clone(),
            owed: 0,
            live: BTreeMap::new(),
            held: BTreeSet::new(),
        };
        let watches = self.by_key.entry(attempt.key).or_insert_with(new);
        self.missing -= watches.missing();
        change(watches);
        // How many watches the API server keeps on etcd is not the subject's doing.
        if !run.is_direct(&attempt.call.target) {
            watches.owed = watches.owed.min(1);
        }
        // One that was cut before it named its key has no repeat that would match it.
        if attempt.call.protocol == Protocol::Etcd && attempt.call.keys.is_empty() {
            watches.owed = 0;
        }
        watches.live.remove(&attempt.id);
        watches.held.remove(&attempt.id);
        if moment.flows.is_live_watch(attempt.id) {
            watches.live.insert(attempt.id, timeout_of(attempt));
        } else if attempt.established && moment.flows.with_carried(attempt.id).next().is_some() {
            watches.held.insert(attempt.id);
        }
        self.missing += watches.missing();
        if watches.owed == 0 && watches.live.is_empty() && watches.held.is_empty() {
            self.by_key.remove(&attempt.key);
        }
    }

    pub fn owed(&self) -> usize {
        self.by_key.values().map(|watches| watches.owed).sum()
    }

    pub fn any_live(&self) -> bool {
        self.by_key.values().any(|watches| !watches.live.is_empty())
    }

    pub fn are_all_open(&self) -> bool {
        self.missing == 0 && self.abandoned.is_none()
    }

    /// When watches that have been failing as soon as they opened can be trusted.
    pub fn steady_from(&self) -> Duration {
        if self.flapping { self.last_steady } else { Duration::ZERO }
    }

    /// The last time, up to `limit`, at which the server is to end a watch that is open.
    pub fn last_timeout(&self, limit: Duration) -> Option<Duration> {
        let timeouts = self.by_key.values().flat_map(|watches| watches.live.values().flatten());
        timeouts.copied().filter(|at| *at <= limit).max()
    }

    /// The longest that a watch which is still silenced was meant to last.
    pub fn longest_silenced(&self) -> Option<Duration> {
        let silenced = self.by_key.values().filter(|it| it.missing() > 0 && !it.held.is_empty());
        silenced.filter_map(|it| it.call.timeout_seconds).max().map(Duration::from_secs)
    }

    /// Those that are not open again.
    pub fn missing(&self) -> Vec<Arc<Call>> {
        let owed = self.by_key.values().filter(|watches| watches.missing() > 0);
        owed.map(|watches| &watches.call).chain(&self.abandoned).cloned().collect()
    }
}

impl Watches {
    fn missing(&self) -> usize {
        self.owed.saturating_sub(self.live.len())
    }

    fn owe_all(&mut self) {
        self.owed = self.owed.max(self.live.len());
    }
}

fn timeout_of(watch: &Attempt) -> Option<Duration> {
    let timeout = watch.call.timeout_seconds.filter(|seconds| *seconds > 0)?;
    watch.began.checked_add(Duration::from_secs(timeout))
}
