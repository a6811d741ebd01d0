//! The exit codes, and the one place that chooses among them.

use std::process::ExitCode;

use brownout_base::{Blame, Error};
use brownout_report::Report;
use brownout_verdict::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Pass = 0,
    Fail = 1,
    Usage = 2,
    Inconclusive = 3,
    Environment = 4,
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Pass,
            Verdict::Fail => Self::Fail,
            Verdict::Inconclusive => Self::Inconclusive,
        }
    }
}

impl From<&Report> for Status {
    fn from(report: &Report) -> Self {
        let is_broken = report.runs.iter().any(|run| run.subject_broken);
        if is_broken { Self::Environment } else { report.verdict.into() }
    }
}

impl From<&Error> for Status {
    fn from(error: &Error) -> Self {
        match error.blame() {
            Blame::Invalid | Blame::NotFound | Blame::Exists => Self::Usage,
            Blame::Environment | Blame::Limit => Self::Environment,
        }
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
    }
}
