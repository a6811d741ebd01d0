//! From the runs of a case to its outcome and its cause.

mod agenda;
mod attempt;
mod cause;
mod trial;

pub(crate) use agenda::{Agenda, NextRun};
pub(crate) use attempt::{Attempt, Failure, Ran, Scene, attempt, cause};
pub(crate) use cause::{Cause, Leak, Trigger};
pub(crate) use trial::Outcome;
