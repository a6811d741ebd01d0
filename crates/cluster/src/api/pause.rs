//! Stops the pods of the workload that `--workload` names, and starts them again.
//!
//! This is the one change that Brownout makes to an object of the user's. What undoes it is written
//! first, in a ConfigMap of its own: an annotation would be copied into the rollout history.

use std::collections::BTreeMap;
use std::time::Duration;

use brownout_base::Error;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::client::{ApiError, Client, Patch};
use super::collection::Collection;
use super::ledger::Ledger;
use super::ownership::handed_back;
use crate::Fields;
use crate::workload::is_observed;

/// These three are stored in clusters, so they stay as they are.
const RECORD_KEY: &str = "brownout-pause.json";
const NO_NODE: &str = "brownout.example/paused";
const MANAGER: &str = "brownout-pause";
/// So that the revisions of a pause push none of the user's out.
const SPARE_REVISIONS: i64 = 10;
const CONTROLLER_TIME: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(100);
const CONFLICT_TRIES: usize = 20;

/// What a pause sets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Field {
    Replicas,
    /// With `Delete`, a StatefulSet that shrinks deletes its volumes.
    WhenScaled,
    /// A DaemonSet has no replicas, so it is made to fit no node.
    NodeSelector,
    HistoryLimit,
}

impl Field {
    const ALL: [Self; 4] =
        [Self::Replicas, Self::WhenScaled, Self::NodeSelector, Self::HistoryLimit];

    fn of(workload: &Value) -> &'static [Self] {
        match workload.kind() {
            "DaemonSet" => &[Self::NodeSelector, Self::HistoryLimit],
            _ if Self::WhenScaled.value(workload) == "Delete" => {
                &[Self::Replicas, Self::WhenScaled]
            }
            _ => &[Self::Replicas],
        }
    }

    fn path(self) -> &'static [&'static str] {
        match self {
            Self::Replicas => &["spec", "replicas"],
            Self::WhenScaled => &["spec", "persistentVolumeClaimRetentionPolicy", "whenScaled"],
            Self::NodeSelector => &["spec", "template", "spec", "nodeSelector", NO_NODE],
            Self::HistoryLimit => &["spec", "revisionHistoryLimit"],
        }
    }

    /// A node selector is managed as a whole.
    fn managed_path(self) -> &'static [&'static str] {
        if self == Self::NodeSelector { &self.path()[..4] } else { self.path() }
    }

    fn value(self, workload: &Value) -> &Value {
        self.path().iter().fold(workload, |value, step| &value[step])
    }

    fn while_paused(self, before: &Value) -> Value {
        match self {
            Self::Replicas => 0.into(),
            Self::WhenScaled => "Retain".into(),
            Self::NodeSelector => "true".into(),
            Self::HistoryLimit => (before.as_i64().unwrap_or(0).saturating_add(SPARE_REVISIONS))
                .min(i32::MAX.into())
                .into(),
        }
    }
}

/// All that is needed to undo a pause, by this process or by `cleanup`. It is stored: add to it, never rename.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pause {
    kind: String,
    name: String,
    uid: String,
    before: BTreeMap<Field, Value>,
    managed_fields: Vec<Value>,
    /// Of a DaemonSet: the name and number of its current revision.
    revision: Option<(String, i64)>,
    /// That of the record, which can so speak of no other.
    #[serde(skip)]
    namespace: String,
}

impl Pause {
    /// Writes the record into `ledger`, and changes nothing yet. Only one run can have the record's name.
    pub async fn record(ledger: &Ledger, workload: &Value) -> Result<Self, ApiError> {
        let before = |field: &Field| (*field, field.value(workload).clone());
        let mut pause = Self {
            kind: workload.kind().into(),
            name: workload.name().into(),
            uid: workload.uid().into(),
            before: Field::of(workload).iter().map(before).collect(),
            managed_fields: workload.items("/metadata/managedFields").into(),
            revision: None,
            namespace: workload.namespace().into(),
        };
        let revisions = pause.revisions(ledger.client()).await?;
        pause.revision = revisions.last().map(|last| (last.name().into(), number(last)));
        let mut record = Self::place_of_record(workload);
        record["data"] = json!({RECORD_KEY: json!(pause).to_string()});
        ledger.create(&record).await.map(|_| pause)
    }

    /// An empty ConfigMap, with the name that the workload's record has.
    pub fn place_of_record(workload: &Value) -> Value {
        let metadata = json!({"name": format!("brownout-pause-{}", workload.uid()), "namespace": workload.namespace()});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    }

    /// `None` for any other object.
    pub(super) fn of_record(record: &Value) -> Option<Self> {
        let pause: Self = serde_json::from_str(record["data"][RECORD_KEY].as_str()?).ok()?;
        Some(Self { namespace: record.namespace().into(), ..pause })
    }

    pub fn title(&self) -> String {
        format!("{}/{}/{}", self.namespace, self.kind.to_lowercase(), self.name)
    }

    /// Its pods then begin to stop.
    pub async fn begin(&self, ledger: &Ledger) -> Result<(), ApiError> {
        let fields = Field::ALL;
        self.edit(ledger.client(), &fields, |field, before, now| {
            (now == before).then(|| field.while_paused(before))
        })
        .await
    }

    /// Whether nobody has started its pods again.
    pub async fn holds(&self, client: &Client) -> Result<bool, ApiError> {
        let Some(workload) = self.workload(client).await? else { return Ok(false) };
        let mut stopping = self.before.iter().filter(|(field, _)| **field != Field::HistoryLimit);
        Ok(stopping.all(|(field, before)| *field.value(&workload) == field.while_paused(before)))
    }

