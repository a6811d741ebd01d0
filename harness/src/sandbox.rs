//! The subject's private network under `run --isolate`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use brownout_host::process::Scratch;
use brownout_net::Network;
use brownout_net::sandbox::{Bridge, Sandbox};
use brownout_server::Error;
use tokio::runtime::Handle;

use crate::Publish;

const NEEDS_NAMESPACES: &str = "allow user namespaces: raise the sysctl user.max_user_namespaces, or on Ubuntu set kernel.apparmor_restrict_unprivileged_userns=0; in a container, allow `unshare`";

pub struct Isolation {
    bridge: Arc<Bridge>,
    sandbox: Sandbox,
    _files: Scratch,
}

impl Isolation {
    /// `resolv_conf` is the text that the subject finds in /etc/resolv.conf.
    pub fn start(resolv_conf: &str, traffic: &Handle) -> Result<Self, Error> {
        let files = Scratch::new()?;
        let mut holder = Command::new("/proc/self/exe");
        holder.arg0("brownout").args(["internal", "hold"]);
        let nsswitch = std::fs::read_to_string("/etc/nsswitch.conf")
            .ok()
            .map(|text| ("nsswitch.conf", through_resolv_conf(&text)));
        for (name, text) in nsswitch.into_iter().chain([("resolv.conf", resolv_conf.to_owned())]) {
            let file = files.write(name, &text)?;
            // The subject may drop to another user.
            let _ = std::fs::set_permissions(
                &file,
                std::os::unix::fs::PermissionsExt::from_mode(0o644),
            );
            holder.arg(file).arg(Path::new("/etc").join(name));
        }
        // glibc would ask the host's cache daemon first.
        holder.args(
            ["/dev/null", "/var/run/nscd/socket"]
                .iter()
                .filter(|_| Path::new("/var/run/nscd/socket").exists()),
        );
        let sandbox = Sandbox::start(holder).map_err(|error| {
            Error::environment(format!("there is no private network: {error}"), NEEDS_NAMESPACES)
        })?;
        let _on_traffic_runtime = traffic.enter();
        let bridge = Bridge::start(sandbox.network()).map_err(|error| {
            Error::environment(
                format!("the private network cannot be wired: {error}"),
                "it needs a kernel with nftables NAT; try `modprobe nft_chain_nat nft_redir`",
            )
        })?;
        Ok(Self { bridge, sandbox, _files: files })
    }

    pub(crate) fn network(&self) -> &Network {
        self.sandbox.network()
    }

    pub(crate) fn publish(
        &self,
        Publish { outside, port }: Publish,
        traffic: &Handle,
    ) -> Result<(), Error> {
        let _on_traffic_runtime = traffic.enter();
        self.bridge
            .publish(outside, port)
            .map_err(|error| Error::cannot_listen("--publish", outside, &error))
    }

    /// The words that run a program inside, where the host's loopback ports are open as of now.
    pub(crate) fn command_prefix(&self) -> Vec<OsString> {
        self.bridge.mirror_host();
        let own = std::env::current_exe().unwrap_or_else(|_| PathBuf::from("/proc/self/exe"));
        [own.into_os_string()]
            .into_iter()
            .chain(
                ["internal", "enter", &self.sandbox.holder().to_string(), "--"].map(OsString::from),
            )
            .collect()
    }
}

/// systemd-resolved and mDNS answer over sockets of their own, past any nameserver.
fn through_resolv_conf(nsswitch: &str) -> String {
    let others = nsswitch.lines().filter(|line| !line.trim_start().starts_with("hosts:"));
    let last = if nsswitch.contains("myhostname") {
        "hosts: files dns myhostname"
    } else {
        "hosts: files dns"
    };
    others.chain([last]).flat_map(|line| [line, "\n"]).collect()
}
