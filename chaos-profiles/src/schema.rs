//! The JSON Schema of a profile: generated from the types, then taught the shorthands.

use serde_json::{Value, json};

use crate::Profile;

/// The schema that editors use to complete and check profiles.
pub fn json_schema() -> Value {
    let mut schema = schemars::schema_for!(Profile).to_value();
    for name in ["Fault", "Expectation", "StageAction"] {
        allow_bare_words(&mut schema, name);
    }
    allow_params(&mut schema);
    schema["$defs"]["Param"] = json!({"type": "string", "pattern": "\\$\\{?[a-z]", "description": "A value from `params`."});
    schema
}

/// The variants of an enum, each with the schema of its options.
pub(crate) fn variants<'a>(
    schema: &'a Value,
    name: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    let all = schema["$defs"][name]["oneOf"].as_array().into_iter().flatten();
    all.filter_map(|variant| variant["properties"].as_object()?.iter().next()).filter_map(
        |(word, options)| match options["$ref"].as_str().or(options["anyOf"][0]["$ref"].as_str()) {
            Some(reference) => Some((word, schema.pointer(reference.strip_prefix('#')?)?)),
            None => Some((word, options)),
        },
    )
}

fn allow_bare_words(schema: &mut Value, name: &str) {
    let needs_nothing =
        |options: &Value| options["type"] == "object" && options.get("required").is_none();
    let words: Vec<_> = variants(schema, name)
        .filter(|(_, options)| needs_nothing(options))
        .map(|(word, _)| word)
        .collect();
    let bare = json!({"type": "string", "enum": words});
    if let Some(all) = schema["$defs"][name]["oneOf"].as_array_mut() {
        all.push(bare);
    }
}

/// Lets `$name` stand for any property's value.
fn allow_params(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(allow_params),
        Value::Object(keywords) => {
            keywords.values_mut().for_each(allow_params);
            let properties = keywords.get_mut("properties").and_then(Value::as_object_mut);
            for property in properties.into_iter().flat_map(|all| all.values_mut()) {
                let description = property
                    .as_object_mut()
                    .and_then(|keywords| keywords.shift_remove("description"));
                *property = json!({"anyOf": [property.take(), {"$ref": "#/$defs/Param"}]});
                if let Some(description) = description {
                    property["description"] = description;
                }
            }
        }
        _ => {}
    }
}
