//! Runs an exploration, and keeps its folder.

mod cases;
mod clean_runs;
mod folder;
mod origin;
mod worker;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use brownout_host::signals;
use brownout_report::exploration::ExplorationReport;
use brownout_report::terminal;
use brownout_server::Error;
use futures_util::future::join_all;
use tokio::runtime::Handle;

use crate::merge::{Exploration, Origin};
use crate::plan::Profiles;
use crate::{ExploreSpec, Policy};
use cases::Campaign;
use folder::Folder;
use worker::Worker;

/// An error loses none of the results that came before it.
pub struct ExploreOutcome {
    pub report: ExplorationReport,
    pub error: Option<Error>,
}

/// It fails only before the first case has begun.
pub async fn explore(spec: ExploreSpec, traffic: Handle) -> Result<ExploreOutcome, Error> {
    let deadline = spec.budget.map(|budget| Instant::now() + budget);
    spec.check()?;
    let base = spec.base_profile()?;
    let folder = Folder(&spec.out);
    folder.create()?;
    spec.setting.build_subject().await?;
    let origin = origin::origin(&spec, &base).await?;
    let earlier = resumable(&spec, &origin)?;

    let stop = signals::stop_requests()?;
    let mut workers: Vec<_> =
        (0..spec.jobs()).map(|_| Worker::new(&spec, traffic.clone(), stop.clone())).collect();
    let mut profiles = Profiles {
        base,
        life: Vec::new(),
        end_states: folder.end_states(),
        within: spec.within,
        busy: Duration::ZERO,
    };
    let begun = match earlier {
        Some(earlier) => Ok(earlier),
        None => clean_runs::begin(&spec, origin, &mut profiles, &mut workers).await,
    };
    let mut exploration = match begun {
        Err(_) if stop.is_cancelled() => Exploration::default(),
        begun => begun?,
    };
    let mut error = None;
    if !stop.is_cancelled() {
        exploration.notes.iter().for_each(terminal::note);
        profiles.life.clone_from(&exploration.life);
        profiles.busy = exploration.busy;
        folder.save(&exploration)?;
        let mut campaign = Campaign {
            spec: &spec,
            profiles: &profiles,
            exploration: &mut exploration,
            stop: &stop,
            deadline,
        };
        let tried = campaign.try_all(&mut workers).await;
        if let Some(worker) = workers.last_mut().filter(|_| tried.is_ok()) {
            campaign.shrink_crashes(worker).await;
        }
        error = tried.and(campaign.write_findings()).err();
    }
    join_all(workers.iter_mut().map(Worker::close)).await;
    if !exploration.is_finished() {
        terminal::note("the same command goes on with the untried cases");
    }
    Ok(ExploreOutcome { report: exploration.report(&spec.policy), error })
}

/// A finished one is made anew, since the subject may have changed in a file that its command does not name.
fn resumable(spec: &ExploreSpec, origin: &Origin) -> Result<Option<Exploration>, Error> {
    let folder = Folder(&spec.out);
    let Some(earlier) = folder.earlier()? else { return Ok(None) };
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
        terminal::note(format!("resuming the exploration in {out}"));
        return Ok(Some(earlier));
    };
    terminal::note(format!("replacing the exploration in {out}, since {why_not}"));
    folder.clear(&earlier);
    Ok(None)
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
