//! What two clean runs agree on, and how a third differs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The server's own bookkeeping, which a retry changes.
const IGNORED: [&str; 5] = [
    "/metadata/name",
    "/metadata/resourceVersion",
    "/metadata/generation",
    "/metadata/managedFields",
    "/status/observedGeneration",
];

/// An object's values, by their place.
type Fields = BTreeMap<String, Value>;

/// By collection, and then by name. Objects with generated names share one, which ends in `*`.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot(BTreeMap<String, BTreeMap<String, Vec<Fields>>>);

#[derive(Serialize, Deserialize)]
pub struct EndState {
    collections: BTreeMap<String, Collection>,
}

#[derive(Serialize, Deserialize)]
struct Collection {
    named: BTreeMap<String, Vec<Fields>>,
    /// How many objects have names that differ between clean runs, if that much is the same.
    others: Option<usize>,
}

impl Snapshot {
    pub fn add(&mut self, collection: &str, list: &Value) {
        let objects = self.0.entry(collection.into()).or_default();
        for object in list["items"].as_array().into_iter().flatten() {
            let text = |key: &str| object["metadata"][key].as_str();
            let name = text("generateName").map_or_else(
                || text("name").unwrap_or_default().into(),
                |prefix| format!("{prefix}*"),
            );
            let mut fields = Fields::new();
            flatten(object, String::new(), &mut fields);
            // The file must not hold a Secret.
            for (_, value) in fields.iter_mut().filter(|(place, _)| {
                list["kind"] == "SecretList"
                    && (place.starts_with("/data/") || place.starts_with("/metadata/annotations/"))
            }) {
                *value = format!("{} characters", value.as_str().map_or(0, str::len)).into();
            }
            objects
                .entry(
                    text("namespace")
                        .map_or_else(|| name.clone(), |namespace| format!("{namespace}/{name}")),
                )
                .or_default()
                .push(fields);
        }
    }
}

fn flatten(value: &Value, place: String, fields: &mut Fields) {
    // Two clean runs can fall in the same second.
    let is_time = |text: &str| {
        text.get(..19).is_some_and(|start| humantime::parse_rfc3339_weak(start).is_ok())
    };
    match value {
        _ if IGNORED.contains(&place.as_str())
            || place.ends_with("/uid")
            || place.ends_with("/observedGeneration") => {}
        Value::Object(members) => members
            .iter()
            .for_each(|(key, member)| flatten(member, format!("{place}/{key}"), fields)),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                // Conditions come in the order that they were first set.
                let key = item["type"]
                    .as_str()
                    .filter(|_| place.ends_with("/conditions"))
                    .map_or_else(|| index.to_string(), str::to_owned);
                flatten(item, format!("{place}/{key}"), fields);
            }
        }
        Value::String(text) if is_time(text) => _ = fields.insert(place, "a time".into()),
        _ => _ = fields.insert(place, value.clone()),
    }
}

/// Takes the one that has most in common with `wanted`.
fn take_closest<'a>(candidates: &mut Vec<&'a Fields>, wanted: &Fields) -> Option<&'a Fields> {
    let shared = |index: &usize| {
        wanted.iter().filter(|(place, value)| candidates[*index].get(*place) == Some(value)).count()
    };
    let closest = (0..candidates.len()).max_by_key(shared)?;
    Some(candidates.swap_remove(closest))
}

impl EndState {
    pub fn common_to(first: &Snapshot, second: &Snapshot) -> Self {
        let collection = |ours: &BTreeMap<String, Vec<Fields>>,
                          theirs: &BTreeMap<String, Vec<Fields>>| {
            let mut named = BTreeMap::new();
            for (name, objects) in ours {
                let Some(twins) = theirs.get(name).filter(|twins| twins.len() == objects.len())
                else {
                    continue;
                };
                let mut twins = twins.iter().collect();
                let common = |fields: &Fields| {
                    let twin = take_closest(&mut twins, fields);
                    fields
                        .clone()
                        .into_iter()
                        .filter(|(place, value)| {
                            twin.and_then(|twin| twin.get(place)) == Some(value)
                        })
                        .collect()
                };
                named.insert(name.clone(), objects.iter().map(common).collect());
            }
            let [ours, theirs] = [ours, theirs].map(|all| {
                all.iter()
                    .filter(|(name, _)| !named.contains_key(*name))
                    .map(|(_, objects)| objects.len())
                    .sum::<usize>()
            });
            Collection { named, others: (ours == theirs).then_some(ours) }
        };
        Self {
            collections: first
                .0
                .iter()
                .filter_map(|(path, ours)| {
                    Some((path.clone(), collection(ours, second.0.get(path)?)))
                })
                .collect(),
        }
    }

