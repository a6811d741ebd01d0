//! A node with no kubelet: pods are bound and turn Ready or finish, and claims are bound. No container runs.

mod needs;
mod status;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use futures_util::StreamExt;
use ipnet::Ipv4Net;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
pub use status::pod_ip;
pub(crate) use status::running;

use crate::{Admin, ApiError, Change, Collection, Fields, Patch};

pub(crate) const NAME: &str = "brownout-node";
/// It is set aside for tests of networks, so no real host has one of these.
pub(crate) const POD_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 15);
const NODE_IP: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
pub(crate) const CPU: &str = "64";
pub(crate) const MEMORY: &str = "256Gi";
const STORAGE_CLASS: &str = "standard";
/// A webhook or an etcd fault may refuse a write for a while, and not all that a pod waits for is watched.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

fn now() -> Time {
    Time(Timestamp::now())
}

pub(crate) async fn register(client: &Admin) -> Result<(), ApiError> {
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let labels = json!({
        "kubernetes.io/hostname": NAME,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": architecture,
    });
    let room = json!({"cpu": CPU, "memory": MEMORY, "pods": "1000"});
    let node = json!({
        "metadata": {"name": NAME, "labels": labels},
        "status": {
            "capacity": room,
            "allocatable": room,
            "addresses": [{"type": "InternalIP", "address": NODE_IP}],
            "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": now()}],
        },
    });
    let nodes = Collection::new("v1", "nodes", "");
    client.post(nodes.path(), &node).await?;
    // Admission has tainted it as not ready.
    client.patch(&nodes.object(NAME), Patch::Merge, &json!({"spec": {"taints": null}})).await?;
    Ok(())
}

pub(crate) async fn offer_storage(client: &Admin) -> Result<(), ApiError> {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {
            "name": STORAGE_CLASS,
            "annotations": {"storageclass.kubernetes.io/is-default-class": "true"},
        },
        "provisioner": "brownout.example/simulated",
        "allowVolumeExpansion": true,
    });
    client.apply(&class).await.map(drop)
}

/// Plays scheduler, kubelet and provisioner, for ever.
pub(crate) async fn simulate(client: Admin) {
    let watched = ["pods", "persistentvolumeclaims", "secrets", "configmaps", "serviceaccounts"];
    let mut changes = futures_util::stream::select_all(
        watched.map(|plural| client.watch(&Collection::new("v1", plural, ""))),
    );
    let mut retries = tokio::time::interval(RETRY_PAUSE);
    retries.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut unfinished = BTreeMap::<String, Change>::new();
    loop {
        let change = tokio::select! {
            change = changes.next() => change,
            _ = retries.tick(), if !unfinished.is_empty() => None,
        };
        // Whatever else has come may be what a pod waits for.
        let mut due = Vec::new();
        if change.as_ref().is_none_or(|change| object_of(change).kind() != "Pod") {
            due.extend(std::mem::take(&mut unfinished).into_values());
        }
        for change in due.into_iter().chain(change) {
            let uid = object_of(&change).uid().to_owned();
            let is_done = match advance(&client, &change).await {
                Ok(is_done) => is_done,
                // After a conflict, the watch brings the newer object.
                Err(error) => matches!(error.code(), Some(404 | 409 | 422)),
            };
            _ = if is_done { unfinished.remove(&uid) } else { unfinished.insert(uid, change) };
        }
    }
}

fn object_of(change: &Change) -> &Value {
    let (Change::Present(object) | Change::Deleted(object)) = change;
    object
}

/// Returns whether nothing more is to be done until the object changes.
async fn advance(client: &Admin, change: &Change) -> Result<bool, ApiError> {
    match (change, object_of(change).kind()) {
        (Change::Present(pod), "Pod") => return advance_pod(client, pod).await,
        (Change::Present(claim), "PersistentVolumeClaim") => bind_claim(client, claim).await?,
        (Change::Deleted(claim), "PersistentVolumeClaim") => {
            client.delete(&volume_path(claim), None).await?
        }
        _ => {}
    }
    Ok(true)
}

async fn advance_pod(client: &Admin, pod: &Value) -> Result<bool, ApiError> {
    let path = Collection::new("v1", "pods", pod.namespace()).object(pod.name());
    let uid = pod.uid();
    let set_status = async |status: Value| {
        let guard = json!({"resourceVersion": pod["metadata"]["resourceVersion"]});
        let patch = json!({"metadata": guard, "status": status});
        client.patch(&format!("{path}/status"), Patch::StrategicMerge, &patch).await.map(drop)
    };
    let grace = pod["metadata"]["deletionGracePeriodSeconds"].as_u64();
    let is_of_job = |owner: &Value| (owner.group(), owner.kind()) == ("batch", "Job");
    let advanced = match pod.text("/status/phase") {
        _ if grace.is_some_and(|grace| grace > 0) => {
            let at_once = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
            client.delete(&path, Some(at_once)).await
        }
        _ if !pod.items("/spec/schedulingGates").is_empty() => Ok(()),
        _ if pod.text("/spec/nodeName").is_empty() => {
            let binding = json!({
                "metadata": {"name": pod.name(), "uid": uid},
                "target": {"kind": "Node", "name": NAME},
            });
            client.post(&format!("{path}/binding"), &binding).await.map(drop)
        }
        "Pending" => match needs::first_unmet(client, pod).await? {
            None => set_status(running(pod)).await,
            Some(need) => {
                let why = format!("waiting for {need}");
                if pod.text("/status/containerStatuses/0/state/waiting/message") != why {
                    set_status(status::waiting(pod, &why)).await?;
                }
                return Ok(false);
            }
        },
        "Running" if pod.items("/metadata/ownerReferences").iter().any(is_of_job) => {
            set_status(status::succeeded(pod)).await
        }
        _ => Ok(()),
    };
    advanced.map(|()| true)
}

fn volume_name(claim: &Value) -> String {
    format!("pvc-{}", claim.uid())
}

fn volume_path(claim: &Value) -> String {
    Collection::new("v1", "persistentvolumes", "").object(&volume_name(claim))
}

/// It also grows a bound claim to the size that it asks for.
async fn bind_claim(client: &Admin, claim: &Value) -> Result<(), ApiError> {
    let spec = &claim["spec"];
    let capacity = json!({"storage": spec["resources"]["requests"]["storage"]});
    if claim["status"]["capacity"] == capacity || !claim["metadata"]["deletionTimestamp"].is_null()
    {
        return Ok(());
    }
    let path =
        Collection::new("v1", "persistentvolumeclaims", claim.namespace()).object(claim.name());
    let merge = async |path: &str, patch| client.patch(path, Patch::Merge, &patch).await.map(drop);
    let name = volume_name(claim);
    if [&name, ""].contains(&spec.text("/volumeName")) {
        let volume = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name},
            "spec": {
                "capacity": capacity,
                "accessModes": spec["accessModes"],
                "storageClassName": spec.text("/storageClassName"),
                "persistentVolumeReclaimPolicy": "Delete",
                "hostPath": {"path": format!("/simulated/{name}")},
                "claimRef": {"namespace": claim.namespace(), "name": claim.name(), "uid": claim["metadata"]["uid"]},
            },
        });
        client.apply(&volume).await?;
        let volume = volume_path(claim);
        merge(&format!("{volume}/status"), json!({"status": {"phase": "Bound"}})).await?;
        merge(&path, json!({"spec": {"volumeName": name}})).await?;
    }
    let status =
        json!({"phase": "Bound", "accessModes": spec["accessModes"], "capacity": capacity});
    merge(&format!("{path}/status"), json!({"status": status})).await
}
