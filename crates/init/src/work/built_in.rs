//! Work for a controller that has no CRD: the built-in kinds that its roles let it watch.

use serde_json::{Value, json};

use crate::install::Install;
use crate::survey::Survey;

/// A plain object of each.
pub(super) fn watched(install: &Install) -> Vec<Value> {
    let grants = install.grants();
    let is_watched = |plural: &str| {
        grants.iter().any(|(_, resource, verbs)| {
            [plural, "*"].contains(resource)
                && verbs.iter().any(|it| ["watch", "list", "*"].contains(it))
        })
    };
    // With no roles to read, any kind may be the one.
    let is_unknown = grants.is_empty() && install.workload.is_some();
    let kinds = plain_objects().into_iter().filter(|(plural, _)| is_unknown || is_watched(plural));
    kinds.map(|(_, object)| object).collect()
}

/// Whether an annotation or a label addresses this project.
pub(super) fn is_marked(survey: &Survey, object: &Value) -> bool {
    let maps = ["annotations", "labels"].map(|field| object["metadata"][field].as_object());
    let mut keys = maps.into_iter().flatten().flat_map(|map| map.keys());
    keys.any(|key| survey.kinship(key) > 0)
}

fn plain_objects() -> [(&'static str, Value); 6] {
    let object = |api_version: &str, kind: &str, field: &str, content: Value| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "example"}, field: content});
    let labels = json!({"app": "example"});
    let pod = json!({"containers": [{"name": "example", "image": "registry.invalid/example"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let deployment = json!({"selector": {"matchLabels": labels}, "template": template});
    let service = json!({"selector": labels, "ports": [{"port": 80}]});
    let backend = json!({"service": {"name": "example", "port": {"number": 80}}});
    let ingress = json!({"defaultBackend": backend, "rules": [{"host": "example.invalid"}]});
    [
        ("configmaps", object("v1", "ConfigMap", "data", json!({"key": "value"}))),
        ("secrets", object("v1", "Secret", "stringData", json!({"key": "value"}))),
        ("services", object("v1", "Service", "spec", service)),
        ("deployments", object("apps/v1", "Deployment", "spec", deployment)),
        ("ingresses", object("networking.k8s.io/v1", "Ingress", "spec", ingress)),
        ("namespaces", object("v1", "Namespace", "spec", json!({}))),
    ]
}
