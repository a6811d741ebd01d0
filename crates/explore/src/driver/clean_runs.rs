//! The clean runs, which show the subject's calls and what it leaves in the cluster after each stage.

use std::collections::BTreeSet;
use std::time::Duration;

use brownout_base::{Error, count};
use brownout_conductor::{Update, Updates, check_steady};
use brownout_end_state::Baseline;
use brownout_host::files;
use brownout_host::process::Scratch;
use brownout_journal::{Egress, StageResult};
use brownout_profiles::Stage;
use brownout_report::RunReport;
use brownout_verdict::Verdict;
use futures_util::future::join_all;

use super::worker::Worker;
use crate::ExploreSpec;
use crate::plan::{Profiles, life};
use crate::trace::Trace;

pub(super) const CLEAN_RUNS: usize = 3;
/// The first run only looks at the work's schema.
const PROBE_QUIET: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Recorded {
    pub traces: Vec<Trace>,
    pub baseline: Baseline,
    pub egress: BTreeSet<Egress>,
    pub can_have_replicas: bool,
}

pub(super) struct CleanRuns<'a> {
    /// With the stages as they stand.
    pub profiles: Profiles,
    /// What was left out of the work's life, and why.
    pub notes: BTreeSet<String>,
    is_resized: bool,
    updates: &'a Updates,
}

impl<'a> CleanRuns<'a> {
    pub fn new(profiles: Profiles, updates: &'a Updates) -> Self {
        Self { profiles, notes: BTreeSet::new(), is_resized: false, updates }
    }

    pub async fn choose_life(
        &mut self,
        spec: &ExploreSpec,
        workers: &mut [Worker<'_>],
    ) -> Result<(), Error> {
        let Self { profiles, notes, updates, .. } = self;
        let mut changes = life::given_changes(&spec.changes);
        profiles.life = if spec.has_cluster() { life::only_start() } else { Vec::new() };
        if spec.leads_whole_life() && changes.is_empty() {
            let quiet = profiles.base.settle().min(PROBE_QUIET);
            // The other clean runs' clusters start meanwhile.
            let (others, first) = workers.split_at_mut(workers.len().saturating_sub(1));
            let warm_ups =
                join_all(others.iter_mut().rev().take(CLEAN_RUNS - 1).map(Worker::warm_up));
            let (probe, _) = tokio::join!(record(profiles, first, updates, 1, quiet), warm_ups);
            let sizes = probe?.map_err(|unclean| unclean.into_error(updates))?.baseline.sizes;
            let left_alone = sizes.iter().skip(life::MAX_SIZES);
            notes.extend(left_alone.map(|size| {
                format!("{} of {} is not changed; --change can.", size.field, size.object)
            }));
            changes = life::resizings(&sizes);
            self.is_resized = !changes.is_empty();
        }
        match spec.leads_whole_life() {
            true => profiles.life = life::whole(changes),
            false => profiles.life.extend(changes),
        }
        Ok(())
    }

    /// Leaves out the stages that cannot be carried out: a webhook may forbid what the schema allows.
    pub async fn record_life(&mut self, workers: &mut [Worker<'_>]) -> Result<Recorded, Error> {
        let Self { profiles, notes, is_resized, updates } = self;
        let quiet = profiles.base.settle();
        loop {
            let unclean = match record(profiles, workers, updates, CLEAN_RUNS, quiet).await {
                Ok(Ok(recorded)) => return Ok(recorded),
                Ok(Err(unclean)) => unclean,
                Err(error) if std::mem::take(is_resized) => {
                    notes.insert(drop_resizings(profiles, &error.to_string()));
                    continue;
                }
                Err(error) => return Err(error),
            };
            let cause = unclean.report.summary.lines().next().unwrap_or_default();
            let ending = profiles.life.iter().position(|stage| stage.name == life::DELETE);
            let note = match unclean
                .refused_stage
                .filter(|it| ending.is_some_and(|ending| *it >= ending))
            {
                Some(stage) => {
                    let deed = if Some(stage) == ending { "deleted" } else { "created again" };
                    profiles.life.truncate(stage);
                    format!("The work is not {deed}, since the clean run did not pass: {cause}.")
                }
                None if std::mem::take(is_resized) => {
                    drop_resizings(profiles, &format!("the clean run did not pass: {cause}"))
                }
                None => return Err(unclean.into_error(updates)),
            };
            notes.insert(note);
        }
    }
}

/// Gives the note that says so.
fn drop_resizings(profiles: &mut Profiles, cause: &str) -> String {
    profiles.life = life::whole(Vec::new());
    let cause = cause.lines().next().unwrap_or_default();
    format!("The work is not resized, since {cause}. --change gives changes that suit it.")
}

/// A run with no faults that has not passed.
pub(super) struct Unclean {
    report: Box<RunReport>,
    /// The index of the one that Brownout could not carry out.
    refused_stage: Option<usize>,
}

impl Unclean {
    fn into_error(self, updates: &Updates) -> Error {
        updates.send(Update::Verdict(&self.report));
        Error::environment(
            format!("the clean run did not pass: {}", self.report.summary),
            "make the subject work with no faults first",
        )
    }
}

pub(super) async fn record(
    profiles: &Profiles,
    workers: &mut [Worker<'_>],
    updates: &Updates,
    runs: usize,
    quiet: Duration,
) -> Result<Result<Recorded, Unclean>, Error> {
    updates.note(format!(
        "{} with no faults{}",
        count(runs, "run", "runs"),
        through(&profiles.life)
    ));
    let scratch = Scratch::new()?;
    let file = |run: usize| scratch.path().join(run.to_string());
    let mut recorded = Recorded::default();
    while recorded.traces.len() < runs {
        // The last workers are the first to get a case.
        let round = (recorded.traces.len()..runs).zip(workers.iter_mut().rev());
        let round = round.map(async |(run, worker)| {
            worker.run(&profiles.recording(&file(run), quiet), None).await
        });
        for ran in join_all(round).await {
            let ran = ran?;
            if ran.report.verdict != Verdict::Pass {
                let mut results = ran.trace.stages.iter().map(|stage| &stage.result);
                let refused_stage =
                    results.position(|it| matches!(it, StageResult::Unknown { .. }));
                return Ok(Err(Unclean { report: ran.report.into(), refused_stage }));
            }
            recorded.egress.extend(ran.report.egress);
            recorded.traces.push(ran.trace);
        }
    }
    recorded.can_have_replicas = workers.iter().any(Worker::can_have_replicas);
    for run in (0..runs).filter(|_| !profiles.life.is_empty()) {
        let baseline = files::read_stored(&file(run), "a file of end states")?;
        if run == 0 { recorded.baseline = baseline } else { recorded.baseline.narrow(&baseline) }
    }
    recorded.baseline.stages.iter().try_for_each(check_steady)?;
    Ok(Ok(recorded))
}

fn through(life: &[Stage]) -> String {
    let names: Vec<_> = life.iter().map(|stage| stage.name.as_str()).collect();
    if names.len() > 1 {
        format!(", through the stages {}", names.join(", "))
    } else {
        String::new()
    }
}
