//! `brownout doctor`. It tries each mechanism, and leaves the host as it was.

use std::path::Path;

use brownout_base::Error;
use brownout_cluster::programs::Programs;
use brownout_harness::Isolation;
use brownout_host::process::find_program;
use brownout_net::DialCounter;
use brownout_net::capture::{self, Cgroup, Claim, Port, Ruleset, Scope, can_reset, has_privilege};
use brownout_spec::Setting;
use tokio::runtime::Handle;

use super::capture::{NEEDS_NFT, NEEDS_ROOT, launcher};
use crate::spec::CAPTURE_FOLDER;

pub struct Diagnosis {
    /// What works on this host, and why the rest does not.
    pub abilities: Vec<(&'static str, Result<(), Error>)>,
    /// An earlier capture left files behind.
    pub has_leftovers: bool,
}

pub fn diagnose(host_root: &Path, traffic: &Handle) -> Diagnosis {
    let need = |holds: bool, cause: &str, hint: &str| {
        if holds { Ok(()) } else { Err(Error::environment(cause, hint)) }
    };
    let launcher = launcher(host_root);
    let claim = Claim::take();
    let rules_work = |scope| {
        need(has_privilege(), "it needs CAP_NET_ADMIN", NEEDS_ROOT)?;
        need(launcher.find_nft().is_some(), "there is no `nft`", NEEDS_NFT)?;
        need(claim.is_ok(), "another Brownout is capturing", "only one can at a time")?;
        let ruleset = Ruleset::new(vec![Port { dialed: 53, listener: 1, with_udp: true }], scope);
        capture::check(&launcher, &ruleset).map_err(|error| {
            Error::environment(
                error,
                "it needs Linux 5.13 and nftables 0.9.9, with NAT, conntrack zones, log and reject",
            )
        })
    };
    let by_cgroup = || {
        let cgroup = Cgroup::example()
            .map_err(|error| Error::environment(error, "limit the capture with --uid instead"))?;
        rules_work(Scope { cgroup, ..Scope::default() })
    };
    let has_systemd = Path::new("/run/systemd/system").is_dir()
        && ["systemctl", "journalctl"].iter().all(|name| find_program(name).is_some());
    let resets = || {
        need(has_privilege(), "it needs CAP_NET_ADMIN", NEEDS_ROOT).and_then(|()| {
            can_reset().map_err(|error| {
                Error::environment(error, "it needs a kernel with CONFIG_INET_DIAG_DESTROY")
            })
        })
    };
    let confined = Setting { local_cluster: true, ..Setting::default() };
    let abilities = vec![
        ("run --local-cluster", Programs::find(false).map(drop)),
        ("run --controllers", Programs::find(true).map(drop)),
        (
            "run --isolate and --as, and confined dials",
            Isolation::start(&[], &confined, traffic).map(drop),
        ),
        (
            "counted dials, without --isolate",
            need(
                DialCounter::is_available(),
                "it needs CAP_NET_RAW",
                "run it as root; `run --isolate` counts them without",
            ),
        ),
        ("serve --capture", rules_work(Scope { incoming: true, ..Scope::default() })),
        ("serve --capture --cgroup", by_cgroup()),
        (
            "serve --capture --unit",
            need(
                has_systemd,
                "systemd is not running",
                "limit the capture with --uid or --cgroup, and name expectations about traffic",
            ),
        ),
        ("resetting older connections", resets()),
    ];
    let has_files =
        Path::new(CAPTURE_FOLDER).read_dir().is_ok_and(|mut files| files.next().is_some());
    Diagnosis { abilities, has_leftovers: claim.is_ok() && has_files }
}
