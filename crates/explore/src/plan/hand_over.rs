//! The cases in which the leader is cut off in mid-work, and another replica must go on.

use std::time::Duration;

use serde_json::{Value, json};

use super::life::DELETE;
use super::{Aim, Case, Family};
use crate::learn::KnownCall;

/// Each case outwaits a Lease, so not every stage gets one.
const EARLY_STAGES: usize = 2;
/// A standby counts the Lease from when it last saw it change, and asks only now and then.
const MARGIN: Duration = Duration::from_secs(3);
/// The leader comes back only once `failsOver` is decided.
const OVERLAP: Duration = Duration::from_secs(2);

/// At the first write of the first two stages, and of the deletion. A leader that writes nothing is cut off at a renewal.
pub(super) fn cases(calls: &[KnownCall]) -> Vec<Case> {
    let Some(elected) = calls.iter().position(|call| call.lease_seconds.is_some()) else {
        return Vec::new();
    };
    let (claim, later) = (&calls[elected], calls[elected + 1..].iter());
    let later = later.filter(|call| call.signature.target == claim.signature.target);
    let mut moments = Vec::from_iter(later.clone().filter(|it| it.is_write && !it.is_election));
    moments.dedup_by_key(|call| &call.stage);
    let deletion = moments.iter().copied().skip(EARLY_STAGES).find(|call| call.stage == DELETE);
    moments.truncate(EARLY_STAGES);
    moments.extend(deletion);
    if moments.is_empty() {
        moments.extend(later.clone().find(|call| call.lease_seconds.is_some()));
    }
    let case = |call: &KnownCall| {
        let aim = Aim::Leader {
            call: call.signature.clone(),
            stage: call.stage.clone(),
            lease_seconds: claim.lease_seconds.unwrap_or_default(),
        };
        let stage = if call.stage.is_empty() { "".into() } else { format!(" in `{}`", call.stage) };
        Case::new(Family::HandOver, aim, format!("{}{stage}", call.label))
    };
    moments.into_iter().map(case).collect()
}

fn time_to_take_over(lease_seconds: u32) -> Duration {
    2 * Duration::from_secs(lease_seconds.into()) + MARGIN
}

/// It begins with the hit of the rule `trigger`.
pub(super) fn partition(target: &str, trigger: &str, lease_seconds: u32) -> Value {
    let length = time_to_take_over(lease_seconds) + OVERLAP;
    json!({
        "name": "partition", "target": target, "inject": "reset", "match": {"replica": "leader"},
        "trigger": {"rule": trigger}, "for": format!("{}s", length.as_secs()), "optional": true,
    })
}

pub(super) fn expectations(lease_seconds: u32) -> [Value; 3] {
    let within = format!("{}s", time_to_take_over(lease_seconds).as_secs());
    [
        json!({"survives": {"allow": ["lostLeadership"]}}),
        json!({"failsOver": {"within": within}}),
        "stepsDown".into(),
    ]
}
