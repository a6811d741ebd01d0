//! Reads Kubernetes objects, which are plain JSON here. What is absent reads as empty.
//!
//! Users' manifests may be of any kind, and their unknown fields must survive.

use serde_json::Value;

pub trait Fields {
    /// The string at a JSON Pointer.
    fn text(&self, pointer: &str) -> &str;

    /// The list at a JSON Pointer.
    fn items(&self, pointer: &str) -> &[Value];

    fn kind(&self) -> &str {
        self.text("/kind")
    }

    /// Empty for the core group.
    fn group(&self) -> &str {
        self.text("/apiVersion").split_once('/').map_or("", |(group, _)| group)
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// For people: `Secret default/a`.
    fn title(&self) -> String {
        match self.namespace() {
            "" => format!("{} {}", self.kind(), self.name()),
            namespace => format!("{} {namespace}/{}", self.kind(), self.name()),
        }
    }

    /// The item of a list of containers, volumes or the like that has this `name`, or null.
    fn named(&self, pointer: &str, name: &str) -> &Value {
        self.items(pointer).iter().find(|item| item["name"] == name).unwrap_or(&Value::Null)
    }
}

impl Fields for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}
