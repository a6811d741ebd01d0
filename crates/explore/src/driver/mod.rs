//! Runs an exploration, and keeps its folder.

mod cases;
mod clean_runs;
mod dispatcher;
mod folder;
mod head_start;
mod origin;
mod pacer;
mod planning;
mod pool;
mod replays;
mod worker;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use brownout_base::Error;
use brownout_cluster::{Ledger, Manifests};
use brownout_conductor::Updates;
use brownout_host::process::Scratch;
use brownout_host::{files, signals};
use brownout_report::exploration::ExplorationReport;
use cases::Campaign;
use folder::Folder;
use pool::Pool;
use tokio::runtime::Handle;
use worker::Worker;

use crate::merge::{Exploration, Origin};
use crate::plan::{Case, Profiles, life};
use crate::{ExploreSpec, Policy};

/// An error loses none of the results that came before it.
pub struct ExploreOutcome {
    pub report: ExplorationReport,
    pub error: Option<Error>,
}

/// It fails only before the first case has begun.
pub async fn explore(
    spec: ExploreSpec,
    traffic: Handle,
    updates: &Updates,
) -> Result<ExploreOutcome, Error> {
    let deadline = spec.budget.map(|budget| Instant::now() + budget);
    spec.check()?;
    let base = spec.base_profile()?;
    let folder = Folder(&spec.out);
    folder.create()?;
    brownout_harness::build_subject(&spec.setting, updates).await?;
    let origin = origin::origin(&spec, &base).await?;
    let earlier = earlier(&spec, &origin, updates)?;
    check_bystanders(&spec).await?;
    let scratch = Scratch::new()?;

    let stop = signals::stop_requests()?;
    let worker = |_| Worker::new(&spec, traffic.clone(), stop.child_token(), updates);
    let mut pool = Pool::new((0..spec.jobs()).map(worker).collect());
    let mut profiles = Profiles {
        base,
        life: Vec::new(),
        only_reads: false,
        end_states: scratch.path().join("end-states.json"),
        within: spec.within,
        busy: Duration::ZERO,
        vocabulary: Default::default(),
        habits: Vec::new(),
    };
    let begun = match earlier {
        Earlier::Resumed(earlier) => std::fs::copy(folder.end_states(), &profiles.end_states)
            .map(|_| *earlier)
            .map_err(|error| files::unwritten(&folder.end_states(), error)),
        Earlier::Replaced(earlier_findings) => {
            let planned = planning::plan(&spec, &profiles, &mut pool, deadline, updates).await;
            planned.map(|new| Exploration { origin, earlier_findings, ..new })
        }
    };
    let mut exploration = match begun {
        Err(_) if stop.is_cancelled() => Exploration::default(),
        begun => begun?,
    };
    let mut error = None;
    if !stop.is_cancelled() {
        exploration.notes.iter().for_each(|note| updates.note(note));
        exploration.teach(&mut profiles);
        folder.save(&exploration, &profiles.end_states)?;
        let mut campaign = Campaign {
            spec: &spec,
            profiles: &profiles,
            exploration: &mut exploration,
            stop: &stop,
            deadline,
            updates,
            early_replays: Default::default(),
        };
        let mut tried = campaign.try_all(&mut pool).await;
        pool.end_runs().await;
        if let Some(worker) = pool.idle.last_mut().filter(|_| tried.is_ok()) {
            campaign.shrink_crashes(worker).await;
            tried = campaign.replay_findings(&mut pool.idle).await;
        }
        error = tried.and(campaign.write_findings()).err();
    }
    let error = pool.close().await.err().or(error);
    if !exploration.is_finished() {
        updates.note("the same command goes on with the untried cases");
    }
    Ok(ExploreOutcome { report: exploration.report(&spec.policy), error })
}

/// Before `--reset` has run, and before the first clean run.
async fn check_bystanders(spec: &ExploreSpec) -> Result<(), Error> {
    let Some(access) = spec.access()? else { return Ok(()) };
    let rendering = &spec.setting.rendering;
    let changes = life::given_changes(&spec.changes);
    let stages = if spec.leads_whole_life() { life::whole(changes) } else { changes };
    let work =
        Vec::from_iter(Manifests::read(&spec.setting.work, rendering).await?.objects().cloned());
    let ledger = Ledger::open(&access).await?.in_namespace(rendering.namespace.as_deref());
    brownout_conductor::check_stages(&stages, &work, rendering, &ledger).await
}

/// What becomes of the exploration that is in the folder.
enum Earlier {
    Resumed(Box<Exploration>),
    /// With the cases of its findings.
    Replaced(Vec<Case>),
}

/// A finished one is made anew, since the subject may have changed in a file that its command does not name.
fn earlier(spec: &ExploreSpec, origin: &Origin, updates: &Updates) -> Result<Earlier, Error> {
    let folder = Folder(&spec.out);
    let Some(earlier) = folder.earlier()? else { return Ok(Earlier::Replaced(Vec::new())) };
    let out = spec.out.display();
    let option = earlier
        .origin
        .differing_option(origin)
        .or((earlier.origin.shard != origin.shard).then_some("--shard"));
    if let Some(option) = option {
        return Err(Error::invalid(
            format!("{out} holds an exploration with other options: {option}"),
            "remove it, or name another folder with --out",
        ));
    }
    let why_not = if earlier.origin != *origin {
        "the subject or its manifests have changed"
    } else if earlier.is_finished() {
        "it was finished"
    } else {
        updates.note(format!("resuming the exploration in {out}"));
        return Ok(Earlier::Resumed(Box::new(earlier)));
    };
    updates.note(format!("replacing the exploration in {out}, since {why_not}"));
    let found = earlier.entries.into_iter().filter(|entry| entry.failure().is_some());
    Ok(Earlier::Replaced(found.map(|entry| entry.case).chain(earlier.earlier_findings).collect()))
}

/// On the `--out` folders of one exploration's shards.
pub fn report_on(folders: &[PathBuf], policy: &Policy) -> Result<ExplorationReport, Error> {
    let shards =
        folders.iter().map(|folder| Folder(folder).load()).collect::<Result<Vec<_>, _>>()?;
    for (folder, Exploration { origin, .. }) in folders.iter().zip(&shards) {
        let first = &shards[0].origin;
        let program = (first.program != origin.program).then_some("the subject's program");
        if let Some(what) = first.differing_option(origin).or(program) {
            return Err(Error::invalid(
                format!("{} and {} differ in {what}", folders[0].display(), folder.display()),
                "merge only the shards of one exploration, or report on each by itself",
            ));
        }
    }
    Ok(Exploration::merge(shards).report(policy))
}
