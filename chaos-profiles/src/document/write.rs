//! Writes YAML that reads the same under YAML 1.1, which Kubernetes uses, and 1.2.

use serde_json::Value;

pub fn to_yaml(value: &Value) -> String {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    // JSON is YAML too.
    serde_saphyr::to_string_with_options(value, options).unwrap_or_else(|_| format!("{value:#}\n"))
}
