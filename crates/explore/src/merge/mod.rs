//! From the outcomes of cases, in one shard or several, to findings.

mod exploration;
mod findings;
mod kin;
mod policy;
pub(crate) mod version1;
mod wording;

pub(crate) use exploration::{Entry, Exploration, Origin};
pub(crate) use findings::case_report;
pub(crate) use kin::Kin;
pub use policy::Policy;
