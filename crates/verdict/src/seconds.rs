//! The one unit of time in a verdict.

use std::fmt;
use std::time::Duration;

/// A length of time, or a moment counted from time zero. It prints with one decimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seconds(pub Duration);

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1} s", self.0.as_secs_f64())
    }
}
