//! A workload in the user's cluster, which keeps its own original spec while it has the sidecar.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use brownout_cluster::inject::{InjectSpec, wire_template};
use brownout_cluster::{Client, Collection, Fields, Patch};
use brownout_server::Error;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::pod::has_finished;

/// Stored in clusters, so it stays as it is.
const ORIGINAL: &str = "brownout.example/original-spec";
/// On the pods of one run.
pub(super) const RUN_LABEL: &str = "brownout.example/run";
const KINDS: [(&str, &str); 3] =
    [("deployment", "deploy"), ("statefulset", "sts"), ("daemonset", "ds")];
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(250);
const STOP_TIME: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub struct WorkloadPath {
    pub(super) namespace: String,
    kind: &'static str,
    name: String,
}

impl FromStr for WorkloadPath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let steps: Vec<_> = text.split('/').collect();
        let [namespace, kind, name] = steps[..] else {
            return Err("write it as NS/KIND/NAME, such as operators/deployment/manager");
        };
        let given = kind.to_ascii_lowercase();
        let given = given.trim_end_matches(".apps");
        let known = KINDS
            .iter()
            .find(|(long, short)| given.trim_end_matches('s') == *long || given == *short);
        let (kind, _) = known.ok_or("its kind must be deployment, statefulset or daemonset")?;
        if namespace.is_empty() || name.is_empty() {
            return Err("give both its namespace and its name");
        }
        Ok(Self { namespace: namespace.into(), kind, name: name.into() })
    }
}

impl fmt::Display for WorkloadPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.namespace, self.kind, self.name)
    }
}

pub(super) struct Deployed<'a> {
    pub client: &'a Client,
    pub path: &'a WorkloadPath,
}

