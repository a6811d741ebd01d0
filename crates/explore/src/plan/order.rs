//! The order of the cases, in which a short budget is well spent and long waits overlap.

use std::collections::BTreeSet;

use super::{Aim, Case, Family, THROTTLED};
use crate::learn::KnownCall;

/// They go through no stages, so several take as long as one other case.
const EARLY_PATCHES: usize = 3;

/// One case of each kind of fault leads, then one of each stage that those have left out, and then the likeliest.
pub(super) fn order(mut cases: Vec<Case>, calls: &[KnownCall]) -> Vec<Case> {
    cases.sort_by_key(|case| rank(case, calls));
    let mut families = BTreeSet::new();
    let mut ordered = Vec::from_iter(cases.extract_if(.., |it| families.insert(it.fault.family)));
    let mut stages = BTreeSet::from_iter(ordered.iter().filter_map(stage_of));
    ordered.extend(cases.extract_if(.., |it| stage_of(it).is_some_and(|it| stages.insert(it))));
    ordered.extend(cases.extract_if(.., |it| it.fault.family == Family::Patch).take(EARLY_PATCHES));
    [ordered, cases].concat()
}

/// Of a fault on one call.
fn stage_of(case: &Case) -> Option<String> {
    if let Aim::Call { stage, .. } = &case.aim { Some(stage.clone()) } else { None }
}

/// The lower, the likelier it is to find something grave.
fn rank(case: &Case, calls: &[KnownCall]) -> impl Ord + use<> {
    // What is half done after a deletion does the most harm, and a call that recurs has been tried before.
    let interest = match &case.aim {
        Aim::Call { call, .. } if call.verb.starts_with("delete") => 1,
        Aim::Call { call, stage, .. } => {
            let first = calls.iter().find(|known| known.signature == *call);
            if first.is_some_and(|first| first.stage == *stage) { 2 } else { 3 }
        }
        Aim::Field { .. } => 2,
        // Each outwaits a Lease.
        Aim::Leader { .. } => 3,
        _ => 0,
    };
    // Client libraries usually absorb a 429 by themselves.
    let is_unlikely = case.fault == THROTTLED || case.occurrence() > 1;
    let is_on_read = matches!(case.aim, Aim::Call { is_write: false, .. });
    let family = case.fault.family;
    (is_unlikely, family.is_for_libraries(), is_on_read, interest, family)
}
