//! The smallest object that a CRD's schema takes.

use brownout_cluster::Fields;
use regex::Regex;
use serde_json::{Map, Value, json};

const DEEPEST: usize = 16;
/// One of them fits most patterns.
const TEXTS: [&str; 12] = [
    "example",
    "1",
    "1s",
    "1Gi",
    "1.0.0",
    "v1.0.0",
    "example.invalid",
    "https://example.invalid",
    "/example",
    "Example",
    "192.0.2.1",
    "192.0.2.0/24",
];

pub(crate) fn smallest(crd: &Value) -> Option<Value> {
    let versions = crd.items("/spec/versions");
    let version = versions.iter().find(|it| it["storage"] == true).or(versions.first())?;
    let schema = &version["schema"]["openAPIV3Schema"];
    let mut object = json!({
        "apiVersion": format!("{}/{}", crd.text("/spec/group"), version.text("/name")),
        "kind": crd.text("/spec/names/kind"),
        "metadata": {"name": name(crd, schema)},
    });
    let spec = schema["properties"].get("spec").map(|_| "spec");
    for field in required(schema).chain(spec) {
        if object.get(field).is_none() && field != "status" {
            object[field] = value(field, &schema["properties"][field], 0);
        }
    }
    Some(object)
}

/// An operator may heed only one object of a cluster-wide kind, and its schema need not say which.
pub(crate) fn under_likely_names(crd: &Value) -> Vec<Value> {
    let mut objects = Vec::from_iter(smallest(crd));
    if let Some(mut other) = objects.first().cloned().filter(|_| crd["spec"]["scope"] == "Cluster")
    {
        other["metadata"]["name"] = "default".into();
        objects.push(other);
    }
    objects.dedup();
    objects
}

/// Some kinds have one object, of a fixed name.
fn name(crd: &Value, schema: &Value) -> String {
    let fixed = Regex::new(r#"self\.metadata\.name *== *['"]([^'"]+)"#).expect("it is valid");
    let mut rules = schema.items("/x-kubernetes-validations").iter();
    let of_name = &schema["properties"]["metadata"]["properties"]["name"];
    let is_openshift = crd.text("/spec/group").ends_with(".openshift.io");
    match rules.find_map(|rule| fixed.captures(rule.text("/rule"))) {
        Some(found) => found[1].into(),
        None if of_name.is_object() => {
            value("name", of_name, 0).as_str().unwrap_or("example").into()
        }
        None if crd.name() == "clusterversions.config.openshift.io" => "version".into(),
        None if is_openshift => "cluster".into(),
        None => "example".into(),
    }
}

fn required(schema: &Value) -> impl Iterator<Item = &str> {
    let alternatives = ["/oneOf/0/required", "/anyOf/0/required", "/required"];
    alternatives.into_iter().flat_map(|pointer| schema.items(pointer)).filter_map(Value::as_str)
}

fn value(field: &str, schema: &Value, depth: usize) -> Value {
    let choice = schema.items("/enum").iter().find(|it| *it != "");
    if let Some(given) = schema.get("default").filter(|it| !it.is_object()).or(choice) {
        return given.clone();
    }
    let least = |key: &str| schema[key].as_u64().unwrap_or(0).min(64) as usize;
    match schema.text("/type") {
        _ if depth > DEEPEST => Value::Null,
        "string" => text(field, schema).into(),
        "boolean" => false.into(),
        "array" => vec![value(field, &schema["items"], depth + 1); least("minItems").max(1)].into(),
        kind if matches!(kind, "integer" | "number")
            || schema["x-kubernetes-int-or-string"] == true =>
        {
            let above = i64::from(schema["exclusiveMinimum"] == true);
            let least =
                schema["minimum"].as_f64().map_or(1, |it| (it.ceil() as i64).saturating_add(above));
            least.max(1).min(schema["maximum"].as_f64().map_or(i64::MAX, |it| it as i64)).into()
        }
        _ => {
            let properties = schema["properties"].as_object().into_iter().flatten();
            let some = properties.map(|(name, _)| &**name).take(least("minProperties"));
            let entry =
                |name: &str| (name.into(), value(name, &schema["properties"][name], depth + 1));
            let mut fields = Map::from_iter(required(schema).chain(some).map(entry));
            // In a union, one field names the member that must be there too.
            let members = schema["properties"].as_object().into_iter().flat_map(Map::keys);
            let named =
                Vec::from_iter(fields.values().filter_map(Value::as_str).map(str::to_lowercase));
            let members = members.filter(|name| named.contains(&name.to_lowercase()));
            fields.extend(members.map(|name| entry(name)));
            fields.into()
        }
    }
}

fn text(field: &str, schema: &Value) -> String {
    let field = field.to_lowercase();
    let is_about = |words: &[&str]| words.iter().any(|word| field.ends_with(word));
    let likeliest = match schema.text("/format") {
        "date-time" => "2020-01-01T00:00:00Z",
        "byte" => "ZXhhbXBsZQ==",
        "ipv4" => "192.0.2.1",
        "cidr" => "192.0.2.0/24",
        format if format == "uuid" || field == "clusterid" => {
            "00000000-0000-4000-8000-000000000000"
        }
        format if format == "duration" || is_about(&["interval", "timeout", "period"]) => "1m",
        format if format == "uri" || is_about(&["url", "endpoint"]) => "https://example.invalid",
        _ if is_about(&["version"]) => "1.0.0",
        _ if is_about(&["schedule"]) => "* * * * *",
        _ if is_about(&["namespace"]) => "default",
        _ => "example",
    };
    let pattern = Regex::new(schema.text("/pattern")).ok();
    let bound = |key: &str| schema[key].as_u64().map(|it| it as usize);
    let lengths = bound("minLength").unwrap_or(0)..=bound("maxLength").unwrap_or(usize::MAX);
    let padded = "x".repeat((*lengths.start()).min(1024));
    let literal = schema.text("/pattern").trim_matches(['^', '$', '(', ')']).split('|').next();
    let mut texts = [likeliest].into_iter().chain(TEXTS).chain([&*padded]).chain(literal);
    let fits = |it: &&str| {
        lengths.contains(&it.len()) && pattern.iter().all(|pattern| pattern.is_match(it))
    };
    texts.find(fits).unwrap_or(likeliest).into()
}
