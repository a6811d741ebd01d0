//! `ctl apply`: every profile on every server, or none anywhere.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use brownout_base::{Error, printable};
use brownout_conductor::{ArmedRun, Commands, Due, Update};
use brownout_host::process::Environment;
use brownout_journal::{Event, RunId, Task};
use brownout_profiles::Profile;
use brownout_project::profiles::Found;
use brownout_proto::v1::clear_request::Which;
use brownout_proto::v1::{self, apply_request};
use brownout_verdict::longest_useful_run;
use futures_util::future::{join_all, try_join_all};
use tokio::time::{Instant, sleep, sleep_until};

use crate::Instance;
use crate::run::{Duty, RemoteRun};

/// With several to arm, time zero lies this far ahead, so that all share it and a refusal comes before any fault.
const LEAD: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct ApplySpec {
    pub profiles: Vec<Found>,
    pub seed: Option<u64>,
    pub ttl: Option<Duration>,
    /// From the profile's target names to the server's.
    pub targets: Vec<(String, String)>,
    /// Of its steps.
    pub environment: Environment,
}

pub async fn apply(instances: &[Instance], mut spec: ApplySpec) -> Result<(), Error> {
    let lead = (instances.len() * spec.profiles.len() > 1).then_some(LEAD);
    let zero = Instant::now() + lead.unwrap_or_default();
    let start_time = lead.map(|lead| SystemTime::now() + lead);
    let seed = *spec.seed.get_or_insert_with(|| fastrand::u32(..).into());
    let pairs = spec
        .profiles
        .iter()
        .flat_map(|found| instances.iter().map(move |instance| (found, instance)));
    let armings = pairs.map(|(found, instance)| arm(instance, found, &spec, start_time));
    let (runs, mut refusals): (Vec<_>, Vec<_>) =
        join_all(armings).await.into_iter().partition(Result::is_ok);
    let runs = Vec::from_iter(runs.into_iter().flatten());
    if let Some(Err(refusal)) = refusals.pop() {
        roll_back(&runs).await;
        return Err(refusal);
    }
    sleep_until(zero).await;
    let by_profile =
        spec.profiles.iter().map(|found| found.loaded.profile()).zip(runs.chunks(instances.len()));
    for (profile, run) in
        by_profile.clone().flat_map(|(profile, runs)| runs.iter().map(move |run| (profile, run)))
    {
        // Time zero is by the server's clock.
        let awaits_zero =
            |run: v1::RunStatus| run.state() == v1::RunState::Armed && run.start_time.is_none();
        while lead.is_some() && run.status().await?.is_some_and(awaits_zero) {
            sleep(LOOK_EVERY).await;
        }
        let Instance { prefix, updates, .. } = &run.instance;
        updates.send(Update::Output(&format!(
            "{prefix}applied {} as {} (seed {seed})",
            printable(&profile.name),
            run.id
        )));
    }
    let stepped =
        try_join_all(by_profile.map(|(profile, runs)| run_steps(profile, runs, &spec.environment)))
            .await;
    if stepped.is_err() {
        roll_back(&runs).await;
    }
    stepped.map(drop)
}

/// Its steps are left to the caller.
pub(crate) async fn arm(
    instance: &Instance,
    found: &Found,
    spec: &ApplySpec,
    start_time: Option<SystemTime>,
) -> Result<RemoteRun, Error> {
    let request = v1::ApplyRequest {
        profile: Some(apply_request::Profile::Text(found.source.text.clone())),
        source: found.source.name.clone(),
        params: found.params.clone(),
        seed: spec.seed,
        targets: spec.targets.iter().cloned().collect(),
        ttl: spec.ttl.and_then(|ttl| ttl.try_into().ok()),
        start_time: start_time.map(Into::into),
        job: false,
        caller_runs_steps: true,
    };
    let applied =
        instance.control().apply(request).await.map_err(|status| instance.failure(status))?;
    Ok(RemoteRun {
        instance: instance.clone(),
        id: applied.into_inner().id,
        duty: Duty::Everything,
    })
}

async fn roll_back(runs: &[RemoteRun]) {
    let clear = runs.iter().map(async |RemoteRun { instance, id, .. }| {
        match instance.clear(Which::Id(*id)).await {
            Ok(_) => instance.updates.note(format_args!("{}rolled back {id}", instance.prefix)),
            Err(error) => {
                let failure =
                    Error::internal(format!("{}{id} is still armed: {error}", instance.prefix));
                instance.updates.send(Update::Failure(&failure));
            }
        }
    });
    join_all(clear).await;
}

/// Each step runs once, when it is due on any server, and is reported to all.
async fn run_steps(
    profile: &Profile,
    runs: &[RemoteRun],
    environment: &Environment,
) -> Result<(), Error> {
    let deadline = Instant::now() + longest_useful_run(profile);
    let steps = SharedSteps { runs, done: Cell::new(0), count: profile.steps.len(), deadline };
    let updates = &runs[0].instance.updates;
    let attended =
        Commands::new(profile, environment.clone(), updates.clone()).attend(&steps).await;
    updates.send(Update::WaitEnded);
    attended
}

/// The runs of one profile on several servers, as far as its steps go.
struct SharedSteps<'a> {
    runs: &'a [RemoteRun],
    done: Cell<usize>,
    count: usize,
    deadline: Instant,
}

impl ArmedRun for SharedSteps<'_> {
    fn id(&self) -> RunId {
        self.runs[0].id
    }

    async fn due(&self) -> Result<Option<Due>, Error> {
        let next = self.done.get();
        if next == self.count {
            return Ok(None);
        }
        let due = try_join_all(self.runs.iter().map(RemoteRun::due)).await?;
        if due.iter().all(Option::is_none) || Instant::now() > self.deadline {
            return Err(Error::environment(
                format!("step {} did not finish before the run was over", next + 1),
                "`brownout ctl verify` says how the run ended, and what its rules hit",
            ));
        }
        let mut tasks = due.into_iter().flatten().flat_map(|due| due.tasks);
        Ok(Some(Due {
            tasks: Vec::from_iter(tasks.find(|task| *task == Task::Step(next))),
            restart: false,
        }))
    }

    async fn record(&self, event: Event) -> Result<(), Error> {
        try_join_all(self.runs.iter().map(|run| run.record(event.clone()))).await?;
        self.done.update(|done| done + 1);
        match event {
            Event::Command { exit, output, .. } if !exit.is_success() => Err(Error::environment(
                format!("step {} {exit}: {output}", self.done.get()),
                "correct the step, and apply the profile again",
            )),
            _ => Ok(()),
        }
    }
}
