//! What an API server's OpenAPI document says of a kind.

use std::collections::BTreeSet;

use brownout_cluster::Fields;
use serde_json::Value;

/// A chain of references that is longer is a circle.
const MAX_REFERENCES: usize = 8;
const SIZE_NAMES: [&str; 3] = ["replicas", "size", "count"];

/// One place in a document of `/openapi/v3`. Where the document says nothing, it is empty.
#[derive(Clone, Copy)]
pub(super) struct Schema<'a> {
    document: &'a Value,
    node: &'a Value,
    is_conditions: bool,
}

/// An integer that says how many of something there should be.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Size {
    /// KIND/NAME.
    pub object: String,
    pub field: String,
    pub value: i64,
    /// The next value above, and the next below, if the schema allows one.
    pub above: Option<i64>,
    pub below: Option<i64>,
}

impl<'a> Schema<'a> {
    pub fn of_kind(document: &'a Value, kind: &str) -> Self {
        let mut schemas = document["components"]["schemas"].as_object().into_iter().flatten();
        let found = schemas.find(|(_, schema)| {
            schema.items("/x-kubernetes-group-version-kind").iter().any(|it| it.kind() == kind)
        });
        let node = found.map_or(&Value::Null, |(_, schema)| schema);
        Self { document, node, is_conditions: false }
    }

    pub fn is_published(self) -> bool {
        !self.node.is_null()
    }

    /// A keyword, here or in what this place refers to.
    fn keyword(self, name: &str) -> &'a Value {
        let mut node = self.node;
        for _ in 0..MAX_REFERENCES {
            let reference = node["$ref"].as_str().or(node["allOf"][0]["$ref"].as_str());
            let target = reference.and_then(|to| self.document.pointer(to.trim_start_matches('#')));
            match target {
                Some(target) if node[name].is_null() => node = target,
                _ => break,
            }
        }
        &node[name]
    }

    pub fn field(self, name: &str) -> Self {
        let declared = self.keyword("properties").get(name);
        let node = declared.unwrap_or_else(|| self.keyword("additionalProperties"));
        Self { node, is_conditions: name == "conditions", ..self }
    }

    pub fn item(self) -> Self {
        Self { node: self.keyword("items"), is_conditions: false, ..self }
    }

    /// Conditions go by their type even where nobody declared it.
    pub fn list_keys(self) -> Vec<String> {
        let declared = self.keyword("x-kubernetes-list-map-keys").as_array().into_iter().flatten();
        let declared: Vec<_> = declared.filter_map(Value::as_str).map(String::from).collect();
        let merge_key = self.keyword("x-kubernetes-patch-merge-key").as_str();
        match merge_key.or(self.is_conditions.then_some("type")) {
            Some(key) if declared.is_empty() => vec![key.into()],
            _ => declared,
        }
    }

    /// The JSON Pointers of what `object` has, and could lack: it is neither required nor defaulted.
    pub fn optional_fields(self, object: &Value) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        self.walk(object, "", &mut |parent, name, path, _| {
            let required = parent.keyword("required").as_array();
            let field = parent.field(name);
            // Generators leave `spec` optional, although nobody means an object to lack what it requires.
            let is_meant_to_be_there = path == "/spec" && field.keyword("required").is_array();
            if field.keyword("default").is_null()
                && !is_meant_to_be_there
                && !required.is_some_and(|required| required.contains(&name.into()))
            {
                found.insert(path.to_owned());
            }
        });
        found
    }

    /// The most telling first: `scaled`, which the scale subresource sets, then replicas, then the least nested.
    pub fn sizes(self, object: &Value, scaled: Option<&str>) -> Vec<Size> {
        let mut found = Vec::new();
        self.walk(object, "", &mut |parent, name, path, value| {
            let Some(value) = value.as_i64() else { return };
            if scaled == Some(path) || (path.starts_with("/spec/") && is_size_like(name)) {
                let schema = parent.field(name);
                found.push(Size {
                    object: format!("{}/{}", object.kind(), object.name()),
                    field: path.into(),
                    value,
                    above: schema.next_allowed(value, 1),
                    below: schema.next_allowed(value, -1),
                });
            }
        });
        found.sort_by_key(|Size { field, .. }| {
            let is_replicas = field.to_lowercase().ends_with("replicas");
            (scaled != Some(field), !is_replicas, field.matches('/').count())
        });
        found
    }

    fn next_allowed(self, value: i64, direction: i64) -> Option<i64> {
        const FARTHEST: i64 = 1024;
        let is_allowed = |value: &i64| {
            let bound = |name: &str, exclusive: &str, sign: f64| {
                let room = self.keyword(name).as_f64().map(|bound| sign * (bound - *value as f64));
                room.is_none_or(|room| {
                    room > 0.0 || (room == 0.0 && *self.keyword(exclusive) != true)
                })
            };
            *value >= 0
                && bound("maximum", "exclusiveMaximum", 1.0)
                && bound("minimum", "exclusiveMinimum", -1.0)
                && self
                    .keyword("multipleOf")
                    .as_i64()
                    .is_none_or(|of| value.checked_rem(of) == Some(0))
                && self.keyword("enum").as_array().is_none_or(|all| all.contains(&(*value).into()))
        };
        (1..=FARTHEST).filter_map(|step| value.checked_add(step * direction)).find(is_allowed)
    }

    /// Visits each declared field that `value` has, with its parent's schema. Of a list, the first item.
    fn walk(self, value: &Value, path: &str, visit: &mut impl FnMut(Self, &str, &str, &Value)) {
        if let Some(first) = value.get(0) {
            return self.item().walk(first, &format!("{path}/0"), visit);
        }
        for name in self.keyword("properties").as_object().into_iter().flat_map(|all| all.keys()) {
            let is_head = path.is_empty() && ["apiVersion", "kind", "metadata"].contains(&&**name);
            if let Some(value) = value.get(name).filter(|_| !is_head) {
                let path = child_of(path, name);
                self.field(name).walk(value, &path, visit);
                visit(self, name, &path, value);
            }
        }
    }
}

