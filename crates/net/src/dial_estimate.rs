//! Counts turned-away dials with no privilege, by the kernel's counters for a whole network namespace.
//!
//! That is only telling in a pod, where the subject is the one program that dials.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

/// When this process learned that it has a pod's network to itself, and the count then.
static IN_POD: OnceLock<(Instant, u64)> = OnceLock::new();
/// Those that were put down to a closed port of ours.
static REPORTED: AtomicU64 = AtomicU64::new(0);
/// Until the subject starts, the pod's dials are those of other containers.
static AWAITS_SUBJECT: AtomicBool = AtomicBool::new(false);
/// The subject's first dial may come this long before its start is noticed.
const NOTICED_WITHIN: Duration = Duration::from_millis(500);

/// The dials that fail while one port is closed, beyond those that failed anyway.
pub struct DialEstimate {
    began: Instant,
    /// The count at the start, and all that has been reported since.
    accounted: u64,
    /// For each second, to other hosts.
    usual_rate: f64,
    /// The latest that came while the subject was awaited, and when.
    held: Option<(u64, Instant)>,
}

impl DialEstimate {
    pub fn allow_in_pod() {
        IN_POD.get_or_init(|| (Instant::now(), failed_dials()));
    }

    pub fn await_subject(awaits: bool) {
        AWAITS_SUBJECT.store(awaits, Relaxed);
    }

    pub fn is_available() -> bool {
        IN_POD.get().is_some()
    }

    pub fn begin() -> Option<Self> {
        let ((since, first), accounted) = (IN_POD.get()?, failed_dials());
        let others = accounted.saturating_sub(*first + REPORTED.load(Relaxed));
        let usual_rate = others as f64 / since.elapsed().as_secs_f64().max(1.0);
        Some(Self { began: Instant::now(), accounted, usual_rate, held: None })
    }

    /// Since the last call.
    pub fn drain(&mut self) -> u64 {
        let usual = (self.usual_rate * self.began.elapsed().as_secs_f64()) as u64;
        let new = failed_dials().saturating_sub(self.accounted + usual);
        self.accounted += new;
        REPORTED.fetch_add(new, Relaxed);
        if AWAITS_SUBJECT.load(Relaxed) {
            self.held = (new > 0).then(|| (new, Instant::now())).or(self.held);
            return 0;
        }
        let held = self.held.take().filter(|(_, at)| at.elapsed() < NOTICED_WITHIN);
        new + held.map_or(0, |(count, _)| count)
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
