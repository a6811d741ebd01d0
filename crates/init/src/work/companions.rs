//! The files beside a sample that hold objects which it names, such as the Secret that it copies.

use std::collections::BTreeSet;

use brownout_cluster::Fields;
use serde_json::Value;

use super::can_be_work;
use crate::install::Install;
use crate::part::{Origin, Part};
use crate::survey::{Survey, YAML, folder_of};

const MOST: usize = 3;
const MOST_NEIGHBOURS: usize = 200;

pub(crate) fn companions(survey: &Survey, install: &Install, sample: &Part) -> Vec<Part> {
    let Origin::Found(path) = &sample.origin else { return Vec::new() };
    let mut names = BTreeSet::from_iter(sample.objects.iter().flat_map(possible_names));
    // Variants of a sample share its name.
    names.retain(|name| sample.objects.iter().all(|it| it.name() != *name));
    let is_needed = |part: &Part| {
        part.objects.iter().all(|it| can_be_work(it, install))
            && part.objects.iter().any(|it| names.contains(it.name()))
            && !part.overlaps(sample.objects.iter())
    };
    let neighbours = survey.ending_in(&YAML).filter(|it| folder_of(it) == folder_of(path));
    let parts = neighbours.take(MOST_NEIGHBOURS).filter_map(|it| Part::read(survey, it));
    parts.filter(is_needed).take(MOST).collect()
}

/// Any text may be a name, alone or as in NAMESPACE/NAME.
fn possible_names(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => Vec::from_iter(text.rsplit('/').next()),
        Value::Array(items) => items.iter().flat_map(possible_names).collect(),
        Value::Object(fields) => fields.values().flat_map(possible_names).collect(),
        _ => Vec::new(),
    }
}
