//! The statuses that a kubelet would write for a pod.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use super::{NODE_IP, POD_RANGE, now};
use crate::Fields;

/// `why` names what the pod lacks.
pub(super) fn waiting(pod: &Value, why: &str) -> Value {
    let conditions = ["ContainersReady", "Ready"].map(|kind| {
        json!({"type": kind, "status": "False", "reason": "ContainersNotReady", "lastTransitionTime": now()})
    });
    let status = |container: &Value| {
        json!({
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "restartCount": 0,
            "ready": false,
            "started": false,
            "state": {"waiting": {"reason": "ContainerCreating", "message": why}},
        })
    };
    let containers = Vec::from_iter(pod.items("/spec/containers").iter().map(status));
    json!({"conditions": conditions, "containerStatuses": containers})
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

/// It follows from the name, so that every run gives a pod the same one.
pub fn pod_ip(pod: &Value) -> Ipv4Addr {
    let name = pod.namespace().bytes().chain(pod.name().bytes());
    let hash = name.fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    Ipv4Addr::from_bits(NODE_IP.to_bits() + 1 + hash % (POD_RANGE.hostmask().to_bits() - 2))
}

pub(crate) fn running(pod: &Value) -> Value {
    let usual =
        ["PodScheduled", "PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready"];
    let conditions =
        usual.map(|kind| json!({"type": kind, "status": "True", "reason": null, "message": null, "lastTransitionTime": now()}));
    json!({
        "phase": "Running",
        "startTime": now(),
        "hostIP": NODE_IP,
        "podIP": pod_ip(pod),
        "conditions": conditions,
        "initContainerStatuses": container_statuses(pod, "/spec/initContainers", |init| init["restartPolicy"] == "Always"),
        "containerStatuses": container_statuses(pod, "/spec/containers", |_| true),
    })
}

pub(super) fn succeeded(pod: &Value) -> Value {
    let conditions = ["ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "False", "reason": "PodCompleted", "lastTransitionTime": now()}));
    json!({
        "phase": "Succeeded",
        "conditions": conditions,
        "initContainerStatuses": container_statuses(pod, "/spec/initContainers", |_| false),
        "containerStatuses": container_statuses(pod, "/spec/containers", |_| false),
    })
}
