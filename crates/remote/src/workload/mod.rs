//! `run --workload`: each profile against a fresh twin of an operator that is already deployed.

mod original;
mod path;
mod pods;
mod replicas;
mod start;
mod traffic;
mod trial;
mod twin;

use brownout_base::Error;
use brownout_cluster::Patience;
use brownout_conductor::{Conductor, Options, Plan, Subject, SuiteOutcome, Update, Updates, Work};
use brownout_host::process::{Environment, Scratch};
use brownout_host::signals;
use brownout_inject::InjectSpec;
use brownout_profiles::{Fault, Profile, Rule};
use brownout_project::access::ClusterAccess;
use brownout_project::profiles::{self, Found};
use brownout_report::RunReport;
use brownout_services::{PodService, for_each_service};
use brownout_spec::{CommandLine, RunSpec};
use original::Original;
pub use path::WorkloadPath;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use trial::TwinTrial;
use twin::Twin;

pub struct WorkloadSpec {
    /// Of its setting, only the cluster, the work, the services, the replicas and the further targets count.
    pub run: RunSpec,
    pub workload: WorkloadPath,
    pub container: Option<String>,
    pub image: String,
    /// The sidecar never runs as root, and so counts no dials.
    pub unprivileged: bool,
}

struct Workload<'w> {
    spec: &'w WorkloadSpec,
    access: &'w ClusterAccess,
    original: Original<'w>,
    /// The original as it was at the start.
    model: Value,
    services: Vec<PodService>,
    may_be_root: bool,
    /// Of the profiles' commands.
    environment: Environment,
    stop: &'w CancellationToken,
    updates: &'w Updates,
}

/// It fails only before the workload has been touched.
pub async fn run_workload(spec: &WorkloadSpec, updates: &Updates) -> Result<SuiteOutcome, Error> {
    let RunSpec { setting, profiles, params, no_control, timeout, .. } = &spec.run;
    let services = setting.services.iter().map(PodService::of).collect::<Result<_, _>>()?;
    let found = profiles::load_sources(profiles, params)?;
    let found = for_each_service(found, &setting.services, updates)?;
    for Found { loaded, .. } in &found {
        let profile = loaded.profile();
        match spec.replicas_for(profile) {
            1 if setting.replicas_for(profile) > 1 => updates.note(format_args!(
                "{} runs with one replica, since only a lone twin's token can be replaced",
                profile.name
            )),
            2.. if spec.workload.kind == "daemonset" => {
                return Err(Error::invalid(
                    format!(
                        "{} needs replicas, and a DaemonSet has one pod on each node",
                        profile.name
                    ),
                    "leave out --replicas, and the profiles that expect `failsOver`",
                ));
            }
            _ => {}
        }
        if spec.replicas_for(profile) == 1 || !profile.stages.is_empty() {
            loaded.check_no_restarts()?;
        }
        loaded.check_ends_by_itself()?;
    }
    let access = setting.targets.cluster.resolve()?;
    let original = Original::open(&spec.workload, &access, updates).await?;
    let work = Work::read(setting, None, &found).await?;
    let model = original.await_rest().await?;
    let scratch = Scratch::new()?;
    let stop = signals::stop_requests()?;
    let workload = Workload {
        spec,
        access: &access,
        model,
        services,
        may_be_root: !spec.unprivileged && original.may_be_privileged().await,
        original,
        environment: access.environment(&scratch)?,
        stop: &stop,
        updates,
    };
    found.iter().try_for_each(|found| workload.twin(Some(found), found, "").map(drop))?;
    let options = Options {
        work,
        rendering: setting.rendering.clone(),
        ignored: spec.run.ignored.clone(),
        no_control: *no_control,
        stop: stop.clone(),
        updates: updates.clone(),
        ..Options::default()
    };
    let mut conductor = Conductor::new(workload, options);
    let SuiteOutcome { report, error } = conductor.run_in_turn(&found, *timeout).await;

    let original = &mut conductor.subject.original;
    let on_wait = |leftover: &_| updates.send(Update::AwaitingRemoval(leftover));
    let resumed = original
        .resume(&Patience { timeout: setting.cleanup_timeout(), stop: &stop, on_wait: &on_wait })
        .await;
    if resumed.is_ok() && original.was_paused {
        updates.note(format_args!("{} is resumed", spec.workload));
    }
    Ok(SuiteOutcome { report, error: resumed.err().or(error) })
}

impl<'w> Subject for Workload<'w> {
    type Trial<'a>
        = TwinTrial<'a, 'w>
    where
        Self: 'a;

    async fn prepare<'a>(&'a mut self, plan: &'a Plan) -> Result<Option<Self::Trial<'a>>, Error> {
        if self.stop.is_cancelled() {
            return Ok(None);
        }
        self.original.pause().await?;
        match self.stop.run_until_cancelled(self.original.await_stop()).await.transpose()? {
            Some(()) => TwinTrial::new(self, plan).await.map(Some),
            None => Ok(None),
        }
    }

    fn declare_unfit(&mut self, _: &Plan, reason: &str) -> Result<RunReport, Error> {
        Err(Error::environment(reason, "make the operator work with no faults first"))
    }
}

impl Workload<'_> {
    /// For a run of `found`. Its sidecar starts with the profile `armed`.
    fn twin(&self, armed: Option<&Found>, found: &Found, run: &str) -> Result<Twin, Error> {
        let profile = found.loaded.profile();
        let has_faults = armed.is_some() || self.spec.replicas_for(profile) == 1;
        let closes_ports =
            has_faults && profile.faults.iter().any(|it| it.inject.closes_endpoint());
        let sidecar = InjectSpec {
            profiles: Vec::from_iter(armed.cloned()),
            caller_runs_steps: true,
            seed: self.spec.run.seed,
            workloads: Vec::new(),
            container: self.spec.container.clone(),
            image: self.spec.image.clone(),
            targets: self.spec.run.setting.targets.endpoints.clone(),
            services: self.services.clone(),
            count_dials: self.may_be_root && closes_ports,
            grant_logs: false,
        };
        Twin::of(&self.spec.workload, &self.model, &sidecar, run)
    }
}

impl WorkloadSpec {
    fn replicas_for(&self, profile: &Profile) -> u8 {
        let expires_token = |rule: &Rule| matches!(rule.inject, Fault::ExpireToken(_));
        if profile.faults.iter().any(expires_token) {
            1
        } else {
            self.run.setting.replicas_for(profile)
        }
    }

    /// It repeats one run.
    fn command_line(&self, found: &Found, seed: u64) -> Vec<String> {
        let Self { run, workload, container, image, unprivileged } = self;
        CommandLine::new("run")
            .words([found.source.argument()])
            .params(&found.params)
            .flag("--seed", [seed.to_string()])
            .flag("--workload", [workload.to_string()])
            .flag("--container", container)
            .flag("--image", [image])
            .switch("--unprivileged", *unprivileged)
            .flag("--replicas", run.setting.replicas.map(|count| count.to_string()))
            .flag("--work", &run.setting.work)
            .flag("--namespace", &run.setting.rendering.namespace)
            .targets(&run.setting.targets)
            .masked()
    }
}
