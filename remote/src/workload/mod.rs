//! `run --workload`: each profile against a fresh pod of an operator that is already deployed.

mod deployed;
mod start;
mod witness;

use std::collections::BTreeMap;
use std::sync::Arc;

use brownout_cluster::Client;
use brownout_cluster::inject::InjectSpec;
use brownout_engine::verdict::{Report, RunReport, printable, shell_words};
use brownout_harness::{CommandLine, DeployedWork, Giver, RunOutcome, RunSpec};
use brownout_host::process::Scratch;
use brownout_host::profiles::{self, Found};
use brownout_host::signals;
use brownout_host::targets::{self, Environment, Targets};
use brownout_report::terminal;
use brownout_server::Error;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{ApplySpec, Instance, VerifySpec, apply, verify};
use deployed::Deployed;
pub use deployed::WorkloadPath;
use witness::SidecarWitness;

pub struct WorkloadSpec {
    /// Of its setting, only the cluster, the work and the further targets count.
    pub run: RunSpec,
    pub workload: WorkloadPath,
    pub container: Option<String>,
    pub image: String,
    /// The sidecar never runs as root, and so counts no dials.
    pub unprivileged: bool,
}

struct Tester<'a> {
    spec: &'a WorkloadSpec,
    workload: Deployed<'a>,
    original: Value,
    may_count_dials: bool,
    work: DeployedWork,
    environment: Environment,
    stop: CancellationToken,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Rehearsal,
    Verdict,
}

async fn connect(targets: &Targets) -> Result<Client, Error> {
    Client::new(targets.kubeconfig.as_deref(), targets.context.as_deref()).await
}

/// It fails only before the workload has been touched.
pub async fn run_workload(spec: &WorkloadSpec) -> Result<RunOutcome, Error> {
    let RunSpec { setting, profiles, params, .. } = &spec.run;
    let found = profiles::load_sources(profiles, params)?;
    let loaded: Vec<_> = found.iter().map(|found| found.loaded.clone()).collect();
    for profile in &loaded {
        profile.check_no_restarts()?;
        profile.check_ends_by_itself()?;
    }
    let namespace = setting.rendering.namespace.as_ref().unwrap_or(&spec.workload.namespace);
    let client = connect(&setting.targets).await?.in_namespace(Some(namespace));
    let workload = Deployed { client: &client, path: &spec.workload };
    let scratch = Scratch::new()?;
    let Targets { kubeconfig, context, .. } = &setting.targets;
    let tester = Tester {
        spec,
        original: workload.original().await?,
        may_count_dials: !spec.unprivileged && workload.may_be_privileged().await,
        workload,
        work: DeployedWork::read(setting, &loaded).await?,
        environment: targets::real_servers(
            &[],
            kubeconfig.as_deref(),
            context.as_deref(),
            &scratch,
        )?,
        stop: signals::stop_requests()?,
    };
    for found in &found {
        tester.wired(found, Purpose::Verdict, "")?;
    }
    let mut runs = Vec::new();
    let ran = tester.run_all(&found, &mut runs).await;
    let restored = tester.workload.restore().await.map_err(|error| {
        Error::environment(
            format!("{} may still have the sidecar: {error}", spec.workload),
            format!("run `brownout cleanup --workload {}`", spec.workload),
        )
    });
    if let Ok(true) = restored {
        terminal::note(printable(&format!("{} is as it was", spec.workload)));
    }
    Ok(RunOutcome {
        report: Report::new(runs).of_planned(found.len()),
        error: restored.and(ran).err(),
    })
}

/// Puts back a workload whose run was killed. Returns whether there was any need.
pub async fn restore_workload(path: &WorkloadPath, cluster: &Targets) -> Result<bool, Error> {
    Deployed { client: &connect(cluster).await?, path }.restore().await
}

