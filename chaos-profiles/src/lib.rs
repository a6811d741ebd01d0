//! The profile language: its types, how a file becomes a checked [`Profile`], and the built-ins.

mod address;
mod check;
pub mod document;
pub mod expectations;
pub mod faults;
mod globs;
pub mod library;
mod load;
mod matcher;
mod params;
mod profile;
mod reference;
mod schema;
mod stage;
mod table;
mod values;

pub use address::{Address, ClientRange, Host};
pub use check::{Certificates, TargetShape};
pub use expectations::Expectation;
pub use faults::Fault;
pub use load::{LoadedProfile, MAX_PROFILE_BYTES};
pub use matcher::{Clause, Key, Matcher, Outcome};
pub use profile::{Anchor, Profile, Release, Rule, Step};
pub use reference::reference_tables;
pub use schema::json_schema;
pub use stage::{Stage, StageAction};
pub use table::Protocol;
pub use values::{Globs, OneOrMany, Pattern, TimeSpan, is_valid_name, parse_duration, suggest};
