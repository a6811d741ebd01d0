//! `ctl verify`: one verdict, merged from every server's.

use std::time::Duration;

use brownout_base::Error;
use brownout_harness::{Attended, Commands, Finished};
use brownout_host::process::Environment;
use brownout_journal::Task;
use brownout_profiles::Profile;
use brownout_project::profiles::Found;
use brownout_proto::v1;
use brownout_report::{Report, RunReport, terminal};
use futures_util::future::{OptionFuture, try_join_all};

use crate::lives::{Lives, ServedRun};
use crate::poll::polls_among;
use crate::{Instance, finished};

/// For an exit to show in the pod's status, and be read from there.
const KUBELET_LAG: Duration = Duration::from_secs(4);
const LOOK_EVERY: Duration = Duration::from_millis(500);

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
        grace: convert(instance.pod.as_ref().map(|_| KUBELET_LAG)),
    };
    let mut lives = OptionFuture::from(
        instance.pod.as_ref().map(|(pod, _)| Lives::new(ServedRun { instance, id }, pod)),
    )
    .await
    .transpose()?;
    OptionFuture::from(lives.as_mut().map(Lives::catch_up)).await.transpose()?;
    let mut control = instance.control();
    let verified = tokio::select! {
        verified = control.verify(request) => verified.map_err(|status| instance.failure(status))?.into_inner(),
        Some(error) = OptionFuture::from(lives.as_mut().map(|lives| lives.follow(LOOK_EVERY))) => return Err(error),
        Err(error) = attend(instance, id, profile, &spec.environment) => return Err(error),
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
    instance: &Instance,
    id: u64,
    profile: Option<&Profile>,
    environment: &Environment,
) -> Result<(), Error> {
    let mut commands = profile
        .map_or_else(Commands::default, |profile| Commands::new(profile, environment.clone()));
    commands.attend(&mut Awaited { instance, id }).await
}

struct Awaited<'a> {
    instance: &'a Instance,
    id: u64,
}

impl Attended for Awaited<'_> {
    async fn due(&mut self) -> Result<Option<Vec<Task>>, Error> {
        let run = self.instance.status(self.id).await?.runs.pop();
        let Some(run) = run.filter(|run| !run.waiting_for.is_empty()) else { return Ok(None) };
        terminal::progress(&format!("{}waiting for {}", self.instance.prefix, run.waiting_for));
        Ok(Some(polls_among(run.due)))
    }

    async fn report(&mut self, finished: Finished) -> Result<(), Error> {
        self.instance.report(self.id, &finished).await
    }
}
