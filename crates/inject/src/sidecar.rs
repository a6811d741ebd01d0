//! What `inject` and the sidecar agree on. Stored manifests hold these names, paths and ports, so they stay as they are.

use brownout_cluster::Fields;
pub use brownout_cluster::workload::ACCOUNT;
use brownout_profiles::{Certificates, Protocol, TargetShape};
use brownout_project::access::APISERVER;
use brownout_project::resolver::DNS;
use serde_json::Value;

pub const CONTAINER: &str = "brownout";
pub const CONTROL: &str = "127.0.0.1:17474";
pub const CONTROL_PORT: u16 = 17_474;
pub const APISERVER_PORT: u16 = 17_443;
pub const PROFILE_VARIABLE: &str = "BROWNOUT_PROFILE";
/// With it, the sidecar reads its own pod's status and logs.
pub const POD_VARIABLE: &str = "BROWNOUT_POD";
/// With it, the sidecar also listens at this address, to which the subject's hosts file leads `kubernetes.default.svc`.
pub const SERVICE_VARIABLE: &str = "BROWNOUT_SERVICE";
pub const SERVICE: &str = "127.0.44.3:443";
/// The subject mounts the copies in it.
pub const SHARED: &str = "/var/run/brownout/shared";
pub const ACCOUNT_COPY: &str = "account";
pub const RESOLV_CONF_COPY: &str = "resolv.conf";
/// In a folder of its own, since a read of the other two counts as the subject's start.
pub const HOSTS_COPY: &str = "names/hosts";
/// The folder with the authorities that the subject trusts, if there are services, and where the subject has it.
pub const TRUST_COPY: &str = "trust";
pub const TRUST: &str = "/var/run/brownout/trust";
/// Below it, the sidecar mounts the volumes that hold the subject's own authorities.
pub const OWN_AUTHORITIES: &str = "/var/run/brownout/own";
/// Only the sidecar mounts it, and it outlasts a restart.
pub const PRIVATE: &str = "/var/run/brownout/private";

/// The targets that every sidecar has.
pub fn shapes() -> [TargetShape; 2] {
    [
        TargetShape::foreseen(APISERVER, Protocol::Kubernetes, Certificates::Issued),
        TargetShape::foreseen(DNS, Protocol::Dns, Certificates::None),
    ]
}

/// The container that a sidecar, as a pod spec has it, was added for.
pub fn subject_of(sidecar: &Value) -> Option<&str> {
    sidecar.items("/args").iter().find_map(|argument| argument.as_str()?.strip_prefix("--subject="))
}
