//! Puts work in the cluster as soon as the server takes it, and keeps an eye on what comes of it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::{ApiError, Collection, Fields, Ledger};
use brownout_end_state::{Mirror, Scope};
use brownout_net::Network;
use brownout_profiles::Profile;
use brownout_server::Server;
use serde_json::Value;
use tokio::time::Instant;

use super::moves::Move;
use super::script::{Lesson, Script};
use crate::activity::Activity;
use crate::observer::Observer;
use crate::signals::Signals;
use crate::subject::Ground;
use crate::updates::Updates;

const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Supplier<'a> {
    updates: &'a Updates,
    /// The subject's.
    network: &'a Network,
    pub(super) ledger: &'a Ledger,
    /// It has the subject's clock.
    pub(super) server: Option<&'a Server>,
    pub(super) observer: Observer,
    /// The objects that Brownout has created, as they were then, by uid.
    pub(super) born: BTreeMap<String, Value>,
    /// Moves that wait for the subject's webhooks or CRDs, or for the server to be well again.
    waiting: VecDeque<Move>,
    pub(super) has_webhooks: bool,
    /// Those of its webhook ports that have yet to accept a connection.
    unopened_ports: BTreeSet<u16>,
    pub(super) obstacle: Option<Obstacle>,
    next_try: Instant,
    signals: &'a Signals,
}

/// Why a move is still waiting.
pub(super) enum Obstacle {
    ClosedPort(u16),
    Refusal { what: String, error: ApiError },
}

impl<'a> Supplier<'a> {
    /// There is none where there is no cluster to write to.
    pub fn new(
        ground: &'a Ground,
        work: &[Value],
        profile: &Profile,
        updates: &'a Updates,
        signals: &'a Signals,
    ) -> Option<Self> {
        let ledger = ground.ledger.as_ref()?;
        // What earlier runs have left in a user's cluster must not pass for this run's doing.
        let mark: String = "new".chars().chain((0..4).map(|_| fastrand::digit(36))).collect();
        let scope = ledger.run_id().map_or_else(Scope::default, |_| Scope::of_marked(&mark));
        let mut mirror =
            Mirror::within(ledger.client().clone(), scope).with_services(&ground.services);
        mirror.widen_scope(ledger.run_id().unwrap_or_default());
        let (traffic, indirect) = (ground.traffic.clone(), ground.indirect.clone());
        let supplier = Self {
            updates,
            network: &ground.network,
            server: ground.server.as_deref(),
            ledger,
            observer: Observer::new(
                mirror,
                Activity::new(traffic, Arc::new(profile.clone()), indirect),
            ),
            born: BTreeMap::new(),
            waiting: ground.deferred.iter().chain(work).cloned().map(Move::Place).collect(),
            has_webhooks: !ground.webhook_ports.is_empty(),
            unopened_ports: ground.webhook_ports.clone(),
            obstacle: None,
            next_try: Instant::now(),
            signals,
        };
        signals.lacks_work.set(!supplier.is_all_given());
        Some(supplier)
    }

    /// Creates what can be created before the subject starts, and follows what `lesson` compares.
    pub(crate) async fn prepare(&mut self, lesson: Option<&Lesson>) -> Result<(), Error> {
        if let Some(Lesson::Script(script)) = lesson {
            self.prepare_for(script).await?;
        }
        if self.has_webhooks { Ok(()) } else { self.make_waiting().await }
    }

    pub(super) async fn prepare_for(&mut self, script: &Script) -> Result<(), ApiError> {
        self.observer.activity.has_election = script.has_election;
        for collection in script.steps.iter().flat_map(|step| step.state.collections()) {
            self.follow(collection).await?;
        }
        Ok(())
    }

    pub(super) fn is_all_given(&self) -> bool {
        self.waiting.is_empty() && self.unopened_ports.is_empty()
    }

    /// Why the server does not take the work that the run starts with.
    pub(super) fn refusal_of_users_work(&self) -> Option<String> {
        let refusal = self.obstacle.as_ref().filter(|it| matches!(it, Obstacle::Refusal { .. }));
        refusal
            .filter(|_| matches!(self.waiting.front(), Some(Move::Place(_))))
            .map(Obstacle::reason)
    }