    /// Undoes it, but for a value that someone else has set since. It can be repeated after a failure at any step.
    pub async fn end(&self, ledger: &Ledger) -> Result<(), Error> {
        let client = ledger.client();
        let undo = |field: Field, before: &Value, now: &Value| {
            (*now == field.while_paused(before)).then(|| before.clone())
        };
        self.edit(client, &[Field::Replicas, Field::WhenScaled, Field::NodeSelector], undo).await?;
        if self.before.contains_key(&Field::NodeSelector) {
            self.await_controller(client).await?;
            self.restore_history(client).await?;
        }
        Ok(self.edit(client, &[Field::HistoryLimit], undo).await?)
    }

    fn path(&self) -> String {
        let plural = format!("{}s", self.kind.to_lowercase());
        Collection::new("apps/v1", &plural, &self.namespace).object(&self.name)
    }

    /// `None` once it has been deleted, even if a namesake has its place.
    async fn workload(&self, client: &Client) -> Result<Option<Value>, ApiError> {
        Ok(client.get(&self.path()).await?.filter(|workload| workload.uid() == self.uid))
    }

    /// Sets each of `fields` to what `choose` gives for its first and its present value, all in one write.
    async fn edit(
        &self,
        client: &Client,
        fields: &[Field],
        choose: impl Fn(Field, &Value, &Value) -> Option<Value>,
    ) -> Result<(), ApiError> {
        let mut owners = self.managed_fields.clone();
        self.patch(client, |workload| {
            // Otherwise an earlier edit was cut short, and only the record knows the owners.
            if !is_borrowed(workload) {
                owners = workload.items("/metadata/managedFields").into();
            }
            let mut patch = None;
            for (field, before) in self.before.iter().filter(|(field, _)| fields.contains(field)) {
                let now = field.value(workload);
                if let Some(value) = choose(*field, before, now).filter(|value| value != now) {
                    let root = patch.get_or_insert(Value::Null);
                    *field.path().iter().fold(root, |patch, step| &mut patch[step]) = value;
                }
            }
            patch
        })
        .await?;
        // The server gives a changed field to its writer, whatever the same write says of owners.
        self.patch(client, |workload| {
            let live = workload.items("/metadata/managedFields");
            let entries = handed_back(live, &owners, MANAGER, &Field::ALL.map(Field::managed_path));
            is_borrowed(workload).then(|| json!({"metadata": {"managedFields": entries}}))
        })
        .await
    }

    /// A merge patch, which applies only to the version that it was made from.
    async fn patch(
        &self,
        client: &Client,
        mut make: impl FnMut(&Value) -> Option<Value>,
    ) -> Result<(), ApiError> {
        let path = format!("{}?fieldManager={MANAGER}", self.path());
        let mut tries = 1;
        while let Some(workload) = self.workload(client).await?
            && let Some(mut patch) = make(&workload)
        {
            patch["metadata"]["resourceVersion"] = workload["metadata"]["resourceVersion"].clone();
            match client.unguarded_patch(&path, Patch::Merge, &patch).await {
                Err(error) if error.code() == Some(409) && tries < CONFLICT_TRIES => tries += 1,
                patched => return patched.map(drop),
            }
            sleep(LOOK_EVERY).await;
        }
        Ok(())
    }

    async fn await_controller(&self, client: &Client) -> Result<(), Error> {
        let deadline = Instant::now() + CONTROLLER_TIME;
        while self.workload(client).await?.is_some_and(|it| !is_observed(&it)) {
            if Instant::now() > deadline {
                return Err(Error::environment(
                    format!("the controller of {} has not seen its new spec", self.title()),
                    "check that kube-controller-manager runs",
                ));
            }
            sleep(LOOK_EVERY).await;
        }
        Ok(())
    }

    fn revisions_collection(&self) -> Collection {
        Collection::new("apps/v1", "controllerrevisions", &self.namespace)
    }

    /// Those of a DaemonSet, oldest first. Pausing another kind makes none.
    async fn revisions(&self, client: &Client) -> Result<Vec<Value>, ApiError> {
        if !self.before.contains_key(&Field::NodeSelector) {
            return Ok(Vec::new());
        }
        let list = client.get(self.revisions_collection().path()).await?.unwrap_or_default();
        let is_own = |revision: &&Value| {
            revision
                .items("/metadata/ownerReferences")
                .iter()
                .any(|owner| owner["uid"] == *self.uid)
        };
        let mut revisions: Vec<_> = list.items("/items").iter().filter(is_own).cloned().collect();
        revisions.sort_by_key(number);
        Ok(revisions)
    }

    /// Deletes the revisions that the pause has caused, and gives the current one its number back.
    async fn restore_history(&self, client: &Client) -> Result<(), ApiError> {
        let collection = self.revisions_collection();
        let is_paused = |revision: &Value| !Field::NodeSelector.value(&revision["data"]).is_null();
        let (paused, real): (Vec<_>, Vec<_>) =
            self.revisions(client).await?.into_iter().partition(is_paused);
        for revision in paused {
            client
                .delete_exactly(&collection.object(revision.name()), revision.uid(), "Background")
                .await?;
        }
        if let (Some((name, first_number)), [others @ .., current]) = (&self.revision, &real[..])
            && current.name() == name
            && others.iter().all(|other| number(other) < *first_number)
        {
            let patch = json!({"metadata": {"uid": current.uid()}, "revision": first_number});
            client.unguarded_patch(&collection.object(name), Patch::Merge, &patch).await?;
        }
        Ok(())
    }
}

fn number(revision: &Value) -> i64 {
    revision["revision"].as_i64().unwrap_or(0)
}

fn is_borrowed(workload: &Value) -> bool {
    workload.items("/metadata/managedFields").iter().any(|entry| entry["manager"] == MANAGER)
}
