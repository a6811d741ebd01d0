//! The end states of the first release, whose findings call `brownout state check`. Their file stays as it is.

use std::collections::BTreeMap;
use std::time::Duration;

use brownout_cluster::{ApiError, Client, Fields};
use brownout_journal::{Difference, DifferenceKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::snapshot::is_time;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A cluster that never rests is recorded as it is after this many times the quiet time.
const RESTLESS: u32 = 4;
const IGNORED: [&str; 4] = [
    "/metadata/name",
    "/metadata/resourceVersion",
    "/metadata/generation",
    "/metadata/managedFields",
];

/// An object's values, by their place.
type Values = BTreeMap<String, Value>;
/// Objects with generated names share one name, which ends in `*`.
type ByName = BTreeMap<String, Vec<Values>>;

#[derive(PartialEq, Serialize, Deserialize)]
pub struct EndState {
    /// By their path.
    collections: BTreeMap<String, Objects>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Objects {
    named: ByName,
    /// How many objects have names that differ between clean runs, if that much is the same.
    others: Option<usize>,
}

impl EndState {
    /// What the collections hold once nothing has changed for `quiet`.
    pub async fn record(
        client: &Client,
        paths: &[String],
        quiet: Duration,
    ) -> Result<Self, ApiError> {
        let start = Instant::now();
        let mut changed = start;
        let mut state = Self::now(client, paths).await?;
        while changed.elapsed() < quiet && start.elapsed() < quiet * RESTLESS {
            sleep(LOOK_EVERY).await;
            let latest = Self::now(client, paths).await?;
            if latest != state {
                state = latest;
                changed = Instant::now();
            }
        }
        Ok(state)
    }

    async fn now(client: &Client, paths: &[String]) -> Result<Self, ApiError> {
        let mut collections = BTreeMap::new();
        for path in paths {
            let named = list(client, path).await?;
            collections.insert(path.clone(), Objects { named, others: Some(0) });
        }
        Ok(Self { collections })
    }

    /// The first differences that show. A cluster may pass through the right state, so it must stay there.
    pub async fn check(
        &self,
        client: &Client,
        hold: Duration,
    ) -> Result<Vec<Difference>, ApiError> {
        let start = Instant::now();
        loop {
            let has_held = start.elapsed() >= hold;
            let mut found = Vec::new();
            for (path, expected) in &self.collections {
                let resource = path.rsplit('/').next().unwrap_or_default();
                found.extend(expected.differences(resource, list(client, path).await?));
            }
            if has_held || !found.is_empty() {
                return Ok(found);
            }
            sleep(LOOK_EVERY).await;
        }
    }
}

impl Objects {
    fn differences(&self, resource: &str, mut actual: ByName) -> Vec<Difference> {
        let mut found = Vec::new();
        let mut note = |object: &str, path: &str, kind| {
            let (resource, object, path) = (resource.into(), object.into(), path.into());
            found.push(Difference { resource, object, path, kind })
        };
        for (name, expected) in &self.named {
            let mut twins = actual.remove(name).unwrap_or_default();
            if twins.is_empty() {
                note(name, "", DifferenceKind::Missing { expected: Value::Null });
            } else if twins.len() != expected.len() {
                note(
                    name,
                    "",
                    DifferenceKind::Count { expected: expected.len(), actual: twins.len() },
                );
            } else {
                for (path, kind) in expected.iter().filter_map(|it| first_mismatch(it, &mut twins))
                {
                    note(name, path, kind);
                }
            }
        }
        let others = actual.values().map(Vec::len).sum();
        match self.others {
            Some(0) => actual
                .keys()
                .for_each(|name| note(name, "", DifferenceKind::Extra { actual: Value::Null })),
            Some(expected) if expected != others => {
                note("*", "", DifferenceKind::Count { expected, actual: others })
            }
            _ => {}
        }
        found
    }
}

/// Takes the candidate that has most in common with `expected`.
fn first_mismatch<'a>(
    expected: &'a Values,
    candidates: &mut Vec<Values>,
) -> Option<(&'a str, DifferenceKind)> {
    let shared = |index: &usize| {
        expected
            .iter()
            .filter(|(place, value)| candidates[*index].get(*place) == Some(value))
            .count()
    };
    let closest = (0..candidates.len()).max_by_key(shared)?;
    let mut twin = candidates.swap_remove(closest);
    let (place, value) = expected.iter().find(|(place, value)| twin.get(*place) != Some(value))?;
    let expected = value.clone();
    Some(match twin.remove(place) {
        Some(actual) => (place, DifferenceKind::Changed { expected, actual }),
        None => (place, DifferenceKind::Missing { expected }),
    })
}

async fn list(client: &Client, path: &str) -> Result<ByName, ApiError> {
    let list = client.get(path).await?.unwrap_or_default();
    let mut objects = ByName::new();
    for object in list.items("/items") {
        let name = match object.text("/metadata/generateName") {
            "" => object.name().into(),
            prefix => format!("{prefix}*"),
        };
        let name = match object.namespace() {
            "" => name,
            namespace => format!("{namespace}/{name}"),
        };
        let mut values = Values::new();
        flatten(object, String::new(), &mut values);
        for (place, value) in values.iter_mut().filter(|_| list.kind() == "SecretList") {
            if place.starts_with("/data/") || place.starts_with("/metadata/annotations/") {
                *value = format!("{} characters", value.as_str().map_or(0, str::len)).into();
            }
        }
        objects.entry(name).or_default().push(values);
    }
    Ok(objects)
}

fn flatten(value: &Value, place: String, values: &mut Values) {
    match value {
        _ if IGNORED.contains(&place.as_str())
            || place.ends_with("/uid")
            || place.ends_with("/observedGeneration") => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| flatten(field, format!("{place}/{key}"), values))
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                let kind = item["type"].as_str().filter(|_| place.ends_with("/conditions"));
                let key = kind.map_or_else(|| index.to_string(), str::to_owned);
                flatten(item, format!("{place}/{key}"), values);
            }
        }
        Value::String(text) if is_time(text) => _ = values.insert(place, "a time".into()),
        _ => _ = values.insert(place, value.clone()),
    }
}
