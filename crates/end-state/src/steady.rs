//! Takes out of an object what differs from run to run although the work is done the same.

use brownout_cluster::RUN_LABEL;
use serde_json::Value;

/// Bookkeeping, which a retry changes.
const DROPPED_METADATA: [&str; 5] =
    ["name", "resourceVersion", "generation", "managedFields", "selfLink"];
/// Parts of the names under which tools and frameworks note their own progress.
const BOOKKEEPING_ANNOTATIONS: [&str; 6] = [
    "last-applied",
    "last-handled-configuration",
    "kopf.zalando.org/",
    "kopf.dev/",
    "javaoperatorsdk.io/",
    "deployment.kubernetes.io/revision",
];
/// Parts of the names under which a status counts tries, which a fault adds to.
const TALLIES: [&str; 7] =
    ["retr", "attempt", "reconcil", "failure", "errorcount", "restartcount", "synccount"];

/// In place of an `observedGeneration` that is behind. Nothing is expected of such a field.
pub(super) const OUTDATED: &str = "(an earlier generation)";

pub(super) fn steady(object: &Value, resource: &str) -> Value {
    let mut value = object.clone();
    // A list's items lack these, and a watch's have them.
    remove(&mut value, "", |name| ["apiVersion", "kind"].contains(&name));
    remove(&mut value, "/metadata", |name| DROPPED_METADATA.contains(&name));
    remove(&mut value, "/metadata/annotations", |name| {
        BOOKKEEPING_ANNOTATIONS.iter().any(|part| name.contains(part))
    });
    if value["metadata"]["annotations"].as_object().is_some_and(serde_json::Map::is_empty) {
        remove(&mut value, "/metadata", |name| name == "annotations");
    }
    remove(&mut value, "/status", |name| name == "kopf");
    value.get_mut("status").into_iter().for_each(drop_tallies);
    drop_chance(&mut value);
    if let Some(observed) = object.pointer("/status/observedGeneration") {
        let is_latest = *observed == object["metadata"]["generation"];
        value["status"]["observedGeneration"] =
            if is_latest { "(the latest)" } else { OUTDATED }.into();
    }
    if resource == "secrets" {
        hide_values(&mut value, "/data");
        hide_values(&mut value, "/metadata/annotations");
    }
    value
}

fn remove(value: &mut Value, pointer: &str, is_removed: impl Fn(&str) -> bool) {
    if let Some(Value::Object(fields)) = value.pointer_mut(pointer) {
        fields.retain(|name, _| !is_removed(name));
    }
}

/// Stored files and reports must not hold a Secret. Even the length of a key varies by chance.
fn hide_values(value: &mut Value, pointer: &str) {
    if let Some(Value::Object(fields)) = value.pointer_mut(pointer) {
        fields
            .values_mut()
            .filter(|value| *value != "")
            .for_each(|value| *value = "(hidden)".into());
    }
}

fn drop_tallies(status: &mut Value) {
    let Value::Object(fields) = status else { return };
    fields.retain(|name, value| {
        let name = name.to_lowercase();
        !(value.is_number() && TALLIES.iter().any(|part| name.contains(part)))
    });
    fields.values_mut().for_each(drop_tallies);
}

/// Two clean runs can fall in the same second, so times cannot be left to vary by themselves.
fn drop_chance(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, value| {
                let is_empty = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
                let is_empty = is_empty || holds_only_the_run_label(value);
                !is_empty && !["uid", "observedGeneration", RUN_LABEL].contains(&name.as_str())
            });
            if let Some(Value::Array(conditions)) = fields.get_mut("conditions") {
                // They say how it came about, and may outlive their cause.
                let is_story = |name: &str| ["reason", "message"].contains(&name);
                conditions.iter_mut().for_each(|it| remove(it, "", is_story));
            }
            fields.values_mut().for_each(drop_chance);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_chance),
        Value::String(text) if is_time(text) => *value = "(a time)".into(),
        _ => {}
    }
}

/// Operators copy the labels of their work to what they make, so it may stand anywhere.
fn holds_only_the_run_label(value: &Value) -> bool {
    value.as_object().is_some_and(|labels| labels.len() == 1 && labels.contains_key(RUN_LABEL))
}

pub(super) fn is_time(text: &str) -> bool {
    text.get(..19).is_some_and(|start| humantime::parse_rfc3339_weak(start).is_ok())
}

fn drop_empty(value: &mut Value) {
    let Value::Object(fields) = value else { return };
    fields.values_mut().for_each(drop_empty);
    fields.retain(|_, value| !value.as_object().is_some_and(serde_json::Map::is_empty));
}

/// Whether nothing is compared of this value at this path. A state that was stored earlier may still have it.
pub(super) fn is_bookkeeping(path: &str, value: &Value) -> bool {
    let mut object = Value::Null;
    let is_note = path.starts_with("/metadata/annotations") || path.starts_with("/status/");
    let pointer = jsonptr::Pointer::parse(path).ok().filter(|_| is_note);
    pointer.is_some_and(|pointer| pointer.assign(&mut object, value.clone()).is_ok()) && {
        let mut rest = steady(&object, "");
        drop_empty(&mut rest);
        rest == serde_json::json!({})
    }
}

/// Whether `later` is `earlier` with no more than finalizers, a framework's notes and empty results.
pub fn adds_only_bookkeeping(earlier: &Value, later: &Value) -> bool {
    let [earlier, later] = [earlier, later].map(|object| {
        let mut value = steady(object, "");
        remove(&mut value, "/metadata", |name| !["labels", "annotations"].contains(&name));
        remove(&mut value, "/status", |name| name == "observedGeneration");
        drop_empty(&mut value);
        value
    });
    earlier == later
}

#[test]
fn a_finalizer_and_a_frameworks_notes_are_no_work() {
    use serde_json::json;
    let given = json!({"metadata": {"name": "a"}, "spec": {"size": 1}});
    let mut noted = given.clone();
    noted["metadata"]["finalizers"] = json!(["kopf.zalando.org/KopfFinalizerMarker"]);
    noted["metadata"]["annotations"] = json!({"kopf.zalando.org/last-handled-configuration": "{}"});
    noted["status"] = json!({"kopf": {"progress": {"create": 1}}, "create": {"synced": []}});
    assert!(adds_only_bookkeeping(&given, &noted));
    noted["status"]["create"]["synced"] = json!(["team-a"]);
    assert!(!adds_only_bookkeeping(&given, &noted));
}
