//! Puts a run's work in the cluster, gives new work when it is due, and notices the reaction.

use std::collections::{BTreeSet, VecDeque};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::{ApiError, Fields, Ledger, LocalCluster};
use brownout_journal::{Call, RunId, Task, WorkStage};
use brownout_net::Network;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::rehearsal::{Habit, Habits};
use super::trial::Trial;
use super::witness::{OwnServer, Witness};
use super::writes::{Shape, Writes};
use crate::feed::Notices;
use crate::life::Signals;
use crate::stage::Stage;

const LOOK_EVERY: Duration = Duration::from_millis(50);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// For an API server to get over a fault on its etcd.
const SERVER_PATIENCE: Duration = Duration::from_secs(60);

pub struct Giver<'a> {
    witness: Arc<dyn Witness>,
    notices: &'a Notices,
    /// The subject's.
    network: Network,
    pub(super) ledger: Ledger,
    pub(super) writes: Writes,
    /// Work that waits for the subject to serve its webhooks, or to install its CRDs.
    waiting: VecDeque<Value>,
    has_webhooks: bool,
    /// Those of its webhook ports that have yet to accept a connection.
    unopened_ports: BTreeSet<u16>,
    pub(super) obstacle: Option<Obstacle>,
    signals: Arc<Signals>,
}

/// Why work is still waiting.
pub(super) enum Obstacle {
    ClosedPort(u16),
    Refusal { object: String, error: ApiError },
}

impl<'a> Giver<'a> {
    pub(crate) fn new(
        stage: &'a Stage,
        cluster: Option<&LocalCluster>,
        ledger: Ledger,
        signals: Arc<Signals>,
    ) -> Self {
        let installed = cluster.map(|cluster| &cluster.installed);
        let deferred = installed.iter().flat_map(|installed| &installed.deferred);
        let waiting = deferred.chain(&stage.prepared.work.to_create).cloned().collect();
        let unopened_ports =
            installed.map(|installed| installed.webhook_ports.clone()).unwrap_or_default();
        let witness = Arc::new(OwnServer::from_now(&stage.server));
        let giver = Self {
            network: stage.network(),
            has_webhooks: !unopened_ports.is_empty(),
            unopened_ports,
            signals,
            ..Self::idle(ledger, witness, &stage.notices, waiting)
        };
        giver.signals.lacks_work.store(!giver.is_all_placed(), Ordering::SeqCst);
        giver
    }

    /// Creates what can be created before the subject starts.
    pub(crate) async fn place_before_start(&mut self) -> Result<(), Error> {
        if self.has_webhooks { Ok(()) } else { self.place_waiting().await }
    }

    /// It has created nothing yet.
    pub(super) fn idle(
        ledger: Ledger,
        witness: Arc<dyn Witness>,
        notices: &'a Notices,
        waiting: VecDeque<Value>,
    ) -> Self {
        Self {
            writes: Writes::new(witness.clone()),
            witness,
            notices,
            network: Network::default(),
            ledger,
            waiting,
            has_webhooks: false,
            unopened_ports: BTreeSet::new(),
            obstacle: None,
            signals: Arc::default(),
        }
    }

    pub(super) fn is_all_placed(&self) -> bool {
        self.waiting.is_empty() && self.unopened_ports.is_empty()
    }

    /// Creates the waiting work, as far as it can be by now.
    pub async fn place_waiting(&mut self) -> Result<(), Error> {
        self.obstacle = None;
        // A webhook whose failures are ignored would otherwise be passed by in silence.
        while let Some(&port) = self.unopened_ports.first() {
            if self.network.dial((Ipv4Addr::LOCALHOST, port).into()).await.is_err() {
                self.obstacle = Some(Obstacle::ClosedPort(port));
                return Ok(());
            }
            self.unopened_ports.remove(&port);
        }
        while let Some(next) = self.waiting.front() {
            let object = format!("{} `{}`", next.kind(), next.name());
            match self.ledger.create(next).await {
                Ok(_) => {}
                Err(error @ ApiError::NotOurs(_)) => self.notices.once(&error.to_string()),
                Err(error) if error.is_passing() || error.code().is_none() => {
                    self.obstacle = Some(Obstacle::Refusal { object, error });
                    return Ok(());
                }
                Err(error) => {
                    let cause = format!("the API server refused the {object}: {error}");
                    return Err(Error::invalid(cause, "correct its manifest"));
                }
            }
            self.waiting.pop_front();
        }
        self.signals.lacks_work.store(false, Ordering::SeqCst);
        Ok(())
    }

