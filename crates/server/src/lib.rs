//! Targets, timers and the journal; and on top of them, the gRPC service and the metrics.

#[cfg(target_os = "linux")]
mod capture;
pub mod control;
mod journal;
mod kubeconfig;
mod metrics;
mod redact;
mod server;
mod settings;
mod targets;

pub use brownout_dns::Claims;
#[cfg(target_os = "linux")]
pub use capture::{Capture, CapturePlan};
pub use journal::{Entry, Journal};
pub use kubeconfig::Kubeconfig;
pub use metrics::serve_metrics;
pub use redact::{is_secret_param, redact_by_shape};
pub use server::{Arming, NamedWork, Server};
pub use settings::parse_listen;
pub use targets::{APISERVER_NAMES, TargetInfo, TargetPlan, TargetSpec};
