//! The profile language: its types, how a file becomes a checked [`Profile`], and the built-ins.

mod address;
mod anchor;
mod check;
pub mod document;
pub mod expectations;
pub mod faults;
mod globs;
mod invariant;
pub mod library;
mod load;
mod matcher;
mod mistake;
mod params;
mod profile;
#[cfg(test)]
mod reference;
mod replica;
mod schema;
mod stage;
mod table;
mod values;

pub use address::{Address, ClientRange, Host};
pub use anchor::Anchor;
pub use check::{Certificates, TargetShape};
pub use expectations::Expectation;
pub use faults::Fault;
pub use globs::Globs;
pub use invariant::Invariant;
pub use load::{LoadedProfile, MAX_PROFILE_BYTES};
pub use matcher::{Clause, Effect, Key, Matcher, Outcome};
pub use mistake::{Mistake, suggest};
pub use profile::{Profile, Release, Rule, Step};
pub use replica::{MAX_REPLICAS, ReplicaName};
pub use schema::json_schema;
pub use stage::{Stage, StageAction};
pub use table::Protocol;
pub use values::{OneOrMany, Pattern, TimeSpan, is_valid_name, parse_duration};
