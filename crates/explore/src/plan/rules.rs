//! A case's fault, as the rules and the step of a profile.

use brownout_profiles::{Protocol, Stage};
use serde_json::{Value, json};

use super::{Aim, Case, Family, Fault, hand_over};
use crate::learn::Signature;

const RULE: &str = "fault";
const REPLICA_LAG: &str = "3s";
/// Long enough for `backsOff` to take a rate.
const ERRORS_LAST: &str = "6s";
/// The stage in which a subject is served the past.
pub(super) const STALE_STAGE: &str = "stale";

/// `stages` are those of the case's run, if it has any.
pub(super) fn rules(case: &Case, stages: &[Stage]) -> Vec<Value> {
    let has_stages = !stages.is_empty();
    let mut rule = json!({"name": RULE, "target": case.target()});
    match &case.aim {
        Aim::Call { call, stage, occurrence, queries, spared, .. } => {
            rule["match"] = call.matcher();
            rule["except"] = call.exceptions(spared).into();
            rule["inject"] = injection(case.fault, call);
            rule["during"] = json!(has_stages.then_some(stage));
            rule["skip"] = json!((*occurrence > 1).then(|| (occurrence - 1) * queries));
            rule["times"] = json!(queries);
            if matches!(case.fault.family, Family::Hang | Family::Crash | Family::Restart) {
                rule["release"] = "never".into();
            }
        }
        Aim::AfterWrite { call, stage } => {
            rule["match"] = json!({"effect": "read"});
            rule["inject"] = "staleRead".into();
            rule["trigger"] = call.matcher();
            if has_stages {
                rule["trigger"]["stage"] = json!(stage);
            }
            rule["for"] = REPLICA_LAG.into();
        }
        Aim::Abandoned { call } => {
            rule["match"] = call.matcher();
            rule["inject"] = injection(case.fault, call);
            rule["during"] = stages.iter().filter(|it| !it.compare).map(|it| &*it.name).collect();
        }
        Aim::Leader { call, stage, lease_seconds } => {
            rule["match"] = call.matcher();
            rule["inject"] = "reset".into();
            rule["during"] = json!(has_stages.then_some(stage));
            rule["times"] = 1.into();
            let partition = hand_over::partition(case.target(), RULE, *lease_seconds);
            return vec![without_empty_keys(rule), partition];
        }
        Aim::Field { group, plural, pointer, .. } => {
            rule["match"] = json!({"group": group, "resource": plural});
            rule["inject"] = json!({"patch": {"remove": [verbatim(pointer)]}});
        }
        Aim::Watches { stages, .. } => {
            rule["except"] = json!({"resource": "leases"});
            rule["inject"] = json!({"watchStall": {"then": "expire"}});
            rule["during"] = json!(stages);
        }
        Aim::Events { .. } => {
            rule["inject"] = case.fault.family.name().into();
            rule["during"] = stages.iter().map(|stage| &*stage.name).collect();
            rule["for"] = json!((!has_stages).then_some("4s"));
        }
        Aim::Past { stage, call, groups, .. } => {
            rule["match"] = without_empty_keys(json!({"group": groups}));
            let mut moment = call.matcher();
            moment["stage"] = json!(stage);
            rule["inject"] = json!({"staleRead": {"to": moment}});
            rule["during"] = STALE_STAGE.into();
        }
        Aim::Rules(rules) => return rules.as_array().cloned().unwrap_or_default(),
    }
    // A refusal knows no requests, so it starts from a reset of this one.
    let outage = case.is_outage().then(|| {
        json!({
            "name": "outage", "target": case.target(), "inject": "refuse",
            "trigger": {"rule": RULE}, "for": "2s", "optional": true,
        })
    });
    let errors = (case.fault.family == Family::Errors).then(|| {
        without_empty_keys(json!({
            "name": "errors", "target": case.target(), "match": rule["match"], "except": rule["except"],
            "inject": rule["inject"], "trigger": {"rule": RULE}, "for": ERRORS_LAST, "optional": true,
        }))
    });
    [without_empty_keys(rule)].into_iter().chain(outage).chain(errors).collect()
}

/// The write is committed by then, and the subject has been kept from going on.
pub(super) fn step(case: &Case) -> Option<Value> {
    let key = match case.fault.family {
        Family::Crash => "crash",
        Family::Restart => "restart",
        _ => return None,
    };
    Some(json!({key: true, "from": format!("{RULE}.hit"), "after": "500ms"}))
}

fn injection(fault: Fault, call: &Signature) -> Value {
    let names_version = call.resource.as_ref().is_some_and(|resource| !resource.from_scratch);
    let timeout = match call.protocol {
        Protocol::Etcd => json!({"etcdError": "timeout"}),
        Protocol::Grpc => json!({"grpcStatus": {"code": "DeadlineExceeded"}}),
        Protocol::Http => json!({"status": {"code": 504}}),
        _ => json!({"status": {"code": 500, "message": "etcdserver: request timed out"}}),
    };
    let is_rpc = call.protocol == Protocol::Grpc;
    let rpc_error =
        |code| json!({"grpcStatus": {"code": code, "message": "request {requestId} failed"}});
    match (fault.family, fault.code) {
        (_, Some(429)) if is_rpc => rpc_error("ResourceExhausted"),
        (_, Some(_)) if is_rpc => rpc_error("Internal"),
        (Family::Errors, _) if is_rpc => rpc_error("Unavailable"),
        (Family::Errors, _) => json!({"status": {"code": 503}}),
        (_, Some(429)) => json!({"status": {"code": 429, "retryAfter": "1s"}}),
        (_, Some(code)) => json!({"status": {"code": code}}),
        (Family::Status, None) => json!({"etcdError": "noLeader"}),
        (Family::LoseResponse, _) => json!({"loseResponse": {"then": timeout}}),
        (Family::Crash | Family::Restart, _) => json!({"loseResponse": {"then": "hang"}}),
        (Family::Refuse, _) => "reset".into(),
        (Family::WatchError, _) if names_version => {
            json!({"watchError": {"code": 504, "causes": {"reason": "ResourceVersionTooLarge"}}})
        }
        (family, _) => family.name().into(),
    }
}

/// Keeps text from being read as a param.
pub(super) fn verbatim(text: &str) -> String {
    text.replace('$', "$$")
}

pub(super) fn without_empty_keys(mut map: Value) -> Value {
    if let Some(keys) = map.as_object_mut() {
        keys.retain(|_, value| ![Value::Null, json!([]), json!({})].contains(value));
    }
    map
}
