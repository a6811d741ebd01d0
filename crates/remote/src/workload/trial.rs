//! One run of a twin or of its replicas, while the original is paused.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::{Error, shell_words};
use brownout_cluster::{Ledger, Patience};
use brownout_conductor::{Ending, Ground, Plan, Purpose, Stop, Supervisor, Trial, Update};
use brownout_journal::EndReason;
use brownout_profiles::Step;
use brownout_proto::v1;
use brownout_report::RunReport;
use brownout_verdict::Verdict;
use futures_util::future::OptionFuture;
use tokio::sync::Mutex;

use super::replicas::{Group, PodReplicas};
use super::traffic::SidecarTraffic;
use super::{Workload, start};
use crate::Instance;
use crate::apply::{ApplySpec, arm};
use crate::lives::Lives;
use crate::run::{Duty, RemoteRun};
use crate::verify::await_verdict;

pub(super) struct TwinTrial<'a, 'w> {
    workload: &'a mut Workload<'w>,
    plan: &'a Plan,
    ground: Ground,
    work: Ledger,
    twins: Ledger,
    traffic: Arc<SidecarTraffic>,
    /// Of a lone twin.
    lives: Mutex<Option<Lives<RemoteRun>>>,
    count: u8,
    supervisor: Supervisor,
    group: OnceCell<Group>,
}

impl<'a, 'w> TwinTrial<'a, 'w> {
    pub async fn new(workload: &'a mut Workload<'w>, plan: &'a Plan) -> Result<Self, Error> {
        let namespace = workload.spec.run.setting.rendering.namespace.as_ref();
        let namespace = namespace.unwrap_or(&workload.spec.workload.namespace);
        let work = Ledger::open(workload.access).await?.in_namespace(Some(namespace));
        let twins = Ledger::open(workload.access).await?;
        let traffic = Arc::<SidecarTraffic>::default();
        let ground = Ground::new(Some(work.clone()), traffic.clone(), workload.environment.clone());
        let profile = plan.found.loaded.profile();
        let is_rehearsal = plan.purpose == Purpose::Rehearsal;
        let count = if is_rehearsal { 1 } else { workload.spec.replicas_for(profile) };
        let supervisor = Supervisor::new(count, profile);
        let (lives, group) = Default::default();
        Ok(Self { workload, plan, ground, work, twins, traffic, lives, count, supervisor, group })
    }

    fn replicas(&self) -> Option<PodReplicas<'_>> {
        Some(self.group.get()?.with(self.workload, &self.plan.found, &self.twins))
    }

    async fn start_replicas(&self) -> Result<RemoteRun, Error> {
        let (workload, found, count) = (&*self.workload, &self.plan.found, self.count);
        let name = &found.loaded.profile().name;
        workload.updates.note(format_args!("{name}: starting {count} replicas and their hub"));
        let group = Group::start(workload, found, &self.twins, count).await?;
        let group = self.group.get_or_init(|| group);
        self.supervisor.start(&group.with(workload, found, &self.twins), None).await?;
        Ok(group.run.clone())
    }

    /// It returns only on failure.
    async fn follow_lives(&self) -> Error {
        match (self.group.get(), &mut *self.lives.lock().await) {
            (Some(group), _) => group.follow().await,
            (_, Some(lives)) => lives.follow().await,
            _ => std::future::pending().await,
        }
    }

    async fn start_twin(&self) -> Result<RemoteRun, Error> {
        let Workload { spec, model, updates, .. } = &*self.workload;
        let (found, client) = (&self.plan.found, self.twins.client());
        // Steps run here, so a profile that has some is applied once the pod is up.
        let armed = Some(found).filter(|it| it.loaded.profile().steps.is_empty());
        let mut twin = self.workload.twin(armed, found, self.twins.run_id().unwrap_or_default())?;
        twin.mount_claims(model, 0, client).await?;
        self.twins.create(&twin.manifest).await?;
        if self.plan.purpose != Purpose::Rehearsal {
            updates.note(format_args!(
                "{}: starting the twin {}",
                found.loaded.profile().name,
                twin.path
            ));
        }
        let pod = start::await_pod(client, &twin, updates).await?;
        let instance = Instance::in_pod(pod.clone(), false, updates).await?;
        let run = if armed.is_some() {
            let id = instance.ids_of(None).await?.pop().unwrap_or_default();
            RemoteRun { instance, id, duty: Duty::Everything }
        } else {
            arm(&instance, found, &ApplySpec { seed: spec.run.seed, ..ApplySpec::default() }, None)
                .await?
        };
        self.lives.lock().await.insert(Lives::new(run.clone(), pod).await?).catch_up().await?;
        Ok(run)
    }

    async fn verdict(&self, run: &RemoteRun, reason: EndReason) -> Result<RunReport, Error> {
        let timeout = (reason == EndReason::Timeout).then_some(Duration::ZERO);
        let request = v1::VerifyRequest {
            timeout: timeout.and_then(|it| it.try_into().ok()),
            caller_polls: true,
            ..Default::default()
        };
        OptionFuture::from(self.group.get().map(Group::catch_up)).await.transpose()?;
        OptionFuture::from(self.lives.lock().await.as_mut().map(Lives::catch_up))
            .await
            .transpose()?;
        let report = await_verdict(run, Some(self.follow_lives()), request).await?;
        self.workload.original.check_paused().await?;
        let command = self.workload.spec.command_line(&self.plan.found, report.seed);
        Ok(RunReport { command: Some(shell_words(&command)), ..report })
    }
}

