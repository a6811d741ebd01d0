//! The user's workload, which is paused while a twin does its job.

use std::convert::Infallible;
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::workload::is_observed;
use brownout_cluster::{ApiError, Collection, Fields, Ledger, Patience, Pause};
use brownout_conductor::{Update, Updates};
use brownout_project::access::ClusterAccess;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::path::WorkloadPath;
use crate::pod::has_finished;

pub(super) const LOOK_EVERY: Duration = Duration::from_millis(250);
const ROLLOUT_TIME: Duration = Duration::from_secs(60);
const STOP_TIME: Duration = Duration::from_secs(300);

pub(super) struct Original<'a> {
    path: &'a WorkloadPath,
    access: &'a ClusterAccess,
    /// It holds the record of a pause.
    updates: &'a Updates,
    ledger: Ledger,
    pause: Option<Pause>,
    pub was_paused: bool,
}

impl<'a> Original<'a> {
    /// It changes nothing.
    pub async fn open(
        path: &'a WorkloadPath,
        access: &'a ClusterAccess,
        updates: &'a Updates,
    ) -> Result<Self, Error> {
        Ok(Self {
            path,
            access,
            updates,
            ledger: Ledger::open(access).await?,
            pause: None,
            was_paused: false,
        })
    }

    async fn get(&self) -> Result<Value, Error> {
        self.ledger.client().get(&self.path.url()).await?.ok_or_else(|| {
            let WorkloadPath { namespace, kind, .. } = self.path;
            Error::invalid(
                format!("--workload {}: there is no such {kind}", self.path),
                format!("`kubectl -n {namespace} get {kind}s` lists them"),
            )
        })
    }

    /// The workload, once it can be paused with no harm.
    pub async fn await_rest(&self) -> Result<Value, Error> {
        let deadline = Instant::now() + ROLLOUT_TIME;
        loop {
            let workload = self.get().await?;
            let record = Pause::place_of_record(&workload);
            self.ledger.check_name(&record).await.map_err(|error| self.explain(error))?;
            if is_rolled_out(&workload) {
                return Ok(workload);
            }
            if Instant::now() > deadline {
                return Err(Error::environment(
                    format!(
                        "{} is in the middle of a rollout, so its older pods would not come back",
                        self.path
                    ),
                    "finish or undo the rollout first",
                ));
            }
            self.updates.send(Update::Waiting("waiting for its rollout to finish"));
            sleep(LOOK_EVERY).await;
        }
    }

    fn explain(&self, error: ApiError) -> Error {
        let ApiError::NotOurs(_) = error else { return error.into() };
        Error::environment(
            format!("{} is paused by another run, or by one that was killed", self.path),
            format!(
                "once that has ended, run `brownout cleanup --workload {} {}`",
                self.path,
                self.access.flags()
            ),
        )
    }

    /// As far as the Pod Security level of its namespace goes.
    pub async fn may_be_privileged(&self) -> bool {
        let path = Collection::new("v1", "namespaces", "").object(&self.path.namespace);
        let Ok(Some(namespace)) = self.ledger.client().get(&path).await else { return false };
        let level = &namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"];
        level.is_null() || level == "privileged"
    }

    /// Do not cancel it: a write that is cut short could arrive after the one that undoes it.
    pub async fn pause(&mut self) -> Result<(), Error> {
        if self.pause.is_none() {
            let pause = Pause::record(&self.ledger, &self.get().await?).await;
            let pause = self.pause.insert(pause.map_err(|error| self.explain(error))?);
            self.was_paused = true;
            pause.begin(&self.ledger).await?;
        }
        Ok(())
    }

    /// A pod that still ran would do the work in the twin's place.
    pub async fn await_stop(&self) -> Result<(), Error> {
        let deadline = Instant::now() + STOP_TIME;
        while self.has_pods().await? {
            self.check_paused().await?;
            if Instant::now() > deadline {
                return Err(Error::environment(
                    format!("the pods of {} do not stop", self.path),
                    "`kubectl describe pod` says why",
                ));
            }
            self.updates.send(Update::Waiting("waiting for its own pods to stop"));
            sleep(LOOK_EVERY).await;
        }
        Ok(())
    }

    async fn has_pods(&self) -> Result<bool, Error> {
        let workload = self.get().await?;
        let pods = self.ledger.client().get(self.path.pods().path()).await?.unwrap_or_default();
        let is_own = |pod: &Value| {
            let mut owners = pod.items("/metadata/ownerReferences").iter();
            owners.any(|owner| self.path.is_named_by(owner.kind(), owner.text("/name")))
                && !has_finished(pod)
        };
        Ok(!is_observed(&workload) || pods.items("/items").iter().any(is_own))
    }

    /// Returns only if someone ends the pause.
    pub async fn watch_pause(&self) -> Result<Infallible, Error> {
        loop {
            sleep(LOOK_EVERY * 2).await;
            self.check_paused().await?;
        }
    }

    pub async fn check_paused(&self) -> Result<(), Error> {
        let Some(pause) = &self.pause else { return Ok(()) };
        match pause.holds(self.ledger.client()).await {
            Ok(false) => Err(Error::environment(
                format!(
                    "someone has started {} again, so its own pods would do the twin's work",
                    self.path
                ),
                "suspend what manages it for the run, such as Argo CD's self-heal, Flux, OLM or KEDA",
            )),
            Err(error) if !error.is_passing() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// The record goes last, so that `cleanup` can finish what fails here.
    pub async fn resume(&mut self, patience: &Patience<'_>) -> Result<(), Error> {
        if let Some(pause) = &self.pause {
            pause.end(&self.ledger).await.map_err(|error| {
                Error::environment(
                    format!("{} may still be paused: {error}", self.path),
                    format!("run `brownout cleanup {}`", self.access.flags()),
                )
            })?;
            self.pause = None;
        }
        self.ledger.remove_all(patience).await
    }
}

/// Whether every pod that it has is of its present template.
fn is_rolled_out(workload: &Value) -> bool {
    let count = |field: &str| workload["status"][field].as_u64().unwrap_or(0);
    is_observed(workload)
        && count("updatedReplicas") >= count("replicas")
        && count("updatedNumberScheduled") >= count("currentNumberScheduled")
}
