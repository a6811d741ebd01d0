//! When a condition of the work turns bad with no change of the work to explain it.

use std::collections::{BTreeMap, HashMap};

use brownout_cluster::{Change, Fields, Ledger, WATCH_PAUSE};
use brownout_end_state::summaries_of;
use brownout_journal::Sighting;
use futures_util::stream::{self, LocalBoxStream, StreamExt};
use serde_json::Value;

/// An object, as of its last version.
#[derive(Default)]
struct Health {
    status: Value,
    conditions: BTreeMap<String, Condition>,
}

#[derive(Clone, Copy, PartialEq)]
struct Condition {
    /// The last for which the subject wrote a status in which it was good.
    generation: Option<u64>,
    has_flipped: bool,
}

pub(super) fn watch<'a>(ledger: &'a Ledger, work: &'a [Value]) -> LocalBoxStream<'a, Sighting> {
    let kinds =
        BTreeMap::from_iter(work.iter().map(|it| ((it.group(), it.kind(), it.namespace()), it)));
    let watch = move |sample: &'a Value| {
        let changes = async move {
            // The subject may install the CRD itself.
            loop {
                match ledger.client().collection_of(sample).await {
                    Ok(collection) => return ledger.client().watch(&collection),
                    Err(_) => tokio::time::sleep(WATCH_PAUSE).await,
                }
            }
        };
        stream::once(changes).flatten().boxed_local()
    };
    let mut known = HashMap::<String, Health>::new();
    let sightings = stream::select_all(kinds.into_values().map(watch)).flat_map(move |change| {
        let (Change::Present(object) | Change::Deleted(object)) = &change;
        let labels = object["metadata"]["labels"].as_object();
        let is_work = ledger
            .run_id()
            .is_none_or(|id| labels.is_some_and(|all| all.values().any(|it| it == id)));
        let is_gone = matches!(change, Change::Deleted(_));
        let sightings =
            is_work.then(|| known.entry(object.uid().into()).or_default().follow(object, is_gone));
        stream::iter(sightings.into_iter().flatten())
    });
    sightings.boxed_local()
}

impl Health {
    fn follow(&mut self, latest: &Value, is_gone: bool) -> Vec<Sighting> {
        let generation = latest["metadata"]["generation"].as_u64();
        let is_going = is_gone || !latest.text("/metadata/deletionTimestamp").is_empty();
        let is_new_status =
            std::mem::replace(&mut self.status, latest["status"].clone()) != self.status;
        let mut sightings = Vec::new();
        for (name, trouble) in summaries_of(latest) {
            let (object, condition) = (latest.title(), name.to_owned());
            let earlier = self.conditions.remove(name);
            let settled = earlier.filter(|it| it.generation == generation && !is_going);
            let next = match (trouble, settled) {
                (None, _) if is_new_status => Some(Condition { generation, has_flipped: false }),
                (None, _) => earlier,
                (Some(_), None) => None,
                (Some(quote), Some(settled)) => {
                    let flip = Sighting::Unhealthy {
                        object: object.clone(),
                        condition: condition.clone(),
                        quote,
                    };
                    sightings.extend((!settled.has_flipped).then_some(flip));
                    Some(Condition { has_flipped: true, ..settled })
                }
            };
            let is_over =
                earlier.is_some_and(|it| it.has_flipped) && !next.is_some_and(|it| it.has_flipped);
            sightings.extend(
                (is_over || (earlier.is_none() && next.is_some()))
                    .then_some(Sighting::Healthy { object, condition }),
            );
            self.conditions.extend(next.map(|it| (name.to_owned(), it)));
        }
        // One that the subject has removed is no longer bad.
        let removed = self
            .conditions
            .extract_if(.., |name, _| summaries_of(latest).all(|(it, _)| it != name));
        sightings.extend(
            removed.map(|(condition, _)| Sighting::Healthy { object: latest.title(), condition }),
        );
        sightings
    }
}

#[test]
fn a_change_of_the_spec_explains_a_bad_condition() {
    let flips = |versions: &[(u64, &str)]| {
        let mut health = Health::default();
        let object = |(generation, ready): &(u64, &str)| serde_json::json!({"metadata": {"generation": generation}, "status": {"conditions": [{"type": "Ready", "status": ready}]}});
        let sightings = versions.iter().flat_map(|it| health.follow(&object(it), false));
        sightings.filter(|it| matches!(it, Sighting::Unhealthy { .. })).count()
    };
    assert_eq!(flips(&[(1, "False"), (1, "True"), (1, "False"), (1, "False")]), 1);
    assert_eq!(flips(&[(1, "True"), (2, "True"), (2, "False"), (2, "True")]), 0);
    assert_eq!(flips(&[(1, "True"), (2, "False"), (2, "True"), (2, "False")]), 1);
}
