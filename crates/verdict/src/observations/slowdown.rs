//! How long the subject takes to have its watches again, in one round of a fault after the other.

use std::time::Duration;

use super::run::RunState;

const MAX_ROUNDS: usize = 10_000;
/// So many rounds at each end are compared.
const SAMPLE: usize = 3;

#[derive(Default)]
pub(crate) struct Slowdown {
    /// While it lacks watches: when it last failed, and whether it had been well for long before.
    down: Option<(Duration, bool)>,
    well_since: Duration,
    /// From its last failure to its recovery, with whether it had been well for long before.
    pauses: Vec<(Duration, bool)>,
}

impl Slowdown {
    /// Gives its first pause and its latest, once they have grown beyond what a back-off that is reset explains.
    pub fn observe(
        &mut self,
        lacks_watches: bool,
        has_failed: bool,
        within: Duration,
        run: &RunState,
    ) -> Option<[Duration; 2]> {
        let limits = run.tolerances();
        let Some((failed_at, was_rested)) = &mut self.down else {
            let was_rested = run.now >= self.well_since + limits.back_off_memory.0;
            self.down = lacks_watches.then_some((run.now, was_rested));
            return None;
        };
        let latest = (run.now - *failed_at, *was_rested);
        if has_failed {
            *failed_at = run.now;
        }
        let ends =
            self.pauses.first().zip(self.pauses.last()).map(|(first, last)| (first.0, last.0));
        if let Some((first, last)) = ends
            && latest.0 > within
            && last > first * 2
        {
            return Some([first, latest.0]);
        }
        if lacks_watches {
            return None;
        }
        (self.down, self.well_since) = (None, run.now);
        self.pauses.extend((self.pauses.len() < MAX_ROUNDS).then_some(latest));
        let (early, late) = (
            self.pauses.first_chunk::<SAMPLE>()?,
            self.pauses.get(SAMPLE..)?.last_chunk::<SAMPLE>()?,
        );
        let first = early.iter().map(|(pause, _)| *pause).min()?;
        let is_slow = |(pause, was_rested): &(Duration, bool)| {
            *was_rested && *pause > first * 3 + limits.slowdown.0
        };
        late.iter().all(is_slow).then_some([first, latest.0])
    }
}