impl Tester<'_> {
    async fn run_all(&self, all: &[Found], runs: &mut Vec<RunReport>) -> Result<(), Error> {
        for found in all {
            if !self.spec.run.no_control && self.work.needs_rehearsal(found.loaded.profile()) {
                terminal::note("trying the operator with no faults first");
                self.on_fresh_pod(found, Purpose::Rehearsal).await?;
            }
            let Some(report) = self.on_fresh_pod(found, Purpose::Verdict).await? else { break };
            terminal::verdict(&report);
            runs.push(report);
            if runs.iter().any(|run| run.subject_broken) {
                break;
            }
        }
        Ok(())
    }

    /// Steps run here, so a profile that has some is applied once the pod is up.
    fn starts_with(found: &Found, purpose: Purpose) -> bool {
        purpose == Purpose::Verdict && found.loaded.profile().steps.is_empty()
    }

    fn wired(&self, found: &Found, purpose: Purpose, run: &str) -> Result<Value, Error> {
        let closes_ports =
            found.loaded.profile().faults.iter().any(|it| it.inject.closes_endpoint());
        let sidecar = InjectSpec {
            profiles: Self::starts_with(found, purpose)
                .then(|| found.clone())
                .into_iter()
                .collect(),
            seed: self.spec.run.seed,
            workloads: Vec::new(),
            container: self.spec.container.clone(),
            image: self.spec.image.clone(),
            targets: self.spec.run.setting.targets.endpoints.clone(),
            count_dials: self.may_count_dials && closes_ports,
            grant_logs: false,
        };
        self.workload.wired(&self.original, &sidecar, run)
    }

    /// There is no report of a rehearsal, or after a request to stop.
    async fn on_fresh_pod(
        &self,
        found: &Found,
        purpose: Purpose,
    ) -> Result<Option<RunReport>, Error> {
        if self.stop.is_cancelled() {
            return Ok(None);
        }
        let run = format!("{:08x}", fastrand::u32(..));
        let refusals = start::refusals(&self.workload).await;
        // A write that is cut short could still arrive after the one that puts the workload back.
        self.workload.replace_spec(&self.wired(found, purpose, &run)?, &self.original).await?;
        let witness = Arc::<SidecarWitness>::default();
        let mut giver = self.work.giver(self.workload.client.clone(), witness.clone());
        let trial = async {
            let profile = found.loaded.profile();
            if purpose == Purpose::Verdict {
                terminal::note(printable(&format!("{}: rolling a fresh pod", profile.name)));
            }
            self.workload.retire_other_pods(&run).await?;
            giver.place_waiting().await?;
            let pod = start::await_pod(&self.workload, &run, &refusals).await?;
            let instance = Instance::in_pod(pod, false).await?;
            if purpose == Purpose::Verdict {
                return self.judge(found, instance, &witness, &mut giver).await;
            }
            tokio::select! {
                Err(error) = witness.follow(&instance, None) => Err(error),
                rehearsed = self.work.rehearse(&mut giver, profile) => rehearsed.map(|()| None),
            }
        };
        let report = self.stop.run_until_cancelled(trial).await;
        giver.clean_up().await;
        report.unwrap_or(Ok(None))
    }

    async fn judge(
        &self,
        found: &Found,
        instance: Instance,
        witness: &SidecarWitness,
        giver: &mut Giver<'_>,
    ) -> Result<Option<RunReport>, Error> {
        let profile = found.loaded.profile();
        let RunSpec { seed, timeout, .. } = self.spec.run;
        let instances = [instance];
        let profiles = vec![found.clone()];
        let environment = self.environment.clone();
        if !Self::starts_with(found, Purpose::Verdict) {
            let spec = ApplySpec {
                profiles: profiles.clone(),
                seed,
                ttl: None,
                targets: Vec::new(),
                environment: environment.clone(),
            };
            apply(&instances, &spec).await?;
        }
        let [instance] = &instances;
        let run = instance.ids_of(None).await?.pop().unwrap_or_default();
        witness::tell(instance, run, self.work.announcements(profile)).await?;
        let spec = VerifySpec {
            profiles,
            id: Some(run),
            timeout,
            settle: None,
            environment,
            is_polled: false,
        };
        let mut report = tokio::select! {
            report = verify(&instances, &spec) => report?,
            Err(error) = witness.follow(instance, Some(run)) => return Err(error),
            Err(error) = self.work.serve(giver, run, profile) => return Err(error),
        };
        Ok(report.runs.pop().map(|report| {
            let command = self.command_line(found.source.argument(), &found.params, report.seed);
            RunReport { command: Some(shell_words(&command)), ..report }
        }))
    }

    fn command_line(
        &self,
        profile: &str,
        params: &BTreeMap<String, String>,
        seed: u64,
    ) -> Vec<String> {
        let WorkloadSpec { run, workload, container, image, unprivileged } = self.spec;
        CommandLine::new("run")
            .words([profile])
            .params(params)
            .flag("--seed", [seed.to_string()])
            .flag("--workload", [workload.to_string()])
            .flag("--container", container)
            .flag("--image", [image])
            .switch("--unprivileged", *unprivileged)
            .flag("--work", &run.setting.work)
            .flag("--namespace", &run.setting.rendering.namespace)
            .targets(&run.setting.targets)
            .masked()
    }
}
