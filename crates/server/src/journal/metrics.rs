//! Prometheus metrics, counted from the journal. Labels are target and rule names, never traffic's own text.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brownout_journal::{Event, Kind};
use brownout_profiles::Outcome;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::Entry;

/// Further rule names on a target are counted together.
const MAX_RULES_PER_TARGET: usize = 256;
const OTHER_RULES: &str = "(other)";
const OUTCOMES: [&str; 3] = ["ok", "failed", "injected"];

type Labels = Vec<(&'static str, String)>;

pub(super) struct Metrics {
    registry: Registry,
    connections: Family<Labels, Counter>,
    open_connections: Family<Labels, Gauge>,
    requests: Family<Labels, Counter>,
    hits: Family<Labels, Counter>,
    gaps: Counter,
    /// The live targets, and the rule names that each has series for.
    targets: BTreeMap<Arc<str>, TargetSeries>,
}

#[derive(Default)]
struct TargetSeries {
    rules: BTreeSet<String>,
    /// Earlier records are about a target of the same name that has been removed.
    first_flow: Option<u64>,
    /// Its series of `requests` so far, in the order of [`OUTCOMES`]. To look one up takes long.
    requests: [Option<Counter>; 3],
}

impl Default for Metrics {
    fn default() -> Self {
        let (connections, open_connections, requests, hits, gaps) = Default::default();
        let mut metrics = Self {
            registry: Registry::with_prefix("brownout"),
            connections,
            open_connections,
            requests,
            hits,
            gaps,
            targets: BTreeMap::new(),
        };
        let registry = &mut metrics.registry;
        registry.register("connections", "Connections accepted", metrics.connections.clone());
        registry.register(
            "open_connections",
            "Connections that are open",
            metrics.open_connections.clone(),
        );
        registry.register(
            "requests",
            "Requests, watches and DNS queries answered or failed",
            metrics.requests.clone(),
        );
        registry.register(
            "hits",
            "Times that a rule's fault was carried out",
            metrics.hits.clone(),
        );
        registry.register("journal_gaps", "Times that evidence was lost", metrics.gaps.clone());
        metrics
    }
}

fn labels(target: &str, other: Option<(&'static str, &str)>) -> Labels {
    [("target", target)]
        .into_iter()
        .chain(other)
        .map(|(name, value)| (name, value.to_owned()))
        .collect()
}

impl Metrics {
    pub fn count(&mut self, entry: &Entry) {
        match &entry.record.event {
            Event::TargetAdded { target, .. } => {
                _ = self.targets.insert(target.clone(), TargetSeries::default())
            }
            Event::TargetRemoved { target } => self.remove(target),
            Event::Gap { .. } => _ = self.gaps.inc(),
            _ => _ = self.count_traffic(entry),
        }
    }

    fn count_traffic(&mut self, entry: &Entry) -> Option<()> {
        let event = &entry.record.event;
        let call = entry.call.as_ref()?;
        let target = &call.target;
        let series = self.targets.get_mut(&call.target)?;
        if let Event::Request { id, .. } = event {
            series.first_flow.get_or_insert(*id);
        }
        match (event, call.kind) {
            _ if event.flow()? < series.first_flow? => {}
            (Event::Request { .. }, Kind::Connection) => {
                self.connections.get_or_create(&labels(target, None)).inc();
                self.open_connections.get_or_create(&labels(target, None)).inc();
            }
            (Event::Closed { .. }, Kind::Connection) => {
                _ = self.open_connections.get_or_create(&labels(target, None)).dec()
            }
            (Event::Response { reply, .. }, Kind::Request | Kind::Watch | Kind::Query) => {
                let index = [Outcome::Ok, Outcome::Failed, Outcome::Injected]
                    .iter()
                    .position(|known| *known == reply.outcome)?;
                let look_up = || {
                    let labels = labels(target, Some(("outcome", OUTCOMES[index])));
                    self.requests.get_or_create_owned(&labels)
                };
                series.requests[index].get_or_insert_with(look_up).inc();
            }
            (Event::Hit { rule, .. }, _) => {
                let has_room =
                    series.rules.len() < MAX_RULES_PER_TARGET || series.rules.contains(&*rule.rule);
                let name = if has_room { &rule.rule } else { OTHER_RULES };
                series.rules.insert(name.to_owned());
                self.hits.get_or_create(&labels(target, Some(("rule", name)))).inc();
            }
            _ => {}
        }
        Some(())
    }

    fn remove(&mut self, target: &str) {
        self.connections.remove(&labels(target, None));
        self.open_connections.remove(&labels(target, None));
        OUTCOMES.into_iter().for_each(|outcome| {
            _ = self.requests.remove(&labels(target, Some(("outcome", outcome))))
        });
        for rule in self.targets.remove(target).unwrap_or_default().rules {
            self.hits.remove(&labels(target, Some(("rule", &rule))));
        }
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
