//! The objects of some collections at one moment, without what differs in every run.

use std::collections::BTreeMap;

use brownout_cluster::{Collection, Fields, RUN_LABEL};
use serde_json::Value;

use super::objects::{ByName, name_of};

/// Bookkeeping, which a retry changes.
const DROPPED_METADATA: [&str; 5] =
    ["name", "resourceVersion", "generation", "managedFields", "selfLink"];
const DROPPED_ANNOTATIONS: [&str; 2] =
    ["kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision"];
/// Older clients elect their leader with a ConfigMap or Endpoints that has this.
const LOCK_ANNOTATION: &str = "control-plane.alpha.kubernetes.io/leader";

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// By collection, and then by uid.
    pub(super) collections: BTreeMap<Collection, BTreeMap<String, Object>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Object {
    pub name: String,
    pub value: Value,
}

impl Snapshot {
    /// Replaces a collection with the items of a list.
    pub fn set(&mut self, collection: &Collection, list: &Value) {
        self.collections.insert(collection.clone(), BTreeMap::new());
        for object in list.items("/items") {
            self.put(collection, object);
        }
    }

    /// Returns whether it is news.
    pub(super) fn put(&mut self, collection: &Collection, object: &Value) -> bool {
        if object["metadata"]["annotations"].get(LOCK_ANNOTATION).is_some() {
            return false;
        }
        let new = Object::new(collection, object);
        let objects = self.collections.entry(collection.clone()).or_default();
        objects.insert(object.uid().into(), new.clone()) != Some(new)
    }

    pub(super) fn by_name(&self, collection: &Collection) -> ByName<Value> {
        let mut named = ByName::new();
        for object in self.collections.get(collection).into_iter().flat_map(BTreeMap::values) {
            named.entry(object.name.clone()).or_default().push(object.value.clone());
        }
        named
    }
}

impl Object {
    fn new(collection: &Collection, object: &Value) -> Self {
        let prefix = object.text("/metadata/generateName");
        // A StatefulSet's pods and claims have a prefix too, but are numbered.
        let name = name_of(object, if is_numbered(object.name(), prefix) { "" } else { prefix });
        let mut value = object.clone();
        // A list's items lack these, and a watch's have them.
        remove(&mut value, "", &["apiVersion", "kind"]);
        remove(&mut value, "/metadata", &DROPPED_METADATA);
        remove(&mut value, "/metadata/annotations", &DROPPED_ANNOTATIONS);
        steady(&mut value);
        if collection.resource() == "secrets" {
            hide_values(&mut value, "/data");
            hide_values(&mut value, "/metadata/annotations");
        }
        Self { name, value }
    }
}

fn is_numbered(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| rest.len() < 5 && rest.parse::<u16>().is_ok())
}

fn remove(value: &mut Value, pointer: &str, names: &[&str]) {
    if let Some(Value::Object(fields)) = value.pointer_mut(pointer) {
        fields.retain(|name, _| !names.contains(&name.as_str()));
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

/// Two clean runs can fall in the same second, so times cannot be left to vary by themselves.
fn steady(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, value| {
                let is_empty = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
                let is_empty = is_empty || holds_only_the_run_label(value);
                !is_empty && !["uid", "observedGeneration", RUN_LABEL].contains(&name.as_str())
            });
            if let Some(Value::Array(conditions)) = fields.get_mut("conditions") {
                // They say how it came about, and may outlive their cause.
                conditions.iter_mut().for_each(|it| remove(it, "", &["reason", "message"]));
            }
            fields.values_mut().for_each(steady);
        }
        Value::Array(items) => items.iter_mut().for_each(steady),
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
