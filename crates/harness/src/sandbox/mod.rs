//! The subject's private network under `--isolate`, `--as` and `--local-cluster`.

mod confinement;
mod lookups;

use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use brownout_base::Error;
use brownout_cluster::stand_in::{APISERVER_SERVICE, Mount, is_cluster_address};
use brownout_host::process::Scratch;
use brownout_journal::{Egress, replica_address};
use brownout_net::Network;
use brownout_net::sandbox::{self, Bridge, Gate, Reach, Sandbox};
use brownout_project::access::APISERVER;
use brownout_project::resolver::ResolvConf;
use brownout_server::TargetPlan;
use brownout_services::{Alias, Aliases};
use brownout_spec::{Isolate, Publish, Setting};
use confinement::Confinement;
use tokio::runtime::Handle;

const NEEDS_NAMESPACES: &str = "allow user namespaces: raise the sysctl user.max_user_namespaces, or on Ubuntu set kernel.apparmor_restrict_unprivileged_userns=0; in a container, allow `unshare`";

pub struct Isolation {
    bridge: Arc<Bridge>,
    confinement: Option<Arc<Confinement>>,
    sandbox: Sandbox,
    resolv_conf: String,
    files: Scratch,
}

/// The network of a further replica, from which it reaches what the first does.
pub(crate) struct Annex {
    _way_out: sandbox::Annex,
    sandbox: Sandbox,
    _files: Scratch,
}

impl Annex {
    pub fn network(&self) -> &Network {
        self.sandbox.network()
    }
}

impl Isolation {
    /// `nameservers` are the addresses that the subject finds in /etc/resolv.conf.
    pub fn start(
        nameservers: &[IpAddr],
        setting: &Setting,
        traffic: &Handle,
    ) -> Result<Self, Error> {
        let files = Scratch::new()?;
        let resolv_conf = ResolvConf::of_system().with_nameservers(nameservers);
        let sandbox = start_sandbox(&resolv_conf, &files)?;
        let _on_traffic_runtime = traffic.enter();
        let is_pod = setting.stand_in.is_some();
        let reach = match setting.is_confined() {
            true => Reach::OnlyOpened,
            false if is_pod => Reach::AllBut(is_cluster_address),
            false => Reach::AllBut(|_| false),
        };
        // A subject that did not ask for a network of its own is expected to listen on the host.
        let shares_ports = setting.isolate == Isolate::Auto && !is_pod;
        let bridge =
            Bridge::start(sandbox.network(), nameservers, reach, shares_ports).map_err(unwired)?;
        let confinement =
            setting.is_confined().then(|| Confinement::new(bridge.clone(), &setting.allow));
        let confinement = confinement.transpose().map_err(unwired)?.map(Arc::new);
        Ok(Self { bridge, confinement, sandbox, resolv_conf, files })
    }

    /// `targets` are Brownout's listeners. It must be called on the traffic's runtime.
    pub(crate) fn annex(&self, replica: u8, targets: &[SocketAddr]) -> Result<Annex, Error> {
        let files = Scratch::new()?;
        // Only TCP is led on.
        let sandbox = start_sandbox(&format!("{}\noptions use-vc\n", self.resolv_conf), &files)?;
        let way_out = sandbox::Annex::start(
            sandbox.network(),
            self.network(),
            replica_address(replica),
            targets,
        );
        Ok(Annex { _way_out: way_out.map_err(unwired)?, sandbox, _files: files })
    }

    /// Has the answers of a nameserver open the way to the allowed hosts.
    pub(crate) fn learn_from(&self, nameserver: &mut TargetPlan) {
        if let Some(confinement) = self.confinement.clone() {
            nameserver.on_answers(move |name, addresses| confinement.learn(name, addresses));
        }
    }

    pub(crate) fn begin_run(&self) {
        self.confinement.iter().for_each(|confinement| confinement.begin_run());
    }

    /// What the subject has failed to reach in this run.
    pub(crate) fn egress(&self) -> Vec<Egress> {
        self.confinement.iter().flat_map(|confinement| confinement.egress()).collect()
    }

