//! What changed from one version of an object to the next.

use brownout_cluster::Fields;
use brownout_journal::{Edit, Revision};
use serde_json::Value;

use super::steady::is_time;

const MOST_EDITS: usize = 12;
const LONGEST_VALUE: usize = 40;
/// The server keeps these.
const BOOKKEEPING: [&str; 7] = [
    "apiVersion",
    "kind",
    "metadata.generation",
    "metadata.managedFields",
    "metadata.resourceVersion",
    "metadata.finalizers",
    "metadata.selfLink",
];

/// There is none for the start of a deletion, which is no edit of the subject's.
pub(super) fn between(resource: &str, earlier: &Value, later: &Value) -> Option<Revision> {
    let [before, after] = [earlier, later].map(|it| it.items("/metadata/finalizers"));
    let name = |it: &Value| it.as_str().unwrap_or_default().to_owned();
    let removed = before
        .iter()
        .filter(|it| !after.contains(it))
        .map(|it| Edit::RemovesFinalizer { name: name(it) });
    let added = after
        .iter()
        .filter(|it| !before.contains(it))
        .map(|it| Edit::AddsFinalizer { name: name(it) });
    let mut edits = Vec::from_iter(removed.chain(added));
    compare("", earlier, later, resource == "secrets", &mut edits);
    edits.truncate(MOST_EDITS);
    let is_deletion =
        earlier["metadata"]["deletionTimestamp"] != later["metadata"]["deletionTimestamp"];
    // A list may have overtaken the watch.
    let version = version_of(later).filter(|version| Some(*version) > version_of(earlier))?;
    let (resource, kind) = (resource.into(), later.kind().into());
    Some(Revision { resource, kind, version, is_last: false, edits }).filter(|_| !is_deletion)
}

/// `earlier` is the last version of an object that is gone now.
pub(super) fn last(resource: &str, earlier: &Value, kind: &str) -> Option<Revision> {
    let names = earlier.items("/metadata/finalizers").iter().filter_map(Value::as_str);
    let edits = Vec::from_iter(names.map(|name| Edit::RemovesFinalizer { name: name.into() }));
    let (resource, kind, version) = (resource.into(), kind.into(), version_of(earlier)?);
    (!edits.is_empty()).then_some(Revision { resource, kind, version, is_last: true, edits })
}

pub fn version_of(object: &Value) -> Option<u64> {
    object.text("/metadata/resourceVersion").parse().ok()
}

fn compare(field: &str, earlier: &Value, later: &Value, is_secret: bool, edits: &mut Vec<Edit>) {
    match later {
        _ if earlier == later || BOOKKEEPING.contains(&field) => {}
        Value::Null => edits.push(Edit::Removes { field: field.into() }),
        Value::Object(fields) => {
            let gone = earlier
                .as_object()
                .into_iter()
                .flat_map(|it| it.keys())
                .filter(|it| !fields.contains_key(*it));
            for key in fields.keys().chain(gone) {
                let inner = if field.is_empty() { key.clone() } else { format!("{field}.{key}") };
                compare(&inner, &earlier[key], &later[key], is_secret, edits);
            }
        }
        _ => {
            let is_plain = !later.is_array() && !later.as_str().is_some_and(is_time);
            let is_shown = !is_secret && is_plain && later.to_string().len() <= LONGEST_VALUE;
            edits.push(Edit::Sets { field: field.into(), value: is_shown.then(|| later.clone()) });
        }
    }
}

#[test]
fn a_secrets_fields_are_named_and_its_values_are_not() {
    let secret = |version: &str, finalizers: &[&str], data: Value| serde_json::json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}, "data": data});
    let earlier = secret("1", &["keep"], serde_json::json!({"old": "YQ=="}));
    let later = secret("2", &[], serde_json::json!({"key": "Yg=="}));
    let expected = [
        Edit::RemovesFinalizer { name: "keep".into() },
        Edit::Sets { field: "data.key".into(), value: None },
        Edit::Removes { field: "data.old".into() },
    ];
    assert_eq!(between("secrets", &earlier, &later).unwrap().edits, expected);
    let of_map = between("configmaps", &earlier, &later).unwrap().edits;
    assert_eq!(of_map[1], Edit::Sets { field: "data.key".into(), value: Some("Yg==".into()) });
}
