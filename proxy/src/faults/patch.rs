//! `patch`: objects with fields removed or set.

use brownout_profiles::faults::Patch;
use serde_json::{Map, Value};

/// Edits a watch event. Returns whether anything changed.
pub(crate) fn edit_event(patch: &Patch, event: &mut Value) -> bool {
    matches!(event["type"].as_str(), Some("ADDED" | "MODIFIED" | "DELETED"))
        && event.get_mut("object").is_some_and(|object| edit_object(patch, object))
}

/// Returns whether anything changed.
pub(super) fn edit_object(patch: &Patch, object: &mut Value) -> bool {
    if matches!(object["kind"].as_str(), Some("Table" | "Status")) {
        return false;
    }
    let removed = patch
        .remove
        .iter()
        .flat_map(|all| all.iter())
        .filter(|pointer| remove(object, pointer).is_some())
        .count();
    removed
        + patch
            .set
            .iter()
            .filter(|(pointer, value)| set(object, pointer, value) == Some(true))
            .count()
        > 0
}

fn unescape(step: &str) -> String {
    step.replace("~1", "/").replace("~0", "~")
}

fn remove(object: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, last) = pointer.rsplit_once('/')?;
    match object.pointer_mut(parent)? {
        Value::Object(fields) => fields.shift_remove(&unescape(last)),
        Value::Array(items) => {
            last.parse().ok().filter(|index| *index < items.len()).map(|index| items.remove(index))
        }
        _ => None,
    }
}

/// Makes the maps on the way there, which JSON Patch's `add` would not.
fn set(mut place: &mut Value, pointer: &str, value: &Value) -> Option<bool> {
    let mut added = false;
    for step in pointer.split('/').skip(1) {
        if place.is_null() {
            *place = Value::Object(Map::new());
        }
        place = match place {
            Value::Object(fields) => fields.entry(unescape(step)).or_insert_with(|| {
                added = true;
                Value::Null
            }),
            Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?)?,
            _ => return None,
        };
    }
    Some(std::mem::replace(place, value.clone()) != *value || added)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn edits_an_object_and_says_whether_it_changed() {
        let patch: Patch = serde_json::from_value(
            json!({"remove": ["/a~1b", "/list/0"], "set": {"/spec/x/y": 1}}),
        )
        .unwrap();
        let mut object = json!({"a/b": 1, "list": [1, 2]});
        assert!(edit_object(&patch, &mut object));
        assert_eq!(object, json!({"list": [2], "spec": {"x": {"y": 1}}}));
        for unchanged in [json!({"spec": "not a map"}), json!({"spec": {"x": {"y": 1}}})] {
            let mut object = unchanged.clone();
            assert!(!edit_object(&patch, &mut object));
            assert_eq!(object, unchanged);
        }
        assert!(!edit_event(&patch, &mut json!({"type": "BOOKMARK", "object": {}})));
    }
}