/// The JSON Pointer to the field `name` of what is at `path`.
pub(super) fn child_of(path: &str, name: &str) -> String {
    format!("{path}/{}", jsonptr::Token::new(name).encoded())
}

/// `replicas` and `nodeCount` are, but `discount` is not.
fn is_size_like(name: &str) -> bool {
    let last_word = name.rfind(char::is_uppercase).map_or(name, |start| &name[start..]);
    SIZE_NAMES.contains(&last_word.to_lowercase().as_str())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn document(spec: Value) -> Value {
        let kind = json!({
            "x-kubernetes-group-version-kind": [{"kind": "K"}],
            "required": ["spec"],
            "properties": {"kind": {}, "spec": {"allOf": [{"$ref": "#/components/schemas/Spec"}]}},
        });
        json!({"components": {"schemas": {"K": kind, "Spec": spec}}})
    }

    #[test]
    fn required_defaulted_and_absent_fields_are_not_optional() {
        let fields = json!({"a": {}, "b": {"default": 1}, "c/d": {}, "e": {}});
        let document = document(json!({"items": {"required": ["a"], "properties": fields}}));
        let object = json!({"kind": "K", "spec": [{"a": 1, "b": 1, "c/d": 1}]});
        let optional = Schema::of_kind(&document, "K").optional_fields(&object);
        assert_eq!(Vec::from_iter(optional), ["/spec/0/c~1d"]);
    }

    #[test]
    fn a_spec_that_requires_something_is_not_optional() {
        for (spec, expected) in [(json!({"required": ["a"]}), 0), (json!({}), 1)] {
            let mut document = document(spec);
            document["components"]["schemas"]["K"]["required"] = json!([]);
            let object = json!({"kind": "K", "spec": {"a": 1}});
            assert_eq!(Schema::of_kind(&document, "K").optional_fields(&object).len(), expected);
        }
    }

    #[test]
    fn the_scaled_field_and_replicas_come_before_counters() {
        let config = json!({"properties": {"logCount": {}}});
        let document =
            document(json!({"properties": {"config": config, "members": {}, "replicas": {}}}));
        let object =
            json!({"kind": "K", "spec": {"config": {"logCount": 1}, "members": 3, "replicas": 1}});
        let sizes = Schema::of_kind(&document, "K").sizes(&object, Some("/spec/members"));
        let fields = Vec::from_iter(sizes.iter().map(|size| &size.field));
        assert_eq!(fields, ["/spec/members", "/spec/replicas", "/spec/config/logCount"]);
    }

    #[test]
    fn sizes_stay_within_their_schema() {
        let document = document(json!({"properties": {
            "replicas": {"maximum": 3},
            "nodeCount": {"enum": [1, 3, 5]},
            "size": {"minimum": 2, "exclusiveMinimum": true, "multipleOf": 2},
            "discount": {},
        }}));
        let spec = json!({"replicas": 3, "nodeCount": 3, "size": 4, "discount": 1});
        let sizes =
            Schema::of_kind(&document, "K").sizes(&json!({"kind": "K", "spec": spec}), None);
        let steps: Vec<_> = sizes.iter().map(|size| (size.below, size.above)).collect();
        assert_eq!(steps, [(Some(2), None), (Some(1), Some(5)), (None, Some(6))]);
    }
}
