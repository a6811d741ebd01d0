//! The pods of a run with replicas. Each life of a replica is a pod of its own, so that no kubelet starts it again too early.

use brownout_base::Error;
use brownout_cluster::{Fields, RUN_LABEL, TWIN_LABEL};
use brownout_inject::sidecar::{CONTAINER, subject_of};
use brownout_profiles::Profile;
use serde_json::{Value, json};

use super::twin::Twin;
use crate::link::{POD_IP_VARIABLE, ROLE_VARIABLE, Role};

/// The sidecar of `twin`, alone. It lacks the workload's labels, so that no Service leads to it.
pub(super) fn hub(twin: &Twin, role: &Role) -> Result<Value, Error> {
    let mut pod = pod_of(twin, "hub", role)?;
    pod["metadata"]["annotations"] = Value::Null;
    if let Some(labels) = pod["metadata"]["labels"].as_object_mut() {
        labels.retain(|name, _| [RUN_LABEL, TWIN_LABEL].contains(&name.as_str()));
    }
    let spec = &mut pod["spec"];
    let mut server = spec.named("/initContainers", CONTAINER).clone();
    server["restartPolicy"] = Value::Null;
    let address = json!({"fieldRef": {"fieldPath": "status.podIP"}});
    push(&mut server["env"], json!({"name": POD_IP_VARIABLE, "valueFrom": address}));
    let is_mounted =
        |volume: &&Value| !server.named("/volumeMounts", volume.text("/name")).is_null();
    spec["volumes"] = spec.items("/volumes").iter().filter(is_mounted).cloned().collect();
    spec["containers"] = json!([server]);
    for key in ["initContainers", "affinity", "topologySpreadConstraints", "resourceClaims"] {
        spec[key] = Value::Null;
    }
    Ok(pod)
}

/// `life` tells it from the replica's other pods.
pub(super) fn replica(twin: &Twin, life: &str, role: &Role) -> Result<Value, Error> {
    let mut pod = pod_of(twin, life, role)?;
    if let Some(service) = twin.manifest["spec"]["serviceName"].as_str() {
        pod["spec"]["hostname"] = pod.name().into();
        pod["spec"]["subdomain"] = service.into();
    }
    Ok(pod)
}

/// Lets the sidecar send the subject the signals that the profile's steps need.
pub(super) fn allow_signals(pod: &mut Value, profile: &Profile, may_be_root: bool) {
    if profile.steps.iter().all(|step| step.run.is_some()) {
        return;
    }
    let spec = &mut pod["spec"];
    spec["shareProcessNamespace"] = true.into();
    let name = subject_of(spec.named("/initContainers", CONTAINER)).unwrap_or_default().to_owned();
    let own = &spec.named("/containers", &name)["securityContext"]["runAsUser"];
    let user = own.as_u64().or(spec["securityContext"]["runAsUser"].as_u64());
    // In a paused VM, the kubelet is frozen too.
    if profile.steps.iter().any(|step| step.freeze.is_some())
        && let Some(subject) = container(spec, "containers", &name)
    {
        subject["livenessProbe"] = Value::Null;
    }
    let Some(sidecar) = container(spec, "initContainers", CONTAINER) else { return };
    let context = &mut sidecar["securityContext"];
    match user {
        Some(user @ 1..) => context["runAsUser"] = user.into(),
        _ if may_be_root => {
            (context["runAsUser"], context["runAsNonRoot"]) = (0.into(), false.into());
            context["capabilities"]["add"] = json!(["KILL"]);
        }
        _ => {}
    }
}

fn pod_of(twin: &Twin, suffix: &str, role: &Role) -> Result<Value, Error> {
    let mut pod = twin.manifest["spec"]["template"].clone();
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    let metadata = &mut pod["metadata"];
    metadata["name"] = format!("{}-{suffix}", twin.path.name).into();
    metadata["namespace"] = twin.path.namespace.as_str().into();
    metadata["labels"][TWIN_LABEL] = twin.manifest["metadata"]["labels"][TWIN_LABEL].clone();
    pod["spec"]["restartPolicy"] = "Never".into();
    let role = serde_json::to_string(role).map_err(Error::internal)?;
    if let Some(sidecar) = container(&mut pod["spec"], "initContainers", CONTAINER) {
        push(&mut sidecar["env"], json!({"name": ROLE_VARIABLE, "value": role}));
        sidecar["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
    }
    Ok(pod)
}

fn container<'a>(spec: &'a mut Value, list: &str, name: &str) -> Option<&'a mut Value> {
    spec[list].as_array_mut()?.iter_mut().find(|container| container["name"] == name)
}

fn push(list: &mut Value, item: Value) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
}
