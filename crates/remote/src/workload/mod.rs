//! `run --workload`: each profile against a fresh twin of an operator that is already deployed.

mod original;
mod path;
mod start;
mod twin;
mod witness;

use std::collections::BTreeMap;
use std::sync::Arc;

use brownout_base::{Error, printable, shell_words};
use brownout_cluster::{Ledger, Patience};
use brownout_harness::{CommandLine, DeployedWork, Giver, RunOutcome, RunSpec, waiting_for};
use brownout_host::process::{Environment, Scratch};
use brownout_host::signals;
use brownout_inject::InjectSpec;
use brownout_project::access::ClusterAccess;
use brownout_project::profiles;
use brownout_project::profiles::Found;
use brownout_report::{Report, RunReport, terminal};
use brownout_verdict::Verdict;
use original::Original;
pub use path::WorkloadPath;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use twin::Twin;
use witness::SidecarWitness;

use crate::{ApplySpec, Instance, VerifySpec, apply, verify};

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
    access: &'a ClusterAccess,
    /// The workload as it was at the start.
    model: Value,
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

/// It fails only before the workload has been touched.
pub async fn run_workload(spec: &WorkloadSpec) -> Result<RunOutcome, Error> {
    let RunSpec { setting, profiles, params, .. } = &spec.run;
    let found = profiles::load_sources(profiles, params)?;
    let loaded: Vec<_> = found.iter().map(|found| found.loaded.clone()).collect();
    for profile in &loaded {
        profile.check_no_restarts()?;
        profile.check_ends_by_itself()?;
    }
    let access = setting.targets.cluster.resolve()?;
    let mut original = Original::open(&spec.workload, &access).await?;
    let scratch = Scratch::new()?;
    let tester = Tester {
        spec,
        access: &access,
        work: DeployedWork::read(setting, &loaded).await?,
        model: original.await_rest().await?,
        may_count_dials: !spec.unprivileged && original.may_be_privileged().await,
        environment: access.environment(&scratch)?,
        stop: signals::stop_requests()?,
    };
    for found in &found {
        tester.twin(found, Purpose::Verdict, "")?;
    }
    let mut runs = Vec::new();
    let ran = tester.run_all(&mut original, &found, &mut runs).await;
    let resumed = original.resume(&tester.patience()).await;
    if resumed.is_ok() && original.was_paused {
        terminal::note(printable(&format!("{} is resumed", spec.workload)));
    }
    Ok(RunOutcome {
        report: Report::new(runs).of_planned(found.len()),
        error: resumed.and(ran).err(),
    })
}

/// What came of one twin. Its report stands even if its removal has failed.
struct Trial {
    report: Option<RunReport>,
    ending: Result<(), Error>,
}

impl Tester<'_> {
    fn patience(&self) -> Patience<'_> {
        let timeout = self.spec.run.setting.cleanup_timeout();
        Patience { timeout, stop: &self.stop, on_wait: &|it| terminal::note(waiting_for(it)) }
    }

    async fn run_all(
        &self,
        original: &mut Original<'_>,
        all: &[Found],
        runs: &mut Vec<RunReport>,
    ) -> Result<(), Error> {
        for found in all {
            if !self.spec.run.no_control && self.work.needs_rehearsal(found.loaded.profile()) {
                terminal::note("trying the operator with no faults first");
                self.on_fresh_twin(original, found, Purpose::Rehearsal).await?.ending?;
            }
            let Trial { report, ending } =
                self.on_fresh_twin(original, found, Purpose::Verdict).await?;
            let is_last = report.as_ref().is_none_or(|report| report.subject_broken);
            runs.extend(report.inspect(terminal::verdict));
            if is_last || ending.is_err() {
                return ending;
            }
        }
        Ok(())
    }

    /// Steps run here, so a profile that has some is applied once the pod is up.
    fn starts_with(found: &Found, purpose: Purpose) -> bool {
        purpose == Purpose::Verdict && found.loaded.profile().steps.is_empty()
    }

    fn twin(&self, found: &Found, purpose: Purpose, run: &str) -> Result<Twin, Error> {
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
        Twin::of(&self.spec.workload, &self.model, &sidecar, run)
    }

    /// There is no report of a rehearsal, or after a request to stop.
    async fn on_fresh_twin(
        &self,
        original: &mut Original<'_>,
        found: &Found,
        purpose: Purpose,
    ) -> Result<Trial, Error> {
        if self.stop.is_cancelled() {
            return Ok(Trial { report: None, ending: Ok(()) });
        }
        let namespace = self.spec.run.setting.rendering.namespace.as_ref();
        let namespace = namespace.unwrap_or(&self.spec.workload.namespace);
        let work = Ledger::open(self.access).await?.in_namespace(Some(namespace));
        let twins = Ledger::open(self.access).await?;
        original.pause().await?;
        let trying = async {
            original.await_stop().await?;
            let report = tokio::select! {
                report = self.try_twin(found, purpose, &twins, &work) => report?,
                Err(error) = original.watch_pause() => return Err(error),
            };
            original.check_paused().await.map(|()| report)
        };
        let tried = self.stop.run_until_cancelled(trying).await;

        // Only a twin that has shown that it works is trusted with the finalizers.
        let patience = self.patience();
        let works =
            |report: &Option<RunReport>| report.iter().all(|it| it.verdict == Verdict::Pass);
        let removed = if matches!(&tried, Some(Ok(report)) if works(report)) {
            [work.remove_all(&patience).await, twins.remove_all(&patience).await, Ok(())]
        } else {
            [
                twins.remove_all(&patience).await,
                original.resume(&patience).await,
                work.remove_all(&patience).await,
            ]
        };
        let (report, failure) = match tried.unwrap_or(Ok(None)) {
            Ok(report) => (report, None),
            Err(error) => (None, Some(error)),
        };
        let mut failures =
            Vec::from_iter(failure.into_iter().chain(removed.into_iter().filter_map(Result::err)));
        let ending = failures.pop().map_or(Ok(()), Err);
        failures.iter().for_each(terminal::error);
        Ok(Trial { report, ending })
    }

    async fn try_twin(
        &self,
        found: &Found,
        purpose: Purpose,
        twins: &Ledger,
        work: &Ledger,
    ) -> Result<Option<RunReport>, Error> {
        let profile = found.loaded.profile();
        let mut twin = self.twin(found, purpose, twins.run_id().unwrap_or_default())?;
        twin.mount_claims(&self.model, twins.client()).await?;
        let witness = Arc::<SidecarWitness>::default();
        let mut giver = self.work.giver(work.clone(), witness.clone());
        giver.place_waiting().await?;
        twins.create(&twin.manifest).await?;
        if purpose == Purpose::Verdict {
            terminal::note(printable(&format!(
                "{}: starting the twin {}",
                profile.name, twin.path
            )));
        }
        let instance =
            Instance::in_pod(start::await_pod(twins.client(), &twin).await?, false).await?;
        if purpose == Purpose::Verdict {
            return self.judge(found, instance, &witness, &mut giver).await;
        }
        tokio::select! {
            Err(error) = witness.follow(&instance, None) => Err(error),
            rehearsed = self.work.rehearse(&mut giver, profile) => rehearsed.map(|()| None),
        }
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
