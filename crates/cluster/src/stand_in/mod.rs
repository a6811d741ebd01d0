//! `--as`: what a kubelet and a cluster's network would give one container, for a program that stands in for it.

mod arguments;
mod container;
mod environment;
mod pod;
mod probe;
mod selection;
mod services;
mod volumes;

pub use container::{Container, Shortfall};
pub use environment::Environment;
pub use probe::{Liveness, NotRun, Probed};
pub use selection::{StandIn, WorkloadName};
pub use services::{APISERVER_SERVICE, is_cluster_address};
pub(crate) use services::{EGRESS_CONFIG, SERVICE_RANGE, serve_egress};
pub use volumes::{Mount, Volumes};
