//! The subject's successful writes, as the journal tells them.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Event, Kind, Role};
use brownout_profiles::{Outcome, Protocol};

use crate::traffic::Traffic;

const KEPT: usize = 4096;
/// The writes of one reconcile are closer than this.
const BURST: Duration = Duration::from_millis(400);
/// So many bursts of the same write make a heartbeat.
const BEATS: usize = 3;

/// A kind of write, whatever its object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Shape([Option<String>; 4]);

impl Shape {
    pub fn of(call: &Call) -> Self {
        Self([&call.verb, &call.group, &call.resource, &call.subresource].map(Clone::clone))
    }
}

pub(super) struct Write {
    pub at: Duration,
    pub call: Arc<Call>,
}

pub(super) struct Writes {
    traffic: Arc<dyn Traffic>,
    recent: VecDeque<Write>,
    /// When a call about anything but a Lease or an event last succeeded.
    last_success: Option<Duration>,
}

impl Writes {
    pub fn new(traffic: Arc<dyn Traffic>) -> Self {
        Self { traffic, recent: VecDeque::new(), last_success: None }
    }

    pub fn now(&self) -> Duration {
        self.traffic.now()
    }

    /// Reads what the journal has gained, and gives the writes in it.
    pub fn catch_up(&mut self) -> Vec<Arc<Call>> {
        let mut new = Vec::new();
        for entry in self.traffic.new_entries() {
            let (Some(call), Some(reply)) = (&entry.call, entry.record.event.reply()) else {
                continue;
            };
            if call.protocol != Protocol::Kubernetes
                || reply.outcome != Outcome::Ok
                || call.role() != Role::Work
                || call.is_review()
            {
                continue;
            }
            let is_open = matches!(entry.record.event, Event::Response { open: true, .. });
            if is_open || call.kind != Kind::Watch {
                self.last_success = Some(entry.record.at());
            }
            if call.is_write() && !is_open {
                self.recent.push_back(Write { at: entry.record.at(), call: call.clone() });
                new.push(call.clone());
            }
        }
        self.recent.drain(..self.recent.len().saturating_sub(KEPT));
        new
    }

    /// How long the subject has done nothing, once it has done something.
    pub fn rest(&self) -> Option<Duration> {
        Some(self.now().saturating_sub(self.last_success?))
    }

    pub fn latest_first(&self) -> impl Iterator<Item = &Write> {
        self.recent.iter().rev()
    }

    /// The kinds of write that the subject repeats on one object, and has not given up.
    pub fn heartbeats(&self) -> BTreeSet<Shape> {
        let mut times: HashMap<_, Vec<_>> = HashMap::new();
        for Write { at, call } in &self.recent {
            times.entry((Shape::of(call), &call.namespace, &call.name)).or_default().push(*at);
        }
        let beating = times.into_iter().filter(|(_, times)| is_beating(times, self.now()));
        beating.map(|((shape, ..), _)| shape).collect()
    }
}

/// Reviews store nothing, and a subject makes them for whoever scrapes its metrics.
fn is_beating(times: &[Duration], now: Duration) -> bool {
    let [first, .., last] = times else { return false };
    let gaps = times.windows(2).map(|pair| pair[1] - pair[0]);
    // One that never pauses is as steady as any.
    let is_steady = gaps.clone().filter(|gap| *gap > BURST).count() + 1 >= BEATS
        || (times.len() >= BEATS
            && *last - *first > BURST * 2
            && gaps.clone().all(|gap| gap <= BURST));
    is_steady && now.saturating_sub(*last) <= gaps.max().unwrap_or_default() * 2
}

#[test]
fn a_heartbeat_repeats_and_has_not_stopped() {
    let beats = |times: &[u64], now| {
        is_beating(
            &Vec::from_iter(times.iter().copied().map(Duration::from_millis)),
            Duration::from_millis(now),
        )
    };
    assert!(beats(&[0, 1000, 2000], 2900));
    assert!(beats(&[0, 200, 400, 600, 800, 1000], 1100));
    assert!(!beats(&[0, 1000, 2000], 9000), "it has stopped");
    assert!(!beats(&[0, 10, 20, 30], 40), "it is one reconcile");
    assert!(!beats(&[0, 10, 5000, 5010], 5100), "it is one reconcile and its retry");
}
