//! What clean runs leave in the cluster after each stage. It is stored: add to it, never rename.

use std::collections::{BTreeMap, BTreeSet};

use brownout_cluster::Collection;
use brownout_journal::{Difference, DifferenceKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::objects::Objects;
use super::schema::{Schema, Size};
use super::shape::{Extras, Shape, common_items, pair_up};
use super::{IgnoredPath, Snapshot};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    pub stages: Vec<StageState>,
    #[serde(default)]
    pub ignored: Vec<IgnoredPath>,
    /// Where further clean runs differed too.
    #[serde(default)]
    pub unsteady: BTreeSet<Place>,
    /// By `PLURAL.GROUP`: the fields of custom resources that the subject reads, and that may be absent.
    #[serde(default)]
    pub optional_fields: BTreeMap<String, BTreeSet<String>>,
    /// Of the work, as it is after the first stage.
    #[serde(default)]
    pub sizes: Vec<Size>,
    /// Some work object has a finalizer after the first stage.
    #[serde(default)]
    pub has_finalizers: bool,
    /// By `PLURAL.GROUP`, for the wording of findings.
    #[serde(default)]
    pub kinds: BTreeMap<String, String>,
    /// That of the first custom resource in the work, or else of its first object.
    #[serde(default)]
    pub kind_of_work: String,
    /// The subject works only once it has won a Lease.
    #[serde(default)]
    pub has_election: bool,
    /// How long each stage had to rest before it was recorded.
    #[serde(default)]
    pub quiet_seconds: f64,
}

/// Where a difference is, whatever its values.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub resource: String,
    pub object: String,
    pub path: String,
}

