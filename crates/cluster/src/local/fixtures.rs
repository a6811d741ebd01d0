//! Objects of `--apply` that come with the status that some absent controller would have given them.

use serde_json::{Value, json};

use crate::manifests::CRD;
use crate::{Admin, ApiError, Fields, Manifests, Patch};

/// Generators leave a status of empty values, and on a CRD one that is the server's business.
pub(super) fn has_status(object: &Value) -> bool {
    fn says_something(value: &Value) -> bool {
        match value {
            Value::Object(fields) => fields.values().any(says_something),
            Value::Array(items) => !items.is_empty(),
            other => !other.is_null() && *other != "" && *other != 0,
        }
    }
    object.kind() != CRD && says_something(&object["status"])
}

pub(super) async fn set_status(client: &Admin, object: &Value) -> Result<(), ApiError> {
    let path = format!("{}/status", client.path_of(object).await?);
    match client.patch(&path, Patch::Merge, &json!({"status": object["status"]})).await {
        // With no such subresource, it was stored with the rest.
        Err(error) if error.code() == Some(404) => Ok(()),
        patched => patched.map(drop),
    }
}

/// Whether the creation of a custom resource may call one of the manifests' webhooks.
pub(super) fn meets_webhook(object: &Value, manifests: &Manifests) -> bool {
    let defines_it = |crd: &&Value| {
        (crd.kind(), crd.text("/spec/group"), crd.text("/spec/names/kind"))
            == (CRD, object.group(), object.kind())
    };
    let Some(crd) = manifests.objects().find(defines_it) else { return false };
    let covers = |rule: &Value, list: &str, name: &str| {
        rule.items(list).iter().any(|it| it == name || it == "*" || it == "*/*")
    };
    let webhooks = manifests.objects().flat_map(|it| it.items("/webhooks"));
    crd.text("/spec/conversion/strategy") == "Webhook"
        || webhooks.flat_map(|webhook| webhook.items("/rules")).any(|rule| {
            covers(rule, "/apiGroups", object.group())
                && covers(rule, "/resources", crd.text("/spec/names/plural"))
        })
}

#[test]
fn a_generators_empty_status_is_none() {
    let statuses = [
        json!({"loadBalancer": {}, "replicas": 0, "conditions": [], "phase": ""}),
        json!({"phase": "Running"}),
        json!({"ready": false}),
    ];
    assert_eq!(statuses.map(|status| has_status(&json!({"status": status}))), [false, true, true]);
}
