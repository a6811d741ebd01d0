//! The fast clock's side of the engine: time that is skipped, and who keeps it from being.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use brownout_base::lock;
use brownout_journal::FlowId;
use tokio_util::sync::CancellationToken;

use super::Engine;

#[derive(Default)]
pub(super) struct Skipping {
    is_on: AtomicBool,
    skipped_micros: AtomicU64,
    holds: AtomicUsize,
    last_alarm: AtomicU64,
    /// By their time. One that has rung stays until its sleeper has woken.
    alarms: Mutex<BTreeMap<(Duration, u64), Sleeper>>,
}

struct Sleeper {
    rung: CancellationToken,
    /// The one that it keeps waiting.
    flow: Option<FlowId>,
}

/// No time is skipped until it is dropped.
pub struct ClockHold(Engine);

struct Alarm<'a>(&'a Skipping, (Duration, u64));

impl Drop for ClockHold {
    fn drop(&mut self) {
        self.0.0.skipping.holds.fetch_sub(1, SeqCst);
    }
}

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        lock(&self.0.alarms).remove(&self.1);
    }
}

impl Skipping {
    pub fn skipped(&self) -> Duration {
        Duration::from_micros(self.skipped_micros.load(SeqCst))
    }

    /// Gives the time of the first alarm that is not due.
    pub fn ring(&self, now: Duration) -> Option<Duration> {
        for ((due, _), sleeper) in lock(&self.alarms).iter() {
            if *due > now {
                return Some(*due);
            }
            sleeper.rung.cancel();
        }
        None
    }
}

impl Engine {
    /// Says whether the subject's clock may be ahead of its servers' timers from now on.
    pub fn set_skipping(&self, is_on: bool) {
        self.0.skipping.is_on.store(is_on, SeqCst);
    }

    pub fn is_skipping(&self) -> bool {
        self.0.skipping.is_on.load(SeqCst)
    }

    /// Since the journal began.
    pub fn skipped(&self) -> Duration {
        self.0.skipping.skipped()
    }

    pub fn hold_clock(&self) -> ClockHold {
        self.0.skipping.holds.fetch_add(1, SeqCst);
        ClockHold(self.clone())
    }

    /// On the subject's clock. No skip passes its end.
    pub async fn sleep(&self, length: Duration) -> ClockHold {
        self.sleep_until_rung(length, Sleeper { rung: CancellationToken::new(), flow: None }).await
    }

    /// Like `sleep`, but it also ends with `window`.
    pub(crate) async fn delay_flow(
        &self,
        flow: FlowId,
        length: Duration,
        window: &CancellationToken,
    ) {
        self.sleep_until_rung(length, Sleeper { rung: window.child_token(), flow: Some(flow) })
            .await;
    }

    /// Those that wait for nothing but time.
    pub fn delayed_flows(&self) -> BTreeSet<FlowId> {
        let alarms = lock(&self.0.skipping.alarms);
        alarms.values().filter(|it| !it.rung.is_cancelled()).filter_map(|it| it.flow).collect()
    }

    async fn sleep_until_rung(&self, length: Duration, sleeper: Sleeper) -> ClockHold {
        let (skipping, rung) = (&self.0.skipping, sleeper.rung.clone());
        let key = (self.now().saturating_add(length), skipping.last_alarm.fetch_add(1, SeqCst));
        lock(&skipping.alarms).insert(key, sleeper);
        let _alarm = Alarm(skipping, key);
        self.0.rescheduled.notify_one();
        rung.cancelled().await;
        self.hold_clock()
    }

    /// How much may be skipped before a rule or a sleeper is due.
    pub fn room_to_skip(&self) -> Duration {
        let skipping = &self.0.skipping;
        let alarm = lock(&skipping.alarms).first_key_value().map(|((due, _), _)| *due);
        if skipping.holds.load(SeqCst) > 0 {
            return Duration::ZERO;
        }
        let mut state = self.state();
        // They must be timed before the clock moves.
        if state.collect_dials() {
            state.advance();
        }
        let due = state.runs.values().filter_map(crate::state::Run::next_due).chain(alarm).min();
        due.map_or(Duration::MAX, |due| due.saturating_sub(state.now))
    }

    pub fn skip(&self, length: Duration) {
        self.0.skipping.skipped_micros.fetch_add(length.as_micros() as u64, SeqCst);
        self.tick();
        self.0.rescheduled.notify_one();
    }
}

#[tokio::test]
async fn a_skip_stops_at_a_sleeper_and_waits_for_it() {
    let engine = Engine::new(Box::new(|| Duration::ZERO));
    let hour = Duration::from_secs(3600);
    let sleeper = engine.clone();
    let sleeper = tokio::spawn(async move { sleeper.sleep(hour).await });
    engine.rescheduled().await;
    assert_eq!(engine.room_to_skip(), hour);
    engine.skip(hour);
    assert_eq!((engine.now(), engine.room_to_skip()), (hour, Duration::ZERO));
    let hold = sleeper.await.unwrap();
    assert_eq!(engine.room_to_skip(), Duration::ZERO);
    drop(hold);
    assert_eq!(engine.room_to_skip(), Duration::MAX);
}

#[tokio::test]
async fn a_flow_is_delayed_until_its_time_or_the_end_of_its_window() {
    let engine = Engine::new(Box::new(|| Duration::ZERO));
    let (second, window) = (Duration::from_secs(1), CancellationToken::new());
    let mut delays = Vec::new();
    for (flow, length) in [(1, second), (2, 5 * second)] {
        let (sleeper, window) = (engine.clone(), window.clone());
        delays.push(tokio::spawn(async move { sleeper.delay_flow(flow, length, &window).await }));
        engine.rescheduled().await;
    }
    assert_eq!((engine.delayed_flows(), engine.room_to_skip()), ([1, 2].into(), second));
    engine.skip(second);
    assert_eq!(engine.delayed_flows(), [2].into());
    window.cancel();
    assert!(engine.delayed_flows().is_empty());
    for delay in delays {
        delay.await.unwrap();
    }
    assert_eq!(engine.room_to_skip(), Duration::MAX);
}
