//! Watches the cluster and the subject's calls together. `endState` and `reconciles` both judge by it.

use std::collections::BTreeMap;
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::ApiError;
use brownout_end_state::calls::is_replaceable;
use brownout_end_state::{Mirror, Place, StageState};
use brownout_journal::{Difference, DifferenceKind, SERVICE_PREFIX};
use tokio::time::{Instant, sleep_until};

use crate::activity::Activity;

const LOOK_EVERY: Duration = Duration::from_millis(50);
const LONGEST_LOOK: Duration = Duration::from_millis(400);
/// A value that changes more often in one stage never rests, and is left out.
const RESTLESS_AFTER: u32 = 6;
/// A service's entries share names, so their count changes with each that is made.
const MOST_OF_ONE_NAME: u32 = 100;

pub(crate) struct Observer {
    pub mirror: Mirror,
    pub activity: Activity,
    /// When the last look ended, if it found a change.
    last_change: Option<Instant>,
}

/// The state that a clean run is coming to.
pub(crate) struct Recording {
    pub state: StageState,
    changes: BTreeMap<Place, u32>,
}

impl Observer {
    pub fn new(mirror: Mirror, activity: Activity) -> Self {
        Self { mirror, activity, last_change: None }
    }

    /// Lets a moment pass. Returns whether the cluster changed in it.
    pub async fn look(&mut self) -> bool {
        // To compare a large cluster at each of its changes would take a core from the subject.
        let spent = self.last_change.map_or(Duration::ZERO, |at| at.elapsed());
        let until = Instant::now() + (spent * 3).clamp(LOOK_EVERY, LONGEST_LOOK);
        let mut has_changed = false;
        loop {
            tokio::select! {
                biased;
                () = sleep_until(until) => break,
                () = self.mirror.changed() => has_changed = true,
            }
        }
        has_changed |= self.mirror.read_services().await;
        // What is deleted from a collection that the mirror does not follow shows only in the calls.
        let deletions = self.activity.deleted.len();
        self.activity.catch_up();
        has_changed |= self.activity.deleted.len() > deletions;
        self.last_change = has_changed.then(Instant::now);
        has_changed
    }

    /// Follows each collection that the subject has written to. Returns whether one is new.
    pub async fn follow_written(&mut self) -> Result<bool, ApiError> {
        let mut is_news = false;
        for collection in &self.activity.written {
            is_news |= self.mirror.follow(collection).await?;
        }
        Ok(is_news)
    }

    /// What the subject has deleted without having made it, of resources that no clean run writes to.
    pub fn stray_deletions(&self) -> impl Iterator<Item = Difference> {
        let strays =
            self.activity.deleted.iter().filter(|(resource, _)| {
                !self.mirror.follows(resource) && !is_replaceable(resource)
            });
        strays.cloned().map(|(resource, object)| Difference {
            resource,
            object,
            path: String::new(),
            kind: DifferenceKind::Destroyed,
        })
    }
}

/// Fails if clean runs have left a service differently, since no run with faults could be compared then.
pub fn check_steady(state: &StageState) -> Result<(), Error> {
    state.unsteady_service().map_or(Ok(()), |name| {
        Err(Error::invalid(
            format!("the `state` of the service `{name}` differs between runs with no faults"),
            "have it print only what the subject makes, and have `setup` clear what earlier runs left",
        ))
    })
}

impl Recording {
    pub async fn begin(observer: &mut Observer) -> Result<Self, ApiError> {
        observer.mirror.read_services().await;
        observer.mirror.mark();
        Ok(Self { state: observer.mirror.state().await?, changes: BTreeMap::new() })
    }

    /// After the cluster has changed. `is_news` says that a further collection is followed.
    pub async fn update(
        &mut self,
        observer: &mut Observer,
        mut is_news: bool,
    ) -> Result<(), ApiError> {
        for place in self.state.changes(observer.mirror.snapshot()) {
            let is_count = place.resource.starts_with(SERVICE_PREFIX) && place.path.is_empty();
            let times = self.changes.entry(place).or_default();
            *times += 1;
            is_news |= *times <= if is_count { MOST_OF_ONE_NAME } else { RESTLESS_AFTER };
        }
        let latest = observer.mirror.state().await?;
        if is_news {
            observer.activity.note_doing();
            self.state = latest;
        } else {
            self.state.narrow(&latest);
        }
        Ok(())
    }
}