impl From<&Difference> for Place {
    fn from(difference: &Difference) -> Self {
        let Difference { resource, object, path, .. } = difference.clone();
        Self { resource, object, path }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StageState {
    pub name: String,
    collections: BTreeMap<Collection, Objects<Shape>>,
    /// What any clean run deleted in this stage.
    pub deleted: BTreeSet<Place>,
    /// How many different watches the subject has open at its end.
    pub watches: usize,
    /// The subject wrote something in every clean run.
    pub has_writes: bool,
    /// From its start to the subject's last doing.
    pub busy_seconds: f64,
    /// The longest that the subject rested before it went on.
    pub pause_seconds: f64,
}

/// By collection: the OpenAPI document of its group, and its kind.
pub(super) type Schemas = BTreeMap<Collection, (std::sync::Arc<Value>, String)>;

impl Baseline {
    /// Keeps only what is true of `other` too.
    pub fn narrow(&mut self, other: &Self) {
        self.stages.iter_mut().zip(&other.stages).for_each(|(ours, theirs)| ours.narrow(theirs));
    }

    /// Whether a cluster that differs from one differs from the other too. How long the stages took does not count.
    pub fn expects_same_as(&self, other: &Self) -> bool {
        let is_same = |(ours, theirs): (&StageState, &StageState)| {
            ours.name == theirs.name && ours.follows_from(theirs) && theirs.follows_from(ours)
        };
        (self.stages.len(), self.has_election) == (other.stages.len(), other.has_election)
            && self.stages.iter().zip(&other.stages).all(is_same)
    }

    pub fn stage(&self, name: &str) -> Option<&StageState> {
        self.stages.iter().find(|stage| stage.name == name)
    }

    pub fn collections(&self) -> BTreeSet<&Collection> {
        self.stages.iter().flat_map(StageState::collections).collect()
    }

    pub fn counts(&self, difference: &Difference) -> bool {
        !self.unsteady.contains(&difference.into())
            && !self.ignored.iter().any(|path| path.covers(difference))
    }
}

impl StageState {
    pub(super) fn with_schemas(snapshot: &Snapshot, schemas: &Schemas) -> Self {
        let objects = |collection: &Collection| {
            let (document, kind) =
                schemas.get(collection).map_or((&Value::Null, ""), |(it, kind)| (&**it, &**kind));
            let schema = Schema::of_kind(document, kind);
            let shapes = |(name, values): (String, Vec<Value>)| {
                (name, values.iter().map(|value| Shape::of(value, schema)).collect())
            };
            let named = snapshot.by_name(collection).into_iter().map(shapes).collect();
            (collection.clone(), Objects { named, others: Some(0) })
        };
        Self { collections: snapshot.collections.keys().map(objects).collect(), ..Self::default() }
    }

    pub fn narrow(&mut self, other: &Self) {
        self.collections.retain(|collection, ours| {
            other.collections.get(collection).map(|theirs| ours.narrow(theirs)).is_some()
        });
        self.deleted.extend(other.deleted.iter().cloned());
        self.watches = self.watches.min(other.watches);
        self.has_writes &= other.has_writes;
        self.busy_seconds = self.busy_seconds.max(other.busy_seconds);
        self.pause_seconds = self.pause_seconds.max(other.pause_seconds);
    }

    /// Whether all that it expects is true of `other` too.
    fn follows_from(&self, other: &Self) -> bool {
        let mut common = self.clone();
        common.narrow(other);
        (&common.collections, &common.deleted, common.watches, common.has_writes)
            == (&self.collections, &self.deleted, self.watches, self.has_writes)
    }

    pub fn collections(&self) -> impl Iterator<Item = &Collection> {
        self.collections.keys()
    }

    /// A service whose `state` has had more entries in one clean run than in another.
    pub fn unsteady_service(&self) -> Option<&str> {
        let uncounted = self.collections.iter().filter(|(_, objects)| objects.others.is_none());
        let mut services = uncounted.filter_map(|(collection, _)| collection.service());
        services.find_map(|(name, is_stated)| is_stated.then_some(name))
    }

    /// The gravest first: whole objects, then fields, and last a status.
    pub fn differences(&self, actual: &Snapshot) -> Vec<Difference> {
        let mut found = self.compare(actual, Extras::OutsideNotes);
        found.retain(|it| !actual.is_rollout_history(it) && !is_clusters_own(it));
        found.sort_by_key(|it| {
            let is_leak = it.service().is_some() && it.is_surplus();
            (!it.path.is_empty(), !is_leak, it.service().is_some(), it.path.starts_with("/status"))
        });
        found
    }

    /// For the state of a single clean run, in which any value may be chance: only what is lacking, and words such as phases.
    pub fn plain_differences(&self, actual: &Snapshot) -> Vec<Difference> {
        let is_word = |value: &Value| {
            let is_capitalised = |text: &str| {
                text.starts_with(char::is_uppercase)
                    && text.chars().skip(1).take(2).all(char::is_lowercase)
            };
            value.is_boolean()
                || value.as_str().is_some_and(|text| {
                    is_capitalised(text) && text.chars().all(char::is_alphabetic)
                })
        };
        let mut found = self.differences(actual);
        let mut others = Vec::from_iter(
            found.iter().filter(|it| it.is_left_over()).map(|it| it.resource.clone()),
        );
        found.retain(|it| match &it.kind {
            // Another of its resource may be the same under a name that is chance.
            DifferenceKind::Missing { .. } if it.path.is_empty() => {
                let twin = others.iter().position(|resource| *resource == it.resource);
                twin.map(|index| others.swap_remove(index)).is_none()
            }
            DifferenceKind::Missing { .. } => {
                it.path.starts_with("/status") && !it.path.ends_with("/*")
            }
            DifferenceKind::Changed { expected, .. } => {
                it.path.starts_with("/status") && is_word(expected)
            }
            DifferenceKind::Count { expected, actual } => actual < expected,
            _ => false,
        });
        found
    }

    /// Every place that is no longer as it was.
    pub fn changes(&self, actual: &Snapshot) -> BTreeSet<Place> {
        self.compare(actual, Extras::Everywhere).iter().map(Place::from).collect()
    }

    /// Whether clean runs know this object by name. Others come and go as they like.
    pub fn names(&self, place: &Place) -> bool {
        self.collections.iter().any(|(collection, objects)| {
            collection.resource() == place.resource && objects.named.contains_key(&place.object)
        })
    }

    fn compare(&self, actual: &Snapshot, extras: Extras) -> Vec<Difference> {
        let mismatches = |shapes: &[Shape], values: Vec<Value>| {
            let twins = shapes.iter().zip(pair_up(shapes, &values, &[]).into_iter().flatten());
            twins.flat_map(|(shape, twin)| shape.mismatches(&values[twin], "", extras)).collect()
        };
        let of_collection = |(collection, objects): (&Collection, &Objects<Shape>)| {
            objects.differences(&collection.resource(), actual.by_name(collection), mismatches)
        };
        self.collections.iter().flat_map(of_collection).collect()
    }
}

impl Objects<Shape> {
    fn total(&self) -> Option<usize> {
        Some(self.others? + self.named.values().map(Vec::len).sum::<usize>())
    }

    fn narrow(&mut self, other: &Self) {
        let total = self.total().filter(|total| Some(*total) == other.total());
        self.named.retain(|name, ours| {
            let twins = other.named.get(name).filter(|twins| twins.len() == ours.len());
            twins.map(|twins| *ours = common_items(ours, twins, &[])).is_some()
        });
        self.others = total.map(|total| total - self.named.values().map(Vec::len).sum::<usize>());
    }
}

/// The control plane writes these, and each local cluster has its own port and authority.
fn is_clusters_own(Difference { resource, object, .. }: &Difference) -> bool {
    match resource.as_str() {
        "configmaps" => {
            object.ends_with("/kube-root-ca.crt")
                || object == "kube-system/extension-apiserver-authentication"
        }
        "services" | "endpoints" | "endpointslices.discovery.k8s.io" => {
            object == "default/kubernetes"
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn snapshot_of(plural: &str, items: &[Value]) -> Snapshot {
        let mut items = items.to_vec();
        for (uid, item) in items.iter_mut().enumerate() {
            item["metadata"]["uid"] = uid.to_string().into();
        }
        let mut snapshot = Snapshot::default();
        snapshot.set(&Collection::new("v1", plural, ""), &json!({"items": items}));
        snapshot
    }

    /// How `actual` differs from what the `clean` runs agree on.
    fn differences(clean: &[&[Value]], actual: &[Value]) -> String {
        let ports = json!({"x-kubernetes-list-map-keys": ["port"]});
        let thing = json!({
            "x-kubernetes-group-version-kind": [{"kind": "Thing"}],
            "properties": {"ports": ports},
        });
        let document = json!({"components": {"schemas": {"Thing": thing}}});
        let schemas =
            [(Collection::new("v1", "things", ""), (document.into(), "Thing".into()))].into();
        let mut states = clean
            .iter()
            .map(|items| StageState::with_schemas(&snapshot_of("things", items), &schemas));
        let mut state = states.next().unwrap();
        states.for_each(|other| state.narrow(&other));
        let found = state.differences(&snapshot_of("things", actual));
        found.iter().map(Difference::to_string).collect::<Vec<_>>().join("; ")
    }

    fn named(name: &str, mut fields: Value) -> Value {
        fields["metadata"]["name"] = name.into();
        fields
    }

    fn against(clean: Value, actual: Value) -> String {
        differences(&[&[named("a", clean)]], &[named("a", actual)])
    }

    #[test]
    fn only_what_clean_runs_agree_on_counts() {
        let thing = |name, size: u8, nonce: u8| {
            let at = format!("2026-01-01T00:00:0{}Z", nonce / 3);
            named(name, json!({"size": size, "nonce": nonce, "at": at}))
        };
        let clean: [&[Value]; 2] =
            [&[thing("a", 1, 1), thing("r1", 1, 1)], &[thing("a", 1, 2), thing("r2", 1, 1)]];
        assert_eq!(differences(&clean, &[thing("a", 1, 9), thing("r3", 5, 1)]), "");
        assert_eq!(
            differences(&clean, &[thing("a", 2, 1), thing("r3", 1, 1)]),
            "/size of things a is 2, not 1"
        );
        assert_eq!(
            differences(&clean, &[thing("r3", 1, 1), thing("r4", 1, 1)]),
            "things a is missing; there are 2 things with changing names, not 1"
        );
    }

    #[test]
    fn two_baselines_expect_the_same_whatever_their_times_and_the_order_of_their_lists() {
        let of = |items: &[Value], busy_seconds| {
            let state = StageState::with_schemas(&snapshot_of("things", items), &Schemas::new());
            Baseline { stages: vec![StageState { busy_seconds, ..state }], ..Baseline::default() }
        };
        let thing = |args: &[&str]| named("a", json!({"args": args}));
        let first = of(&[thing(&["p", "q"])], 1.0);
        assert!(first.expects_same_as(&of(&[thing(&["q", "p"])], 9.0)));
        for other in [&[thing(&["p"])][..], &[thing(&["p", "q"]), named("later", json!({}))]] {
            let other = of(other, 1.0);
            assert!(!first.expects_same_as(&other) && !other.expects_same_as(&first));
        }
    }

    #[test]
    fn lists_go_by_their_keys_and_never_by_their_order() {
        let port = |port: u16, name: &str| json!({"port": port, "name": name});
        let clean = json!({"ports": [port(1, "x"), port(2, "y")], "args": ["p", "q"]});
        let shuffled = json!({"ports": [port(2, "y"), port(1, "x")], "args": ["q", "p"]});
        assert_eq!(against(clean.clone(), shuffled), "");
        assert_eq!(
            against(clean, json!({"ports": [port(2, "x")], "args": ["q"]})),
            r#"/args of things a lacks "p"; /ports/port=1 of things a is missing; /ports/port=2/name of things a is "x", not "y""#
        );
    }

    #[test]
    fn a_doubled_entry_and_a_leftover_finalizer_show() {
        let with = |finalizers: &[&str]| json!({"metadata": {"finalizers": finalizers}});
        assert_eq!(
            against(with(&["x"]), with(&["x", "x"])),
            r#"/metadata/finalizers of things a has "x" twice"#
        );
        assert_eq!(
            against(with(&[]), with(&["x"])),
            r#"/metadata/finalizers of things a still has ["x"]"#
        );
        assert_eq!(
            against(
                json!({"status": {"members": ["m"]}}),
                json!({"status": {"members": ["m", "m"]}})
            ),
            r#"/status/members of things a has "m" twice"#
        );
    }

    #[test]
    fn the_highest_missing_node_is_named() {
        let clean =
            json!({"status": {"conditions": [{"at": "2026-01-01T00:00:00Z", "type": "Ready"}]}});
        assert_eq!(against(clean, json!({})), "/status of things a is missing");
    }

    #[test]
    fn notes_of_past_trouble_are_no_difference() {
        let ready = |reason: &str| json!({"type": "Ready", "status": "True", "reason": reason});
        let troubled = json!({
            "metadata": {"annotations": {"retries": "1"}},
            "status": {"conditions": [{"type": "Degraded"}, ready("Retried")], "lastError": "x"},
        });
        assert_eq!(against(json!({"status": {"conditions": [ready("Made")]}}), troubled), "");
    }

    #[test]
    fn a_frameworks_own_notes_are_no_difference() {
        let noted = json!({
            "metadata": {"annotations": {"kopf.zalando.org/last-handled-configuration": "{}"}},
            "status": {"kopf": {"progress": 1}, "retries": 0, "size": 1},
        });
        assert_eq!(against(noted.clone(), json!({"status": {"retries": 3, "size": 1}})), "");
        let stored = Shape::of(&noted, Schema::of_kind(&Value::Null, ""));
        let bare = json!({"metadata": {}, "status": {"size": 1}});
        assert_eq!(stored.mismatches(&bare, "", Extras::OutsideNotes), []);
    }

    #[test]
    fn a_status_that_is_behind_its_spec_shows() {
        let at = |observed: u8| json!({"metadata": {"generation": 2}, "status": {"observedGeneration": observed}});
        assert!(against(at(2), at(1)).contains("(an earlier generation)"));
        assert_eq!(against(at(1), at(2)), "");
    }

    #[test]
    fn what_only_some_clean_runs_have_may_be_absent_or_present() {
        let thing = |fields| [named("a", fields)];
        let clean: [&[Value]; 2] =
            [&thing(json!({"x": 1, "list": ["p"]})), &thing(json!({"list": ["p", "q"]}))];
        assert_eq!(differences(&clean, &thing(json!({"x": 2, "list": ["r", "p"]}))), "");
        assert_eq!(differences(&clean, &thing(json!({}))), "/list of things a is missing");
    }

    #[test]
    fn one_clean_run_shows_only_what_is_lacking_and_wrong_words() {
        let owner =
            |phase: &str, id: &str| named("a", json!({"status": {"phase": phase, "id": id}}));
        let clean = snapshot_of("things", &[owner("Ready", "x1"), named("part-x1", json!({}))]);
        let state = StageState::with_schemas(&clean, &Schemas::new());
        let count = |items: &[Value]| state.plain_differences(&snapshot_of("things", items)).len();
        assert_eq!(count(&[owner("Ready", "y2"), named("part-y2", json!({}))]), 0);
        assert_eq!(count(&[owner("Failed", "y2")]), 2);
    }

    #[test]
    fn a_secret_stays_out_of_it() {
        let secrets =
            snapshot_of("secrets", &[named("s", json!({"data": {"key": "aHVudGVyMg=="}}))]);
        let stored = json!(StageState::with_schemas(&secrets, &Schemas::new())).to_string();
        assert!(stored.contains("(hidden)") && !stored.contains("aHVu"));
    }

    #[test]
    fn the_history_of_a_stateful_set_may_differ_and_the_subjects_own_may_not() {
        let collection = Collection::new("apps/v1", "controllerrevisions", "");
        let with = |owners: &[&str]| {
            let revision = |kind| json!({"metadata": {"name": kind, "uid": kind, "ownerReferences": [{"kind": kind}]}});
            let mut snapshot = Snapshot::default();
            snapshot
                .set(&collection, &json!({"items": Vec::from_iter(owners.iter().map(revision))}));
            snapshot
        };
        let clean = StageState::with_schemas(&with(&[]), &Schemas::new());
        let found = clean.differences(&with(&["StatefulSet", "Widget"]));
        assert_eq!(Vec::from_iter(found.iter().map(|it| &it.object)), ["Widget"]);
    }

    #[test]
    fn the_control_planes_own_objects_may_differ_from_cluster_to_cluster() {
        let with = |port: u16| {
            let service = |name| json!({"metadata": {"name": name, "namespace": "default", "uid": name}, "spec": {"port": port}});
            let mut snapshot = Snapshot::default();
            let list = json!({"items": [service("kubernetes"), service("own")]});
            snapshot.set(&Collection::new("v1", "services", ""), &list);
            snapshot
        };
        let found = StageState::with_schemas(&with(1), &Schemas::new()).differences(&with(2));
        assert_eq!(Vec::from_iter(found.iter().map(|it| &it.object)), ["default/own"]);
    }

    #[test]
    fn an_ignored_path_covers_what_lies_inside_it() {
        let difference = Difference {
            resource: "deployments.apps".into(),
            object: "a".into(),
            path: "/spec/ports/port=1/name".into(),
            kind: DifferenceKind::Destroyed,
        };
        let covers = |path: &str| path.parse::<IgnoredPath>().unwrap().covers(&difference);
        assert!(
            ["/spec", "deployments", "deployments.apps/spec/ports/*/name"].into_iter().all(covers)
        );
        assert!(!["/spec/port", "secrets/spec", "/spec/ports/*/name/x"].into_iter().any(covers));
        assert!("Deployment/spec".parse::<IgnoredPath>().is_err());
    }
}
