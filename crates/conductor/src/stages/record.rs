//! A stage of a clean run: waits until all is at rest, and keeps what the cluster holds.

use brownout_base::Error;
use brownout_cluster::{Collection, Fields};
use brownout_end_state::StageState;
use brownout_host::files;
use brownout_journal::StageResult;
use brownout_profiles::expectations::DEFAULT_WITHIN;
use tokio::time::Instant;

use super::StageRunner;
use crate::observer::Recording;

impl StageRunner<'_> {
    pub(super) async fn record(&mut self, index: usize) -> Result<StageResult, Error> {
        let quiet = self.script.idle.unwrap_or(self.script.profile.settle());
        let start = Instant::now();
        let mut follows_work = index > 0;
        let mut recording = Recording::begin(&mut self.observer).await?;
        while (self.observer.activity.idle() < quiet || self.observer.activity.is_starting())
            && start.max(self.observer.activity.last_due).elapsed()
                < self.script.within.max(DEFAULT_WITHIN.0) + quiet
        {
            let has_changed = self.look().await;
            let mut is_news = !follows_work && !self.observer.activity.lacks_work;
            if is_news {
                self.follow_work().await?;
                follows_work = true;
            }
            is_news |= self.observer.follow_written().await?;
            if has_changed || is_news {
                recording.update(&mut self.observer, is_news).await?;
            }
        }
        if self.observer.activity.lacks_work {
            let reason =
                "the work could not be created, since the subject serves no webhook or CRD for it";
            return Ok(StageResult::Unknown { reason: reason.into() });
        }
        self.script.baseline.quiet_seconds = quiet.as_secs_f64();
        self.script.baseline.has_election = self.observer.activity.has_election;
        self.keep(recording.state, index, start).await.map(|()| StageResult::NotCompared)
    }

    /// Claims hold data, so they are followed even if only a controller touches them.
    async fn follow_work(&mut self) -> Result<(), Error> {
        for object in &self.script.work {
            let collection = self.ledger.client().collection_of(object).await?;
            self.observer.mirror.follow(&collection).await?;
            let namespace = match object.namespace() {
                "" => self.ledger.client().default_namespace(),
                namespace => namespace,
            };
            match self
                .observer
                .mirror
                .follow(&Collection::new("v1", "persistentvolumeclaims", namespace))
                .await
            {
                Err(error) if error.code() != Some(403) => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }

    async fn keep(
        &mut self,
        mut state: StageState,
        index: usize,
        start: Instant,
    ) -> Result<(), Error> {
        let activity = &self.observer.activity;
        state.name.clone_from(&self.script.profile.stages[index].name);
        state.deleted.clone_from(self.observer.mirror.deleted());
        state.watches = activity.open_watches();
        state.has_writes = activity.has_written;
        state.busy_seconds = activity.last_doing.saturating_duration_since(start).as_secs_f64();
        state.pause_seconds = activity.longest_pause.as_secs_f64();
        self.script.baseline.stages.push(state);
        self.script.baseline.kinds.extend(self.observer.mirror.kinds());
        if index == 0 {
            self.describe_work().await?;
        }
        if index + 1 == self.script.profile.stages.len() {
            files::write_stored(&self.script.file, &self.script.baseline)?;
        }
        Ok(())
    }

    async fn describe_work(&mut self) -> Result<(), Error> {
        let baseline = &mut self.script.baseline;
        for collection in &self.observer.activity.read {
            let fields = match self.observer.mirror.optional_fields(collection).await {
                // The subject may read what Brownout's own user may not.
                Err(error) if error.code() == Some(403) => continue,
                fields => fields?,
            };
            if !fields.is_empty() {
                baseline.optional_fields.entry(collection.resource()).or_default().extend(fields);
            }
        }
        let work = &self.script.work;
        let main = work.iter().find(|object| object.group().contains('.')).or(work.first());
        baseline.kind_of_work = main.map(|object| object.kind().into()).unwrap_or_default();
        for object in work {
            let path = self.ledger.client().collection_of(object).await?.object(object.name());
            if let Some(live) = self.ledger.client().get(&path).await? {
                baseline.has_finalizers |= !live.items("/metadata/finalizers").is_empty();
                baseline.sizes.extend(self.observer.mirror.sizes(&live).await?);
            }
        }
        Ok(())
    }
}
