//! The immutable view of the rules that data planes read, and the hits they are handed.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use brownout_journal::{Reply, RuleRef};
use brownout_profiles::faults::Direction;
use brownout_profiles::{Fault, Release, Rule};
use tokio_util::sync::CancellationToken;

use crate::rule_index::RuleIndex;
use crate::schedule::{fraction, mix};

/// One stretch of time in which a rule is active.
#[derive(Debug)]
pub(crate) struct Window {
    /// Drawn from the same counter as flow ids, so the two tell which came first.
    pub id: u64,
    pub name: RuleRef,
    pub index: usize,
    pub rule: Arc<Rule>,
    pub opened: Duration,
    /// When the moment of a `staleRead` came.
    pub moment: Arc<OnceLock<Duration>>,
    pub closed: CancellationToken,
    pub cleared: CancellationToken,
}

impl Window {
    pub fn past(&self) -> Option<Past> {
        let Fault::StaleRead(stale) = &self.rule.inject else { return None };
        match stale.behind {
            Some(behind) => {
                Some(Past { wanted: self.opened.saturating_sub(behind.0), latest: self.opened })
            }
            None => self.moment.get().map(|moment| Past { wanted: *moment, latest: *moment }),
        }
    }
}

/// The time that a `staleRead` goes back to, on the engine's clock.
#[derive(Clone, Copy, Debug)]
pub struct Past {
    pub wanted: Duration,
    /// What will do if nothing that early is known.
    pub latest: Duration,
}

/// What is in force on one target.
#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    pub version: u64,
    /// In the order of runs, then of rules.
    pub windows: Vec<Arc<Window>>,
    /// Each rule's last closed window, if a flow that was too busy to see it must still be hit.
    pub passed: Vec<Arc<Window>>,
    /// Rules that are active now or may be later.
    pub armed: Vec<Arc<Rule>>,
    /// Of `armed`. It is made on first use, since many a snapshot meets no traffic.
    pub index: Arc<OnceLock<RuleIndex>>,
    pub has_triggers: bool,
    pub awaits_moments: bool,
    pub stage: Option<Arc<str>>,
    pub leader: Option<u8>,
    pub journaled_query: BTreeSet<String>,
    pub journaled_headers: BTreeSet<String>,
}

/// An order to carry out one rule's fault on one flow.
#[derive(Clone, Debug)]
pub struct Hit {
    pub(crate) window: Arc<Window>,
    pub(crate) draw: u64,
}

impl Hit {
    pub fn fault(&self) -> &Fault {
        &self.window.rule.inject
    }

    /// An outcome that names this hit's rule as its cause.
    pub fn reply(&self) -> Reply {
        Reply::injected(self.window.name.clone())
    }

    /// Whether the window has closed.
    pub fn is_over(&self) -> bool {
        self.window.closed.is_cancelled()
    }

    /// Whether the run has been cleared, which ends all that the hit left behind.
    pub fn is_cleared(&self) -> bool {
        self.window.cleared.is_cancelled()
    }

    pub fn past(&self) -> Option<Past> {
        self.window.past()
    }

    /// Whether both come from one window of one rule.
    pub fn shares_window(&self, other: &Self) -> bool {
        self.window.id == other.window.id
    }

    /// Waits until the window closes.
    pub async fn over(&self) {
        self.window.closed.cancelled().await;
    }

    /// Waits as long as the hit holds its flow. True means deliver it; false means tear it down.
    pub async fn hold(&self) -> bool {
        let deliver = self.window.rule.release == Release::OnEnd;
        if deliver { &self.window.closed } else { &self.window.cleared }.cancelled().await;
        deliver
    }

    /// The latency that this hit adds in one direction to the flow's `nth` piece.
    pub fn latency(&self, towards: Direction, nth: u64) -> Duration {
        match self.fault() {
            Fault::Latency(latency)
                if latency.direction == towards || latency.direction == Direction::Both =>
            {
                let spread = fraction(mix(self.draw ^ mix(nth) ^ towards as u64));
                latency.delay.0.saturating_sub(latency.jitter.0)
                    + latency.jitter.0.mul_f64(2.0 * spread)
            }
            _ => Duration::ZERO,
        }
    }
}

/// Waits until each hit's `amount` has passed since `start`, one after the other.
/// A window that closes takes its share with it.
pub async fn delay(hits: &[Hit], start: tokio::time::Instant, amount: impl Fn(&Hit) -> Duration) {
    let mut due = start;
    for hit in hits {
        let share = amount(hit);
        if !share.is_zero()
            && hit.window.closed.run_until_cancelled(sleep_until(due + share)).await.is_some()
        {
            due += share;
        }
    }
}

type FineSleep = fn(std::time::Instant) -> Pin<Box<dyn Future<Output = ()> + Send>>;

static FINE_SLEEP: OnceLock<FineSleep> = OnceLock::new();

/// Has delays end with this, rather than up to two milliseconds late. It may return early.
pub fn finish_delays_with(sleep: FineSleep) {
    FINE_SLEEP.get_or_init(|| sleep);
}

async fn sleep_until(due: tokio::time::Instant) {
    const COARSE: Duration = Duration::from_micros(2500);
    let is_ahead = |by| tokio::time::Instant::now() + by < due;
    if let Some(sleep_finely) = FINE_SLEEP.get() {
        if is_ahead(COARSE) {
            tokio::time::sleep_until(due - COARSE).await;
        }
        if is_ahead(Duration::ZERO) {
            sleep_finely(due.into_std()).await;
        }
    }
    if is_ahead(Duration::ZERO) {
        tokio::time::sleep_until(due).await;
    }
}
