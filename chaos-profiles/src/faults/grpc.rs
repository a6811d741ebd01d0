//! Options of the gRPC and etcd faults.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::options;
use crate::values::written_as_text;
use crate::{Mistake, suggest};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum EtcdError {
    NoLeader,
    LeaderChanged,
    Timeout,
    TooManyRequests,
    NoSpace,
    Compacted,
}

options!(GrpcStatus {
    pub code: GrpcCode,
    #[serde(default)]
    pub message: String,
});

/// A gRPC error code, written as its name or number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GrpcCode(pub u8);

const ERROR_NAMES: [&str; 16] = [
    "Canceled",
    "Unknown",
    "InvalidArgument",
    "DeadlineExceeded",
    "NotFound",
    "AlreadyExists",
    "PermissionDenied",
    "ResourceExhausted",
    "FailedPrecondition",
    "Aborted",
    "OutOfRange",
    "Unimplemented",
    "Internal",
    "Unavailable",
    "DataLoss",
    "Unauthenticated",
];

impl FromStr for GrpcCode {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        let word = text.to_ascii_lowercase().replace('_', "").replace("cancelled", "canceled");
        let mut codes = (1..).zip(ERROR_NAMES);
        let found = codes
            .find(|(code, name)| name.eq_ignore_ascii_case(&word) || text.parse() == Ok(*code));
        found.map(|(code, _)| Self(code)).ok_or_else(|| {
            Mistake::new(format!("`{text}` is not a gRPC error code"), suggest(text, &ERROR_NAMES))
        })
    }
}

impl fmt::Display for GrpcCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

written_as_text!(GrpcCode, {"type": ["string", "integer"], "examples": ["Unavailable", 14]});
