//! Plans a new exploration from what its clean runs show.

use std::time::{Duration, Instant};

use brownout_base::{Error, count};
use brownout_conductor::Updates;
use brownout_end_state::Baseline;
use brownout_host::files;
use brownout_profiles::Stage;
use brownout_report::exploration::Vocabulary;
use brownout_spec::Clock;
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::clean_runs::{CLEAN_RUNS, CleanRuns, Recorded};
use super::head_start::HeadStart;
use super::pool::Pool;
use crate::judge::Outcome;
use crate::merge::{Entry, Exploration};
use crate::plan::{self, Family, Profiles};
use crate::{ExploreSpec, learn};

/// So many of one write in one stage could be a hot loop.
const LOOP: usize = 10;

pub(super) struct Planned {
    pub exploration: Exploration,
    pub baseline: Baseline,
    calls: usize,
}

/// Writes the end states, and may leave runs of the first cases in the pool.
pub(super) async fn plan<'a>(
    spec: &'a ExploreSpec,
    profiles: &Profiles,
    pool: &mut Pool<'a>,
    deadline: Option<Instant>,
    updates: &Updates,
) -> Result<Exploration, Error> {
    let mut clean_runs = CleanRuns::new(profiles.clone(), updates);
    clean_runs.choose_life(spec, &mut pool.idle).await?;
    let is_ahead = HeadStart::suits(spec, profiles);
    // The workers that have a cluster already stay for the draft.
    let taken = if is_ahead { CLEAN_RUNS } else { pool.idle.len() };
    let mut workers = Vec::from_iter(pool.idle.drain(..taken));
    let (drafted, is_recorded) = (clean_runs.profiles.clone(), CancellationToken::new());
    let head_start = async {
        let mut head_start = HeadStart::draft(spec, is_ahead.then_some(drafted)?, pool).await?;
        is_recorded.run_until_cancelled(head_start.try_cases(pool, deadline)).await;
        Some(head_start)
    };
    let recording = clean_runs.record_life(&mut workers).inspect(|_| is_recorded.cancel());
    let (recorded, head_start) = tokio::join!(recording, head_start);
    pool.idle.append(&mut workers);

    let mut planned = Planned::of(spec, &clean_runs.profiles.life, recorded?)?;
    planned.exploration.notes.append(&mut clean_runs.notes);
    if let Some(head_start) = head_start {
        head_start.hand_over(&mut planned, pool);
    }
    files::write_stored(&profiles.end_states, &planned.baseline)?;
    updates.note(format!("found {}", count(planned.calls, "call", "calls")));
    Ok(planned.exploration)
}

impl Planned {
    pub fn of(spec: &ExploreSpec, life: &[Stage], recorded: Recorded) -> Result<Self, Error> {
        let Recorded { traces, mut baseline, egress, can_have_replicas } = recorded;
        let mut exploration = Exploration::default();
        exploration.notes.extend(brownout_report::egress_notes(&Vec::from_iter(egress)));
        let calls = learn::calls(&traces, &spec.skip);
        if traces.iter().all(|trace| trace.exchanges.is_empty()) {
            return Err(Error::environment(
                "in the clean runs, no call of the subject's went through Brownout",
                "check that it uses KUBECONFIG, {kubeconfig} or {target:NAME}; a longer `settle` in --profile gives it more time",
            ));
        }
        if !spec.can_renew_cluster() {
            let note = "End states are not compared, since there is no --reset to bring back a clean state.";
            exploration.notes.insert(note.into());
        } else if life.is_empty() {
            let note = "End states are not compared, since no flag names a cluster.";
            exploration.notes.insert(note.into());
        } else {
            exploration.life = life.into();
            exploration.only_reads = !baseline.stages.iter().any(|stage| stage.has_writes);
        }
        let loops = calls.known.iter().any(|call| call.is_write && call.times >= LOOP);
        for (kind, is_unmet) in
            [("rests", loops), ("steady", traces.iter().any(|trace| trace.has_flipped))]
        {
            match is_unmet {
                true => {
                    _ = exploration.notes.insert(format!(
                        "`{kind}` is not checked, since runs with no fault do not meet it."
                    ))
                }
                false => exploration.habits.push(kind.into()),
            }
        }
        if spec.setting.replicas > Some(1) || spec.setting.clock == Some(Clock::Fast) {
            let note = "The cases run in real time, and only `handOver` has more than one replica.";
            exploration.notes.insert(note.into());
        }
        let busy = baseline.stages.iter().map(|stage| stage.busy_seconds).fold(0.0, f64::max);
        exploration.busy = Duration::try_from_secs_f64(busy).unwrap_or_default();
        let (kinds, kind_of_work) = (baseline.kinds.clone(), baseline.kind_of_work.clone());
        exploration.vocabulary = Vocabulary { kinds, kind_of_work };
        exploration.clean_deeds =
            traces.first().map(|it| it.deeds(&exploration.vocabulary)).unwrap_or_default();
        baseline.ignored.clone_from(&spec.ignore);

        let mut cases = plan::cases(&calls.known, &exploration.life, &baseline, &spec.choice());
        if cases
            .extract_if(.., |it| !can_have_replicas && it.fault.family == Family::HandOver)
            .count()
            > 0
        {
            let note = "The Lease is not handed over, which takes two replicas and a private network (--isolate always).";
            exploration.notes.insert(note.into());
        }
        exploration.not_tried.extend(calls.not_tried.into_iter().chain(plan::left_out(
            &calls.known,
            &cases,
            &spec.choice(),
        )));
        for case in cases {
            let outcome =
                if case.is_in_shard(spec.shard) { Outcome::Untried } else { Outcome::OtherShard };
            exploration.entries.push(Entry { case, outcome });
        }
        Ok(Self { exploration, baseline, calls: calls.known.len() })
    }
}
