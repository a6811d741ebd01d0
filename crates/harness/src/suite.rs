//! Runs every profile of a spec, in turn or several at once.

use brownout_base::Error;
use brownout_cluster::local::ETCD;
use brownout_host::signals;
use brownout_project::profiles;
use brownout_report::Report;
use tokio::runtime::Handle;

use crate::{Narration, RunOutcome, RunSpec, Session, parallel};

/// Shows each run on the terminal. It fails only before the first has started.
pub async fn run(mut spec: RunSpec, traffic: Handle) -> Result<RunOutcome, Error> {
    // A mistake in a profile should not have to wait for the build.
    let found = profiles::load_sources(&spec.profiles, &spec.params)?;
    let jobs = parallel::jobs(&spec)?;
    let breaks_etcd = found.iter().any(|it| it.loaded.profile().target_names().contains(&ETCD));
    spec.rewinds |= jobs > 1 && !breaks_etcd;
    spec.setting.build_subject().await?;
    let stop = signals::stop_requests()?;
    let open = |narration| Session::open(spec.clone(), traffic.clone(), stop.clone(), narration);
    let mut first = open(Narration::Terminal).await?;
    let mut others = Vec::new();
    // Without a private network after all, the subjects' ports could clash.
    if spec.jobs.is_some() || first.is_isolated() {
        for _ in 1..jobs {
            others.push(open(Narration::Silent).await?);
        }
    }
    let mut runs = Vec::new();
    let mut error = match others.is_empty() {
        true => first.run_in_turn(&mut runs).await.err(),
        false => parallel::run_all(&mut first, &mut others, &mut runs).await.err(),
    };
    for session in others.into_iter().chain([first]) {
        error = error.or(session.close().await.err());
    }
    Ok(RunOutcome { report: Report::new(runs).of_planned(found.len()), error })
}
