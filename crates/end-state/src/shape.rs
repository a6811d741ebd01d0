//! What clean runs agree on in one object, and how another object differs from that.

use std::collections::BTreeMap;

use brownout_journal::DifferenceKind;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::objects::Mismatch;
use super::schema::{Schema, child_of};
use super::steady::{OUTDATED, is_bookkeeping};

/// It is stored: add to it, never rename.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Shape {
    /// Some clean runs lack it.
    Optional,
    /// All clean runs have it, with different values.
    Varies,
    Is(Value),
    Map(BTreeMap<String, Shape>),
    /// Its order never counts.
    List {
        /// The fields that tell its items apart.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        keys: Vec<String>,
        items: Vec<Shape>,
        /// Some clean runs have further items.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        open: bool,
    },
}

/// Whether what clean runs lack is a difference.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extras {
    /// Everywhere but in the status and in annotations, where a subject may note its troubles.
    OutsideNotes,
    Everywhere,
    Nowhere,
}

impl Shape {
    pub fn of(value: &Value, schema: Schema<'_>) -> Self {
        match value {
            Value::Object(fields) => {
                let field = |(name, value): (&String, _)| {
                    (name.clone(), Self::of(value, schema.field(name)))
                };
                Self::Map(fields.iter().map(field).collect())
            }
            Value::Array(items) => Self::List {
                keys: schema.list_keys(),
                items: items.iter().map(|item| Self::of(item, schema.item())).collect(),
                open: false,
            },
            Value::String(text) if text == OUTDATED => Self::Optional,
            scalar => Self::Is(scalar.clone()),
        }
    }

    /// What is true of both.
    pub fn common(&self, other: &Self) -> Self {
        match (self, other) {
            _ if self == other => self.clone(),
            (Self::Optional, _) | (_, Self::Optional) => Self::Optional,
            (Self::Map(ours), Self::Map(theirs)) => {
                let field = |name: &String| match (ours.get(name), theirs.get(name)) {
                    (Some(ours), Some(theirs)) => (name.clone(), ours.common(theirs)),
                    _ => (name.clone(), Self::Optional),
                };
                Self::Map(ours.keys().chain(theirs.keys()).map(field).collect())
            }
            (
                Self::List { keys, items: ours, open },
                Self::List { items: theirs, open: other_is_open, .. },
            ) => {
                let items = common_items(ours, theirs, keys);
                let open = *open || *other_is_open || items.len() < ours.len().max(theirs.len());
                Self::List { keys: keys.clone(), items, open }
            }
            _ => Self::Varies,
        }
    }

    /// For people, and for finding an item's twin.
    pub fn example(&self) -> Value {
        match self {
            Self::Optional | Self::Varies => "(varies)".into(),
            Self::Is(value) => value.clone(),
            Self::Map(fields) => fields
                .iter()
                .filter(|(_, shape)| **shape != Self::Optional)
                .map(|(name, shape)| (name.clone(), shape.example()))
                .collect(),
            Self::List { items, .. } => items.iter().map(Self::example).collect(),
        }
    }

    pub fn mismatches(&self, actual: &Value, path: &str, extras: Extras) -> Vec<Mismatch> {
        match (self, actual) {
            (Self::Optional | Self::Varies, _) => Vec::new(),
            (Self::Is(expected), _) if expected == actual => Vec::new(),
            (Self::Map(expected), Value::Object(actual)) => {
                field_mismatches(expected, actual, path, extras)
            }
            (Self::List { keys, items, open }, Value::Array(actual)) => {
                item_mismatches(items, keys, *open, actual, path, extras)
            }
            _ => {
                let (expected, actual) = (self.example(), actual.clone());
                vec![(path.into(), DifferenceKind::Changed { expected, actual })]
            }
        }
    }

    fn may_be_absent(&self) -> bool {
        match self {
            Self::Optional => true,
            Self::Map(fields) => !fields.is_empty() && fields.values().all(Self::may_be_absent),
            Self::List { items, .. } => items.is_empty(),
            Self::Varies | Self::Is(_) => false,
        }
    }

    fn has_keys_of(&self, item: &Value, keys: &[String]) -> bool {
        let Self::Map(fields) = self else { return true };
        keys.iter()
            .all(|key| !matches!(fields.get(key), Some(Self::Is(ours)) if *ours != item[key]))
    }
}

