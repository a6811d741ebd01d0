//! Asks the API server, by dry runs, which fields an object can really lack.
//!
//! A schema leaves optional what a CEL rule or a webhook requires, and what a webhook fills in.

use std::collections::BTreeSet;

use brownout_cluster::{ApiError, Client};
use serde_json::{Value, json};

/// Where the server would not take a whole copy either, it cannot tell, and all `fields` stay.
pub(super) async fn that_may_be_missing(
    client: &Client,
    object: &Value,
    fields: BTreeSet<String>,
) -> Result<BTreeSet<String>, ApiError> {
    let collection = client.collection_of(object).await?;
    let mut copy = object.clone();
    copy["metadata"] = json!({
        "name": "brownout-dry-run",
        "labels": object["metadata"]["labels"],
        "annotations": object["metadata"]["annotations"],
    });
    if client.dry_run(&collection, &copy).await.is_err() {
        return Ok(fields);
    }
    let mut kept = BTreeSet::new();
    for field in fields {
        let may_be_missing = match client.dry_run(&collection, &without(&copy, &field)).await {
            Ok(admitted) => admitted.pointer(&field).is_none(),
            Err(error) => !matches!(error.code(), Some(400 | 403 | 422)),
        };
        kept.extend(may_be_missing.then_some(field));
    }
    Ok(kept)
}

fn without(object: &Value, pointer: &str) -> Value {
    let mut object = object.clone();
    if let Ok(pointer) = jsonptr::Pointer::parse(pointer) {
        pointer.delete(&mut object);
    }
    object
}

#[test]
fn a_field_is_removed_by_its_escaped_pointer() {
    let object = json!({"spec": [{"a/b": 1, "c": 2}]});
    let pointer = super::schema::child_of("/spec/0", "a/b");
    assert_eq!(without(&object, &pointer), json!({"spec": [{"c": 2}]}));
}
