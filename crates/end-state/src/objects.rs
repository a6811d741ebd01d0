//! Matches the objects of one collection by name with those that clean runs left.

use std::collections::BTreeMap;

use brownout_cluster::Fields;
use brownout_journal::{Difference, DifferenceKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The name in a difference that is about all objects whose names vary.
const VARYING_NAMES: &str = "*";

/// By [`name_of`].
pub(super) type ByName<T> = BTreeMap<String, Vec<T>>;
/// A path, and what is wrong there.
pub(super) type Mismatch = (String, DifferenceKind);

/// It is stored: add to it, never rename.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Objects<T> {
    pub named: ByName<T>,
    /// How many have names that differ between clean runs, if that much is the same.
    pub others: Option<usize>,
}

impl<T> Objects<T> {
    /// `mismatches` compares the objects of one name, of which both sides have equally many.
    pub fn differences<A>(
        &self,
        resource: &str,
        mut actual: ByName<A>,
        mismatches: impl Fn(&[T], Vec<A>) -> Vec<Mismatch>,
    ) -> Vec<Difference> {
        let mut found = Vec::new();
        let mut note = |object: &str, path: &str, kind| {
            let (resource, object, path) = (resource.into(), object.into(), path.into());
            found.push(Difference { resource, object, path, kind })
        };
        let count = |expected, actual| DifferenceKind::Count { expected, actual };
        for (name, expected) in &self.named {
            match actual.remove(name) {
                None => note(name, "", DifferenceKind::Missing { expected: Value::Null }),
                Some(twins) if twins.len() != expected.len() => {
                    note(name, "", count(expected.len(), twins.len()))
                }
                Some(twins) => {
                    for (path, kind) in mismatches(expected, twins) {
                        note(name, &path, kind);
                    }
                }
            }
        }
        let others = actual.values().map(Vec::len).sum();
        match self.others {
            Some(0) => {
                for name in actual.keys() {
                    note(name, "", DifferenceKind::Extra { actual: Value::Null });
                }
            }
            Some(expected) if expected != others => {
                note(VARYING_NAMES, "", count(expected, others))
            }
            _ => {}
        }
        found
    }
}

/// NAMESPACE/NAME. Objects whose names were generated from a `prefix` share one, which ends in `*`.
pub(super) fn name_of(object: &Value, prefix: &str) -> String {
    let name = if prefix.is_empty() { object.name().into() } else { format!("{prefix}*") };
    match object.namespace() {
        "" => name,
        namespace => format!("{namespace}/{name}"),
    }
}