/// For each of `expected`, the index of the candidate that is most like it. Exact twins pair first.
pub(super) fn pair_up(
    expected: &[Shape],
    candidates: &[Value],
    keys: &[String],
) -> Vec<Option<usize>> {
    let mut pairs = vec![None; expected.len()];
    let mut free: Vec<_> = (0..candidates.len()).collect();
    // What fits anything must not take another's twin.
    let mut order: Vec<_> = (0..expected.len()).collect();
    order.sort_by_key(|index| expected[*index] == Shape::Varies);
    let distance =
        |shape: &Shape, item: &Value| shape.mismatches(item, "", Extras::Everywhere).len();
    for &index in &order {
        let twin = free.iter().position(|at| distance(&expected[index], &candidates[*at]) == 0);
        pairs[index] = twin.map(|position| free.remove(position));
    }
    for (shape, pair) in expected.iter().zip(&mut pairs).filter(|(_, pair)| pair.is_none()) {
        let eligible = (0..free.len())
            .filter(|position| shape.has_keys_of(&candidates[free[*position]], keys));
        let closest = eligible.min_by_key(|position| distance(shape, &candidates[free[*position]]));
        *pair = closest.map(|position| free.remove(position));
    }
    pairs
}

pub(super) fn common_items(ours: &[Shape], theirs: &[Shape], keys: &[String]) -> Vec<Shape> {
    let examples: Vec<_> = theirs.iter().map(Shape::example).collect();
    let pairs = ours.iter().zip(pair_up(ours, &examples, keys));
    pairs.filter_map(|(ours, twin)| Some(ours.common(&theirs[twin?]))).collect()
}

fn field_mismatches(
    expected: &BTreeMap<String, Shape>,
    actual: &serde_json::Map<String, Value>,
    path: &str,
    extras: Extras,
) -> Vec<Mismatch> {
    let inside = |name: &str| match extras {
        Extras::OutsideNotes if name == "annotations" || (path.is_empty() && name == "status") => {
            Extras::Nowhere
        }
        same => same,
    };
    let path_of = |name: &str| child_of(path, name);
    let mut found = Vec::new();
    for (name, shape) in expected {
        match actual.get(name) {
            Some(value) => found.extend(shape.mismatches(value, &path_of(name), inside(name))),
            None if shape.may_be_absent() || is_bookkeeping(&path_of(name), &shape.example()) => {}
            None => {
                found.push((path_of(name), DifferenceKind::Missing { expected: shape.example() }))
            }
        }
    }
    for (name, value) in actual {
        if !expected.contains_key(name) && inside(name) != Extras::Nowhere {
            found.push((path_of(name), DifferenceKind::Extra { actual: value.clone() }));
        }
    }
    found
}

fn item_mismatches(
    expected: &[Shape],
    keys: &[String],
    is_open: bool,
    actual: &[Value],
    path: &str,
    extras: Extras,
) -> Vec<Mismatch> {
    let path_of = |item: &Value| {
        let key = |key: &String| match item.get(key)? {
            Value::String(text) => Some(format!("{key}={text}")),
            other => Some(format!("{key}={other}")),
        };
        let step = keys.iter().filter_map(key).collect::<Vec<_>>().join(",");
        child_of(path, if step.is_empty() { "*" } else { &step })
    };
    let pairs = pair_up(expected, actual, keys);
    let mut found = Vec::new();
    for (shape, twin) in expected.iter().zip(&pairs) {
        let expected = shape.example();
        match twin {
            Some(twin) => {
                found.extend(shape.mismatches(&actual[*twin], &path_of(&expected), extras))
            }
            // Operators often set a condition to false only once it has been true.
            None if keys == ["type"] && expected["status"] == "False" && !actual.is_empty() => {}
            None => found.push((path_of(&expected), DifferenceKind::Missing { expected })),
        }
    }
    let is_paired = |index: &usize| pairs.contains(&Some(*index));
    for index in (0..actual.len()).filter(|index| !is_open && !is_paired(index)) {
        let item = &actual[index];
        let is_twin = |other: &Value| match keys {
            [] => other == item,
            keys => keys.iter().all(|key| other[key] == item[key]),
        };
        if pairs.iter().flatten().any(|other| is_twin(&actual[*other])) {
            found.push((format!("{path}/*"), DifferenceKind::Doubled { actual: item.clone() }));
        } else if extras != Extras::Nowhere {
            found.push((format!("{path}/*"), DifferenceKind::Extra { actual: item.clone() }));
        }
    }
    found
}
