//! The kinds of object that hold a pod template.

use serde_json::Value;

use crate::Fields;

/// Where a container finds its ServiceAccount.
pub const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Each kind's API group, and where its pod template is.
const KINDS: [(&str, &str, &str); 7] = [
    ("Pod", "", ""),
    ("Deployment", "apps", "/spec/template"),
    ("StatefulSet", "apps", "/spec/template"),
    ("DaemonSet", "apps", "/spec/template"),
    ("ReplicaSet", "apps", "/spec/template"),
    ("Job", "batch", "/spec/template"),
    ("CronJob", "batch", "/spec/jobTemplate/spec/template"),
];

/// The JSON Pointer to an object's pod template, if it is a workload.
pub fn template_pointer(object: &Value) -> Option<&'static str> {
    let known =
        KINDS.iter().find(|(kind, group, _)| (*kind, *group) == (object.kind(), object.group()));
    known.map(|(.., pointer)| *pointer)
}

/// The container that kubectl would pick in a pod template, if it names one.
pub fn default_container(template: &Value) -> Option<&str> {
    template["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"].as_str()
}

/// Whether its controller has seen its latest spec.
pub fn is_observed(workload: &Value) -> bool {
    workload["status"]["observedGeneration"] == workload["metadata"]["generation"]
}
