//! Runs every profile of a spec, in turn or several at once.

use std::path::Path;
use std::process::Stdio;

use brownout_base::Error;
use brownout_cluster::local::ETCD;
use brownout_conductor::{SuiteOutcome, Updates};
use brownout_host::process::cannot_start;
use brownout_host::signals;
use brownout_profiles::library;
use brownout_project::profiles::{self, Found};
use brownout_services::for_each_service;
use brownout_spec::{RunSpec, Setting};
use tokio::process::Command;
use tokio::runtime::Handle;

use crate::session::open_session;
use crate::{clock, parallel};

/// It fails only before the first run has started.
pub async fn run(
    mut spec: RunSpec,
    traffic: Handle,
    updates: &Updates,
) -> Result<SuiteOutcome, Error> {
    // A mistake in a profile should not have to wait for the build.
    let found = profiles::load_sources(&spec.profiles, &spec.params)?;
    let mut found = for_each_service(found, &spec.setting.services, updates)?;
    drop_token_rotations(&mut found, &spec.setting, updates);
    let jobs = parallel::jobs(&spec, found.len(), updates)?;
    let breaks_etcd = found.iter().any(|it| it.loaded.profile().target_names().contains(&ETCD));
    spec.rewinds |= !breaks_etcd;
    build_subject(&spec.setting, updates).await?;
    for found in &mut found {
        shorten(found, &spec.setting, updates)?;
    }
    let stop = signals::stop_requests()?;
    let open = |updates| open_session(spec.clone(), &found, traffic.clone(), stop.clone(), updates);
    let mut first = open(updates.clone()).await?;
    let mut others = Vec::new();
    // Without a private network after all, the subjects' ports could clash.
    if spec.jobs.is_some() || first.subject.testbed.prepared.isolation.is_some() {
        for _ in 1..jobs {
            others.push(open(Updates::default()).await?);
        }
    }
    let mut outcome = match others.is_empty() {
        true => first.run_in_turn(&found, spec.timeout).await,
        false => parallel::run_all(&mut first, &mut others, &found, spec.timeout).await,
    };
    for conductor in others.into_iter().chain([first]) {
        outcome.error = outcome.error.or(conductor.subject.close().await.err());
    }
    Ok(outcome)
}

/// A local cluster gives its subject a token only under `--as`. The rest of a suite can do without.
fn drop_token_rotations(all: &mut Vec<Found>, setting: &Setting, updates: &Updates) {
    const NAME: &str = "token-rotations";
    let lacks_token = setting.local_cluster && setting.stand_in.is_none() && all.len() > 1;
    if all
        .extract_if(.., |it| lacks_token && it.loaded.profile().name == NAME && it.is_built_in())
        .count()
        > 0
    {
        updates
            .note(format_args!("{NAME} is not run, since the subject has a token only under --as"));
    }
}

/// In real time, a built-in of hours gets the params of its short form, but for those that the user has set.
fn shorten(found: &mut Found, setting: &Setting, updates: &Updates) -> Result<(), Error> {
    let profile = found.loaded.profile();
    let short = library::short_form(&profile.name).iter().filter(|_| found.is_built_in());
    let short = short.map(|&(name, value)| (name.into(), value.into())).collect();
    if let Some((shortened, shown)) = found.with_defaults(short)?
        && let Some(obstacle) = clock::obstacle(setting, profile)
    {
        updates.note(format_args!(
            "{} runs its short form in real time ({shown}), since {obstacle}",
            profile.name
        ));
        *found = shortened;
    }
    Ok(())
}

/// Runs the project's `build`, if it has one.
pub async fn build_subject(setting: &Setting, updates: &Updates) -> Result<(), Error> {
    let Some(script) = &setting.build else { return Ok(()) };
    updates.note(format_args!("building: {script}"));
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(script).current_dir(Path::new(".").join(&setting.folder));
    let status = shell.stdin(Stdio::null()).stdout(std::io::stderr()).status().await;
    match status.map_err(cannot_start)? {
        status if status.success() => Ok(()),
        status => Err(Error::environment(
            format!("the project's `build` failed ({status})"),
            "see its output above, and correct the code or the project file",
        )),
    }
}
