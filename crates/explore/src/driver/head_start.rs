//! Tries cases while the clean runs are still resting, on a draft of the plan from runs that hardly rest.
//!
//! It decides nothing. If the clean runs agree with the draft, its runs stand in for those that the plan asks for.

use std::time::{Duration, Instant};

use brownout_conductor::Updates;
use brownout_end_state::Baseline;
use brownout_host::files;

use super::clean_runs::{self, CLEAN_RUNS};
use super::dispatcher::Dispatcher;
use super::planning::Planned;
use super::pool::{Finished, Order, Pool};
use crate::ExploreSpec;
use crate::judge::Ran;
use crate::plan::{IDLE, Profiles};

/// How long each stage rests in the draft's runs.
const QUIET: Duration = Duration::from_secs(2);

pub(super) struct HeadStart {
    draft: Planned,
    profiles: Profiles,
    finished: Vec<(Order, Ran)>,
}

impl HeadStart {
    /// It takes workers beside those of the clean runs, and gains only where those rest much longer.
    pub fn suits(spec: &ExploreSpec, profiles: &Profiles) -> bool {
        spec.setting.local_cluster
            && spec.jobs() >= 2 * CLEAN_RUNS
            && profiles.base.settle() > 2 * QUIET
    }

    /// There is none if its runs do not pass. The clean runs then say why.
    pub async fn draft(
        spec: &ExploreSpec,
        mut profiles: Profiles,
        pool: &mut Pool<'_>,
    ) -> Option<Self> {
        let unseen = Updates::default();
        let recorded = clean_runs::record(&profiles, &mut pool.idle, &unseen, CLEAN_RUNS, QUIET);
        let recorded = recorded.await.ok()?.ok()?;
        let mut draft = Planned::of(spec, &profiles.life, recorded).ok()?;
        // A case waits this long for a call that is made now and then.
        draft.baseline.quiet_seconds = profiles.base.settle().as_secs_f64();
        files::write_stored(&profiles.end_states, &draft.baseline).ok()?;
        draft.exploration.teach(&mut profiles);
        Some(Self { draft, profiles, finished: Vec::new() })
    }

    /// It may be dropped at any time. It ends at an error, and when its end states turn out to be unsteady.
    pub async fn try_cases(&mut self, pool: &mut Pool<'_>, deadline: Option<Instant>) {
        let Planned { exploration, baseline, .. } = &self.draft;
        let mut dispatcher =
            Dispatcher::new(exploration, baseline.clone(), &self.profiles, deadline);
        loop {
            while dispatcher.dispatch(pool).is_some() {}
            if pool.is_done() {
                return;
            }
            pool.await_change().await;
            let Some(Finished { purpose, order, ran }) = pool.take_finished() else { continue };
            let is_unsteady = dispatcher.hand_in(purpose, &ran);
            let Ok(ran) = ran else { return };
            self.finished.push((order, ran));
            if is_unsteady {
                return;
            }
        }
    }

    /// Leaves its runs in the pool. They count only if they were judged as `planned` would judge them.
    pub fn hand_over(self, planned: &mut Planned, pool: &mut Pool<'_>) {
        pool.offer_all(self.finished);
        match agrees(&self.draft.baseline, &planned.baseline) {
            // It is in each profile, and was measured with less going on.
            true => planned.exploration.busy = self.draft.exploration.busy,
            false => pool.withdraw_offers(),
        }
    }
}

/// After a long pause in mid-stage, the draft's cases would have given up too soon.
fn agrees(draft: &Baseline, recorded: &Baseline) -> bool {
    let pauses_briefly = recorded.stages.iter().all(|it| it.pause_seconds < IDLE.as_secs_f64());
    pauses_briefly && draft.expects_same_as(recorded)
}
