//! The work of a `reconciles`, between the journal and the control service.

use brownout_journal::WorkStage;
use brownout_proto::v1::Work;
use brownout_proto::v1::work::Stage;

pub(super) fn to_message(stage: &WorkStage) -> Work {
    let work = |expectation: usize, stage| Work {
        expectation: expectation as u32,
        stage: Some(stage),
        name: String::new(),
    };
    match stage.clone() {
        WorkStage::Available => work(0, Stage::Available(true)),
        WorkStage::Given { expectation, what, name } => {
            Work { name: name.unwrap_or_default(), ..work(expectation, Stage::Given(what)) }
        }
        WorkStage::ActedOn { expectation, call } => work(expectation, Stage::ActedOn(call)),
        WorkStage::Refused { expectation, reason } => work(expectation, Stage::Refused(reason)),
        WorkStage::Control { expectation, reacted } => {
            work(expectation, Stage::ReactsWithoutFaults(reacted))
        }
        other => work(0, Stage::Json(serde_json::json!(other).to_string())),
    }
}

pub(super) fn from_message(work: Work, redact: impl Fn(&str) -> String) -> Option<WorkStage> {
    let expectation = work.expectation as usize;
    let name = Some(work.name).filter(|name| !name.is_empty());
    Some(match work.stage? {
        Stage::Available(is_available) => is_available.then_some(WorkStage::Available)?,
        Stage::Given(what) => WorkStage::Given { expectation, what: redact(&what), name },
        Stage::ActedOn(call) => WorkStage::ActedOn { expectation, call: redact(&call) },
        Stage::Refused(reason) => WorkStage::Refused { expectation, reason: redact(&reason) },
        Stage::ReactsWithoutFaults(reacted) => WorkStage::Control { expectation, reacted },
        Stage::Json(json) => serde_json::from_str(&json).ok()?,
    })
}
