//! How a flow ended. Its JSON form is part of the journal: add to it, never rename.

use std::fmt;

use brownout_profiles::Outcome;
use serde::{Deserialize, Serialize};

use crate::RuleRef;

/// Why a Kubernetes API server turned a request down, where the cluster's set-up is the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Rejection {
    /// The authorizer's 403, as opposed to one from admission.
    MissingPermission,
    /// A 404 for the kind of object, as opposed to one for an object.
    UnknownResource,
    MissingNamespace,
}

/// What the client got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply {
    pub outcome: Outcome,
    /// The HTTP status, the gRPC code's number, or the DNS response code's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The reason of a Kubernetes Status, whose message is in `detail`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejection: Option<Rejection>,
    /// A service's error that means "no such thing" or "someone was first", whatever its code.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub declined: bool,
    /// A DNS answer with no error and no records.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_records: bool,
    /// The client ended it, by closing it or by giving up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_client: bool,
    /// The rule that made this outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<RuleRef>,
}

impl Reply {
    pub const OK: Self = Self {
        outcome: Outcome::Ok,
        code: None,
        retry_after_seconds: None,
        detail: None,
        reason: None,
        rejection: None,
        declined: false,
        no_records: false,
        by_client: false,
        fault: None,
    };

    /// A stream or a connection that the client had no more use for.
    pub fn closed_by_client() -> Self {
        Self { by_client: true, ..Self::OK }.with_detail("closed by the client")
    }

    pub fn failed(detail: impl fmt::Display) -> Self {
        Self { outcome: Outcome::Failed, ..Self::OK }.with_detail(detail)
    }

    /// The real server's answer.
    pub fn answer(ok: bool, code: impl fmt::Display) -> Self {
        Self { outcome: if ok { Outcome::Ok } else { Outcome::Failed }, ..Self::OK }.with_code(code)
    }

    pub fn injected(rule: RuleRef) -> Self {
        Self { outcome: Outcome::Injected, fault: Some(rule), ..Self::OK }
    }

    pub fn with_code(self, code: impl fmt::Display) -> Self {
        Self { code: Some(code.to_string()), ..self }
    }

    pub fn with_detail(self, detail: impl fmt::Display) -> Self {
        Self { detail: Some(detail.to_string()), ..self }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.code, &self.detail) {
            (Some(code), Some(detail)) => write!(f, "{code} {detail}")?,
            (Some(text), None) | (None, Some(text)) => f.write_str(text)?,
            (None, None) => {
                f.write_str(if self.outcome == Outcome::Ok { "ok" } else { "failed" })?
            }
        }
        if self.outcome == Outcome::Injected { f.write_str(" (injected)") } else { Ok(()) }
    }
}
