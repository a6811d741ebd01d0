//! `ctl apply`: every profile on every server, or none anywhere.

use std::time::{Duration, SystemTime};

use brownout_base::{Error, printable};
use brownout_harness::{Attended, Commands, Finished};
use brownout_host::process::Environment;
use brownout_journal::Task;
use brownout_profiles::Profile;
use brownout_project::profiles::Found;
use brownout_proto::v1::clear_request::Which;
use brownout_proto::v1::{self, apply_request};
use brownout_report::terminal;
use brownout_verdict::longest_useful_run;
use futures_util::future::{join_all, try_join_all};
use tokio::time::{Instant, sleep_until};

use crate::Instance;

/// With several to arm, time zero lies this far ahead, so that all share it and a refusal comes before any fault.
const LEAD: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub struct ApplySpec {
    pub profiles: Vec<Found>,
    pub seed: Option<u64>,
    pub ttl: Option<Duration>,
    /// From the profile's target names to the server's.
    pub targets: Vec<(String, String)>,
    /// Of its steps.
    pub environment: Environment,
}

struct Armed<'a> {
    instance: &'a Instance,
    found: &'a Found,
    id: u64,
}

pub async fn apply<'a>(instances: &'a [Instance], spec: &'a ApplySpec) -> Result<(), Error> {
    let profiles = &spec.profiles;
    let lead = (instances.len() * profiles.len() > 1).then_some(LEAD);
    let zero = Instant::now() + lead.unwrap_or_default();
    let start_time = lead.map(|lead| (SystemTime::now() + lead).into());
    let seed = spec.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let arm = async |(found, instance): (&'a Found, &'a Instance)| {
        let Found { source, params, .. } = found;
        let request = v1::ApplyRequest {
            profile: Some(apply_request::Profile::Text(source.text.clone())),
            source: source.name.clone(),
            params: params.clone(),
            seed: Some(seed),
            targets: spec.targets.iter().cloned().collect(),
            ttl: spec.ttl.and_then(|ttl| ttl.try_into().ok()),
            start_time,
            job: false,
            caller_runs_steps: true,
        };
        let id = instance
            .control()
            .apply(request)
            .await
            .map_err(|status| instance.failure(status))?
            .into_inner()
            .id;
        Ok(Armed { instance, found, id })
    };
    let pairs =
        profiles.iter().flat_map(|found| instances.iter().map(move |instance| (found, instance)));
    let (armed, mut refusals): (Vec<Result<_, Error>>, Vec<_>) =
        join_all(pairs.map(arm)).await.into_iter().partition(Result::is_ok);
    let armed: Vec<_> = armed.into_iter().flatten().collect();
    if let Some(Err(refusal)) = refusals.pop() {
        roll_back(&armed).await;
        return Err(refusal);
    }
    sleep_until(zero).await;
    for Armed { instance, found, id } in &armed {
        // Time zero is by the server's clock.
        while lead.is_some()
            && instance
                .status(*id)
                .await?
                .runs
                .iter()
                .any(|run| run.state() == v1::RunState::Armed && run.start_time.is_none())
        {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        terminal::print(format!(
            "{}applied {} as {id} (seed {seed})",
            instance.prefix,
            printable(&found.loaded.profile().name)
        ));
    }
    let stepped = try_join_all(
        armed
            .chunks(instances.len())
            .map(|copies| run_steps(copies[0].found.loaded.profile(), copies, &spec.environment)),
    )
    .await;
    if stepped.is_err() {
        roll_back(&armed).await;
    }
    stepped.map(drop)
}

async fn roll_back(armed: &[Armed<'_>]) {
    let cleared =
        join_all(armed.iter().map(|armed| armed.instance.clear(Which::Id(armed.id)))).await;
    for (Armed { instance, id, .. }, cleared) in armed.iter().zip(cleared) {
        match cleared {
            Ok(_) => terminal::note(format!("{}rolled back {id}", instance.prefix)),
            Err(error) => {
                terminal::error(&format!("{}{id} is still armed: {error}", instance.prefix))
            }
        }
    }
}

/// Each step runs once, when it is due on any server, and is reported to all.
async fn run_steps(
    profile: &Profile,
    copies: &[Armed<'_>],
    environment: &Environment,
) -> Result<(), Error> {
    let deadline = Instant::now() + longest_useful_run(profile);
    let mut steps = Steps { copies, left: 0..profile.steps.len(), deadline };
    Commands::new(profile, environment.clone()).attend(&mut steps).await
}

struct Steps<'a> {
    copies: &'a [Armed<'a>],
    left: std::ops::Range<usize>,
    deadline: Instant,
}

impl Attended for Steps<'_> {
    async fn due(&mut self) -> Result<Option<Vec<Task>>, Error> {
        if self.left.is_empty() {
            return Ok(None);
        }
        let due =
            try_join_all(self.copies.iter().map(|armed| armed.instance.due(armed.id))).await?;
        if due.iter().all(Option::is_none) || Instant::now() > self.deadline {
            return Err(Error::environment(
                format!("step {} did not finish before the run was over", self.left.start + 1),
                "`brownout ctl verify` says how the run ended, and what its rules hit",
            ));
        }
        let next = Task::Step(self.left.start);
        Ok(Some(Vec::from_iter(due.into_iter().flatten().flatten().find(|task| *task == next))))
    }

    async fn report(&mut self, finished: Finished) -> Result<(), Error> {
        try_join_all(self.copies.iter().map(|armed| armed.instance.report(armed.id, &finished)))
            .await?;
        self.left.start += 1;
        finished.failure().map_or(Ok(()), |failure| {
            Err(Error::environment(
                format!("step {} {failure}", self.left.start),
                "correct the step, and apply the profile again",
            ))
        })
    }
}