    /// How many of the objects that are compared are work, or the subject's doing.
    pub(super) fn objects_at_stake(&self) -> usize {
        let Observer { mirror, activity, .. } = &self.observer;
        let is_at_stake = |(resource, object): &(String, &Value)| {
            self.born.contains_key(object.uid()) || activity.has_written_to(resource, object)
        };
        mirror.snapshot().originals().filter(is_at_stake).count()
    }

    /// Those that the server does not take at once are tried again at each tick.
    pub(super) async fn give(&mut self, moves: &[Move]) -> Result<(), Error> {
        self.waiting.extend(moves.iter().cloned());
        self.make_waiting().await
    }

    pub(super) async fn make(&mut self, next: &Move) -> Result<(), ApiError> {
        let mirror = &mut self.observer.mirror;
        if let Some(created) = next.make(self.ledger, mirror.scope()).await? {
            mirror.widen_scope(created.uid());
            self.born.insert(created.uid().into(), created);
        }
        if let Move::Undo(_) = next {
            // The state that is awaited is the one before, which a watch may still show.
            mirror.refresh().await?;
        }
        Ok(())
    }

    async fn make_waiting(&mut self) -> Result<(), Error> {
        self.obstacle = None;
        self.next_try = Instant::now() + RETRY_PAUSE;
        // A webhook whose failures are ignored would otherwise be passed by in silence.
        while let Some(&port) = self.unopened_ports.first() {
            if self.network.dial((Ipv4Addr::LOCALHOST, port).into()).await.is_err() {
                self.obstacle = Some(Obstacle::ClosedPort(port));
                return Ok(());
            }
            self.unopened_ports.remove(&port);
        }
        while let Some(next) = self.waiting.front().cloned() {
            let what = next.describe(self.observer.mirror.scope());
            let is_users = matches!(next, Move::Place(_));
            match self.make(&next).await {
                Ok(()) => {}
                Err(error @ ApiError::NotOurs(_)) if is_users => self.updates.note_once(error),
                Err(error) if is_users && !error.is_passing() && error.code().is_some() => {
                    let cause = format!("the API server refused the {what}: {error}");
                    return Err(Error::invalid(cause, "correct its manifest"));
                }
                Err(error) => {
                    self.obstacle = Some(Obstacle::Refusal { what, error });
                    return Ok(());
                }
            }
            self.waiting.pop_front();
        }
        self.signals.lacks_work.set(false);
        Ok(())
    }

    /// Lets a moment pass, in which waiting moves get another try. Returns whether the cluster changed.
    pub(super) async fn tick(&mut self) -> Result<bool, Error> {
        let has_changed = self.observer.look().await;
        if !self.is_all_given() && Instant::now() >= self.next_try {
            self.make_waiting().await?;
            self.observer.activity.note();
        }
        Ok(has_changed)
    }

    /// Returns whether it is new. One that Brownout may not read is left out.
    pub(super) async fn follow(&mut self, collection: &Collection) -> Result<bool, ApiError> {
        match self.observer.mirror.follow(collection).await {
            Err(error) if error.code() == Some(403) => {
                let resource = collection.resource();
                self.updates.note_once(format_args!("{resource} are not compared: {error}"));
                Ok(false)
            }
            followed => followed,
        }
    }

    /// Follows each collection that the subject has written to. Returns whether one is new.
    pub(super) async fn follow_written(&mut self) -> Result<bool, ApiError> {
        let mut is_news = false;
        for collection in self.observer.activity.written.clone() {
            is_news |= self.follow(&collection).await?;
        }
        Ok(is_news)
    }
}

impl Obstacle {
    pub fn reason(&self) -> String {
        match self {
            Self::ClosedPort(port) => {
                format!("its webhook does not answer: nothing listens on its port {port}")
            }
            Self::Refusal { what, error: error @ ApiError::UnknownKind { .. } } => {
                format!("the {what} cannot be created: {error}; --apply its CRD")
            }
            Self::Refusal { what, error } => format!("the server does not take {what}: {error}"),
        }
    }
}