    /// Names the targets' addresses inside, and opens the host's loopback ports as of now.
    pub(crate) fn reserve(&self, targets: Vec<SocketAddr>) -> Result<(), Error> {
        self.bridge.reserve(targets).map_err(unwired)
    }

    /// Leads the Service `kubernetes` to a loopback port inside.
    pub(crate) fn serve_apiserver_at(&self, port: u16) -> Result<(), Error> {
        let service =
            Gate { ip: Some(APISERVER_SERVICE.ip()), port: Some(APISERVER_SERVICE.port()) };
        self.bridge.alias(APISERVER, vec![(service, port)]).map_err(unwired)
    }

    pub(crate) fn aliases(&self) -> Aliases {
        let bridge = self.bridge.clone();
        let gated = |Alias { ip, port, to }| (Gate { ip: Some(ip.into()), port }, to);
        Arc::new(move |owner, aliases| {
            bridge.alias(owner, aliases.into_iter().map(gated).collect()).map_err(unwired)
        })
    }

    /// The kernel does not say when a dial was barred, so this must be called often.
    pub(crate) fn note_barred(&self) {
        self.confinement.iter().for_each(|confinement| confinement.note_barred());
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

    /// The words that run a program inside.
    /// `pod` is a host name and volumes, which hide neither `needed` nor the programs on PATH.
    pub(crate) fn command_prefix(
        &self,
        annex: Option<&Annex>,
        pod: Option<(&str, &[Mount])>,
        needed: &[PathBuf],
    ) -> Vec<OsString> {
        // An upgrade may have replaced the file since Brownout started.
        let own = std::env::current_exe().ok().filter(|file| file.exists());
        let own = own.unwrap_or_else(|| format!("/proc/{}/exe", std::process::id()).into());
        let mut words = vec![own.into(), "internal".into(), "enter".into()];
        if let Some((hostname, mounts)) = pod {
            words.extend([
                "--root".into(),
                self.files.path().into(),
                "--hostname".into(),
                hostname.into(),
            ]);
            for mount in mounts {
                words.extend([
                    "--mount".into(),
                    mount.source.clone().into(),
                    mount.place.clone().into(),
                ]);
            }
            let path = std::env::var_os("PATH").unwrap_or_default();
            let kept = needed
                .iter()
                .cloned()
                .chain(std::env::split_paths(&path))
                .chain(std::env::home_dir());
            words.extend(
                kept.filter_map(|path| path.canonicalize().ok())
                    .flat_map(|path| ["--keep".into(), path.into()]),
            );
        }
        let sandbox = annex.map_or(&self.sandbox, |annex| &annex.sandbox);
        words.extend([sandbox.holder().to_string().into(), "--".into()]);
        words
    }
}

fn start_sandbox(resolv_conf: &str, files: &Scratch) -> Result<Sandbox, Error> {
    let mut holder = Command::new("/proc/self/exe");
    holder.arg0("brownout").args(["internal", "hold"]);
    let nsswitch = std::fs::read_to_string("/etc/nsswitch.conf")
        .ok()
        .map(|text| ("nsswitch.conf", through_resolv_conf(&text)));
    for (name, text) in nsswitch.into_iter().chain([("resolv.conf", resolv_conf.into())]) {
        let file = files.write(name, &text)?;
        // The subject may drop to another user.
        let _ =
            std::fs::set_permissions(&file, std::os::unix::fs::PermissionsExt::from_mode(0o644));
        holder.arg(file).arg(Path::new("/etc").join(name));
    }
    // glibc would ask the host's cache daemon first.
    holder.args(
        ["/dev/null", "/var/run/nscd/socket"]
            .iter()
            .filter(|_| Path::new("/var/run/nscd/socket").exists()),
    );
    Sandbox::start(holder).map_err(|error| {
        Error::environment(format!("there is no private network: {error}"), NEEDS_NAMESPACES)
    })
}

fn unwired(error: std::io::Error) -> Error {
    Error::environment(
        format!("the private network cannot be wired: {error}"),
        "it needs a kernel with nftables; try `modprobe -a nft_chain_nat nft_redir nft_log nfnetlink_log nft_reject_inet`",
    )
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
