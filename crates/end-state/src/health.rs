//! What a custom resource's status says of its own health, by the usual conventions.

use brownout_cluster::Fields;
use serde_json::Value;

/// How the types of conditions end that are true of healthy objects.
const GOOD: [&str; 8] =
    ["ready", "available", "synced", "reconciled", "success", "succeeded", "healthy", "valid"];
const BAD: [&str; 6] = ["degraded", "failed", "failing", "error", "stalled", "invalid"];
const UNDER_WAY: [&str; 7] = [
    "pending",
    "creating",
    "provisioning",
    "progressing",
    "initializing",
    "reconciling",
    "updating",
];
const QUOTED_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    /// The condition, in the status's own words.
    pub quote: String,
    /// Otherwise it is only not ready yet.
    pub is_error: bool,
}

/// An error goes before a mere wait.
pub fn trouble_of(object: &Value) -> Option<Trouble> {
    // Built-in kinds have statuses that are not the subject's doing.
    if !object.group().contains('.') {
        return None;
    }
    let conditions = object.items("/status/conditions");
    let has = |condition: &Value, types: &[&str], status: &str| {
        let name = condition.text("/type").to_lowercase();
        condition["status"] == status && types.iter().any(|end| name.ends_with(end))
    };
    let is_well = conditions.iter().any(|it| has(it, &GOOD, "True") && !has(it, &BAD, "True"));
    let of_condition = |it: &Value| {
        let is_untrue = matches!(it.text("/status"), "False" | "Unknown");
        let is_about_errors = has(it, &BAD, it.text("/status"));
        let blames = is_untrue && !is_about_errors && speaks_of_error(it.text("/reason"));
        let is_unready = is_untrue && !is_about_errors && has(it, &GOOD, it.text("/status"));
        let is_error =
            has(it, &BAD, "True") || blames || (is_unready && speaks_of_error(it.text("/message")));
        let is_waiting = !is_well && (is_unready || has(it, &UNDER_WAY, "True"));
        let head = format!("{}={}", it.text("/type"), it.text("/status"));
        (is_error || is_waiting).then(|| Trouble { quote: quote(head, it), is_error })
    };
    let of_phase = |field: &str| {
        let phase = object["status"][field].as_str()?;
        let is_error = speaks_of_error(phase);
        let is_waiting = !is_well && UNDER_WAY.contains(&phase.to_lowercase().as_str());
        let quote = quote(format!("{field}={phase}"), &object["status"]);
        (is_error || is_waiting).then_some(Trouble { quote, is_error })
    };
    let phases = ["phase", "state", "status"].into_iter().filter_map(of_phase);
    conditions.iter().filter_map(of_condition).chain(phases).min_by_key(|it| !it.is_error)
}

/// The conditions that sum up an object's health: each one's type, and its words if it is bad.
pub fn summaries_of(object: &Value) -> impl Iterator<Item = (&str, Option<String>)> {
    object.items("/status/conditions").iter().filter_map(|it| {
        let (name, status) = (it.text("/type"), it.text("/status"));
        let is_bad = match (name, status) {
            ("Ready" | "Available", "True") | ("Degraded", "False") => false,
            ("Ready" | "Available", "False") | ("Degraded", "True") => true,
            _ => return None,
        };
        Some((name, is_bad.then(|| quote(format!("{name}={status}"), it))))
    })
}

fn speaks_of_error(text: &str) -> bool {
    let text = text.to_lowercase();
    let words = ["fail", "error", "degraded", "invalid", "unable", "could not", "cannot"];
    words.iter().any(|word| text.contains(word)) && !text.starts_with("no")
}

fn quote(head: String, fields: &Value) -> String {
    let why = [fields.text("/reason"), fields.text("/message")];
    let why = Vec::from_iter(why.into_iter().filter(|it| !it.is_empty())).join(": ");
    match String::from_iter(why.chars().take(QUOTED_CHARS)) {
        why if why.is_empty() => head,
        why => format!("{head} ({why})"),
    }
}

#[test]
fn errors_and_waits_are_told_from_health() {
    use serde_json::json;
    let of = |status: Value| {
        let trouble = trouble_of(&json!({"apiVersion": "a.example/v1", "status": status}));
        trouble.map(|it| (it.quote, it.is_error))
    };
    let condition = |name: &str, status: &str, reason: &str| json!({"type": name, "status": status, "reason": reason});
    let with = |conditions: &[Value]| of(json!({"conditions": conditions}));
    let ready = condition("Ready", "True", "");
    assert_eq!(with(&[ready.clone(), condition("Degraded", "False", "AsExpected")]), None);
    assert_eq!(with(&[ready.clone(), condition("Progressing", "True", "")]), None);
    assert_eq!(with(&[condition("Invalid", "False", "")]), None);
    assert_eq!(with(&[condition("Ready", "False", "")]), Some(("Ready=False".into(), false)));
    assert_eq!(
        with(&[ready, condition("SecretCreated", "False", "FetchFailed")]),
        Some(("SecretCreated=False (FetchFailed)".into(), true))
    );
    assert_eq!(of(json!({"phase": "Failed"})), Some(("phase=Failed".into(), true)));
    assert_eq!(of(json!({"phase": "Running"})), None);
}
