//! What the user has given: the project file, profiles, targets, and the way to a cluster.

pub mod access;
mod file;
pub mod profiles;
pub mod resolver;
pub mod services;
pub mod targets;

pub use file::{Clock, FILE_NAME, Isolate, Project, command_words};
