//! What a subject did wrong, as far as the fault and its outcome tell.

use crate::stored::RunReport;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mistake {
    TakesErrorForAbsence,
    DeletesAfterFailedWrite,
    TrustsCache,
    DeletesAfterRestart,
    CreatesTwice,
    TrustsStaleRead,
    ForgetsCleanUp,
    LoopsOnError,
}

impl Mistake {
    /// Puts its advice in the place of the run's, which is for work that was left undone.
    pub fn advise(self, run: &mut RunReport) {
        let advice = match self {
            Self::TakesErrorForAbsence => {
                "It took a failed read to mean that something is gone. Delete only after a NotFound or a complete list, and retry on any other error."
            }
            Self::DeletesAfterFailedWrite => {
                "It answered a failed write by deleting. The error may pass, and the write may even have been made: read the object again and retry."
            }
            Self::TrustsCache => {
                "It deleted on the word of a cache that was behind. Read the owner from the API server first, and delete with a UID precondition."
            }
            Self::DeletesAfterRestart => {
                "After a restart, it deleted what it no longer remembered. Tell what is its own from the cluster, and wait for its caches to fill first."
            }
            Self::CreatesTwice => {
                "It created the same thing again. Send an idempotency token, or tag the thing with the object's UID and look for it before each create."
            }
            Self::TrustsStaleRead => {
                "It believed a read that did not yet show its own write. Keep the id that the create returned, and wait for it to appear."
            }
            Self::ForgetsCleanUp => {
                "It forgot something that it had made, or may have. Add a finalizer before the create, and remove it only once the service confirms that the thing is gone."
            }
            Self::LoopsOnError => {
                "Each failure starts the next try at once. If the error goes into the status, take its request id out, or do not reconcile on a change of the status alone."
            }
        };
        run.expectations.iter_mut().for_each(|expectation| expectation.hint = None);
        let failed = run.expectations.iter_mut().filter(|it| it.verdict == run.verdict);
        if let Some(expectation) = failed.last() {
            expectation.hint = Some(advice.into());
        }
    }
}
