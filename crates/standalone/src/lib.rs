//! Brownout as a server: `serve`, capture on a node, and the sidecar in a pod.

#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod linux;
mod serve;
mod sidecar;
mod spec;
#[cfg(target_os = "linux")]
mod state;

pub use linux::{Diagnosis, cleanup, diagnose};
pub use serve::{capture_rules, serve};
pub use sidecar::{SidecarSpec, sidecar};
pub use spec::{CAPTURE_CONTROL, CAPTURE_FOLDER, CaptureSpec, ServeSpec};
