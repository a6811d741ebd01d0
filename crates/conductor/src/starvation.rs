//! Notices when far more wants to run than the machine has cores. A subject then misses its moment, or its deadline.

use std::collections::VecDeque;
use std::time::Duration;

use brownout_host::load::{cores, runnable_threads};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Clients' shortest timeouts are a few seconds, so a briefer crowd does no harm.
const LOOKS: usize = 20;
const THREADS_FOR_EACH_CORE: usize = 6;

/// The threads that were ready to run at each of the latest looks.
#[derive(Default)]
struct Load(VecDeque<usize>);

impl Load {
    /// Returns whether the machine is starved.
    fn add(&mut self, runnable: usize, cores: usize) -> bool {
        self.0.push_front(runnable);
        self.0.truncate(LOOKS);
        self.0.iter().sum::<usize>() > LOOKS * THREADS_FOR_EACH_CORE * cores
    }
}

/// Also gives whether the machine was starved meanwhile.
pub(crate) async fn while_watching_load<T>(work: impl Future<Output = T>) -> (T, bool) {
    let cores = cores();
    let mut work = std::pin::pin!(work);
    let mut load = Load::default();
    let mut was_starved = false;
    loop {
        match tokio::time::timeout(LOOK_EVERY, &mut work).await {
            Ok(done) => return (done, was_starved),
            Err(_) => was_starved |= load.add(runnable_threads().unwrap_or(0), cores),
        }
    }
}

#[test]
fn only_a_crowd_that_lasts_is_starvation() {
    let is_starved = |looks: &[usize]| {
        let mut load = Load::default();
        looks.iter().any(|runnable| load.add(*runnable, 2))
    };
    assert!(!is_starved(&[40, 40, 40, 3, 3, 3]));
    assert!(!is_starved(&[8; 100]));
    assert!(is_starved(&[16; 20]));
}
