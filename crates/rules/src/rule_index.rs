//! Finds the few rules that could be aimed at a call, so that healthy traffic is not tried against all.

use std::sync::Arc;

use brownout_journal::Call;
use brownout_profiles::{Clause, Globs, Rule};

/// Each clause is filed under the literal starts of one key's globs.
#[derive(Debug, Default)]
pub(crate) struct RuleIndex {
    by_name: Shelf,
    by_key: Shelf,
    by_path: Shelf,
    by_resource: Shelf,
    /// The rules with a clause that has no such key.
    unfiled: Vec<Arc<Rule>>,
}

impl RuleIndex {
    pub fn new(rules: &[Arc<Rule>]) -> Self {
        let mut index = Self::default();
        for rule in rules {
            let is_filed = rule
                .matcher
                .as_ref()
                .is_some_and(|matcher| matcher.iter().all(|clause| index.file(clause, rule)));
            if !is_filed {
                index.unfiled.push(rule.clone());
            }
        }
        for shelf in
            [&mut index.by_name, &mut index.by_key, &mut index.by_path, &mut index.by_resource]
        {
            shelf.0.sort_by_key(|filed| filed.initial);
        }
        index
    }

    /// The keys are tried from the one that tells calls apart best.
    fn file(&mut self, clause: &Clause, rule: &Arc<Rule>) -> bool {
        self.by_name.file(&clause.name, rule)
            || self.by_key.file(&clause.key, rule)
            || self.by_path.file(&clause.path, rule)
            || self.by_resource.file(&clause.resource, rule)
    }

    /// Every rule that is aimed at the call, and perhaps some that are not.
    pub fn candidates<'a>(&'a self, call: &'a Call) -> impl Iterator<Item = &'a Arc<Rule>> {
        let keys = call.keys.iter().map(|key| (&self.by_key, Some(key)));
        [
            (&self.by_name, call.name.as_ref()),
            (&self.by_path, call.path.as_ref()),
            (&self.by_resource, call.resource.as_ref()),
        ]
        .into_iter()
        .chain(keys)
        .filter_map(|(shelf, value)| Some(shelf.starting(value?.as_bytes())))
        .flatten()
        .chain(&self.unfiled)
    }
}

/// In the order of the initials.
#[derive(Debug, Default)]
struct Shelf(Vec<Filed>);

#[derive(Debug)]
struct Filed {
    initial: Option<u8>,
    start: Box<[u8]>,
    rule: Arc<Rule>,
}

impl Shelf {
    /// Returns false for a key that is not set, or that a value with any start could match.
    fn file(&mut self, globs: &Option<Globs>, rule: &Arc<Rule>) -> bool {
        let Some(globs) = globs.as_ref().filter(|globs| !globs.starts().any(str::is_empty)) else {
            return false;
        };
        self.0.extend(globs.starts().map(str::as_bytes).map(|start| Filed {
            initial: initial(start),
            start: start.into(),
            rule: rule.clone(),
        }));
        true
    }

    fn starting<'a>(&'a self, value: &'a [u8]) -> impl Iterator<Item = &'a Arc<Rule>> {
        let wanted = initial(value);
        self.0[self.0.partition_point(|filed| filed.initial < wanted)..]
            .iter()
            .take_while(move |filed| filed.initial == wanted)
            .filter(|filed| {
                value
                    .get(..filed.start.len())
                    .is_some_and(|it| it.eq_ignore_ascii_case(&filed.start))
            })
            .map(|filed| &filed.rule)
    }
}

fn initial(text: &[u8]) -> Option<u8> {
    text.first().map(u8::to_ascii_lowercase)
}

#[cfg(test)]
mod tests {
    use brownout_journal::Kind;
    use brownout_profiles::Protocol;
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn rule(matcher: impl serde::Serialize) -> Arc<Rule> {
        let rule = json!({"target": "t", "inject": {"reset": {}}, "match": matcher});
        Arc::new(serde_json::from_value(rule).unwrap())
    }

    fn rules() -> impl Strategy<Value = Vec<Arc<Rule>>> {
        let key = select(&["name", "key", "path", "resource", "verb"]);
        let clause = btree_map(key, vec("[abA.*?]{0,3}", 1..3), 1..3);
        vec(vec(clause, 1..3).prop_map(rule), 1..12)
    }

    fn calls() -> impl Strategy<Value = Call> {
        let text = || "[abA.]{0,3}";
        let protocol = select(&[Protocol::Dns, Protocol::Kubernetes]);
        let part = || proptest::option::of(text());
        (protocol, part(), part(), part(), part(), vec(text(), 0..3)).prop_map(
            |(protocol, name, path, resource, verb, keys)| Call {
                name,
                path,
                resource,
                verb,
                keys,
                ..Call::on_loopback(Kind::Request, "t", protocol)
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(100)
        })]

        #[test]
        fn no_rule_that_is_aimed_at_a_call_is_left_out(rules in rules(), calls in vec(calls(), 30)) {
            let index = RuleIndex::new(&rules);
            for call in &calls {
                for rule in rules.iter().filter(|rule| call.is_aimed_at_by(rule)) {
                    prop_assert!(index.candidates(call).any(|it| Arc::ptr_eq(it, rule)));
                }
            }
        }
    }

    #[test]
    fn rules_about_other_objects_are_left_out() {
        let rules = [("name", "web-*"), ("name", "w2"), ("resource", "nodes")]
            .map(|(key, glob)| rule(json!([{key: [glob]}])));
        let call = Call {
            resource: Some("pods".into()),
            name: Some("web-1".into()),
            ..Call::on_loopback(Kind::Request, "t", Protocol::Kubernetes)
        };
        assert_eq!(RuleIndex::new(&rules).candidates(&call).count(), 1);
    }
}
