//! Sorts the manifests' webhooks into the subject's own and those that nothing here serves.

use serde_json::{Value, json};

use crate::Fields;

const DEFAULT_PORT: u64 = 443;

/// Each place where an object tells the API server how to call something.
pub(super) fn client_configs(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    let configs: Vec<_> = match object.kind() {
        "CustomResourceDefinition" => {
            Vec::from_iter(object.pointer_mut("/spec/conversion/webhook/clientConfig"))
        }
        "APIService" => Vec::from_iter(object.get_mut("spec")),
        _ => {
            let webhooks = object.get_mut("webhooks").and_then(Value::as_array_mut);
            webhooks
                .into_iter()
                .flatten()
                .filter_map(|webhook| webhook.get_mut("clientConfig"))
                .collect()
        }
    };
    configs.into_iter().filter(|config| config.is_object())
}

/// Takes out of `object` the webhooks that are not the subject's, and says whether there were any.
/// `is_own` is asked with a Service's namespace, name and port.
pub(crate) fn keep_own_webhooks(
    object: &mut Value,
    mut is_own: impl FnMut(&str, &str, u64) -> bool,
) -> bool {
    // One that is called by URL may be served by anything.
    let mut is_foreign = |config: &Value| {
        let service = &config["service"];
        let port = service["port"].as_u64().unwrap_or(DEFAULT_PORT);
        service.is_object() && !is_own(service.text("/namespace"), service.text("/name"), port)
    };
    match object.kind() {
        "CustomResourceDefinition"
            if is_foreign(&object["spec"]["conversion"]["webhook"]["clientConfig"]) =>
        {
            object["spec"]["conversion"] = json!({"strategy": "None"});
            true
        }
        "APIService" if is_foreign(&object["spec"]) => {
            *object = Value::Null;
            true
        }
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            let Some(webhooks) = object["webhooks"].as_array_mut() else { return false };
            webhooks.extract_if(.., |webhook| is_foreign(&webhook["clientConfig"])).count() > 0
        }
        _ => false,
    }
}
