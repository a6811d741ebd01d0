//! What a service holds, as entries that are compared like a cluster's objects.

use std::sync::{Arc, LazyLock};

use brownout_cluster::Collection;
use futures_util::future::BoxFuture;
use regex::{Captures, Regex};
use serde_json::Value;

use super::steady::is_time;

const LABELS: [&str; 4] = ["name", "key", "path", "title"];
const LABEL_CHARS: usize = 120;

pub trait ServiceContents: Send + Sync {
    fn collection(&self) -> Collection;

    /// The same `Arc` again, unless the service may have changed.
    fn read(&self) -> BoxFuture<'_, Arc<[Entry]>>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Entries that differ only by chance share one.
    pub name: String,
    pub value: Value,
}

impl Entry {
    /// For a service with no `state`, one for each.
    pub fn of_creation() -> Self {
        Self { name: "what the subject created".into(), value: Value::Null }
    }

    /// The items of a JSON list, or of the lists in a JSON map. Other text has one to a line.
    pub fn all_in(printed: &str) -> Vec<Self> {
        let item = |list: &str, value: &Value| {
            let mut fields = value.as_object().into_iter().flatten();
            let label =
                fields.find(|(key, _)| LABELS.iter().any(|it| key.eq_ignore_ascii_case(it)));
            let name = match (label.map_or(value, |(_, label)| label), list) {
                (Value::Object(_) | Value::Array(_), "") => "the entries".into(),
                (Value::Object(_) | Value::Array(_), list) => list.into(),
                (label, "") => label.to_string(),
                (label, list) => format!("{list} {label}"),
            };
            Self { name: name.chars().take(LABEL_CHARS).collect(), value: value.clone() }
        };
        match serde_json::from_str(printed) {
            Ok(Value::Null) => Vec::new(),
            Ok(Value::Array(items)) => items.iter().map(|it| item("", it)).collect(),
            Ok(Value::Object(fields)) => {
                Vec::from_iter(fields.into_iter().flat_map(|(key, value)| match value {
                    Value::Array(items) => items.iter().map(|it| item(&key, it)).collect(),
                    value => vec![Self { name: key, value }],
                }))
            }
            _ => {
                let lines = printed.lines().map(str::trim).filter(|line| !line.is_empty());
                lines
                    .map(|line| {
                        item("", &serde_json::from_str(line).unwrap_or_else(|_| line.into()))
                    })
                    .collect()
            }
        }
    }

    /// Without what differs from run to run although the work is done the same.
    pub(super) fn steady(mut self) -> Self {
        drop_chance(&mut self.value);
        Self { name: without_ids(&self.name), ..self }
    }
}

/// Ids that count up are the same in all clean runs, and then differ with the order of a retry.
fn drop_chance(value: &mut Value) {
    let is_id = |key: &str| {
        key.eq_ignore_ascii_case("id") || ["Id", "ID", "_id"].iter().any(|it| key.ends_with(it))
    };
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| !is_id(key));
            fields.values_mut().for_each(drop_chance);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_chance),
        Value::String(text) if is_time(text) => *value = "(a time)".into(),
        // Such a number is a time too.
        Value::Number(number)
            if number.as_f64() > Some(1e9)
                && number.as_f64() < Some(1e10)
                && !number.as_u64().is_some_and(|it| it.is_multiple_of(1024)) =>
        {
            *value = "(a time)".into()
        }
        Value::String(text) => *text = without_ids(text),
        _ => {}
    }
}

/// With `*` for each UUID, time, and word that looks random.
pub fn without_ids(text: &str) -> String {
    static CANDIDATES: LazyLock<Regex> = LazyLock::new(|| {
        let uuid = r"[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}";
        let time = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[.\d]*";
        Regex::new(&format!("({uuid}|{time})|[[:alnum:]]{{8,}}")).expect("it is valid")
    });
    let masked = CANDIDATES.replace_all(text, |found: &Captures<'_>| {
        let word = &found[0];
        let digits = word.bytes().filter(u8::is_ascii_digit).count();
        let is_random = found.get(1).is_some()
            || word.bytes().all(|it| it.is_ascii_hexdigit())
            || digits >= 3
            || (word.len() >= 12 && (digits > 0 || !word.contains(char::is_lowercase)));
        if is_random { "*".into() } else { word.to_owned() }
    });
    masked.into()
}

#[test]
fn json_and_lines_give_entries_whose_names_have_no_ids() {
    let names =
        |printed| Vec::from_iter(Entry::all_in(printed).into_iter().map(|it| it.steady().name));
    assert_eq!(names("vm-0a1b2c3d\r\n\r\n  one-newwork3 \n"), ["\"vm-*\"", "\"one-newwork3\""]);
    assert_eq!(
        names(r#"{"vms": [{"id": 1}, {"id": 2, "Name": "a"}], "zone": 1}"#),
        ["vms", "vms \"a\"", "zone"]
    );
    assert_eq!(names(" \n"), [""; 0]);
    assert_eq!(
        without_ids("/v1/servers/9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d/metadata"),
        "/v1/servers/*/metadata"
    );
}
