//! An OLM bundle, turned into the objects that OLM would make of it.

use brownout_cluster::Fields;
use serde_json::{Value, json};

use super::{Install, plain};
use crate::part::Part;
use crate::survey::{Survey, folder_of};

const RBAC: &str = "rbac.authorization.k8s.io";

/// `path` is that of its ClusterServiceVersion.
pub(super) fn read(survey: &Survey, path: &str) -> Install {
    let versions = Part::read(survey, path).map(|part| part.objects).unwrap_or_default();
    let objects = Vec::from_iter(versions.iter().flat_map(installed_by));
    let about = format!("What OLM would install for {path}, without its webhooks.");
    let beside = plain::manifests(survey).filter(|it| folder_of(it) == folder_of(path));
    let beside = beside.filter(|it| *it != path).filter_map(|it| Part::read(survey, it));
    let parts = beside.chain([Part::made("bundle", &about, objects)]).collect();
    Install { notes: vec![about], ..Install::of(path, parts) }
}

fn installed_by(version: &Value) -> Vec<Value> {
    let strategy = &version["spec"]["install"]["spec"];
    let mut objects = Vec::new();
    // For an operator that watches all namespaces, OLM widens its Roles too.
    let permissions = [strategy.items("/clusterPermissions"), strategy.items("/permissions")];
    for (index, permission) in permissions.concat().iter().enumerate() {
        let account = permission.text("/serviceAccountName");
        let name = format!("{account}-{index}");
        let own =
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}});
        objects.extend(Some(own).filter(|own| !objects.contains(own)));
        objects.push(json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "ClusterRole",
            "metadata": {"name": name},
            "rules": permission["rules"],
        }));
        objects.push(json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": {"name": name},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": "default"}],
        }));
    }
    objects.extend(strategy.items("/deployments").iter().map(|it| {
        let metadata = json!({"name": it["name"]});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": it["spec"]})
    }));
    objects
}
