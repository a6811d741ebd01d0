//! Groups DNS queries into lookups. A resolver asks for A and AAAA, under each search suffix, and
//! one answer with an address is all that its caller needs.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Kind};

use crate::flows::Attempt;

const ANSWERS_KEPT: usize = 256;

/// The latest queries that were answered with an address.
#[derive(Default)]
pub(crate) struct Answers(VecDeque<(Duration, u64, Arc<Call>)>);

impl Answers {
    pub fn add(&mut self, attempt: &Attempt, now: Duration) {
        self.0.truncate(ANSWERS_KEPT);
        self.0.push_front((now, attempt.key, attempt.call.clone()));
    }

    /// Whether the lookup of a query that failed has an address all the same.
    pub fn make_up_for(&mut self, failed: &Attempt, longest_lookup: Duration) -> bool {
        if !asks_for_address(&failed.call) {
            return false;
        }
        // The same question asked again belongs to a later lookup.
        self.0.retain(|(at, key, _)| *key != failed.key && *at + longest_lookup > failed.began);
        self.0.iter().any(|(_, _, answered)| is_same_lookup(answered, &failed.call))
    }
}

pub(crate) fn asks_for_address(call: &Call) -> bool {
    call.kind == Kind::Query && matches!(call.record_type.as_deref(), Some("A" | "AAAA"))
}

pub(crate) fn is_same_lookup(one: &Call, other: &Call) -> bool {
    let names = one.name.as_deref().zip(other.name.as_deref());
    asks_for_address(one)
        && asks_for_address(other)
        && one.target == other.target
        && one.client.ip() == other.client.ip()
        && names.is_some_and(|(one, other)| differ_by_search_suffix(one, other))
}

/// The search list is not on the wire. Its suffixes nest, as those of a pod do.
fn differ_by_search_suffix(one: &str, other: &str) -> bool {
    let labels = |name: &str| -> Vec<_> {
        name.split_terminator('.').map(str::to_ascii_lowercase).collect()
    };
    let [one, other] = [one, other].map(labels);
    let shared = one.iter().zip(&other).take_while(|(one, other)| one == other).count();
    let [one, other] = [&one[shared..], &other[shared..]];
    shared > 0 && (one.ends_with(other) || other.ends_with(one))
}