    /// Waits a moment, in which the waiting work gets another try. Gives the subject's new writes.
    pub(super) async fn tick(&mut self) -> Result<Vec<Arc<Call>>, Error> {
        sleep(if self.obstacle.is_some() { RETRY_PAUSE } else { LOOK_EVERY }).await;
        self.place_waiting().await?;
        Ok(self.writes.catch_up())
    }

    /// Serves a run until it is dropped. `habits` has an entry for each `reconciles` that can be given work.
    pub(crate) async fn serve(
        &mut self,
        run: RunId,
        habits: &[(usize, Habits)],
    ) -> Result<std::convert::Infallible, Error> {
        let mut open: Vec<_> = habits.iter().collect();
        loop {
            self.tick().await?;
            let due = self.witness.due(run);
            let next = open
                .iter()
                .position(|(expectation, _)| due.contains(&Task::Reconciles(*expectation)));
            if let Some((expectation, habits)) = next.map(|index| open.remove(index)) {
                let stage = self.try_subject(run, *expectation, habits).await?;
                self.witness.record(run, stage);
            }
        }
    }

    /// Gives new work, and waits for the subject to act on all of it.
    async fn try_subject(
        &mut self,
        run: RunId,
        expectation: usize,
        habits: &Habits,
    ) -> Result<WorkStage, Error> {
        let habits = match habits {
            Habits::Reacts(habits) => habits,
            Habits::Ignores(reason) => {
                return Ok(WorkStage::Refused { expectation, reason: reason.clone() });
            }
        };
        let mut last = String::new();
        for Habit { recipe, reactions } in habits {
            let mut trial = Trial::new(recipe.clone());
            let given = WorkStage::Given { expectation, what: trial.what.clone(), name: None };
            self.writes.catch_up();
            let heartbeats = self.writes.heartbeats();
            // Where the subject must admit the work, its time runs while it does not.
            if self.has_webhooks {
                self.witness.record(run, given.clone());
            }
            if let Err(error) = self.give_patiently(&mut trial).await? {
                return Ok(WorkStage::Refused {
                    expectation,
                    reason: format!("{}: {error}", trial.what),
                });
            }
            if !self.has_webhooks {
                self.witness.record(run, given);
            }
            // A subject whose only work is periodic can show no more than that it takes the new object in.
            let is_all_heartbeat = reactions.is_subset(&heartbeats);
            last = 'reaction: loop {
                for call in self.tick().await? {
                    let is_acting = match heartbeats.contains(&Shape::of(&call)) {
                        true => is_all_heartbeat && trial.is_new_to(&call),
                        false => self.concerns(&call, &trial).await,
                    };
                    if is_acting {
                        break 'reaction call.to_string();
                    }
                }
            };
        }
        Ok(WorkStage::ActedOn { expectation, call: last })
    }

    async fn give_patiently(&mut self, trial: &mut Trial) -> Result<Result<(), ApiError>, Error> {
        let deadline = Instant::now() + SERVER_PATIENCE;
        loop {
            self.place_waiting().await?;
            match trial.give(&self.ledger).await {
                Err(error)
                    if (error.is_passing() || !self.is_all_placed())
                        && (self.has_webhooks || Instant::now() < deadline) =>
                {
                    sleep(RETRY_PAUSE).await
                }
                given => return Ok(given),
            }
        }
    }

    pub(super) async fn concerns(&self, call: &Call, trial: &Trial) -> bool {
        if trial.is_named_by(call) {
            return true;
        }
        let written = self.ledger.client().get(&written_path(call)).await.ok().flatten();
        written.is_some_and(|written| trial.is_mentioned_in(&written.to_string()))
    }
}

/// Of the object, or of its collection where the server chose the name.
pub(super) fn written_path(call: &Call) -> String {
    let path = call.path.as_deref().unwrap_or_default();
    match (&call.subresource, call.verb.as_deref(), &call.name) {
        (Some(_), ..) => path.rsplit_once('/').map_or(path, |(object, _)| object).into(),
        (None, Some("create"), Some(name)) => format!("{path}/{name}"),
        _ => path.into(),
    }
}
