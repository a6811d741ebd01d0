//! What the client can fail with.

use std::fmt;

#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A wrong address, token or certificate.
    #[error("{0}")]
    Settings(String),
    #[error("cannot reach Brownout at {address}: {cause}")]
    Unreachable { address: String, cause: String },
    #[error("{}", .0.message())]
    Refused(Box<tonic::Status>),
    /// The verdict was FAIL or INCONCLUSIVE. `text` has the evidence.
    #[error("\n{text}")]
    NotPassed { report: Box<crate::v1::RunReport>, text: String },
    /// The function that was handed to `supply_work` failed.
    #[error("cannot give work: {0}")]
    NoWork(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// The same as `Display`, because that is what a failing test prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<tonic::Status> for Error {
    fn from(status: tonic::Status) -> Self {
        Self::Refused(Box::new(status))
    }
}
