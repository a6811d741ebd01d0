//! The runs of one case so far, and whether they decide it.

use serde::{Deserialize, Serialize};

use super::{Attempt, Cause, Failure};
use crate::plan::{Case, Family, Manner};

const MAX_ATTEMPTS: usize = 8;
/// A failure that this many runs do not repeat is flaky.
const PASSES_TO_DOUBT: usize = 3;

/// It is stored: add to it, never rename.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Outcome {
    OtherShard,
    Untried,
    /// The fault found nothing to hit.
    Unreached,
    Passed,
    Inconclusive {
        detail: String,
    },
    Flaky {
        detail: String,
    },
    Found(Box<Failure>),
}

#[derive(Debug)]
pub(super) enum Next {
    Run(Manner),
    Decided(Outcome),
}

#[derive(Default)]
pub(super) struct Trial {
    attempts: Vec<(Manner, Attempt)>,
    /// Also counts those that have been forgotten.
    made: usize,
}

impl Trial {
    pub fn add(&mut self, manner: Manner, attempt: Attempt) {
        self.attempts.push((manner, attempt));
        self.made += 1;
    }

    pub fn has_begun(&self) -> bool {
        self.made > 0
    }

    pub fn has_only_failed(&self) -> bool {
        !self.attempts.is_empty() && self.failures().count() == self.attempts.len()
    }

    /// Returns whether there were any.
    pub fn forget_failures(&mut self, is_void: impl Fn(&Failure) -> bool) -> bool {
        let has_void = self.failures().any(is_void);
        if has_void {
            self.attempts.clear();
        }
        has_void
    }

    fn failures(&self) -> impl DoubleEndedIterator<Item = &Failure> {
        self.attempts.iter().filter_map(|(_, attempt)| match attempt {
            Attempt::Failed(failure) => Some(&**failure),
            _ => None,
        })
    }

    /// The latest that is proven, or else the latest.
    pub fn suspicion(&self) -> Option<&Failure> {
        self.failures().rfind(|failure| failure.is_proven).or(self.failures().next_back())
    }

    fn count(&self, is_such: impl Fn(&Attempt) -> bool) -> usize {
        self.attempts.iter().filter(|(_, attempt)| is_such(attempt)).count()
    }

    pub fn next(&self, case: &Case, is_confirmed: impl Fn(&Cause) -> bool) -> Next {
        let Some(failure) = self.suspicion() else { return self.next_unless_failed(case) };
        let showings = self.failures().filter(|other| other.cause == failure.cause).count();
        // An outage also hits whichever calls come next, which is often a race in the subject.
        let needed = if case.is_outage() && failure.cause.may_heal() { 3 } else { 2 };
        let passes = self.count(|attempt| matches!(attempt, Attempt::Passed { .. }));
        let was_slow =
            self.count(|attempt| matches!(attempt, Attempt::Passed { slowly: true })) > 0;
        if is_confirmed(&failure.cause) && (passes == 0 || failure.is_proven)
            || (failure.is_proven && showings >= needed)
        {
            Next::Decided(Outcome::Found(Box::new(failure.clone())))
        } else if !failure.is_proven && was_slow {
            Next::Decided(Outcome::Passed)
        } else if passes >= PASSES_TO_DOUBT || self.made >= MAX_ATTEMPTS {
            Next::Decided(Outcome::Flaky { detail: failure.report.summary.clone() })
        } else if failure.is_proven && failure.cause.may_heal() {
            Next::Run(Manner::Brief)
        } else {
            Next::Run(Manner::Patient)
        }
    }

    fn next_unless_failed(&self, case: &Case) -> Next {
        let Some((manner, last)) = self.attempts.last() else { return Next::Run(Manner::Brief) };
        let inconclusive = |detail: String| Next::Decided(Outcome::Inconclusive { detail });
        // A poll may yet come. A later occurrence, or a list from a cache, would have.
        let may_come = *manner == Manner::Brief
            && case.occurrence() == 1
            && case.fault.family != Family::StaleRead;
        match last {
            Attempt::Passed { .. } => Next::Decided(Outcome::Passed),
            Attempt::Unreached if !may_come => Next::Decided(Outcome::Unreached),
            Attempt::Unknown(detail) if *manner == Manner::Patient => inconclusive(detail.clone()),
            Attempt::Unsteady(differences) if self.made >= MAX_ATTEMPTS => inconclusive(format!(
                "before the fault, {}",
                brownout_journal::Difference::summary(differences)
            )),
            Attempt::Unsteady(_) if self.made < MAX_ATTEMPTS / 2 => Next::Run(Manner::Brief),
            _ => Next::Run(Manner::Patient),
        }
    }
}
