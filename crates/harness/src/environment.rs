//! Closes the inherited ways to other clusters, for a program that is given one.

use std::ffi::{OsStr, OsString};
use std::net::IpAddr;
use std::os::unix::fs::symlink;
use std::path::Path;

use brownout_host::process::{Environment, Scratch};
use tokio::process::Command;

use crate::inheritance::WEB_PROXIES;

/// Beginnings of the variables that client libraries, kubectl, Helm, Terraform and Ansible put before KUBECONFIG.
const POINTERS: [&str; 13] = [
    "KUBERNETES_SERVICE_",
    "KUBERNETES_PORT",
    "KUBERNETES_MASTER",
    "KUBERNETES_AUTH_",
    "KUBERNETES_CERTS_",
    "KUBERNETES_KUBECONFIG",
    "KUBECONFIG",
    "KUBE_CONFIG_",
    "KUBE_HOST",
    "KUBE_CTX",
    "KUBE_RS_DEBUG_",
    "HELM_KUBE",
    "K8S_AUTH_",
];

/// Sets `environment` for a command. If that names a cluster, no inherited variable names another.
pub fn set_environment(command: &mut Command, environment: &Environment) {
    let names_cluster = environment
        .iter()
        .any(|(name, _)| name == "KUBECONFIG" || name == "KUBERNETES_SERVICE_HOST");
    let is_pointer = |name: &OsString| {
        POINTERS.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
    };
    for name in
        std::env::vars_os().map(|(name, _)| name).filter(|name| names_cluster && is_pointer(name))
    {
        command.env_remove(name);
    }
    command.envs(environment.iter().cloned());
}

/// Where a web proxy is set, keeps it from taking the traffic for `addresses`. Only Go spares loopback by itself.
pub(crate) fn past_web_proxies(addresses: impl IntoIterator<Item = IpAddr>) -> Environment {
    let inherited = |name: &str| {
        [name.to_lowercase(), name.into()]
            .into_iter()
            .filter_map(std::env::var_os)
            .find(|value| !value.is_empty())
    };
    if WEB_PROXIES.into_iter().all(|name| inherited(name).is_none()) {
        return Environment::new();
    }
    let earlier = inherited("NO_PROXY");
    // Python honours the wildcard only when it stands alone.
    if earlier.as_deref() == Some(OsStr::new("*")) {
        return Environment::new();
    }
    let mut hosts: Vec<_> =
        addresses.into_iter().map(|ip| OsString::from(ip.to_string())).collect();
    hosts.sort();
    hosts.dedup();
    let list = Vec::from_iter(earlier.into_iter().chain(hosts)).join(OsStr::new(","));
    ["NO_PROXY", "no_proxy"].map(|name| (name.into(), list.clone())).into()
}

/// Many programs read ~/.kube/config whatever KUBECONFIG says. If the user has one, this gives a
/// home folder of links to the real one, with `kubeconfig` in that place.
pub(crate) fn home_with(kubeconfig: &Path, scratch: &Scratch) -> std::io::Result<Environment> {
    let Some(home) = std::env::home_dir().filter(|home| home.join(".kube/config").exists()) else {
        return Ok(Environment::new());
    };
    let shadow = scratch.path().join("home");
    for (folder, replaced) in [("", ".kube"), (".kube", "config")] {
        std::fs::create_dir(shadow.join(folder))?;
        for entry in
            home.join(folder).read_dir()?.flatten().filter(|entry| entry.file_name() != replaced)
        {
            symlink(entry.path(), shadow.join(folder).join(entry.file_name()))?;
        }
    }
    symlink(kubeconfig, shadow.join(".kube/config"))?;
    Ok(vec![("HOME".into(), shadow.into())])
}
