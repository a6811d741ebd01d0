//! For a rule that hit nothing: the traffic that came closest, and why it was spared.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brownout_profiles::{Clause, Key, Rule};

use super::{Attempt, Facts, Turn};
use crate::Call;
use crate::matching::Traffic;
use crate::verdict::seconds;

const DISTINCT_CALLS_KEPT: usize = 2000;
const CALLS_LISTED: usize = 5;

#[derive(Default)]
pub(super) struct SeenTraffic(BTreeMap<(u64, bool), Seen>);

struct Seen {
    call: Arc<Call>,
    first: Duration,
    /// The rules that were active at some time when it came.
    during: Vec<bool>,
}

impl SeenTraffic {
    pub fn observe(&mut self, attempt: &Attempt, turn: Turn, facts: &Facts) {
        if turn != Turn::Began || !attempt.call.is_work() {
            return;
        }
        let key = (attempt.key, attempt.call.kind == crate::Kind::Watch);
        if self.0.len() < DISTINCT_CALLS_KEPT || self.0.contains_key(&key) {
            let new = || Seen {
                call: attempt.call.clone(),
                first: facts.now,
                during: vec![false; facts.rules.len()],
            };
            let seen = self.0.entry(key).or_insert_with(new);
            seen.during
                .iter_mut()
                .zip(&facts.rules)
                .for_each(|(during, rule)| *during |= rule.active);
        }
    }

    pub fn nearest(&self, index: usize, facts: &Facts) -> Vec<String> {
        let rule = &facts.setup.profile.faults[index];
        let on_target = self.0.values().filter(|seen| *seen.call.target == rule.target);
        let mut misses: Vec<_> =
            on_target.map(|seen| (miss(rule, index, seen, facts), seen)).collect();
        misses.sort_by_key(|((distance, _), seen)| {
            (*distance, seen.call.is_housekeeping(), seen.first)
        });
        if misses.is_empty() {
            return vec![format!(
                "none: nothing reached `{}`; check that the subject is pointed at Brownout",
                rule.target
            )];
        }
        misses
            .into_iter()
            .take(CALLS_LISTED)
            .map(|((_, why), seen)| format!("{}: {why}", seen.call))
            .collect()
    }
}

/// How far a call is from being hit, and in what.
fn miss(rule: &Rule, index: usize, seen: &Seen, facts: &Facts) -> (usize, String) {
    let traffic = Traffic::recorded(&seen.call, None);
    // The journal does not keep the headers and parameters that rules match on.
    let differing = |clause: &Clause| -> Vec<_> {
        clause
            .keys()
            .filter(|key| !matches!(key, Key::Query | Key::Header) && !traffic.holds(clause, *key))
            .map(Key::name)
            .collect()
    };
    let clauses = || rule.matcher.iter().flat_map(|matcher| matcher.iter());
    let keys = clauses().map(differing).min_by_key(Vec::len).unwrap_or_default();
    let why = if !keys.is_empty() {
        format!("differs in {}", keys.join(" and "))
    } else if rule.except.as_ref().is_some_and(|except| traffic.matches(except)) {
        "spared by `except`".into()
    } else if facts.rules[index].started.is_none() {
        if rule.trigger.is_some() {
            "matches, but the trigger never fired"
        } else {
            "matches, but the run ended before `after`"
        }
        .into()
    } else if !seen.during[index] {
        format!(
            "matches, but came at {}, while the rule was not active",
            seconds(facts.elapsed(seen.first))
        )
    } else if clauses().any(|clause| clause.query.is_some() || clause.header.is_some()) {
        "may differ in query or header".into()
    } else {
        format!(
            "matches, but was spared by `skip`, `probability` or an earlier rule, or `{}` had nothing to act on",
            rule.inject.name()
        )
    };
    (keys.len(), why)
}
