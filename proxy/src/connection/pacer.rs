//! `bandwidth` and `slice`: how many bytes may go now, and how long to pause after them.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use brownout_profiles::Fault;
use brownout_profiles::faults::Direction;
use brownout_rules::{Hit, delay};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

/// A slow stream moves this many times a second.
const BURSTS_PER_SECOND: u64 = 50;
/// Timers are coarse. Time that they overshoot is given back, up to this much.
const CATCH_UP: Duration = Duration::from_millis(5);

/// Paces one direction of one connection.
pub(crate) struct Pacer {
    towards: Direction,
    pause: Option<BoxFuture<'static, ()>>,
    pause_ends: Option<Instant>,
}

impl Pacer {
    pub fn new(towards: Direction) -> Self {
        Self { towards, pause: None, pause_ends: None }
    }

    pub fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(pause) = &mut self.pause {
            ready!(pause.poll_unpin(cx));
            self.pause = None;
        }
        Poll::Ready(())
    }

    pub fn allowance(&self, hits: &[Hit], wanted: usize) -> usize {
        let limits = hits.iter().filter_map(|hit| match hit.fault() {
            Fault::Bandwidth(bandwidth) => {
                usize::try_from((bandwidth.rate.0 / BURSTS_PER_SECOND).max(1)).ok()
            }
            Fault::Slice(slice) if self.towards == Direction::Downstream => {
                usize::try_from(slice.size).ok()
            }
            _ => None,
        });
        limits.fold(wanted, usize::min)
    }

    pub fn moved(&mut self, hits: Vec<Hit>, bytes: usize) {
        let towards = self.towards;
        let cost = move |hit: &Hit| match hit.fault() {
            Fault::Bandwidth(bandwidth) => {
                Duration::from_secs_f64(bytes as f64 / bandwidth.rate.0 as f64)
            }
            Fault::Slice(slice) if towards == Direction::Downstream => slice.delay.0,
            _ => Duration::ZERO,
        };
        let total: Duration = hits.iter().map(cost).sum();
        if !total.is_zero() {
            let now = Instant::now();
            let start = self
                .pause_ends
                .filter(|end| *end <= now + CATCH_UP && now <= *end + CATCH_UP)
                .unwrap_or(now);
            self.pause_ends = Some(start + total);
            self.pause = Some(async move { delay(&hits, start, cost).await }.boxed());
        }
    }
}
