//! `ctl verify`: one verdict, merged from every server's.

use std::time::Duration;

use brownout_engine::Task;
use brownout_engine::verdict::{Report, RunReport};
use brownout_profiles::Profile;
use brownout_proto::v1;
use brownout_server::Error;
use futures_util::future::{OptionFuture, try_join_all};

use super::Instance;
use super::pod::Lives;
use crate::args::Verify;
use crate::commands::Commands;
use crate::{Status, output, reports, sources};

/// For an exit to show in the pod's status, and be read from there.
const KUBELET_LAG: Duration = Duration::from_secs(4);
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub(super) async fn verify(instances: &[Instance], args: &Verify) -> Result<Status, Error> {
    args.reports.check()?;
    let found = sources::load(args.profile.as_slice(), &args.set.iter().cloned().collect())?;
    let profiles: Vec<_> = if found.is_empty() {
        vec![None]
    } else {
        found.iter().map(|found| Some(found.loaded.profile())).collect()
    };
    if args.id.is_some() && instances.len() * profiles.len() > 1 {
        return Err(Error::invalid(
            "--id stands for one profile on one server",
            "leave it out to verify the last that was applied",
        ));
    }
    let pairs = profiles
        .iter()
        .flat_map(|profile| instances.iter().map(move |instance| (instance, *profile)));
    let report = Report::new(
        try_join_all(pairs.map(|(instance, profile)| verify_one(instance, profile, args))).await?,
    );
    report.runs.iter().for_each(output::verdict);
    reports::print_overview(&report);
    args.reports.finish(&report)
}

async fn verify_one(
    instance: &Instance,
    profile: Option<&Profile>,
    args: &Verify,
) -> Result<RunReport, Error> {
    let id = match args.id {
        Some(id) => id,
        None => instance
            .ids_of(profile.map(|profile| profile.name.as_str()))
            .await?
            .pop()
            .unwrap_or_default(),
    };
    let convert =
        |duration: Option<Duration>| duration.and_then(|duration| duration.try_into().ok());
    let request = v1::VerifyRequest {
        id,
        timeout: convert(args.timeout),
        settle: convert(args.settle),
        caller_polls: profile.is_some(),
        grace: convert(instance.pod.as_ref().map(|_| KUBELET_LAG)),
    };
    let mut lives =
        OptionFuture::from(instance.pod.as_ref().map(|(pod, _)| Lives::new(instance, pod, id)))
            .await
            .transpose()?;
    OptionFuture::from(lives.as_mut().map(Lives::catch_up)).await.transpose()?;
    let mut control = instance.control();
    let verified = tokio::select! {
            verified = control.verify(request) => verified.map_err(|status| instance.failure(status))?.into_inner(),
            Some(error) = OptionFuture::from(lives.as_mut().map(Lives::follow)) => return Err(error),
    Err(error) = attend(instance, id, profile) => return Err(error),
        };
    let unreadable = |error| {
        Error::environment(
            format!("cannot read the verdict of {}: {error}", instance.address),
            "use a `brownout` as new as the server",
        )
    };
    let report: RunReport = serde_json::from_str(&verified.json).map_err(unreadable)?;
    Ok(RunReport {
        instance: (!instance.prefix.is_empty()).then(|| instance.address.clone()),
        ..report
    })
}

/// Shows what the verdict waits for, and polls the commands of `converges` meanwhile.
async fn attend(instance: &Instance, id: u64, profile: Option<&Profile>) -> Result<(), Error> {
    let mut commands = profile.map(|profile| Commands::new(profile, Vec::new()));
    while let Some(run) =
        instance.status(id).await?.runs.pop().filter(|run| !run.waiting_for.is_empty())
    {
        output::progress(&format!("{}waiting for {}", instance.prefix, run.waiting_for));
        let Some(commands) = &mut commands else {
            tokio::time::sleep(LOOK_EVERY).await;
            continue;
        };
        run.due
            .into_iter()
            .filter_map(super::from_task)
            .filter(|task| matches!(task, Task::Converges(_)))
            .for_each(|task| commands.start(task));
        if let Ok(finished) = tokio::time::timeout(LOOK_EVERY, commands.next()).await {
            instance.report(id, &finished).await?;
        }
    }
    Ok(())
}
