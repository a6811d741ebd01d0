//! One fault at one place. Cases are stored: add to them, never rename.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::digest::id_of;
use crate::learn::Signature;

/// The kinds of fault, with those first that most often find something grave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Family {
    StaleRead,
    MissedEvents,
    Status,
    Crash,
    Servfail,
    LoseResponse,
    Patch,
    Restart,
    Refuse,
    WatchExpire,
    Nxdomain,
    Hang,
    Errors,
    HandOver,
    ExpireToken,
    WatchError,
    WatchBookmark,
    WatchSplit,
}

impl Family {
    pub const ALL: [Self; 18] = [
        Self::StaleRead,
        Self::MissedEvents,
        Self::Status,
        Self::Crash,
        Self::Servfail,
        Self::LoseResponse,
        Self::Patch,
        Self::Restart,
        Self::Refuse,
        Self::WatchExpire,
        Self::Nxdomain,
        Self::Hang,
        Self::Errors,
        Self::HandOver,
        Self::ExpireToken,
        Self::WatchError,
        Self::WatchBookmark,
        Self::WatchSplit,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::StaleRead => "staleRead",
            Self::MissedEvents => "missedEvents",
            Self::Status => "status",
            Self::Crash => "crash",
            Self::Servfail => "servfail",
            Self::LoseResponse => "loseResponse",
            Self::Patch => "patch",
            Self::Restart => "restart",
            Self::Refuse => "refuse",
            Self::WatchExpire => "watchExpire",
            Self::Nxdomain => "nxdomain",
            Self::Hang => "hang",
            Self::Errors => "errors",
            Self::HandOver => "handOver",
            Self::ExpireToken => "expireToken",
            Self::WatchError => "watchError",
            Self::WatchBookmark => "watchBookmark",
            Self::WatchSplit => "watchSplit",
        }
    }

    /// Whether it tries the client library more than the operator. The common ones pass.
    pub(crate) fn is_for_libraries(self) -> bool {
        self >= Self::ExpireToken
    }

    /// Whether the subject is told that a call has failed, and so could know to try it again.
    pub(crate) fn shows_as_error(self) -> bool {
        !matches!(
            self,
            Self::StaleRead
                | Self::MissedEvents
                | Self::Crash
                | Self::Restart
                | Self::HandOver
                | Self::Patch
                | Self::WatchBookmark
                | Self::WatchSplit
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fault {
    pub family: Family,
    /// Of an HTTP `status`. On etcd there is none, and the error is that it has no leader.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<u16>,
}

impl From<Family> for Fault {
    fn from(family: Family) -> Self {
        Self { family, code: None }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.family) {
            (Some(code), _) => write!(f, "{code}"),
            (None, Family::Status) => f.write_str("noLeader"),
            (None, family) => f.write_str(family.name()),
        }
    }
}

/// Where a fault strikes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Aim {
    Call {
        call: Signature,
        stage: String,
        /// From 1, within the stage.
        occurrence: usize,
        is_write: bool,
        queries: usize,
        spared: Vec<String>,
    },
    /// The reads of a service just after this write.
    AfterWrite { call: Signature, stage: String },
    /// Every reply to this create, while the work is deleted.
    Abandoned { call: Signature },
    /// The leader, which is cut off at this call until another replica has its Lease.
    Leader { call: Signature, stage: String, lease_seconds: u32 },
    /// An optional field of what the subject reads.
    Field { target: String, group: String, plural: String, pointer: String },
    /// Every watch, through these stages.
    Watches { target: String, stages: Vec<String> },
    /// Every watch, from the start until the work has changed once.
    Events { target: String },
    /// A new start after the stage `after` sees what the subject saw at its first `call` in `stage`.
    Past {
        target: String,
        stage: String,
        call: Signature,
        after: String,
        /// The API groups that are behind. With none, all are.
        groups: Vec<String>,
    },
    /// The first release kept only the rules.
    Rules(serde_json::Value),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Case {
    pub id: String,
    pub fault: Fault,
    pub aim: Aim,
    /// The aim, for people.
    pub label: String,
}

impl Case {
    pub fn new(fault: impl Into<Fault>, aim: Aim, label: String) -> Self {
        let fault = fault.into();
        let id = match &aim {
            Aim::Call { call, stage, occurrence, .. } => id_of(&(fault, call, stage, occurrence)),
            aim => id_of(&(fault, aim)),
        };
        Self { id, fault, aim, label }
    }

    pub fn title(&self) -> String {
        format!("{} on {}", self.fault, self.label)
    }

    pub fn is_in_shard(&self, (shard, shards): (u64, u64)) -> bool {
        u64::from_str_radix(&self.id, 16)
            .is_ok_and(|number| number.checked_rem(shards) == Some(shard))
    }

    /// A name for its profile and its file.
    pub fn name(&self) -> String {
        const MOST_CHARS: usize = 52;
        let title = self.title();
        let words =
            title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let start: String = words.collect::<Vec<_>>().join("-").chars().take(MOST_CHARS).collect();
        format!("{}-{}", start.trim_end_matches('-'), self.id)
    }

    pub fn target(&self) -> &str {
        match &self.aim {
            Aim::Call { call, .. }
            | Aim::AfterWrite { call, .. }
            | Aim::Abandoned { call }
            | Aim::Leader { call, .. } => &call.target,
            Aim::Field { target, .. }
            | Aim::Watches { target, .. }
            | Aim::Events { target }
            | Aim::Past { target, .. } => target,
            Aim::Rules(_) => "",
        }
    }

    /// Its fault also hits whichever calls come next.
    pub fn is_outage(&self) -> bool {
        self.fault.family == Family::Refuse
    }

    pub fn occurrence(&self) -> usize {
        if let Aim::Call { occurrence, .. } = self.aim { occurrence } else { 1 }
    }
}
