//! Options of the HTTP faults.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fault, Hang, HangAt, NoOptions, options};
use crate::{OneOrMany, TimeSpan};

options!(Status {
    /// From 400 to 599.
    #[schemars(range(min = 400, max = 599))]
    pub code: u16,
    /// On `kubernetes`, the Status reason, such as AlreadyExists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The Status message, or the body on `http`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Sends a Retry-After header, in whole seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<TimeSpan>,
    /// On `kubernetes`, the Status's `details.causes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub causes: Option<OneOrMany<Cause>>,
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
        Self { code, reason: None, message: None, retry_after: None, causes: None }
    }

    /// Whether its words are left to Brownout.
    pub fn is_plain(&self) -> bool {
        self.reason.is_none() && self.message.is_none() && self.causes.is_none()
    }

    pub(super) fn flaw(&self) -> Option<(&'static str, &'static str)> {
        if !(400..=599).contains(&self.code) {
            return Some(("`code` is not an error status", "use a code from 400 to 599"));
        }
        let fractional = self.retry_after.is_some_and(|wait| wait.0.subsec_nanos() != 0);
        fractional
            .then_some(("Retry-After carries whole seconds only", "round `retryAfter`, as in 1s"))
    }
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
