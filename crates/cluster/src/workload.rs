//! The kinds of object that hold a pod template.

use brownout_profiles::{Mistake, suggest};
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

/// Null for an object that has none.
pub fn template_of(object: &Value) -> &Value {
    template_pointer(object).and_then(|pointer| object.pointer(pointer)).unwrap_or(&Value::Null)
}

/// As kubectl takes it: `deployment/manager`.
pub fn short_title(workload: &Value) -> String {
    format!("{}/{}", workload.kind().to_ascii_lowercase(), workload.name())
}

pub fn container_names(template: &Value) -> Vec<&str> {
    template.items("/spec/containers").iter().map(|container| container.text("/name")).collect()
}

/// The `wanted` one, or else the default or the only one. `how_to_name` is given the first of several.
pub fn choose_container<'a>(
    template: &'a Value,
    wanted: Option<&'a str>,
    how_to_name: impl FnOnce(&str) -> String,
) -> Result<&'a str, Mistake> {
    let names = container_names(template);
    let (cause, fix) = match (wanted.or(default_container(template)), names.as_slice()) {
        (_, []) => ("it has no container".into(), "correct the manifest".into()),
        (Some(name), _) if names.contains(&name) => return Ok(name),
        (Some(name), _) => (format!("it has no container named `{name}`"), suggest(name, &names)),
        (None, [only]) => return Ok(only),
        (None, [first, ..]) => {
            (format!("it has several containers: {}", names.join(", ")), how_to_name(first))
        }
    };
    Err(Mistake { cause, fix })
}

/// The container that kubectl would pick in a pod template, if it names one.
pub fn default_container(template: &Value) -> Option<&str> {
    template["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"].as_str()
}

/// Whether its controller has seen its latest spec.
pub fn is_observed(workload: &Value) -> bool {
    workload["status"]["observedGeneration"] == workload["metadata"]["generation"]
}

/// Whether a pod is behind a Service.
pub fn selects(service: &Value, pod: &Value) -> bool {
    let labels = &pod["metadata"]["labels"];
    let selector = service["spec"]["selector"].as_object().filter(|selector| !selector.is_empty());
    service.namespace() == pod.namespace()
        && selector
            .is_some_and(|selector| selector.iter().all(|(key, value)| labels[key] == *value))
}

/// A port of a pod's, by its number or its name.
pub(crate) fn pod_port(pod: &Value, port: &Value) -> Option<u16> {
    let named = |name| {
        let mut containers = pod.items("/spec/containers").iter();
        containers.find_map(|container| container.named("/ports", name)["containerPort"].as_u64())
    };
    port.as_u64().or_else(|| named(port.as_str()?))?.try_into().ok()
}

/// Where a port of a Service leads in a pod.
pub fn port_behind(service: &Value, port: u64, pod: &Value) -> Option<u16> {
    let entry = service.items("/spec/ports").iter().find(|entry| entry["port"] == port)?;
    pod_port(pod, entry.get("targetPort").unwrap_or(&entry["port"]))
        .filter(|_| selects(service, pod))
}
