//! Counts turned-away dials with no privilege, by the kernel's counters for a whole network namespace.
//!
//! That is only telling in a pod, where the subject is the one program that dials.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock;

/// Set once this process has learned that it has a pod's network to itself.
static POD: Mutex<Option<Pod>> = Mutex::new(None);
/// The subject's first dial may come this long before it gives a sign of its start.
const DIALS_AHEAD: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Pod {
    /// When the sidecar became ready, and how many dials had failed by then without being reported.
    ready: Option<(Instant, u64)>,
    /// Those that were put down to a closed port of ours.
    reported: u64,
    subject: Subject,
}

/// Until it starts, the pod's dials are those of other containers.
#[derive(Default)]
enum Subject {
    #[default]
    NotAwaited,
    Awaited,
    StartedSince(Instant),
}

/// The kernel's count at one moment.
#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    failed: u64,
}

impl Reading {
    fn now() -> Self {
        Self { at: Instant::now(), failed: failed_dials() }
    }
}

impl Pod {
    fn unreported(&self, reading: Reading) -> u64 {
        reading.failed.saturating_sub(self.reported)
    }

    fn become_ready(&mut self, reading: Reading) {
        self.ready = Some((reading.at, self.unreported(reading)));
    }

    fn begin(&self, reading: Reading) -> DialEstimate {
        let usual_rate = self.ready.map_or(0.0, |(since, earlier)| {
            let others = self.unreported(reading).saturating_sub(earlier);
            others as f64 / (reading.at - since).as_secs_f64().max(1.0)
        });
        DialEstimate {
            began: reading.at,
            earlier: self.unreported(reading),
            usual_rate,
            held: None,
        }
    }

    fn drain(&mut self, estimate: &mut DialEstimate, reading: Reading) -> u64 {
        let usual = (estimate.usual_rate * (reading.at - estimate.began).as_secs_f64()) as u64;
        let new = self.unreported(reading).saturating_sub(estimate.earlier + usual);
        self.reported += new;
        match self.subject {
            Subject::NotAwaited => new,
            Subject::Awaited => {
                estimate.held = (new > 0).then_some((new, reading.at)).or(estimate.held);
                0
            }
            Subject::StartedSince(earliest) => {
                let held = estimate.held.take().filter(|(_, at)| *at + DIALS_AHEAD > earliest);
                new + held.map_or(0, |(count, _)| count)
            }
        }
    }
}

/// The dials that fail while one port is closed, beyond those that failed anyway.
///
/// If several ports are closed, each dial goes to the first that is drained.
pub struct DialEstimate {
    began: Instant,
    /// Those that had failed by then without being reported.
    earlier: u64,
    /// For each second, to other hosts.
    usual_rate: f64,
    /// The latest that came while the subject was awaited, and when.
    held: Option<(u64, Instant)>,
}

fn in_pod<T>(action: impl FnOnce(&mut Pod) -> T) -> Option<T> {
    lock(&POD).as_mut().map(action)
}

impl DialEstimate {
    pub fn allow_in_pod() {
        lock(&POD).get_or_insert_default();
    }

    /// Only dials that fail from now on are usual. Until now, the sidecar's own startup probe was refused.
    pub fn sidecar_is_ready() {
        in_pod(|pod| pod.become_ready(Reading::now()));
    }

    pub fn await_subject() {
        in_pod(|pod| pod.subject = Subject::Awaited);
    }

    pub fn subject_started_since(earliest: Instant) {
        in_pod(|pod| pod.subject = Subject::StartedSince(earliest));
    }

    pub fn is_available() -> bool {
        lock(&POD).is_some()
    }

    pub fn begin() -> Option<Self> {
        in_pod(|pod| pod.begin(Reading::now()))
    }

    /// Since the last call.
    pub fn drain(&mut self) -> u64 {
        in_pod(|pod| pod.drain(self, Reading::now())).unwrap_or(0)
    }
}

/// All that were refused or dropped in this network namespace.
pub fn failed_dials() -> u64 {
    let text = ["/proc/net/snmp", "/proc/net/netstat"]
        .map(|path| std::fs::read_to_string(path).unwrap_or_default())
        .concat();
    // Each table is a line of names, and a line of numbers.
    let counters = text
        .lines()
        .zip(text.lines().skip(1))
        .flat_map(|(names, numbers)| names.split(' ').zip(numbers.split(' ')));
    counters
        .filter(|(name, _)| matches!(*name, "AttemptFails" | "TCPMinTTLDrop"))
        .filter_map(|(_, number)| number.parse::<u64>().ok())
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readings() -> impl Fn(f64, u64) -> Reading {
        let start = Instant::now();
        move |seconds, failed| Reading { at: start + Duration::from_secs_f64(seconds), failed }
    }

    #[test]
    fn refused_startup_probes_neither_hide_nor_pass_for_the_subjects_dials() {
        let (at, mut pod) = (readings(), Pod { subject: Subject::Awaited, ..Pod::default() });
        let mut outage = pod.begin(at(1.0, 1));
        assert_eq!(pod.drain(&mut outage, at(2.0, 2)), 0);
        pod.become_ready(at(2.5, 2));
        pod.subject = Subject::StartedSince(at(8.0, 2).at);
        assert_eq!(pod.drain(&mut outage, at(9.0, 3)), 1);

        let mut later = pod.begin(at(10.0, 3));
        assert_eq!(pod.drain(&mut later, at(70.0, 5)), 2);
    }

    #[test]
    fn a_dial_counts_once_although_two_ports_are_closed() {
        let (at, mut pod) = (readings(), Pod::default());
        let mut ports = [pod.begin(at(0.0, 4)), pod.begin(at(0.0, 4))];
        assert_eq!(ports.each_mut().map(|port| pod.drain(port, at(1.0, 5))), [1, 0]);
        assert_eq!(pod.drain(&mut ports[1], at(2.0, 7)), 2);
    }

    #[test]
    fn dials_that_fail_anyway_are_taken_off() {
        let (at, mut pod) = (readings(), Pod::default());
        pod.become_ready(at(0.0, 4));
        let mut outage = pod.begin(at(10.0, 24));
        assert_eq!(pod.drain(&mut outage, at(15.0, 37)), 3);
    }

    #[test]
    fn a_dial_at_the_start_counts_however_late_it_is_drained() {
        let (at, mut pod) = (readings(), Pod { subject: Subject::Awaited, ..Pod::default() });
        let mut outage = pod.begin(at(0.0, 0));
        assert_eq!(pod.drain(&mut outage, at(3.0, 1)), 0);
        pod.subject = Subject::StartedSince(at(3.1, 1).at);
        assert_eq!(pod.drain(&mut outage, at(9.0, 1)), 1);
    }
}
