//! Options of the HTTP faults.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fault, Hang, HangAt, NoOptions, options};
use crate::{OneOrMany, TimeSpan};

options!(Status {
    /// From 400 to 599. On `http`, from 200.
    #[schemars(range(min = 200, max = 599))]
    pub code: u16,
    /// The Status reason, such as AlreadyExists, or an AWS error code, such as SlowDown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What the error says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Sends a Retry-After header, in whole seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<TimeSpan>,
    /// On `kubernetes`, the Status's `details.causes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub causes: Option<OneOrMany<Cause>>,
    /// On `http`, further headers.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// On `http`, the whole body: text as it is, and anything else as JSON. {requestId} is replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<serde_json::Value>,
});

options!(Cause {
    /// What clients look for, such as ResourceVersionTooLarge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The field at fault, such as spec.replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
});

impl Status {
    /// The usual error with this code.
    pub fn plain(code: u16) -> Self {
        Self {
            code,
            reason: None,
            message: None,
            retry_after: None,
            causes: None,
            headers: BTreeMap::new(),
            body: None,
        }
    }

    /// Whether its words are left to Brownout.
    pub fn is_plain(&self) -> bool {
        self.reason.is_none() && self.message.is_none() && self.causes.is_none()
    }

    pub(super) fn flaw(&self) -> Option<(&'static str, &'static str)> {
        if !(200..=599).contains(&self.code) {
            return Some((
                "`code` is no final status",
                "use a code from 400 to 599, or on `http` from 200",
            ));
        }
        if self.body.is_some() && self.message.is_some() {
            return Some(("`body` leaves no place for `message`", "keep one of them"));
        }
        if matches!(self.code, 204 | 304) && (self.body.is_some() || self.message.is_some()) {
            return Some(("a 204 or a 304 has no body", "leave out `body` and `message`"));
        }
        if !self.headers.iter().all(|(name, value)| is_header(name, value)) {
            return Some((
                "one of `headers` cannot be sent",
                "write each like `X-RateLimit-Remaining: \"0\"`, on one line, and leave the length and the framing to Brownout",
            ));
        }
        let fractional = self.retry_after.is_some_and(|wait| wait.0.subsec_nanos() != 0);
        fractional
            .then_some(("Retry-After carries whole seconds only", "round `retryAfter`, as in 1s"))
    }
}

/// Whether a user may add this header to a reply.
pub fn is_header(name: &str, value: &str) -> bool {
    let framing = ["content-length", "transfer-encoding", "connection", "upgrade", "keep-alive"];
    !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && !framing.iter().any(|it| it.eq_ignore_ascii_case(name))
        && !value.contains(char::is_control)
}

options!(Goaway {
    /// Whether open requests may finish.
    #[serde(default = "yes")]
    pub graceful: bool,
});

fn yes() -> bool {
    true
}

options!(ResetStream {
    #[serde(default)]
    pub reason: ResetReason,
});

/// The HTTP/2 error code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ResetReason {
    #[default]
    #[serde(alias = "internalError")]
    InternalError,
    #[serde(alias = "refusedStream")]
    RefusedStream,
    #[serde(alias = "cancel")]
    Cancel,
    #[serde(alias = "protocolError")]
    ProtocolError,
    #[serde(alias = "enhanceYourCalm")]
    EnhanceYourCalm,
}

options!(LoseResponse {
    /// What the client gets instead. Defaults to reset.
    #[serde(default = "reset")]
    pub then: Box<Fault>,
});

fn reset() -> Box<Fault> {
    Box::new(Fault::Reset(NoOptions {}))
}

impl LoseResponse {
    pub(super) fn flaw(&self) -> Option<(&'static str, &'static str)> {
        match *self.then {
            Fault::Reset(_)
            | Fault::Cut(super::Cut { after_bytes: 0 })
            | Fault::Hang(Hang { at: HangAt::Request })
            | Fault::Status(_)
            | Fault::Goaway(Goaway { graceful: false })
            | Fault::ResetStream(_)
            | Fault::EtcdError(_)
            | Fault::GrpcStatus(_) => self.then.flaw(),
            _ => Some((
                "`then` must be a fault that ends the request with none of its response",
                "use reset, cut, hang, status, resetStream, etcdError, grpcStatus, or goaway with `graceful: false`",
            )),
        }
    }
}
