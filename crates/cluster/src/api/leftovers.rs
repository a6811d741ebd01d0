//! `brownout cleanup`: finds by their label what killed runs left in a cluster, and removes it.

use std::collections::{BTreeMap, BTreeSet};

use brownout_base::Error;
use brownout_project::access::ClusterAccess;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::client::{ApiError, Client, Patch};
use super::collection::{Collection, api_path};
use super::ledger::Ledger;
use super::pause::Pause;
use super::removal::{self, Entry, Patience};
use super::run_id::{RUN_LABEL, TWIN_LABEL, creator, is_running};
use crate::Fields;

const LISTS_AT_ONCE: usize = 8;
/// Where release 0.1 kept the spec of a workload that it had wired in place.
const ORIGINAL_SPEC: &str = "brownout.example/original-spec";

pub struct Sweep<'a> {
    pub access: &'a ClusterAccess,
    /// With none, the whole cluster is searched.
    pub namespace: Option<&'a str>,
    /// The path of a workload that release 0.1 may have left wired.
    pub workload: Option<String>,
    pub patience: Patience<'a>,
}

/// Each object is named for people.
#[derive(Default)]
pub struct SweepReport {
    pub removed: Vec<String>,
    pub resumed: Vec<String>,
    /// Their run is still going on.
    pub in_use: Vec<String>,
    /// The resources or API versions that could not be listed, by the reason.
    pub unsearched: BTreeMap<String, Vec<String>>,
}

struct Found {
    entry: Entry,
    object: Value,
}

impl Sweep<'_> {
    /// `report` has what was done, also after a failure.
    pub async fn run(&self, report: &mut SweepReport) -> Result<(), Error> {
        let ledger = Ledger::open(self.access).await?;
        let client = ledger.client();
        let mut found = self.search(client, report).await?;
        let in_use = found.extract_if(.., |it| creator(&it.object).is_some_and(is_running));
        report.in_use.extend(in_use.map(|it| it.object.title()));

        // A twin goes before its original returns, and that runs the finalizers of the work.
        let is_twin = |it: &mut Found| it.object["metadata"]["labels"][TWIN_LABEL].is_string();
        let twins: Vec<_> = found.extract_if(.., is_twin).collect();
        let twins_removed = self.remove(client, &twins, report).await;
        for pause in found.iter().filter_map(|it| Pause::of_record(&it.object)) {
            pause.end(&ledger).await?;
            report.resumed.push(pause.title());
        }
        if let Some(path) = &self.workload {
            report.resumed.extend(unwire(client, path).await?);
        }
        self.remove(client, &found, report).await.and(twins_removed)
    }

    async fn remove(
        &self,
        client: &Client,
        found: &[Found],
        report: &mut SweepReport,
    ) -> Result<(), Error> {
        let entries: Vec<_> = found.iter().map(|it| it.entry.clone()).collect();
        let left = removal::remove(client, &entries, &self.patience).await;
        let is_left = |it: &Found| {
            left.iter().any(|left| left.object == it.object.title() || left.object == it.entry.path)
        };
        report.removed.extend(found.iter().filter(|it| !is_left(it)).map(|it| it.object.title()));
        removal::check_gone(&left, self.access)
    }

    async fn search(&self, client: &Client, report: &mut SweepReport) -> Result<Vec<Found>, Error> {
        let resources = self.resources(client, report).await?;
        let namespace = self.namespace.unwrap_or_default();
        let lists = stream::iter(&resources).map(async |resource| {
            let collection = Collection::new(&resource.api_version, &resource.plural, namespace);
            (resource, client.get(&collection.labelled(RUN_LABEL)).await)
        });
        let mut lists = lists.buffered(LISTS_AT_ONCE);
        let mut found = BTreeMap::new();
        while let Some((resource, list)) = lists.next().await {
            let list =
                list.unwrap_or_else(|error| report.note_unsearched(&resource.plural, &error));
            let items = list.iter().flat_map(|list| list.items("/items"));
            for mut object in items.filter(|object| creator(object).is_some()).cloned() {
                // The items of a built-in list do not say it.
                object["kind"] = resource.kind.as_str().into();
                let collection =
                    Collection::new(&resource.api_version, &resource.plural, object.namespace());
                let entry = Entry::of(collection.object(object.name()), &object);
                found.insert(object.uid().to_owned(), Found { entry, object });
            }
        }
        Ok(found.into_values().collect())
    }

    /// Those that can be listed and deleted, each in one version.
    async fn resources(
        &self,
        client: &Client,
        report: &mut SweepReport,
    ) -> Result<Vec<Resource>, Error> {
        let groups = client.get("/apis").await?.unwrap_or_default();
        let versions = groups.items("/groups").iter().flat_map(|group| group.items("/versions"));
        let mut seen = BTreeSet::new();
        let mut resources = Vec::new();
        for api_version in ["v1"].into_iter().chain(versions.map(|it| it.text("/groupVersion"))) {
            let served = client.get(&api_path(api_version)).await;
            let served = served.unwrap_or_else(|error| report.note_unsearched(api_version, &error));
            let group = api_version.split('/').next();
            for entry in served.iter().flat_map(|served| served.items("/resources")) {
                let can = |verb: &str| entry.items("/verbs").contains(&verb.into());
                let plural = entry.text("/name").to_owned();
                if can("list")
                    && can("delete")
                    && (self.namespace.is_none() || entry["namespaced"] == true)
                    && seen.insert((group, plural.clone()))
                {
                    resources.push(Resource {
                        api_version: api_version.into(),
                        plural,
                        kind: entry.kind().into(),
                    });
                }
            }
        }
        Ok(resources)
    }
}

struct Resource {
    api_version: String,
    plural: String,
    kind: String,
}

impl SweepReport {
    fn note_unsearched(&mut self, what: &str, error: &ApiError) -> Option<Value> {
        let reason = match error.code() {
            Some(403) => "you may not list them; --namespace needs fewer rights".into(),
            _ => error.to_string(),
        };
        self.unsearched.entry(reason).or_default().push(what.into());
        None
    }
}

/// Puts back the spec that release 0.1 stored on a workload, and gives the workload's name if there was one.
async fn unwire(client: &Client, path: &str) -> Result<Option<String>, Error> {
    let workload = client.get(path).await?.unwrap_or_default();
    let Some(stored) = workload["metadata"]["annotations"][ORIGINAL_SPEC].as_str() else {
        return Ok(None);
    };
    let spec: Value = serde_json::from_str(stored).map_err(|error| {
        Error::invalid(
            format!("the annotation {ORIGINAL_SPEC} of {} is no spec: {error}", workload.title()),
            "remove it, and apply the workload's own manifest again",
        )
    })?;
    let patch = json!([
        {"op": "test", "path": "/metadata/uid", "value": workload.uid()},
        {"op": "remove", "path": format!("/metadata/annotations/{}", ORIGINAL_SPEC.replace('/', "~1"))},
        {"op": "replace", "path": "/spec", "value": spec},
    ]);
    client.unguarded_patch(path, Patch::Json, &patch).await?;
    Ok(Some(workload.title()))
}
