//! What several failures have in common when they are one finding.

use brownout_end_state::calls::is_replaceable;
use brownout_journal::{Difference, DifferenceKind};
use brownout_report::exploration::Severity;
use serde::{Deserialize, Serialize};

use crate::digest::id_of;
use crate::learn::Signature;
use crate::plan::life::DELETE;
use crate::plan::{Aim, Case, Family};

/// A finding's id derives from it, so it holds nothing that varies from run to run. Never rename.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Cause {
    /// The subject deleted what clean runs keep.
    Destroyed {
        resource: String,
        object: String,
    },
    Difference {
        resource: String,
        object: String,
        path: String,
        flaw: Flaw,
    },
    Panic {
        site: String,
    },
    /// An exit, or a panic that left no stack.
    Exit(Trigger),
    /// After an error, the subject wrote nothing more, or never watched again.
    GivesUp {
        target: String,
        lacks_watches: bool,
    },
    /// After an outage that began with a write, the subject wrote nothing more.
    OutOfRetries(Trigger),
    /// A client that lacks a timeout lacks it on dozens of calls.
    NoTimeout {
        target: String,
    },
    /// Unlike an API server, a service need never end a request.
    WaitsForService {
        target: String,
    },
    HotLoop {
        target: String,
    },
    /// A fault of this kind leaves more in a service than clean runs do.
    Leak {
        resource: String,
        object: String,
        mistake: Leak,
    },
    /// One of the user's own.
    Expectation {
        name: String,
        trigger: Trigger,
    },
    /// The first release kept a cause as text.
    Text {
        text: String,
        severity: Severity,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Flaw {
    Missing,
    Surplus,
    Changed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Leak {
    /// It creates again what an error or a restart has kept it from noting.
    CreatesTwice,
    TrustsStaleRead,
    ForgetsCleanUp,
}

/// A case's aim, whatever its fault, stage and occurrence.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Trigger {
    Call(Signature),
    /// One function makes all of its calls.
    Discovery,
    Field {
        plural: String,
        pointer: String,
    },
    MissedEvents,
    UnusualEvents(Family),
    StaleRead,
    HandOver,
    /// Whichever call meets a refusal.
    Outage {
        target: String,
    },
}

impl Trigger {
    pub fn of(case: &Case) -> Self {
        match &case.aim {
            Aim::Call { call, .. } if call.is_discovery() => Self::Discovery,
            Aim::Call { call, .. } | Aim::AfterWrite { call, .. } | Aim::Abandoned { call } => {
                Self::Call(call.clone())
            }
            Aim::Field { plural, pointer, .. } => {
                Self::Field { plural: plural.clone(), pointer: pointer.clone() }
            }
            Aim::Leader { .. } => Self::HandOver,
            Aim::Watches { .. } => Self::MissedEvents,
            Aim::Events { .. } => Self::UnusualEvents(case.fault.family),
            Aim::Past { .. } | Aim::Rules(_) => Self::StaleRead,
        }
    }

    /// Whether it is the case that answers this call with one error, and so shows if the call is retried at all.
    pub fn gets_one_error_in(&self, case: &Case) -> bool {
        case.fault.code == Some(500) && Self::of(case) == *self
    }
}

impl Cause {
    pub fn of_difference(difference: &Difference) -> Self {
        let resource = difference.resource.clone();
        let object = without_ordinal(&difference.object);
        let flaw = match difference.kind {
            DifferenceKind::Destroyed => return Self::Destroyed { resource, object },
            DifferenceKind::Count { expected, actual } if actual < expected => Flaw::Missing,
            DifferenceKind::Missing { .. } => Flaw::Missing,
            DifferenceKind::Changed { .. } => Flaw::Changed,
            DifferenceKind::Extra { .. }
            | DifferenceKind::Doubled { .. }
            | DifferenceKind::Count { .. } => Flaw::Surplus,
        };
        Self::Difference { resource, object, path: difference.path.clone(), flaw }
    }

    /// For a difference that is a surplus in a service.
    pub fn of_leak(difference: &Difference, case: &Case) -> Self {
        let is_doubled = matches!(difference.kind, DifferenceKind::Count { expected: 1.., .. });
        let mistake = match &case.aim {
            Aim::AfterWrite { .. } => Leak::TrustsStaleRead,
            Aim::Call { stage, .. } if is_doubled && stage != DELETE => Leak::CreatesTwice,
            _ => Leak::ForgetsCleanUp,
        };
        Self::Leak {
            resource: difference.resource.clone(),
            object: without_ordinal(&difference.object),
            mistake,
        }
    }

    /// Without the names of objects and namespaces.
    pub fn anywhere(&self) -> Self {
        let mut cause = self.clone();
        match &mut cause {
            Self::Destroyed { object, .. } | Self::Leak { object, .. } => object.clear(),
            Self::Difference { object, path, .. } => {
                *path = without_names(path, &std::mem::take(object))
            }
            Self::Exit(Trigger::Call(call))
            | Self::Expectation { trigger: Trigger::Call(call), .. } => *call = call.anywhere(),
            _ => {}
        }
        cause
    }

    pub fn id(&self) -> String {
        id_of(self)
    }

    pub fn severity(&self) -> Severity {
        match self {
            Self::Destroyed { resource, .. } if !is_replaceable(resource) => Severity::DataLoss,
            Self::Destroyed { .. }
            | Self::Difference { .. }
            | Self::Leak { .. }
            | Self::Expectation { .. } => Severity::WrongState,
            Self::Panic { .. } | Self::Exit(_) => Severity::Crash,
            Self::GivesUp { .. }
            | Self::OutOfRetries(_)
            | Self::WaitsForService { .. }
            | Self::HotLoop { .. } => Severity::Stuck,
            Self::NoTimeout { .. } => Severity::Advice,
            Self::Text { severity, .. } => *severity,
        }
    }

    /// Whether more time could make it go away.
    pub fn may_heal(&self) -> bool {
        matches!(
            self,
            Self::Difference { .. }
                | Self::GivesUp { .. }
                | Self::OutOfRetries(_)
                | Self::NoTimeout { .. }
                | Self::WaitsForService { .. }
                | Self::Leak { .. }
        )
    }
}

/// `data-web-2` is `data-web-*`: the replicas of one thing share their faults.
fn without_ordinal(name: &str) -> String {
    match name.rsplit_once('-') {
        Some((stem, ordinal)) if ordinal.parse::<u32>().is_ok() => format!("{stem}-*"),
        _ => name.into(),
    }
}

/// A key of a map or a list may repeat the name or the namespace of its object.
fn without_names(path: &str, object: &str) -> String {
    let is_name = |step: &str| {
        let key = without_ordinal(step.rsplit('=').next().unwrap_or(step));
        object.split('/').any(|name| !name.is_empty() && without_ordinal(name) == key)
    };
    Vec::from_iter(path.split('/').map(|step| if is_name(step) { "*" } else { step })).join("/")
}
