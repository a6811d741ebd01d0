//! The records of a run: what was called, what was answered, and what the subject did.

mod call;
mod egress;
mod event;
pub mod matching;
mod program;
mod reply;
mod stage;

pub use call::{Call, Kind, LeaseClaim, Representation, RequestHead};
pub use egress::Egress;
pub use event::{
    EndReason, Endpoint, Event, Exit, FlowId, Record, RuleRef, RunId, RunSetup, Script, Task,
    WatchedTarget, WorkStage,
};
pub use program::{Attribution, Caller, Program};
pub use reply::{GAVE_UP, Rejection, Reply};
pub use stage::{Difference, DifferenceKind, StageResult};