impl Deployed<'_> {
    fn url(&self) -> String {
        let WorkloadPath { namespace, kind, name } = self.path;
        Collection::new("apps/v1", &format!("{kind}s"), namespace).object(name)
    }

    pub fn pods(&self) -> Collection {
        Collection::new("v1", "pods", &self.path.namespace)
    }

    async fn get(&self) -> Result<Value, Error> {
        self.client.get(&self.url()).await?.ok_or_else(|| {
            let WorkloadPath { namespace, kind, .. } = self.path;
            Error::invalid(
                format!("--workload {}: there is no such {kind}", self.path),
                format!("`kubectl -n {namespace} get {kind}s` lists them"),
            )
        })
    }

    /// Its spec, which no other run may have changed.
    pub async fn original(&self) -> Result<Value, Error> {
        let mut object = self.get().await?;
        if object["metadata"]["annotations"][ORIGINAL].is_string() {
            return Err(Error::environment(
                format!("{} has the sidecar of another run, or of one that was killed", self.path),
                format!("once that has ended, run `brownout cleanup --workload {}`", self.path),
            ));
        }
        Ok(object["spec"].take())
    }

    /// As far as the Pod Security level of its namespace goes.
    pub async fn may_be_privileged(&self) -> bool {
        let path = Collection::new("v1", "namespaces", "").object(&self.path.namespace);
        let Ok(Some(namespace)) = self.client.get(&path).await else { return false };
        let level = &namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"];
        level.is_null() || level == "privileged"
    }

    /// The spec for one run. A second pod, or an old one, would do the work in the subject's place.
    pub fn wired(&self, original: &Value, sidecar: &InjectSpec, run: &str) -> Result<Value, Error> {
        let mut spec = original.clone();
        wire_template(&self.path.to_string(), &mut spec["template"], sidecar)?;
        spec["template"]["metadata"]["labels"][RUN_LABEL] = run.into();
        match self.path.kind {
            "deployment" => {
                spec["replicas"] = 1.into();
                spec["paused"] = false.into();
                spec["strategy"] = json!({"type": "Recreate"});
            }
            "statefulset" => {
                spec["replicas"] = 1.into();
                spec["updateStrategy"] = json!({"type": "OnDelete"});
            }
            _ => spec["updateStrategy"] = json!({"type": "OnDelete"}),
        }
        Ok(spec)
    }

    /// The new spec and the record of the old one are a single write.
    pub async fn replace_spec(&self, wired: &Value, original: &Value) -> Result<(), Error> {
        let object = self.get().await?;
        let original = original.to_string();
        let keep = match object["metadata"]["annotations"].is_object() {
            true => json!({"op": "add", "path": annotation_pointer(), "value": original}),
            false => {
                json!({"op": "add", "path": "/metadata/annotations", "value": {ORIGINAL: original}})
            }
        };
        let patch = json!([keep, {"op": "replace", "path": "/spec", "value": wired}]);
        Ok(self.client.patch(&self.url(), Patch::Json, &patch).await.map(drop)?)
    }

    /// Waits until it has no pod but those of `run`.
    pub async fn retire_other_pods(&self, run: &str) -> Result<(), Error> {
        self.retire_pods(&format!("{RUN_LABEL}!={run}")).await
    }

    async fn retire_pods(&self, selector: &str) -> Result<(), Error> {
        let deadline = Instant::now() + STOP_TIME;
        while self.delete_pods(selector).await? {
            if Instant::now() > deadline {
                return Err(Error::environment(
                    format!("the earlier pods of {} do not stop", self.path),
                    "`kubectl describe pod` says why",
                ));
            }
            sleep(LOOK_EVERY).await;
        }
        Ok(())
    }

    /// Of its own pods that have such labels. Returns whether there were any.
    async fn delete_pods(&self, selector: &str) -> Result<bool, Error> {
        let object = self.get().await?;
        let pods = self.client.get(&self.pods().labelled(selector)).await?.unwrap_or_default();
        let is_own = |pod: &&Value| {
            let mut owners = pod.items("/metadata/ownerReferences").iter();
            owners.any(|owner| self.is_named_by(owner.kind(), owner.text("/name")))
                && !has_finished(pod)
        };
        let own: Vec<_> = pods.items("/items").iter().filter(is_own).collect();
        // A Deployment replaces its pods by itself. The others must first have seen the new spec.
        let is_seen = object["status"]["observedGeneration"] == object["metadata"]["generation"];
        for pod in own.iter().filter(|_| self.path.kind != "deployment" && is_seen) {
            let only_that = json!({"preconditions": {"uid": pod["metadata"]["uid"]}});
            match self.client.delete(&self.pods().object(pod.name()), Some(only_that)).await {
                Err(error) if error.code() != Some(409) => return Err(error.into()),
                _ => {}
            }
        }
        Ok(!own.is_empty())
    }

    /// Whether that is the workload, or one of its ReplicaSets.
    pub fn is_named_by(&self, kind: &str, name: &str) -> bool {
        match (kind, self.path.kind) {
            ("ReplicaSet", "deployment") => {
                name.rsplit_once('-').is_some_and(|(stem, _)| stem == self.path.name)
            }
            (_, own) => kind.eq_ignore_ascii_case(own) && name == self.path.name,
        }
    }

    /// Returns whether there was anything to put back.
    pub async fn restore(&self) -> Result<bool, Error> {
        let object = self.get().await?;
        let Some(original) = object["metadata"]["annotations"][ORIGINAL].as_str() else {
            return Ok(false);
        };
        let original: Value = serde_json::from_str(original).map_err(|error| {
            Error::invalid(
                format!("the annotation {ORIGINAL} of {} is no spec: {error}", self.path),
                "remove it, and apply the workload's own manifest again",
            )
        })?;
        let patch = json!([
            {"op": "remove", "path": annotation_pointer()},
            {"op": "replace", "path": "/spec", "value": original},
        ]);
        self.client.patch(&self.url(), Patch::Json, &patch).await?;
        // A pod that never turned Ready would hold up the rollout, with its faults.
        if self.path.kind != "deployment" {
            self.retire_pods(RUN_LABEL).await?;
        }
        Ok(true)
    }
}

fn annotation_pointer() -> String {
    format!("/metadata/annotations/{}", ORIGINAL.replace('/', "~1"))
}
