//! Gives fields back to their managers, so that the user's next server-side apply meets no conflict.

use serde_json::{Value, json};

/// `managedFields` without the manager `borrower`. Each of `fields` that it has goes back to whoever had it in `earlier`.
pub(super) fn handed_back(
    live: &[Value],
    earlier: &[Value],
    borrower: &str,
    fields: &[&[&str]],
) -> Vec<Value> {
    let (borrowed, mut entries): (Vec<_>, Vec<_>) =
        live.iter().cloned().partition(|entry| entry["manager"] == borrower);
    for field in fields.iter().filter(|field| borrowed.iter().any(|entry| owns(entry, field))) {
        for owner in earlier.iter().filter(|entry| owns(entry, field)) {
            let is_same = |entry: &Value| {
                ["manager", "operation", "subresource"].iter().all(|key| entry[key] == owner[key])
            };
            // The server drops an entry that has lost its last field.
            let index = entries.iter().position(is_same).unwrap_or_else(|| {
                entries.push(owner.clone());
                let last = entries.len() - 1;
                entries[last]["fieldsV1"] = json!({});
                last
            });
            let set = &mut entries[index]["fieldsV1"];
            *field.iter().fold(set, |set, step| &mut set[format!("f:{step}")]) = json!({});
        }
    }
    entries
}

fn owns(entry: &Value, field: &[&str]) -> bool {
    field.iter().fold(&entry["fieldsV1"], |set, step| &set[format!("f:{step}")]).is_object()
}

#[test]
fn a_field_goes_back_to_all_who_had_it_and_no_other_field_does() {
    let entry =
        |manager: &str, fields: Value| json!({"manager": manager, "fieldsV1": {"f:spec": fields}});
    let earlier = [
        entry("helm", json!({"f:replicas": {}, "f:paused": {}, "f:template": {}})),
        entry("scaler", json!({"f:replicas": {}})),
    ];
    let live = [
        entry("helm", json!({"f:template": {}})),
        entry("pause", json!({"f:replicas": {}})),
        entry("someone", json!({"f:paused": {}})),
    ];
    let expected = [
        entry("helm", json!({"f:template": {}, "f:replicas": {}})),
        entry("someone", json!({"f:paused": {}})),
        entry("scaler", json!({"f:replicas": {}})),
    ];
    let fields: [&[&str]; 2] = [&["spec", "replicas"], &["spec", "paused"]];
    assert_eq!(handed_back(&live, &earlier, "pause", &fields), expected);
}
