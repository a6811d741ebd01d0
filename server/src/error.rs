//! What can go wrong, sorted by whose it is to fix.

use std::fmt::Display;

use brownout_profiles::document::DocumentError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A wrong flag, file or request.
    #[error("{0}")]
    Invalid(String),
    /// A taken port, an unreachable cluster, a missing program.
    #[error("{0}")]
    Environment(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Exists(String),
    #[error("{0}")]
    Limit(String),
}

impl Error {
    pub fn invalid(cause: impl Display, hint: impl Display) -> Self {
        Self::Invalid(format!("{cause}\n  help: {hint}"))
    }

    pub fn environment(cause: impl Display, hint: impl Display) -> Self {
        Self::Environment(format!("{cause}\n  help: {hint}"))
    }

    /// For the "cause; fix" texts of value parsers.
    pub(crate) fn in_setting(place: impl Display, text: &str) -> Self {
        let (cause, hint) = cause_and_fix(text);
        Self::invalid(format!("{place}: {cause}"), hint)
    }
}

pub(crate) fn cause_and_fix(text: &str) -> (&str, &str) {
    text.rsplit_once("; ").unwrap_or((text, "check the value"))
}

impl From<DocumentError> for Error {
    fn from(error: DocumentError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl Error {
    pub fn cannot_listen(what: &str, address: impl Display, error: &std::io::Error) -> Self {
        let hint = match error.kind() {
            std::io::ErrorKind::AddrInUse => {
                "stop the program that has it, or choose another; port 0 picks a free one"
            }
            std::io::ErrorKind::PermissionDenied => {
                "ports under 1024 need root or CAP_NET_BIND_SERVICE"
            }
            _ => "use an address that this machine has",
        };
        Self::environment(format!("{what} cannot listen on {address}: {error}"), hint)
    }
}
