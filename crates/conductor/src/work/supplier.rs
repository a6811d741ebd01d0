//! Puts a run's work in the cluster, gives new work when it is due, and notices the reaction.

use std::collections::{BTreeSet, VecDeque};
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::{ApiError, Fields, Ledger};
use brownout_journal::{Call, Event, Task, WorkStage};
use brownout_net::Network;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::habits::{Habit, Habits};
use super::new_work::NewWork;
use super::writes::{Shape, Writes};
use crate::run::ArmedRun;
use crate::signals::Signals;
use crate::subject::Ground;
use crate::updates::Updates;

const LOOK_EVERY: Duration = Duration::from_millis(50);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// For an API server to get over a fault on its etcd.
const SERVER_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Supplier<'a> {
    updates: &'a Updates,
    /// The subject's.
    network: &'a Network,
    pub(super) ledger: &'a Ledger,
    pub(super) writes: Writes,
    /// Work that waits for the subject to serve its webhooks, or to install its CRDs.
    waiting: VecDeque<Value>,
    has_webhooks: bool,
    /// Those of its webhook ports that have yet to accept a connection.
    unopened_ports: BTreeSet<u16>,
    pub(super) obstacle: Option<Obstacle>,
    signals: &'a Signals,
}

/// Why work is still waiting.
pub(super) enum Obstacle {
    ClosedPort(u16),
    Refusal { object: String, error: ApiError },
}

impl<'a> Supplier<'a> {
    /// There is none where there is no cluster to write to.
    pub fn new(
        ground: &'a Ground,
        work: &[Value],
        updates: &'a Updates,
        signals: &'a Signals,
    ) -> Option<Self> {
        let supplier = Self {
            updates,
            network: &ground.network,
            ledger: ground.ledger.as_ref()?,
            writes: Writes::new(ground.traffic.clone()),
            waiting: ground.deferred.iter().chain(work).cloned().collect(),
            has_webhooks: !ground.webhook_ports.is_empty(),
            unopened_ports: ground.webhook_ports.clone(),
            obstacle: None,
            signals,
        };
        signals.lacks_work.set(!supplier.is_all_placed());
        Some(supplier)
    }

    /// Creates what can be created before the subject starts.
    pub(crate) async fn place_before_start(&mut self) -> Result<(), Error> {
        if self.has_webhooks { Ok(()) } else { self.place_waiting().await }
    }

    pub(super) fn is_all_placed(&self) -> bool {
        self.waiting.is_empty() && self.unopened_ports.is_empty()
    }

    /// Creates the waiting work, as far as it can be by now.
    async fn place_waiting(&mut self) -> Result<(), Error> {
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
                Err(error @ ApiError::NotOurs(_)) => self.updates.note_once(error),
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
        self.signals.lacks_work.set(false);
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
        run: &impl ArmedRun,
        habits: &[(usize, Habits)],
    ) -> Result<Infallible, Error> {
        let mut open: Vec<_> = habits.iter().collect();
        loop {
            self.tick().await?;
            let due = run.due().await?.unwrap_or_default().tasks;
            let next = open
                .iter()
                .position(|(expectation, _)| due.contains(&Task::Reconciles(*expectation)));
            if let Some((expectation, habits)) = next.map(|index| open.remove(index)) {
                let stage = self.try_subject(run, *expectation, habits).await?;
                record(run, stage).await?;
            }
        }
    }

    /// Gives new work, and waits for the subject to act on all of it.
    async fn try_subject(
        &mut self,
        run: &impl ArmedRun,
        expectation: usize,
        habits: &Habits,
    ) -> Result<WorkStage, Error> {
        let habits = match habits {
            Habits::Reacts(habits) | Habits::Assumed(habits) => habits,
            Habits::Ignores(reason) => {
                return Ok(WorkStage::Refused { expectation, reason: reason.clone() });
            }
        };
        let mut last = String::new();
        for Habit { recipe, reactions } in habits {
            let mut work = NewWork::new(recipe.clone());
            let given = WorkStage::Given { expectation, what: work.what.clone(), name: None };
            self.writes.catch_up();
            let heartbeats = self.writes.heartbeats();
            // Where the subject must admit the work, its time runs while it does not.
            if self.has_webhooks {
                record(run, given.clone()).await?;
            }
            if let Err(error) = self.give_patiently(&mut work).await? {
                return Ok(WorkStage::Refused {
                    expectation,
                    reason: format!("{}: {error}", work.what),
                });
            }
            if !self.has_webhooks {
                record(run, given).await?;
            }
            // A subject whose only work is periodic can show no more than that it takes the new object in.
            let is_all_heartbeat = reactions.is_subset(&heartbeats);
            last = 'reaction: loop {
                for call in self.tick().await? {
                    let is_acting = match heartbeats.contains(&Shape::of(&call)) {
                        true => is_all_heartbeat && work.is_new_to(&call),
                        false => self.concerns(&call, &work).await,
                    };
                    if is_acting {
                        break 'reaction call.to_string();
                    }
                }
            };
        }
        Ok(WorkStage::ActedOn { expectation, call: last })
    }

    async fn give_patiently(&mut self, work: &mut NewWork) -> Result<Result<(), ApiError>, Error> {
        let deadline = Instant::now() + SERVER_PATIENCE;
        loop {
            self.place_waiting().await?;
            match work.give(self.ledger).await {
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

    pub(super) async fn concerns(&self, call: &Call, work: &NewWork) -> bool {
        if work.is_named_by(call) {
            return true;
        }
        let written = self.ledger.client().get(&written_path(call)).await.ok().flatten();
        written.is_some_and(|written| work.is_mentioned_in(&written.to_string()))
    }
}

async fn record(run: &impl ArmedRun, stage: WorkStage) -> Result<(), Error> {
    run.record(Event::Work { run: run.id(), stage }).await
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
