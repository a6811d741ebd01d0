//! What Brownout knows of the Kubernetes API: its requests, objects, events and errors.

mod classify;
pub(crate) mod events;
pub(crate) mod protobuf;
pub(crate) mod rejection;
pub(crate) mod status;
pub(crate) mod versions;
mod writes;

pub(crate) use classify::{describe, is_on};

pub(crate) const JSON: &str = "application/json";
pub(crate) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
