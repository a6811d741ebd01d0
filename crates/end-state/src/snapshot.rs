//! The objects of some collections at one moment, without what differs in every run.

use std::collections::BTreeMap;
use std::sync::Arc;

use brownout_cluster::{Collection, Fields};
use brownout_journal::{Difference, DifferenceKind};
use serde_json::{Value, json};

use super::health::trouble_of;
use super::objects::{ByName, name_of};
use super::scope::Scope;
use super::service::Entry;
use super::steady::steady;

/// Older clients elect their leader with a ConfigMap or Endpoints that has this.
const LOCK_ANNOTATION: &str = "control-plane.alpha.kubernetes.io/leader";

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// By collection, and then by uid.
    pub(super) collections: BTreeMap<Collection, BTreeMap<String, Object>>,
    pub(super) scope: Scope,
}

#[derive(Clone, Debug)]
pub(super) struct Object {
    pub name: String,
    pub value: Value,
    /// As the server has it.
    original: Arc<Value>,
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
        let is_lock = object["metadata"]["annotations"].get(LOCK_ANNOTATION).is_some();
        let objects = self.collections.entry(collection.clone()).or_default();
        let Some(seen) = self.scope.view(object).filter(|_| !is_lock) else {
            return objects.remove(object.uid()).is_some();
        };
        let prefix = seen.text("/metadata/generateName");
        // A StatefulSet's pods and claims have a prefix too, but are numbered.
        let name = name_of(&seen, if is_numbered(seen.name(), prefix) { "" } else { prefix });
        let value = steady(&seen, &collection.resource());
        let is_news = objects.get(object.uid()).is_none_or(|old| old.value != value);
        objects
            .insert(object.uid().into(), Object { name, value, original: object.clone().into() });
        is_news
    }

    /// Replaces what a service holds. Returns whether it is news.
    pub(super) fn set_entries(&mut self, service: &Collection, entries: &[Entry]) -> bool {
        let object = |entry: &Entry| {
            let seen = self.scope.unmarked(&json!([entry.name, entry.value]));
            let Entry { name, value } =
                Entry { name: seen.text("/0").into(), value: seen[1].clone() }.steady();
            let original = json!({"metadata": {"name": entry.name}, "entry": entry.value});
            Object { name, value, original: original.into() }
        };
        let mut objects = Vec::from_iter(entries.iter().map(object));
        objects.sort_by_cached_key(|it| (it.name.clone(), it.value.to_string()));
        let earlier = self.collections.contains_key(service).then(|| self.by_name(service));
        let numbered =
            objects.into_iter().enumerate().map(|(index, it)| (format!("{index:06}"), it));
        self.collections.insert(service.clone(), numbered.collect());
        earlier != Some(self.by_name(service))
    }

    pub(super) fn original(&self, collection: &Collection, uid: &str) -> Option<&Value> {
        Some(&self.collections.get(collection)?.get(uid)?.original)
    }

    /// Each object as the server has it, with its resource. Secrets are among them.
    pub fn originals(&self) -> impl Iterator<Item = (String, &Value)> {
        self.collections.iter().flat_map(|(collection, objects)| {
            objects.values().map(|object| (collection.resource(), &*object.original))
        })
    }

    /// Whether it is in the status of an object that is still on its way, or is a new value in one that has got there.
    pub fn is_progress(&self, difference: &Difference) -> bool {
        let of_resource =
            self.collections.iter().filter(|(it, _)| it.resource() == difference.resource);
        let mut objects = of_resource.flat_map(|(_, objects)| objects.values());
        let explains_it = |object: &Object| match trouble_of(&object.original) {
            Some(trouble) => !trouble.is_error,
            None => matches!(difference.kind, DifferenceKind::Changed { .. }),
        };
        difference.path.starts_with("/status/")
            && objects.any(|it| it.name == difference.object && explains_it(it))
    }

    /// Whether it is about a revision that Kubernetes keeps of a workload. Which steps those record is a race.
    pub(super) fn is_rollout_history(&self, difference: &Difference) -> bool {
        const REVISIONS: &str = "controllerrevisions.apps";
        let is_built_in = |owner: &Value| matches!(owner.kind(), "StatefulSet" | "DaemonSet");
        let revisions = self
            .collections
            .iter()
            .filter(|(it, _)| difference.resource == REVISIONS && it.resource() == REVISIONS);
        revisions.flat_map(|(_, objects)| objects.values()).any(|it| {
            it.name == difference.object
                && it.original.items("/metadata/ownerReferences").iter().any(is_built_in)
        })
    }

    pub(super) fn by_name(&self, collection: &Collection) -> ByName<Value> {
        let mut named = ByName::new();
        for object in self.collections.get(collection).into_iter().flat_map(BTreeMap::values) {
            named.entry(object.name.clone()).or_default().push(object.value.clone());
        }
        named
    }
}

fn is_numbered(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| rest.len() < 5 && rest.parse::<u16>().is_ok())
}
