//! When each resource was at which version, so that `staleRead` can ask the real server for the past.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brownout_base::lock;
use brownout_journal::Call;
use brownout_rules::{Flow, Hit, Past};

use super::{MAX_ENTRIES, Resource, remember};

/// Past it, every other point is dropped.
const MAX_POINTS: usize = 2048;

#[derive(Default)]
pub(crate) struct History {
    timelines: Mutex<HashMap<Resource, Timeline>>,
    /// The versions that stale lists were served at.
    served: Mutex<Vec<(Resource, u64, Hit)>>,
}

/// Times and versions of one resource. Both only rise.
#[derive(Clone, Default)]
pub(crate) struct Timeline(Arc<Mutex<Vec<(Duration, u64)>>>);

impl Timeline {
    pub fn note(&self, now: Duration, version: u64) {
        let mut points = lock(&self.0);
        if points.last().is_some_and(|(_, latest)| version <= *latest) {
            return;
        }
        if points.len() >= MAX_POINTS {
            *points = points.iter().copied().step_by(2).collect();
        }
        points.push((now, version));
    }

    pub fn version_at(&self, past: Past) -> Option<u64> {
        let points = lock(&self.0);
        let then = points.iter().rfind(|(time, _)| *time <= past.wanted);
        then.or(points.first().filter(|(time, _)| *time <= past.latest))
            .map(|(_, version)| *version)
    }
}

impl History {
    pub fn timeline(&self, call: &Call) -> Timeline {
        let mut timelines = lock(&self.timelines);
        if timelines.len() >= MAX_ENTRIES {
            // Those that no open watch writes to.
            timelines.retain(|_, timeline| Arc::strong_count(&timeline.0) > 1);
        }
        timelines.entry(Resource::of(call)).or_default().clone()
    }

    pub fn note_served(&self, call: &Call, version: u64, hit: Hit) {
        let mut served = lock(&self.served);
        served.retain(|(.., hit)| !hit.is_over());
        remember(&mut served, (Resource::of(call), version, hit));
    }

    /// The hit whose stale list a watch from `version` goes on from, while that cache is still behind.
    pub fn lag_of(&self, flow: &Flow, version: u64) -> Option<Hit> {
        let resource = Resource::of(flow.call());
        let served = lock(&self.served);
        let found = served.iter().rfind(|(listed, at, hit)| {
            *listed == resource && *at == version && !hit.is_over() && flow.is_in_scope_of(hit)
        });
        found.map(|(.., hit)| hit.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version_at(timeline: &Timeline, wanted: u64, latest: u64) -> Option<u64> {
        let [wanted, latest] = [wanted, latest].map(Duration::from_secs);
        timeline.version_at(Past { wanted, latest })
    }

    #[test]
    fn the_past_is_the_last_version_seen_by_then_or_else_the_first_in_time() {
        let timeline = Timeline::default();
        for (second, version) in [(10, 100), (20, 200), (25, 150), (30, 300)] {
            timeline.note(Duration::from_secs(second), version);
        }
        assert_eq!(version_at(&timeline, 29, 29), Some(200));
        assert_eq!(version_at(&timeline, 5, 40), Some(100));
        assert_eq!(version_at(&timeline, 5, 9), None);
    }

    #[test]
    fn a_long_history_is_thinned_and_never_runs_ahead() {
        let timeline = Timeline::default();
        (1..=10_000).for_each(|step| timeline.note(Duration::from_secs(step), step));
        assert!(lock(&timeline.0).len() <= MAX_POINTS);
        assert_eq!(version_at(&timeline, 9_999, 9_999), Some(9_999));
        assert!(version_at(&timeline, 500, 500).is_some_and(|version| version <= 500));
    }
}
