//! What the parts of one run tell each other.

use std::cell::Cell;

#[derive(Default)]
pub(crate) struct Signals {
    /// Some of the work has yet to be created.
    pub lacks_work: Cell<bool>,
    /// A stage asks for it, and whoever kills the subject takes it back.
    pub wants_crash: Cell<bool>,
}
