//! A data plane's handle on the engine.

use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Attribution, Event};
use brownout_profiles::{Fault, Protocol};

use super::Engine;
use crate::latest_calls::LatestCalls;
use crate::published::{Published, RuleChanges};
use crate::window::Snapshot;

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

    /// On the fast clock, it ends when `length` has passed for the subject. A server's own timer would be late.
    pub fn fast_timer(&self, length: Duration) -> Option<impl Future<Output = ()> + use<>> {
        let engine = self.engine().clone();
        engine.is_skipping().then_some(async move { drop(engine.sleep(length).await) })
    }

    pub(crate) fn rules(&self) -> Arc<Snapshot> {
        self.0.rules.snapshot()
    }

    /// Whether a rule with such a fault is active, or may be later, whatever it is aimed at.
    pub fn is_armed_with(&self, wanted: impl Fn(&Fault) -> bool) -> bool {
        self.rules().armed.iter().any(|rule| wanted(&rule.inject))
    }

    /// Differs whenever the rules in force do.
    pub fn rules_version(&self) -> u64 {
        self.0.rules.version()
    }

    pub(crate) fn has_triggers(&self) -> bool {
        self.0.rules.has_triggers()
    }

    /// Follows changes from now on.
    pub fn changes(&self) -> RuleChanges {
        self.0.rules.changes()
    }
}
