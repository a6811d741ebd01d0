//! What can go wrong, sorted by whose it is to fix.

use std::fmt::{self, Display};

use brownout_profiles::Mistake;
use brownout_profiles::document::DocumentError;

/// The CLI turns it into an exit code, and the control service into a status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// A wrong flag, file or request.
    Invalid,
    /// A taken port, an unreachable cluster, a missing program.
    Environment,
    NotFound,
    Exists,
    Limit,
}

/// A cause, and what the user can do about it. Code that handles a cause keeps it typed until then.
#[derive(Debug)]
pub struct Error {
    blame: Blame,
    cause: String,
    help: Option<String>,
}

impl Error {
    pub fn new(blame: Blame, cause: impl Display) -> Self {
        Self { blame, cause: cause.to_string(), help: None }
    }

    pub fn with_help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    pub fn blaming(self, blame: Blame) -> Self {
        Self { blame, ..self }
    }

    pub fn invalid(cause: impl Display, help: impl Display) -> Self {
        Self::new(Blame::Invalid, cause).with_help(help)
    }

    pub fn environment(cause: impl Display, help: impl Display) -> Self {
        Self::new(Blame::Environment, cause).with_help(help)
    }

    /// For a cause that holds its own advice.
    pub fn bad_input(cause: impl Display) -> Self {
        Self::new(Blame::Invalid, cause)
    }

    /// For a failure that the user can do nothing about.
    pub fn internal(cause: impl Display) -> Self {
        Self::new(Blame::Environment, cause)
    }

    /// `place` is the flag or key that held the value.
    pub fn in_setting(place: impl Display, mistake: &Mistake) -> Self {
        Self::invalid(format!("{place}: {}", mistake.cause), &mistake.fix)
    }

    pub fn cannot_listen(what: &str, address: impl Display, error: &std::io::Error) -> Self {
        let help = match error.kind() {
            std::io::ErrorKind::AddrInUse => {
                "stop the program that has it, or choose another; port 0 picks a free one"
            }
            std::io::ErrorKind::PermissionDenied => {
                "ports under 1024 need root or CAP_NET_BIND_SERVICE"
            }
            _ => "use an address that this machine has",
        };
        Self::environment(format!("{what} cannot listen on {address}: {error}"), help)
    }

    pub fn blame(&self) -> Blame {
        self.blame
    }

    /// Without the advice.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

impl std::error::Error for Error {}

impl From<DocumentError> for Error {
    fn from(error: DocumentError) -> Self {
        Self::bad_input(error)
    }
}

#[cfg(feature = "grpc")]
impl From<Error> for tonic::Status {
    fn from(error: Error) -> Self {
        let code = match error.blame {
            Blame::Invalid => tonic::Code::InvalidArgument,
            Blame::Environment => tonic::Code::FailedPrecondition,
            Blame::NotFound => tonic::Code::NotFound,
            Blame::Exists => tonic::Code::AlreadyExists,
            Blame::Limit => tonic::Code::ResourceExhausted,
        };
        Self::new(code, error.to_string())
    }
}
