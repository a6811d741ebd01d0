//! The clean runs, which show the subject's calls and what it leaves in the cluster after each stage.

use std::collections::BTreeSet;
use std::time::Duration;

use brownout_base::{Error, count};
use brownout_conductor::{Update, Updates, check_steady};
use brownout_end_state::Baseline;
use brownout_host::files;
use brownout_host::process::Scratch;
use brownout_journal::Egress;
use brownout_profiles::Stage;
use brownout_report::exploration::Vocabulary;
use brownout_spec::Clock;
use brownout_verdict::Verdict;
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
    let Recorded { traces, mut baseline, egress } =
        record_life(spec, profiles, workers, updates, &mut exploration).await?;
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

/// Leaves the stages in `profiles`.
async fn record_life(
    spec: &ExploreSpec,
    profiles: &mut Profiles,
    workers: &mut [Worker<'_>],
    updates: &Updates,
    exploration: &mut Exploration,
) -> Result<Recorded, Error> {
    let quiet = profiles.base.settle();
    let given = life::given_changes(&spec.changes);
    profiles.life = if spec.has_cluster() { life::only_start() } else { Vec::new() };
    if !spec.leads_whole_life() {
        profiles.life.extend(given);
        return record(profiles, workers, updates, CLEAN_RUNS, quiet).await;
    }
    if !given.is_empty() {
        profiles.life = life::whole(given);
        return record(profiles, workers, updates, CLEAN_RUNS, quiet).await;
    }
    let sizes = record(profiles, workers, updates, 1, quiet.min(PROBE_QUIET)).await?.baseline.sizes;
    let left_alone = sizes.iter().skip(life::MAX_SIZES);
    exploration
        .notes
        .extend(left_alone.map(|size| {
            format!("{} of {} is not changed; --change can.", size.field, size.object)
        }));
    let resizings = life::resizings(&sizes);
    if !resizings.is_empty() {
        profiles.life = life::whole(resizings);
        match record(profiles, workers, updates, CLEAN_RUNS, quiet).await {
            // A webhook may forbid what the schema allows.
            Err(error) => {
                let cause = error.to_string();
                let cause = cause.lines().next().unwrap_or_default();
                exploration.notes.insert(format!(
                    "The work is not resized, since {cause}. --change gives changes that suit it."
                ));
            }
            recorded => return recorded,
        }
    }
    profiles.life = life::whole(Vec::new());
    record(profiles, workers, updates, CLEAN_RUNS, quiet).await
}

async fn record(
    profiles: &Profiles,
    workers: &mut [Worker<'_>],
    updates: &Updates,
    runs: usize,
    quiet: Duration,
) -> Result<Recorded, Error> {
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
                updates.send(Update::Verdict(&ran.report));
                return Err(Error::environment(
                    format!("the clean run did not pass: {}", ran.report.summary),
                    "make the subject work with no faults first",
                ));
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
    Ok(recorded)
}

fn through(life: &[Stage]) -> String {
    let names: Vec<_> = life.iter().map(|stage| stage.name.as_str()).collect();
    if names.len() > 1 {
        format!(", through the stages {}", names.join(", "))
    } else {
        String::new()
    }
}
