//! The records of a run: what was called, what was answered, and what the subject did.

mod call;
mod effect;
mod egress;
mod event;
pub mod fake;
mod file;
mod ids;
pub mod matching;
mod program;
mod reply;
mod revision;
mod role;
mod setup;
mod stage;
mod subject;
mod task;
mod tolerances;
mod work;

pub use call::{Attribution, Call, Kind, LeaseClaim, Representation, RequestHead};
pub use egress::Egress;
pub use event::{EndReason, Endpoint, Event, Exit, Record};
pub use file::{JournalFile, read_journal};
pub use ids::{FlowId, RuleRef, RunId};
pub use program::{Caller, Program};
pub use reply::{Rejection, Reply};
pub use revision::{Edit, Revision};
pub use role::{ReplyClass, Role};
pub use setup::{RunSetup, ServerVersion, WatchedTarget};
pub use stage::{Difference, DifferenceKind, SERVICE_PREFIX, StageResult};
pub use subject::{ClockUse, ReplicaChange, Sighting, Vitals, replica_address};
pub use task::{Script, Task};
pub use tolerances::Tolerances;
pub use work::{Compared, Deed, MARK, Weakness, WorkStage};
