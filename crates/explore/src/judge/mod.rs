//! From the runs of a case to its outcome and its cause.

mod agenda;
mod attempt;
mod cause;
mod trial;

pub(crate) use agenda::{Agenda, NextRun};
pub(crate) use attempt::{Attempt, Failure, Ran, attempt, cause};
pub(crate) use cause::{Cause, Trigger};
pub(crate) use trial::Outcome;
