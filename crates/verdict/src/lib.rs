//! Records in, a typed verdict out. The same code judges a live run and a replay.
//!
//! 1. [`observations`] are folded from the records.
//! 2. Each expectation's check, in [`checks`], says where it stands on those.
//! 3. [`doubts`] turn a result into INCONCLUSIVE.
//!
//! There is no I/O here, and no sentence: `brownout-report` puts an [`Outcome`] into words.

pub mod checks;
pub mod doubts;
#[cfg(test)]
mod fake;
mod flows;
mod hint;
mod judge;
pub mod observations;
mod outcome;
mod programs;
mod scorecard;
mod seconds;
mod verdicts;
pub mod write_loops;

pub use hint::Hint;
pub use judge::{Judge, Patience, Progress, Wait, longest_useful_run};
pub use outcome::{ExpectationOutcome, JudgedOn, Outcome, ProgramCounts, ProgramOutcome, Verdict};
pub use seconds::Seconds;
pub use verdicts::Verdicts;
