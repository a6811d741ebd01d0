//! The faults that could really happen to each call.

use std::collections::BTreeMap;

use brownout_profiles::Protocol;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::calls::Known;

pub(super) const RULE: &str = "fault";

/// In the order of how often they find something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[value(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub enum Family {
    Status,
    Servfail,
    LoseResponse,
    Patch,
    Restart,
    Refuse,
    WatchExpire,
    Nxdomain,
    Hang,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Case {
    pub call: String,
    /// Its column in the matrix.
    pub fault: String,
    pub family: Family,
    pub is_write: bool,
    pub rules: Vec<Value>,
}

impl Case {
    pub fn title(&self) -> String {
        format!("{} on {}", self.fault, self.call)
    }

    /// FNV-1a of the title, written out because a case must stay in its shard in every release.
    pub fn hash(&self) -> u64 {
        let hash = self.title().bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        // Titles differ in few bytes, which FNV alone spreads badly.
        (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
    }

    /// A name for its profile and its file.
    pub fn name(&self) -> String {
        let title = self.title();
        let words: Vec<_> = title
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();
        format!(
            "{}-{:04x}",
            words.join("-").chars().take(56).collect::<String>().trim_end_matches('-'),
            self.hash() & 0xffff
        )
    }
}

/// The likeliest first: by family, and within one, writes before the calls in their order.
pub(super) fn all(
    calls: &[Known],
    optional_fields: &BTreeMap<String, Vec<String>>,
    families: &[Family],
) -> Vec<Case> {
    let mut cases: Vec<_> = calls.iter().flat_map(for_call).collect();
    for (name, fields) in optional_fields {
        let Some(((resource, group), call)) = name.split_once('.').and_then(|parts| {
            Some((parts, calls.iter().find(|call| call.matcher["resource"] == parts.0)?))
        }) else {
            continue;
        };
        cases.extend(fields.iter().map(|field| Case {
            call: format!("read {name} without {field}"),
            fault: "patch".into(),
            family: Family::Patch,
            is_write: false,
            rules: vec![json!({"name": RULE, "target": call.target, "match": {"group": group, "resource": resource}, "inject": {"patch": {"remove": [field]}}})],
        }));
    }
    cases.retain(|case| families.is_empty() || families.contains(&case.family));
    // Client libraries usually absorb a 429 by themselves.
    cases.sort_by_key(|case| (case.fault == "429", case.family, !case.is_write));
    cases
}

fn for_call(call: &Known) -> Vec<Case> {
    let once = |inject: Value| {
        let mut rule = json!({"name": RULE, "target": call.target, "match": call.matcher, "except": call.except, "inject": inject, "times": call.record_types.len().max(1)});
        rule.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
        rule
    };
    let for_good = |inject| {
        let mut rule = once(inject);
        rule["release"] = "never".into();
        rule
    };
    let status = |code: u16| {
        (
            Family::Status,
            code.to_string(),
            vec![once(
                json!({"status": if code == 429 { json!({"code": code, "retryAfter": "1s"}) } else { json!({"code": code}) }}),
            )],
        )
    };
    let named = |family: Family, rules| {
        (
            family,
            family.to_possible_value().map(|name| name.get_name().to_owned()).unwrap_or_default(),
            rules,
        )
    };
    // A refusal knows no requests, so it starts from a reset of this one.
    let refusal = json!({"name": "outage", "target": call.target, "inject": "refuse", "trigger": {"rule": RULE}, "for": "2s", "optional": true});

    let mut faults = match call.protocol {
        Protocol::Dns => vec![
            named(Family::Servfail, vec![once("servfail".into())]),
            named(Family::Nxdomain, vec![once("nxdomain".into())]),
        ],
        _ => vec![named(Family::Refuse, vec![once("reset".into()), refusal])],
    };
    faults.push(named(Family::Hang, vec![for_good("hang".into())]));
    let timeout = match call.protocol {
        Protocol::Kubernetes | Protocol::Http => {
            faults.extend(
                [500, 429].into_iter().chain((call.verb == "update").then_some(409)).map(status),
            );
            json!({"status": {"code": 500, "message": "etcdserver: request timed out"}})
        }
        Protocol::Etcd => {
            faults.push((
                Family::Status,
                "noLeader".into(),
                vec![once(json!({"etcdError": "noLeader"}))],
            ));
            json!({"etcdError": "timeout"})
        }
        _ => Value::Null,
    };
    if call.is_write() {
        faults.push(named(
            Family::LoseResponse,
            vec![once(json!({"loseResponse": {"then": timeout}}))],
        ));
        // The write is committed, and the subject is kept from going on until it has been stopped.
        faults.push(named(
            Family::Restart,
            vec![for_good(json!({"loseResponse": {"then": "hang"}}))],
        ));
    }
    if call.verb == "watch" {
        faults.push(named(Family::WatchExpire, vec![once("watchExpire".into())]));
    }
    faults
        .into_iter()
        .map(|(family, fault, rules)| Case {
            call: call.label.clone(),
            fault,
            family,
            is_write: call.is_write(),
            rules,
        })
        .collect()
}
