//! What lets a sidecar read its own pod's status and logs.

use brownout_cluster::Fields;
use serde_json::{Value, json};

const RBAC: &str = "rbac.authorization.k8s.io";

/// A Role and its binding. Pods' names are not known yet, so it covers their namespace.
pub(super) fn to_read_logs(workload: &Value, template: &str) -> [Value; 2] {
    let name = format!("brownout-{}-{}", workload.kind().to_ascii_lowercase(), workload.name());
    let mut metadata = json!({"name": name});
    if !workload.namespace().is_empty() {
        metadata["namespace"] = workload.namespace().into();
    }
    let account = workload.text(&format!("{template}/spec/serviceAccountName"));
    let account = if account.is_empty() { "default" } else { account };
    [
        json!({
            "apiVersion": format!("{RBAC}/v1"), "kind": "Role", "metadata": metadata,
            "rules": [{"apiGroups": [""], "resources": ["pods", "pods/log"], "verbs": ["get"]}],
        }),
        json!({
            "apiVersion": format!("{RBAC}/v1"), "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": account}],
        }),
    ]
}
