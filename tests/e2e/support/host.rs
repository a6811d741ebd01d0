//! A test's own host: a thread in new network and mount namespaces, which all that it starts inherits.

use std::process::Command;

use nix::sched::{CloneFlags, unshare};

use super::{BROWNOUT, Folder, Run, Running, privileged, words};

/// Runs what follows it with no privileges at all.
pub const NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps=-all";

/// The host has loopback alone, an empty /run, and a resolv.conf that names 127.0.0.1.
pub fn in_host(test: impl FnOnce() + Send) {
    let thread =
        std::thread::Builder::new().name(std::thread::current().name().unwrap_or_default().into());
    let body = || {
        let entered =
            unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_FS);
        if privileged(entered.is_ok(), "root, to make a network namespace") {
            assert_private();
            sh("mount --make-rprivate /; mount -t tmpfs none /run; ip link set lo up
                target=$(readlink -m /etc/resolv.conf); case $target in /run/*) mkdir -p ${target%/*}; touch $target; esac
                echo nameserver 127.0.0.1 >/run/resolv.conf; mount --bind /run/resolv.conf /etc/resolv.conf");
            test();
        }
    };
    std::thread::scope(|scope| {
        thread
            .spawn_scoped(scope, body)
            .unwrap()
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
}

pub(super) fn assert_private() {
    let namespace = |of: &str| std::fs::read_link(format!("/proc/{of}/ns/net")).unwrap();
    assert_ne!(
        namespace("thread-self"),
        namespace("self"),
        "this would change the machine's own network"
    );
}

#[track_caller]
pub fn sh(script: &str) -> String {
    assert_private();
    words("sh -ec").arg(script).run().ok()
}

pub fn ruleset() -> String {
    sh("nft list ruleset")
}

/// Brownout and the programs named, where any user can run them.
pub struct Home(pub Folder);

impl Home {
    pub fn with(programs: &[&str]) -> Self {
        let folder = Folder::new();
        sh(&format!(
            "cd {}; chmod 777 .; for program in {BROWNOUT} {}; do cp $(command -v $program) .; done",
            folder.path(""),
            programs.join(" ")
        ));
        Self(folder)
    }

    pub fn command(&self, profile: &str, flags: &str, script: &str) -> std::process::Command {
        let profile = self.0.write("profile.yaml", profile);
        let mut command = words(&format!("{NOBODY} ./brownout run {profile} {flags} -- sh -ec"));
        command.arg(script).current_dir(self.0.path(""));
        command
    }
}

/// A second host, on the link `eth0`. This one is 10.7.0.1, fd07::1 and fe80::1 there, and the peer has 2, 3 and 4.
pub struct Peer;

impl Peer {
    pub fn new() -> Self {
        sh("ip netns add peer; ip link add eth0 type veth peer name eth0 netns peer
            wire() { on=$1; shift; $on link set eth0 addrgenmode none; $on link set lo up; $on link set eth0 up
              for n; do $on addr add 10.7.0.$n/24 dev eth0; for net in fd07 fe80; do $on addr add $net::$n/64 dev eth0 nodad; done; done; }
            wire ip 1; wire 'ip -n peer' 2 3 4");
        super::until("the link is up", || {
            sh("ip link show eth0; ip -n peer link show eth0").matches("state UP").count() == 2
        });
        Self
    }

    pub fn command(&self, line: &str) -> Command {
        words(&format!("ip netns exec peer {line}"))
    }
}

/// CoreDNS on port 53 of every address. `etcd-0.test` and `web.test` are `address`. `prefix` may be a peer's command.
pub fn nameserver(prefix: &str, address: &str) -> (Running, Folder) {
    let folder = Folder::new();
    let kind = if address.contains(':') { "AAAA" } else { "A" };
    let zone = folder.write("zone", format!("$ORIGIN test.\n$TTL 1\n@ SOA ns admin 7 1 1 1 1\netcd-0 {kind} {address}\nweb {kind} {address}\n"));
    let corefile = folder.write("Corefile", format!("test:53 {{\n file {zone}\n}}\n"));
    let mut process = words(&format!("{prefix} coredns -conf {corefile}")).start();
    process.expect("CoreDNS-");
    (process, folder)
}
