//! Chooses a change to an object that its operator is likely to act on.

use brownout_end_state::Size;
use brownout_journal::MARK;
use serde_json::{Value, json};

const TOUCH: &str = "brownout.example/changed";
/// To flip these would stop the operator, or have it keep what Brownout must remove.
const BRAKES: [&str; 6] = ["pause", "suspend", "protect", "retain", "skip", "preserve"];
/// A shorter text stands in most objects by chance.
const SHORTEST_ECHO: usize = 3;

/// The most telling comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// By its place among the sizes.
    Size(usize),
    /// The subject has passed this text on.
    Echoed,
    Number,
    Text,
    Switch,
}

struct Evidence<'a> {
    sizes: &'a [Size],
    results: &'a str,
}

/// Merge patches that each change one value, the most telling first. The last only annotates the object.
///
/// `results` is the JSON of what the subject has made of it.
pub(super) fn changes_to(object: &Value, sizes: &[Size], results: &str) -> Vec<Value> {
    let evidence = Evidence { sizes, results };
    let of_part = |key: &str| {
        let changed = evidence.variants(&object[key], &format!("/{key}"), false);
        Vec::from_iter(changed.into_iter().map(|(rank, value)| (rank, json!({key: value}))))
    };
    let mut changes = [of_part("spec"), of_part("data")].concat();
    changes.sort_by_key(|(rank, _)| *rank);
    let touched = format!("{}x", object["metadata"]["annotations"][TOUCH].as_str().unwrap_or(""));
    let touch = json!({"metadata": {"annotations": {TOUCH: touched}}});
    changes.into_iter().map(|(_, patch)| patch).chain([touch]).collect()
}

impl Evidence<'_> {
    /// Each patch of `value` that changes one thing. A merge patch replaces a list, so all in one stays whole.
    fn variants(&self, value: &Value, path: &str, is_in_list: bool) -> Vec<(Rank, Value)> {
        if let Some(index) = self.sizes.iter().position(|size| size.field == path) {
            let Size { above, below, .. } = self.sizes[index];
            return Vec::from_iter(above.or(below).map(|to| (Rank::Size(index), to.into())));
        }
        match value {
            Value::Object(fields) => {
                let of_field = |(key, inner): (&String, &Value)| {
                    let put = |(rank, changed)| {
                        let mut patch = if is_in_list { value.clone() } else { json!({}) };
                        patch[key] = changed;
                        (rank, patch)
                    };
                    Vec::from_iter(
                        self.variants(inner, &format!("{path}/{key}"), is_in_list)
                            .into_iter()
                            .map(put),
                    )
                };
                fields.iter().flat_map(of_field).collect()
            }
            Value::Array(items) => {
                let Some((first, rest)) = items.split_first() else { return Vec::new() };
                let put = |(rank, changed)| (rank, [&[changed], rest].concat().into());
                self.variants(first, &format!("{path}/0"), true).into_iter().map(put).collect()
            }
            Value::Number(number) => Vec::from_iter(
                number.as_i64().map(|it| (Rank::Number, it.saturating_add(1).into())),
            ),
            // Another name would mostly be that of nothing, or of what is not Brownout's.
            Value::String(text) if text.contains(MARK) || is_reference(path) => Vec::new(),
            Value::String(text) => {
                let is_echoed = text.len() >= SHORTEST_ECHO && self.results.contains(text);
                vec![(if is_echoed { Rank::Echoed } else { Rank::Text }, format!("{text}x").into())]
            }
            Value::Bool(is_on) if !BRAKES.iter().any(|it| path.to_lowercase().contains(it)) => {
                vec![(Rank::Switch, (!is_on).into())]
            }
            _ => Vec::new(),
        }
    }
}

fn is_reference(path: &str) -> bool {
    ["Ref/", "elector/"].iter().any(|part| path.contains(part))
        || path.to_lowercase().ends_with("namespace")
}

#[test]
fn sizes_and_values_that_were_passed_on_are_changed_first() {
    let spec = json!({
        "issuerRef": {"name": "authority"}, "paused": false, "port": 80, "pool": {"size": 2},
        "pods": [{"image": "nginx", "note": "unused"}], "tls": true,
    });
    let size = Size {
        object: String::new(),
        field: "/spec/pool/size".into(),
        value: 2,
        above: Some(4),
        below: None,
    };
    let changes = changes_to(&json!({"spec": spec}), &[size], r#"["nginx", "authority"]"#);
    let expected = [
        ("/spec/pool/size", json!(4)),
        ("/spec/pods/0/image", json!("nginxx")),
        ("/spec/port", json!(81)),
        ("/spec/pods/0/note", json!("unusedx")),
        ("/spec/tls", json!(false)),
        ("/metadata/annotations/brownout.example~1changed", json!("x")),
    ];
    assert_eq!(changes.len(), expected.len());
    assert_eq!(changes[1], json!({"spec": {"pods": [{"image": "nginxx", "note": "unused"}]}}));
    for (patch, (pointer, value)) in changes.iter().zip(expected) {
        assert_eq!(patch.pointer(pointer), Some(&value));
    }
}
