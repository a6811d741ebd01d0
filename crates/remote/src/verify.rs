//! `ctl verify`: one verdict, merged from every server's.

use std::time::Duration;

use brownout_base::Error;
use brownout_conductor::{ArmedRun, Commands};
use brownout_host::process::Environment;
use brownout_profiles::Profile;
use brownout_project::profiles::Found;
use brownout_proto::v1;
use brownout_report::{Report, RunReport};
use futures_util::future::{OptionFuture, try_join_all};

use crate::lives::Lives;
use crate::run::{Duty, RemoteRun};
use crate::{Instance, finished};

/// For an exit to show in the pod's status, and be read from there.
const KUBELET_LAG: Duration = Duration::from_secs(4);
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub struct VerifySpec {
    /// As they were applied, for their commands. With none, the last that was applied is verified.
    pub profiles: Vec<Found>,
    pub id: Option<u64>,
    pub timeout: Option<Duration>,
    pub settle: Option<Duration>,
    /// Of their commands.
    pub environment: Environment,
    /// Another process runs their commands.
    pub is_polled: bool,
}

pub async fn verify(instances: &[Instance], spec: &VerifySpec) -> Result<Report, Error> {
    let found = &spec.profiles;
    let profiles: Vec<_> = if found.is_empty() {
        vec![None]
    } else {
        found.iter().map(|found| Some(found.loaded.profile())).collect()
    };
    if spec.id.is_some() && instances.len() * profiles.len() > 1 {
        return Err(Error::invalid(
            "--id stands for one profile on one server",
            "leave it out to verify the last that was applied",
        ));
    }
    let pairs = profiles
        .iter()
        .flat_map(|profile| instances.iter().map(move |instance| (instance, *profile)));
    let runs = pairs.map(async |(instance, profile)| {
        match (verify_one(instance, profile, spec).await, &instance.pod) {
            // A Job's sidecar stops as soon as its subject has finished.
            (Err(error), Some((pod, _))) if pod.is_job => {
                finished::await_verdict(pod).await?.ok_or(error)
            }
            (verified, _) => verified,
        }
    });
    try_join_all(runs).await.map(Report::new)
}

async fn verify_one(
    instance: &Instance,
    profile: Option<&Profile>,
    spec: &VerifySpec,
) -> Result<RunReport, Error> {
    let id = match spec.id {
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
        timeout: convert(spec.timeout),
        settle: convert(spec.settle),
        caller_polls: profile.is_some() || spec.is_polled,
        grace: None,
    };
    let run = RemoteRun { instance: instance.clone(), id, duty: Duty::Polls };
    let lives = instance.pod.as_ref().map(|(pod, _)| Lives::new(run.clone(), pod.clone()));
    let mut lives = OptionFuture::from(lives).await.transpose()?;
    OptionFuture::from(lives.as_mut().map(Lives::catch_up)).await.transpose()?;
    tokio::select! {
        report = await_verdict(&run, lives.as_mut().map(Lives::follow), request) => report,
        Err(error) = attend(&run, profile, &spec.environment) => Err(error),
    }
}

/// Ends the run. For a subject in a pod, `following` tells the server of its lives meanwhile.
pub(crate) async fn await_verdict(
    run: &RemoteRun,
    following: Option<impl Future<Output = Error>>,
    request: v1::VerifyRequest,
) -> Result<RunReport, Error> {
    let instance = &run.instance;
    let grace = following.as_ref().and_then(|_| KUBELET_LAG.try_into().ok());
    let mut control = instance.control();
    let verified = tokio::select! {
        verified = control.verify(v1::VerifyRequest { id: run.id, grace, ..request }) => {
            verified.map_err(|status| instance.failure(status))?.into_inner()
        }
        Some(error) = OptionFuture::from(following) => return Err(error),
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
async fn attend(
    run: &RemoteRun,
    profile: Option<&Profile>,
    environment: &Environment,
) -> Result<(), Error> {
    if let Some(profile) = profile {
        return Commands::new(profile, environment.clone(), run.instance.updates.clone())
            .attend(run)
            .await;
    }
    while run.due().await?.is_some() {
        tokio::time::sleep(LOOK_EVERY).await;
    }
    Ok(())
}
