//! Options of the Kubernetes faults.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cause, Status, choice, options};
use crate::{Matcher, OneOrMany, TimeSpan};

options!(WatchError {
    /// From 400 to 599. Defaults to 500.
    #[serde(default = "internal_error")]
    #[schemars(range(min = 400, max = 599))]
    pub code: u16,
    /// The Status reason, such as Timeout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The Status's `details.causes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub causes: Option<OneOrMany<Cause>>,
});

fn internal_error() -> u16 {
    500
}

impl WatchError {
    pub fn status(&self) -> Status {
        let Self { code, reason, message, causes } = self.clone();
        Status { reason, message, causes, ..Status::plain(code) }
    }

    pub(super) fn flaw(&self) -> Option<(&'static str, &'static str)> {
        (!(400..=599).contains(&self.code))
            .then_some(("`code` is not an error status", "use a code from 400 to 599"))
    }
}

options!(WatchExpire {
    /// With `established`, only those that are open when the window opens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watches: Option<Watches>,
});

choice!(Watches { All, Established });

options!(WatchStall {
    /// When the window closes: `resume` delivers the held events, and `expire` a 410 in their place.
    #[serde(default)]
    pub then: AfterStall,
});
choice!(AfterStall { Resume, Expire });

options!(WatchSplit {
    /// Bytes per HTTP chunk or DATA frame. Defaults to 64.
    #[serde(default = "less_than_any_event")]
    pub size: u32,
});

fn less_than_any_event() -> u32 {
    64
}

impl WatchSplit {
    pub(super) fn flaw(&self) -> Option<(&'static str, &'static str)> {
        (self.size == 0).then_some(("`size` is 0", "a chunk holds at least 1 byte"))
    }
}

options!(StaleRead {
    /// How far the cache is behind when the window opens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub behind: Option<TimeSpan>,
    /// The cache stopped just before the first request that matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Matcher>,
});

impl StaleRead {
    pub(super) fn flaw(&self) -> Option<(&'static str, &'static str)> {
        (self.behind.is_some() && self.to.is_some()).then_some((
            "`staleRead` needs one moment to go back to",
            "give either `behind: 5s` or `to: {verb: delete, resource: pods}`",
        ))
    }
}

options!(WatchDrop {
    /// The events to drop. Defaults to ADDED, MODIFIED and DELETED.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub types: Option<OneOrMany<EventType>>,
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum EventType {
    #[serde(alias = "added")]
    Added,
    #[serde(alias = "modified")]
    Modified,
    #[serde(alias = "deleted")]
    Deleted,
    #[serde(alias = "bookmark")]
    Bookmark,
}

options!(ApiGroup {
    /// The API group, such as metrics.k8s.io.
    pub group: String,
});

impl ApiGroup {
    pub(super) fn flaw(&self) -> Option<(&'static str, &'static str)> {
        let valid =
            |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b".-".contains(&byte);
        (self.group.is_empty() || !self.group.bytes().all(valid)).then_some((
            "`group` is not the name of an API group",
            "name one group, without a version, as in metrics.k8s.io",
        ))
    }
}

options!(Patch {
    /// JSON Pointers of the fields to remove, such as /spec/replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remove: Option<OneOrMany<String>>,
    /// JSON Pointers, and the values to put there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub set: BTreeMap<String, serde_json::Value>,
});

impl Patch {
    const MAX_POINTER_DEPTH: usize = 64;

    pub(super) fn flaw(&self) -> Option<(&'static str, &'static str)> {
        let mut pointers = self.remove.iter().flatten().chain(self.set.keys()).peekable();
        if pointers.peek().is_none() {
            return Some(("`patch` changes nothing", "add `remove` or `set`"));
        }
        pointers
            .any(|pointer| {
                !pointer.starts_with('/') || pointer.matches('/').count() > Self::MAX_POINTER_DEPTH
            })
            .then_some((
                "a field is not a JSON Pointer of at most 64 steps",
                "write it like /spec/replicas, with ~1 for a / inside a name",
            ))
    }
}
