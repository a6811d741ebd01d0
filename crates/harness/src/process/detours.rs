//! Keeps a program's web proxy and its ~/.kube/config from leading it past Brownout.

use std::ffi::{OsStr, OsString};
use std::net::IpAddr;
use std::os::unix::fs::symlink;
use std::path::Path;

use brownout_host::process::{Environment, Scratch};

use super::inheritance::WEB_PROXIES;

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
