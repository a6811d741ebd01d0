//! The records of a run: what was called, what was answered, and what the subject did.

mod call;
mod egress;
mod event;
pub mod fake;
mod file;
pub mod matching;
mod program;
mod reply;
mod role;
mod stage;
mod tolerances;

pub use call::{Call, Kind, LeaseClaim, Representation, RequestHead};
pub use egress::Egress;
pub use event::{
    EndReason, Endpoint, Event, Exit, FlowId, Record, RuleRef, RunId, RunSetup, Script, Task,
    WatchedTarget, WorkStage,
};
pub use file::{JournalFile, read_journal};
pub use program::{Attribution, Caller, Program};
pub use reply::{Rejection, Reply};
pub use role::{ReplyClass, Role};
pub use stage::{Difference, DifferenceKind, StageResult};
pub use tolerances::Tolerances;