impl Trial for TwinTrial<'_, '_> {
    type Run = RemoteRun;

    fn ground(&self) -> &Ground {
        &self.ground
    }

    async fn arm(&self) -> Result<RemoteRun, Error> {
        tokio::select! {
            run = self.start_twin(), if self.count == 1 => run,
            run = self.start_replicas(), if self.count > 1 => run,
            Err(error) = self.workload.original.watch_pause() => Err(error),
        }
    }

    /// It has started with its pod.
    async fn start(&self, _: &RemoteRun, _: Option<Stop>) -> Result<(), Error> {
        Ok(())
    }

    async fn disturb(&self, _: &RemoteRun, step: &Step) -> Result<bool, Error> {
        let replicas =
            self.replicas().ok_or_else(|| Error::internal("a lone twin has no steps"))?;
        self.supervisor.disturb(&replicas, step).await
    }

    async fn watch(&self, run: &RemoteRun) -> Error {
        let replicas = self.replicas();
        tokio::select! {
            error = self.follow_lives() => error,
            Some(Err(error)) = OptionFuture::from(replicas.as_ref().map(|it| self.supervisor.keep_up(it))) => error,
            error = self.traffic.follow(&run.instance) => error,
            Err(error) = self.workload.original.watch_pause() => error,
        }
    }

    async fn end(
        self,
        run: Option<RemoteRun>,
        ending: Ending,
    ) -> (Option<RunReport>, Result<(), Error>) {
        let verdict = match (&run, ending) {
            (Some(run), Ending::Ended(reason)) => {
                self.workload.stop.run_until_cancelled(self.verdict(run, reason)).await
            }
            _ => None,
        };
        let Workload { spec, original, stop, updates, .. } = self.workload;
        let on_wait = |leftover: &_| updates.send(Update::AwaitingRemoval(leftover));
        let patience =
            Patience { timeout: spec.run.setting.cleanup_timeout(), stop, on_wait: &on_wait };

        // Only a twin that has shown that it works is trusted with the finalizers.
        let has_passed = matches!(&verdict, Some(Ok(report)) if report.verdict == Verdict::Pass);
        let removed = if has_passed || ending == (Ending::Rehearsed { is_fit: true }) {
            [self.work.remove_all(&patience).await, self.twins.remove_all(&patience).await, Ok(())]
        } else {
            [
                self.twins.remove_all(&patience).await,
                original.resume(&patience).await,
                self.work.remove_all(&patience).await,
            ]
        };
        let (report, failure) =
            verdict.transpose().map_or_else(|error| (None, Some(error)), |report| (report, None));
        let mut failures =
            Vec::from_iter(failure.into_iter().chain(removed.into_iter().filter_map(Result::err)));
        let last = failures.pop();
        failures.iter().for_each(|failure| updates.send(Update::Failure(failure)));
        (report, last.map_or(Ok(()), Err))
    }
}
