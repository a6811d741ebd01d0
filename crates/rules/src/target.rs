//! A data plane's handle on the engine, and how the rules of its target reach it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use brownout_journal::{Attribution, Event};
use brownout_profiles::{Fault, Protocol};
use tokio::sync::watch;

use crate::Engine;
use crate::latest_calls::LatestCalls;
use crate::window::Snapshot;

/// The rules of one target.
#[derive(Default)]
pub(crate) struct Published {
    snapshot: watch::Sender<Arc<Snapshot>>,
    // Each flow asks for these many times. To lock the snapshot would make the cores wait for each other.
    version: AtomicU64,
    has_triggers: AtomicBool,
}

impl Published {
    /// Only a real change takes the new version, and wakes the target's connections.
    pub fn replace(&self, mut snapshot: Snapshot) {
        fn same<T>(before: &[Arc<T>], now: &[Arc<T>]) -> bool {
            before.iter().map(Arc::as_ptr).eq(now.iter().map(Arc::as_ptr))
        }
        self.snapshot.send_if_modified(|current| {
            let has_same_rules = same(&current.armed, &snapshot.armed);
            if has_same_rules {
                snapshot.index = current.index.clone();
            }
            let is_same = has_same_rules
                && same(&current.windows, &snapshot.windows)
                && same(&current.passed, &snapshot.passed);
            if is_same {
                snapshot.version = current.version;
            }
            self.version.store(snapshot.version, Ordering::SeqCst);
            self.has_triggers.store(snapshot.has_triggers, Ordering::SeqCst);
            *current = Arc::new(snapshot);
            !is_same
        });
    }
}

#[derive(Clone)]
pub struct TargetHandle(Arc<Parts>);

struct Parts {
    engine: Engine,
    name: Arc<str>,
    protocol: Protocol,
    rules: Arc<Published>,
    attribution: Option<Arc<dyn Attribution>>,
    latest_calls: LatestCalls,
}

impl TargetHandle {
    pub(crate) fn new(
        engine: Engine,
        name: Arc<str>,
        protocol: Protocol,
        rules: Arc<Published>,
        attribution: Option<Arc<dyn Attribution>>,
    ) -> Self {
        let latest_calls = LatestCalls::default();
        Self(Arc::new(Parts { engine, name, protocol, rules, attribution, latest_calls }))
    }

    pub fn name(&self) -> &Arc<str> {
        &self.0.name
    }

    pub fn protocol(&self) -> Protocol {
        self.0.protocol
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub(crate) fn attribution(&self) -> Option<&dyn Attribution> {
        self.0.attribution.as_deref()
    }

    pub(crate) fn latest_calls(&self) -> &LatestCalls {
        &self.0.latest_calls
    }

    pub fn record(&self, event: Event) {
        self.engine().record(event);
    }

    /// Says that evidence is missing or a fault was not carried out, which keeps runs from passing.
    pub fn gap(&self, reason: impl Into<String>) {
        self.record(Event::Gap { target: Some(self.name().clone()), reason: reason.into() });
    }

    pub fn now(&self) -> Duration {
        self.engine().now()
    }

    pub(crate) fn rules(&self) -> Arc<Snapshot> {
        self.0.rules.snapshot.borrow().clone()
    }

    /// Whether a rule with such a fault is active, or may be later, whatever it is aimed at.
    pub fn is_armed_with(&self, wanted: impl Fn(&Fault) -> bool) -> bool {
        self.rules().armed.iter().any(|rule| wanted(&rule.inject))
    }

    /// Differs whenever the rules in force do.
    pub fn rules_version(&self) -> u64 {
        self.0.rules.version.load(Ordering::SeqCst)
    }

    pub(crate) fn has_triggers(&self) -> bool {
        self.0.rules.has_triggers.load(Ordering::SeqCst)
    }

    /// Follows changes from now on.
    pub fn changes(&self) -> RuleChanges {
        RuleChanges(self.0.rules.snapshot.subscribe())
    }
}

pub struct RuleChanges(watch::Receiver<Arc<Snapshot>>);

impl RuleChanges {
    /// Waits until the rules differ from when this last returned.
    pub async fn next(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }
}
