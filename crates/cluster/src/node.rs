//! A node with no kubelet: pods are bound and turn Ready or finish, and claims are bound. No container runs.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use futures_util::StreamExt;
use ipnet::Ipv4Net;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Admin, ApiError, Change, Collection, Fields, Patch};

pub(crate) const NAME: &str = "brownout-node";
/// It is set aside for tests of networks, so no real host has one of these.
pub(crate) const POD_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 15);
const NODE_IP: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
pub(crate) const CPU: &str = "64";
pub(crate) const MEMORY: &str = "256Gi";
const STORAGE_CLASS: &str = "standard";
/// A webhook or an etcd fault may refuse a write for a while.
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
    let [pods, claims] = ["pods", "persistentvolumeclaims"]
        .map(|plural| client.watch(&Collection::new("v1", plural, "")));
    let mut changes = futures_util::stream::select(pods, claims);
    let mut unfinished = BTreeMap::new();
    loop {
        let change = match unfinished.is_empty() {
            true => changes.next().await,
            false => tokio::time::timeout(RETRY_PAUSE, changes.next()).await.unwrap_or(None),
        };
        let due = match change {
            Some(change) => vec![change],
            None => std::mem::take(&mut unfinished).into_values().collect(),
        };
        for change in due {
            let (Change::Present(object) | Change::Deleted(object)) = &change;
            let uid = object.uid().to_owned();
            match advance(&client, &change).await {
                // After a conflict, the watch brings the newer object.
                Err(error) if !matches!(error.code(), Some(404 | 409 | 422)) => {
                    unfinished.insert(uid, change)
                }
                _ => unfinished.remove(&uid),
            };
        }
    }
}

async fn advance(client: &Admin, change: &Change) -> Result<(), ApiError> {
    match change {
        Change::Present(pod) if pod.kind() == "Pod" => advance_pod(client, pod).await,
        Change::Present(claim) => bind_claim(client, claim).await,
        Change::Deleted(pod) if pod.kind() == "Pod" => Ok(()),
        Change::Deleted(claim) => client.delete(&volume_path(claim), None).await,
    }
}

async fn advance_pod(client: &Admin, pod: &Value) -> Result<(), ApiError> {
    let path = Collection::new("v1", "pods", pod.namespace()).object(pod.name());
    let uid = pod.uid();
    let set_status = async |status: Value| {
        let guard = json!({"resourceVersion": pod["metadata"]["resourceVersion"]});
        let patch = json!({"metadata": guard, "status": status});
        client.patch(&format!("{path}/status"), Patch::StrategicMerge, &patch).await.map(drop)
    };
    let grace = pod["metadata"]["deletionGracePeriodSeconds"].as_u64();
    match pod.text("/status/phase") {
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
        "Pending" => set_status(running(pod)).await,
        "Running" if pod.text("/spec/restartPolicy") != "Always" => {
            set_status(succeeded(pod)).await
        }
        _ => Ok(()),
    }
}

fn container_statuses(pod: &Value, list: &str, is_running: impl Fn(&Value) -> bool) -> Vec<Value> {
    let status = |container: &Value| {
        let is_running = is_running(container);
        let state = match is_running {
            true => json!({"running": {"startedAt": now()}}),
            false => {
                json!({"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": now(), "finishedAt": now()}})
            }
        };
        json!({
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "restartCount": 0,
            "ready": is_running,
            "started": is_running,
            "state": state,
        })
    };
    pod.items(list).iter().map(status).collect()
}

pub(crate) fn running(pod: &Value) -> Value {
    let usual =
        ["PodScheduled", "PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready"];
    let conditions =
        usual.map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now()}));
    // It follows from the name, so that every run gives a pod the same one.
    let name = pod.namespace().bytes().chain(pod.name().bytes());
    let hash = name.fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    let ip =
        Ipv4Addr::from_bits(NODE_IP.to_bits() + 1 + hash % (POD_RANGE.hostmask().to_bits() - 2));
    json!({
        "phase": "Running",
        "startTime": now(),
        "hostIP": NODE_IP,
        "podIP": ip,
        "conditions": conditions,
        "initContainerStatuses": container_statuses(pod, "/spec/initContainers", |init| init["restartPolicy"] == "Always"),
        "containerStatuses": container_statuses(pod, "/spec/containers", |_| true),
    })
}

fn succeeded(pod: &Value) -> Value {
    let conditions = ["ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "False", "reason": "PodCompleted", "lastTransitionTime": now()}));
    json!({
        "phase": "Succeeded",
        "conditions": conditions,
        "initContainerStatuses": container_statuses(pod, "/spec/initContainers", |_| false),
        "containerStatuses": container_statuses(pod, "/spec/containers", |_| false),
    })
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
