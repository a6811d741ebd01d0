//! The Pod that the subject counts as. Its workload takes it for its one replica, and never replaces it.

use serde_json::{Value, json};

use super::StandIn;
use crate::{Admin, ApiError, Fields, Patch, node};

const REVISION: &str = "brownout";

pub(super) fn pod_of(workload: &Value, template: &Value, namespace: &str) -> Value {
    let stem: String = workload.name().chars().take(54).collect();
    let name = match workload.kind() {
        "Pod" => workload.name().to_owned(),
        "StatefulSet" => format!("{}-0", workload.name()),
        _ => format!("{stem}-{REVISION}"),
    };
    let mut spec = template["spec"].clone();
    spec["nodeName"] = node::NAME.into();
    // The admission plugin that would set it is off.
    let names = [
        template.text("/spec/serviceAccountName"),
        template.text("/spec/serviceAccount"),
        "default",
    ];
    spec["serviceAccountName"] = names.into_iter().find(|name| !name.is_empty()).into();
    let claims = workload.items("/spec/volumeClaimTemplates");
    let own = spec
        .items("/volumes")
        .iter()
        .filter(|it| claims.iter().all(|claim| it["name"] != claim.name()));
    let claimed = claims.iter().map(|claim| {
        json!({"name": claim.name(), "persistentVolumeClaim": {"claimName": format!("{}-{name}", claim.name())}})
    });
    spec["volumes"] = own.cloned().chain(claimed).collect();
    let mut labels = template["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    match workload.kind() {
        "Deployment" => _ = labels.insert("pod-template-hash".into(), REVISION.into()),
        "StatefulSet" => {
            labels.insert("statefulset.kubernetes.io/pod-name".into(), name.as_str().into());
            labels.insert("apps.kubernetes.io/pod-index".into(), "0".into());
            spec["hostname"] = name.as_str().into();
            spec["subdomain"] = workload["spec"]["serviceName"].clone();
        }
        _ => {}
    }
    let namespace = if workload.namespace().is_empty() { namespace } else { workload.namespace() };
    let mut metadata = json!({"name": name, "namespace": namespace, "labels": labels, "annotations": template["metadata"]["annotations"]});
    // A Job would disown it, and a Pod has no owner. The uid is known only in a cluster.
    if workload.group() == "apps" {
        metadata["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": workload.kind(), "name": workload.name()}]);
    }
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

/// Keeps a workload from making other pods, and from rolling this one away.
pub(super) fn hold_back(workload: &mut Value) {
    let kind = workload.kind().to_owned();
    let spec = &mut workload["spec"];
    match kind.as_str() {
        "Deployment" => (spec["replicas"], spec["paused"]) = (1.into(), true.into()),
        "ReplicaSet" => spec["replicas"] = 1.into(),
        "StatefulSet" => {
            spec["replicas"] = 1.into();
            spec["ordinals"] = json!({"start": 0});
            spec["updateStrategy"] = json!({"type": "OnDelete"});
        }
        "DaemonSet" => {
            spec["updateStrategy"] = json!({"type": "OnDelete"});
            spec["template"]["spec"]["nodeSelector"] =
                json!({"kubernetes.io/hostname": node::NAME});
            spec["template"]["spec"]["affinity"] = json!({});
        }
        "Job" | "CronJob" => spec["suspend"] = true.into(),
        // The stand-in takes its name.
        _ => *workload = Value::Null,
    }
}

impl StandIn {
    /// After its workload, and before any controller starts. `secrets` are what it is to mount.
    pub(crate) async fn place(&self, secrets: &[Value], client: &Admin) -> Result<(), ApiError> {
        let namespace = self.pod.namespace();
        let metadata = json!({"name": "default", "namespace": namespace});
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
        for object in secrets.iter().chain([&account]) {
            client.apply(object).await?;
        }
        let mut pod = self.pod.clone();
        if let [wanted] = self.pod.items("/metadata/ownerReferences") {
            let mut wanted = wanted.clone();
            wanted["metadata"] = json!({"name": wanted["name"], "namespace": namespace});
            let mut owner = client.get(&client.path_of(&wanted).await?).await?.unwrap_or_default();
            if owner.kind() == "Deployment" {
                owner = client.apply(&replica_set(&owner, pod.name())).await?;
            }
            pod["metadata"]["ownerReferences"] = owned_by(&owner);
        }
        let created = client.post(client.collection_of(&pod).await?.path(), &pod).await?;
        let status = json!({"status": node::running(&created)});
        client
            .patch(&format!("{}/status", self.path()), Patch::StrategicMerge, &status)
            .await
            .map(drop)
    }
}

fn replica_set(deployment: &Value, name: &str) -> Value {
    let given = &deployment["spec"];
    let mut spec =
        json!({"replicas": 1, "selector": given["selector"], "template": given["template"]});
    spec["selector"]["matchLabels"]["pod-template-hash"] = REVISION.into();
    spec["template"]["metadata"]["labels"]["pod-template-hash"] = REVISION.into();
    let metadata = json!({
        "name": name,
        "namespace": deployment.namespace(),
        "labels": spec["template"]["metadata"]["labels"],
        "ownerReferences": owned_by(deployment),
    });
    json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec})
}

fn owned_by(owner: &Value) -> Value {
    json!([{
        "apiVersion": owner["apiVersion"],
        "kind": owner.kind(),
        "name": owner.name(),
        "uid": owner.uid(),
        "controller": true,
        "blockOwnerDeletion": true,
    }])
}