    pub fn collections(&self) -> Vec<String> {
        self.collections.keys().cloned().collect()
    }

    /// A field that clean runs lack does not count, since a subject may note its troubles there.
    pub fn differences(&self, actual: &Snapshot) -> Vec<String> {
        let mut differences = Vec::new();
        for ((path, expected), actual) in
            self.collections.iter().filter_map(|entry| Some((entry, actual.0.get(entry.0)?)))
        {
            let resource = path.rsplit('/').next().unwrap_or_default();
            for (name, wanted) in &expected.named {
                let mut found: Vec<_> = actual.get(name).into_iter().flatten().collect();
                match found.len() {
                    0 => differences.push(format!("{resource} {name} is missing")),
                    count if count != wanted.len() => differences.push(format!(
                        "there are {count} of {resource} {name}, not {}",
                        wanted.len()
                    )),
                    _ => differences.extend(wanted.iter().filter_map(|wanted| {
                        let found = take_closest(&mut found, wanted)?;
                        let (place, value) = wanted
                            .iter()
                            .find(|(place, value)| found.get(*place) != Some(value))?;
                        Some(format!(
                            "{place} of {resource} {name} is {}, not {value}",
                            found.get(place).map_or("absent".into(), Value::to_string)
                        ))
                    })),
                }
            }
            let others: Vec<_> = actual
                .iter()
                .filter(|(name, _)| !expected.named.contains_key(*name))
                .flat_map(|(name, objects)| vec![name; objects.len()])
                .collect();
            match expected.others {
                Some(0) => differences
                    .extend(others.iter().map(|name| format!("{resource} {name} is left over"))),
                Some(count) if count != others.len() => differences.push(format!(
                    "there are {} {resource} with changing names, not {count}",
                    others.len()
                )),
                _ => {}
            }
        }
        differences
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn snapshot(items: &[Value]) -> Snapshot {
        let mut snapshot = Snapshot::default();
        snapshot.add("/api/v1/things", &json!({"items": items}));
        snapshot
    }

    fn thing(name: &str, size: u8, nonce: u8) -> Value {
        json!({"metadata": {"name": name}, "size": size, "nonce": nonce, "at": format!("2026-01-01T00:00:0{}Z", nonce / 3)})
    }

    #[test]
    fn only_what_clean_runs_agree_on_counts() {
        let expected = EndState::common_to(
            &snapshot(&[thing("a", 1, 1), thing("r1", 1, 1)]),
            &snapshot(&[thing("a", 1, 2), thing("r2", 1, 1)]),
        );
        let differences = |items: &[Value]| expected.differences(&snapshot(items)).join("; ");
        assert_eq!(differences(&[thing("a", 1, 9), thing("r3", 5, 1)]), "");
        assert_eq!(
            differences(&[thing("a", 2, 1), thing("r3", 1, 1)]),
            "/size of things a is 2, not 1"
        );
        assert_eq!(
            differences(&[thing("r3", 1, 1), thing("r4", 1, 1)]),
            "things a is missing; there are 2 things with changing names, not 1"
        );
    }

    #[test]
    fn a_secret_stays_out_of_it() {
        let mut snapshot = Snapshot::default();
        snapshot.add("/api/v1/secrets", &json!({"kind": "SecretList", "items": [{"metadata": {"name": "s"}, "data": {"key": "aHVudGVyMg=="}}]}));
        assert!(
            format!("{snapshot:?}").contains("12 characters")
                && !format!("{snapshot:?}").contains("aHVu")
        );
    }
}
