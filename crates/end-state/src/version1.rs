//! The end states of the first release, whose findings call `brownout state check`. Their file stays as it is.

use std::collections::BTreeMap;
use std::time::Duration;

use brownout_cluster::{ApiError, Client, Fields};
use brownout_journal::{Difference, DifferenceKind};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::objects::{ByName, Mismatch, Objects, name_of};
use super::steady::is_time;

const LOOK_EVERY: Duration = Duration::from_millis(500);
const IGNORED: [&str; 4] = [
    "/metadata/name",
    "/metadata/resourceVersion",
    "/metadata/generation",
    "/metadata/managedFields",
];

/// An object's values, by their place.
type Values = BTreeMap<String, Value>;

#[derive(Deserialize)]
pub struct EndState {
    /// By their path.
    collections: BTreeMap<String, Objects<Values>>,
}

impl EndState {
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
                let actual = by_name(&client.get(path).await?.unwrap_or_default());
                found.extend(expected.differences(resource, actual, mismatches));
            }
            if has_held || !found.is_empty() {
                return Ok(found);
            }
            sleep(LOOK_EVERY).await;
        }
    }
}

fn mismatches(expected: &[Values], mut twins: Vec<Values>) -> Vec<Mismatch> {
    expected.iter().filter_map(|values| first_mismatch(values, &mut twins)).collect()
}

/// Takes the candidate that has most in common with `expected`.
fn first_mismatch(expected: &Values, candidates: &mut Vec<Values>) -> Option<Mismatch> {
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
        Some(actual) => (place.clone(), DifferenceKind::Changed { expected, actual }),
        None => (place.clone(), DifferenceKind::Missing { expected }),
    })
}

fn by_name(list: &Value) -> ByName<Values> {
    let mut objects = ByName::new();
    for object in list.items("/items") {
        let name = name_of(object, object.text("/metadata/generateName"));
        let mut values = Values::new();
        flatten(object, String::new(), &mut values);
        for (place, value) in values.iter_mut().filter(|_| list.kind() == "SecretList") {
            if place.starts_with("/data/") || place.starts_with("/metadata/annotations/") {
                *value = format!("{} characters", value.as_str().map_or(0, str::len)).into();
            }
        }
        objects.entry(name).or_default().push(values);
    }
    objects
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

#[test]
fn a_stored_state_is_compared_by_name_and_then_by_value() {
    use serde_json::json;
    let named = json!({"n/a": [{"/data/k": "1"}], "n/gone": [{}], "n/job-*": [{}, {}]});
    let stored = json!({"collections": {"/api/v1/configmaps": {"named": named, "others": 0}}});
    let stored = EndState::deserialize(stored).unwrap();
    let list = json!({"items": [
        {"metadata": {"namespace": "n", "name": "a", "uid": "7"}, "data": {"k": "2"}},
        {"metadata": {"namespace": "n", "name": "job-x", "generateName": "job-"}},
        {"metadata": {"namespace": "n", "name": "new"}},
    ]});
    let expected = &stored.collections["/api/v1/configmaps"];
    let found = expected.differences("configmaps", by_name(&list), mismatches);
    let found: Vec<_> = found.into_iter().map(|it| (it.object + &it.path, it.kind)).collect();
    let wanted = [
        ("n/a/data/k", DifferenceKind::Changed { expected: "1".into(), actual: "2".into() }),
        ("n/gone", DifferenceKind::Missing { expected: Value::Null }),
        ("n/job-*", DifferenceKind::Count { expected: 2, actual: 1 }),
        ("n/new", DifferenceKind::Extra { actual: Value::Null }),
    ];
    assert_eq!(found, wanted.map(|(place, kind)| (place.to_owned(), kind)));
}
