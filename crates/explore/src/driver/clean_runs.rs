//! The clean runs, which show the subject's calls and what it leaves in the cluster after each stage.

use std::cell::Cell;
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
use brownout_report::exploration::Vocabulary;
use brownout_spec::Clock;
use brownout_verdict::Verdict;
use futures_util::FutureExt;
use futures_util::future::join_all;

use super::worker::Worker;
use crate::judge::Outcome;
use crate::merge::{Entry, Exploration, Origin};
use crate::plan::{self, Family, Profiles, life};
use crate::trace::Trace;
use crate::{ExploreSpec, learn};

/// So many of one write in one stage could be a hot loop.
const LOOP: usize = 10;
const CLEAN_RUNS: usize = 3;
/// The first run only looks at the work's schema.
const PROBE_QUIET: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Recorded {
    traces: Vec<Trace>,
    baseline: Baseline,
    egress: BTreeSet<Egress>,
}

/// Plans a new exploration, and writes its end states.
pub(super) async fn begin(
    spec: &ExploreSpec,
    origin: Origin,
    profiles: &mut Profiles,
    workers: &mut [Worker<'_>],
    updates: &Updates,
) -> Result<Exploration, Error> {
    let mut exploration = Exploration { origin, ..Exploration::default() };
    let (spare, workers) = workers.split_at_mut(workers.len().saturating_sub(CLEAN_RUNS));
    let is_recorded = Cell::new(false);
    let (recorded, ()) = tokio::join!(
        record_life(spec, profiles, workers, updates, &mut exploration)
            .inspect(|_| is_recorded.set(true)),
        warm_up(spec, spare, &is_recorded),
    );
    let Recorded { traces, mut baseline, egress } = recorded?;
    exploration.notes.extend(brownout_report::egress_notes(&Vec::from_iter(egress)));
    let calls = learn::calls(&traces, &spec.skip);
    if traces.iter().all(|trace| trace.exchanges.is_empty()) {
        return Err(Error::environment(
            "in the clean runs, no call of the subject's went through Brownout",
            "check that it uses KUBECONFIG, {kubeconfig} or {target:NAME}; a longer `settle` in --profile gives it more time",
        ));
    }
    if !spec.can_renew_cluster() {
        let note =
            "End states are not compared, since there is no --reset to bring back a clean state.";
        exploration.notes.insert(note.into());
    } else if profiles.life.is_empty() {
        let note = "End states are not compared, since no flag names a cluster.";
        exploration.notes.insert(note.into());
    } else {
        exploration.life.clone_from(&profiles.life);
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
    files::write_stored(&profiles.end_states, &baseline)?;

    let mut cases = plan::cases(&calls.known, &exploration.life, &baseline, &spec.choice());
    let is_alone = !workers.iter().any(Worker::can_have_replicas);
    if cases.extract_if(.., |it| is_alone && it.fault.family == Family::HandOver).count() > 0 {
        let note = "The Lease is not handed over, which takes two replicas and a private network (--isolate always).";
        exploration.notes.insert(note.into());
    }
    exploration.not_tried.extend(calls.not_tried.into_iter().chain(plan::left_out(
        &calls.known,
        &cases,
        &spec.choice(),
    )));
    updates.note(format!("found {}", count(calls.known.len(), "call", "calls")));
    for case in cases {
        let outcome =
            if case.is_in_shard(spec.shard) { Outcome::Untried } else { Outcome::OtherShard };
        exploration.entries.push(Entry { case, outcome });
    }
    Ok(exploration)
}

/// Clean runs mostly rest, which leaves a core to start the other workers' clusters, one by one.
async fn warm_up(spec: &ExploreSpec, spare: &mut [Worker<'_>], is_recorded: &Cell<bool>) {
    // --faults may leave fewer cases than workers.
    let needs_all = spec.setting.local_cluster && spec.choice().samples;
    for worker in spare.iter_mut().rev().take_while(|_| needs_all && !is_recorded.get()) {
        worker.warm_up().await;
    }
}

/// Leaves the stages in `profiles`.
async fn record_life(
    spec: &ExploreSpec,
    profiles: &mut Profiles,
    workers: &mut [Worker<'_>],
    updates: &Updates,
    exploration: &mut Exploration,
) -> Result<Recorded, Error> {
    let quiet = profiles.base.settle();
    let mut changes = life::given_changes(&spec.changes);
    let (is_given, leads_whole_life) = (!changes.is_empty(), spec.leads_whole_life());
    profiles.life = if spec.has_cluster() { life::only_start() } else { Vec::new() };
    if leads_whole_life && !is_given {
        let probe = record(profiles, workers, updates, 1, quiet.min(PROBE_QUIET)).await?;
        let sizes = probe.map_err(|unclean| unclean.into_error(updates))?.baseline.sizes;
        let left_alone = sizes.iter().skip(life::MAX_SIZES);
        exploration.notes.extend(left_alone.map(|size| {
            format!("{} of {} is not changed; --change can.", size.field, size.object)
        }));
        changes = life::resizings(&sizes);
    }
    let mut is_resized = !is_given && !changes.is_empty();
    match leads_whole_life {
        true => profiles.life = life::whole(changes),
        false => profiles.life.extend(changes),
    }
    // A webhook may forbid what the schema allows.
    loop {
        let unclean = match record(profiles, workers, updates, CLEAN_RUNS, quiet).await {
            Ok(Ok(recorded)) => return Ok(recorded),
            Ok(Err(unclean)) => unclean,
            Err(error) if std::mem::take(&mut is_resized) => {
                exploration.notes.insert(drop_resizings(profiles, &error.to_string()));
                continue;
            }
            Err(error) => return Err(error),
        };
        let cause = unclean.report.summary.lines().next().unwrap_or_default();
        let ending = profiles.life.iter().position(|stage| stage.name == life::DELETE);
        let note =
            match unclean.refused_stage.filter(|it| ending.is_some_and(|ending| *it >= ending)) {
                Some(stage) => {
                    let deed = if Some(stage) == ending { "deleted" } else { "created again" };
                    profiles.life.truncate(stage);
                    format!("The work is not {deed}, since the clean run did not pass: {cause}.")
                }
                None if std::mem::take(&mut is_resized) => {
                    drop_resizings(profiles, &format!("the clean run did not pass: {cause}"))
                }
                None => return Err(unclean.into_error(updates)),
            };
        exploration.notes.insert(note);
    }
}

/// Gives the note that says so.
fn drop_resizings(profiles: &mut Profiles, cause: &str) -> String {
    profiles.life = life::whole(Vec::new());
    let cause = cause.lines().next().unwrap_or_default();
    format!("The work is not resized, since {cause}. --change gives changes that suit it.")
}

/// A run with no faults that has not passed.
struct Unclean {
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

async fn record(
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
