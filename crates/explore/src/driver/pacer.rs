//! Spaces out the starts of runs, so that they do not starve each other.

use std::time::Duration;

use brownout_host::load::{cores, runnable_threads};
use tokio::time::{Instant, sleep_until};

/// What a run adds to the load shows within a few of these.
const PACING_LOOK: Duration = Duration::from_millis(50);
const PACING_LOOKS: usize = 4;
/// With fewer threads that are ready to run, a core would soon be idle.
const THREADS_TO_FILL_A_CORE: usize = 2;
/// For each run that a core has. The fewer there are, the likelier the load is somebody else's, and will not fall.
const LONGEST_PACE: Duration = Duration::from_secs(1);

pub(super) struct Pacer {
    cores: usize,
    /// Since the last start.
    load: Vec<usize>,
    started: Option<Instant>,
}

impl Default for Pacer {
    fn default() -> Self {
        Self { cores: cores(), load: Vec::new(), started: None }
    }
}

impl Pacer {
    pub fn note_start(&mut self) {
        self.load.clear();
        self.started = Some(Instant::now());
    }

    /// Whether one more may start beside so many runs.
    pub fn has_room(&self, running: usize) -> bool {
        running < self.cores || self.started.is_none()
    }

    /// Returns once there is room. It may be dropped and called again.
    pub async fn await_room(&mut self, running: usize) {
        self.await_room_by(running, || runnable_threads().unwrap_or(0)).await;
    }

    async fn await_room_by(&mut self, running: usize, runnable: impl Fn() -> usize) {
        while let Some(started) = self.started {
            sleep_until(started + PACING_LOOK * (self.load.len() as u32 + 1)).await;
            self.load.push(runnable());
            let latest = self.load.last_chunk::<PACING_LOOKS>().map(|it| it.iter().sum::<usize>());
            let is_calm =
                latest.is_some_and(|sum| sum <= PACING_LOOKS * THREADS_TO_FILL_A_CORE * self.cores);
            if is_calm || started.elapsed() >= LONGEST_PACE * running as u32 / self.cores as u32 {
                self.started = None;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_waits_until_the_load_falls_but_not_for_ever() {
    let pace = async |crowded_for: Duration| {
        let (mut pacer, start) = (Pacer { cores: 2, ..Pacer::default() }, Instant::now());
        pacer.note_start();
        assert!(pacer.has_room(1) && !pacer.has_room(2));
        pacer.await_room_by(4, || if start.elapsed() < crowded_for { 30 } else { 3 }).await;
        assert!(pacer.has_room(2));
        start.elapsed().as_millis()
    };
    assert_eq!(pace(Duration::ZERO).await, 200);
    assert_eq!(pace(Duration::from_secs(1)).await, 1150);
    assert_eq!(pace(Duration::MAX).await, 2000);
}
