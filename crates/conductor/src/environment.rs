//! Closes the inherited ways to other clusters, for a program that is given one.

use std::ffi::OsString;

use brownout_host::process::Environment;
use tokio::process::Command;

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
