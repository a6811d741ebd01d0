//! The fields of a custom resource that its users may leave out.

use std::collections::BTreeSet;

use serde_json::Value;

/// As JSON Pointers. Only those that an object in `list` has can be taken away.
pub(super) fn optional_fields(schema: &Value, list: &Value) -> Vec<String> {
    let mut found = BTreeSet::new();
    list["items"]
        .as_array()
        .into_iter()
        .flatten()
        .for_each(|object| walk(schema, object, "", &mut found));
    found.into_iter().collect()
}

fn walk(schema: &Value, value: &Value, place: &str, found: &mut BTreeSet<String>) {
    if let Some(first) = value.get(0) {
        return walk(&schema["items"], first, &format!("{place}/0"), found);
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let Some(value) = value.get(name).filter(|_| {
            !place.is_empty() || !["apiVersion", "kind", "metadata"].contains(&name.as_str())
        }) else {
            continue;
        };
        let place = format!("{place}/{}", name.replace('~', "~0").replace('/', "~1"));
        walk(field, value, &place, found);
        if field.get("default").is_none()
            && !schema["required"]
                .as_array()
                .is_some_and(|required| required.contains(&name.as_str().into()))
        {
            found.insert(place);
        }
    }
}

#[test]
fn required_defaulted_and_absent_fields_are_left_out() {
    let item = serde_json::json!({"required": ["a"], "properties": {"a": {}, "b": {"default": 1}, "c/d": {}, "e": {}}});
    let schema = serde_json::json!({"required": ["spec"], "properties": {"kind": {}, "spec": {"items": item}}});
    let list = serde_json::json!({"items": [{"kind": "K", "spec": [{"a": 1, "b": 1, "c/d": 1}]}]});
    assert_eq!(optional_fields(&schema, &list), ["/spec/0/c~1d"]);
}
