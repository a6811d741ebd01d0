//! However a capture ends, the host is as it was.

use std::io::ErrorKind::ConnectionRefused;
use std::io::Read;
use std::net::UdpSocket;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::capture::{at, try_dial};
use crate::support::*;

const FAULTS: &str =
    "faults: [{target: etcd, inject: refuse}, {target: dns, inject: nxdomain}]\nduration: 5m";
const NXDOMAIN: u8 = 3;

/// A host that has NAT of its own, which keeps conntrack's entries alive after Brownout's table has gone.
struct Node {
    before: String,
    profile: String,
    /// One socket for every query, as a resolver daemon has.
    resolver: UdpSocket,
    _kept: (Running, Folder),
}

impl Node {
    fn new() -> Self {
        sh(
            "nft 'add table inet other; add chain inet other out { type nat hook output priority -100; }; add rule inet other out tcp dport 9 redirect to 10'",
        );
        let resolver = UdpSocket::bind("127.0.0.1:0").unwrap();
        let kept = nameserver("", "192.0.2.1");
        resolver.connect("127.0.0.1:53").unwrap();
        resolver.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
        echo_server("127.0.0.1:2379");
        echo_server("127.0.0.1:6443");
        let node = Self {
            before: ruleset(),
            profile: kept.1.write("faults.yaml", FAULTS),
            resolver,
            _kept: kept,
        };
        node.await_health();
        node
    }

    fn response_code(&self) -> Option<u8> {
        let mut reply = [0; 512];
        self.resolver
            .send(b"id\x01\0\0\x01\0\0\0\0\0\0\x03web\x04test\0\0\x01\0\x01")
            .and_then(|_| self.resolver.recv(&mut reply))
            .ok()
            .map(|_| reply[3] & 15)
    }

    fn capture(&self, flags: &str) -> Serve {
        let serve = Serve::capture(&format!("--profile {} {flags}", self.profile));
        assert_eq!(try_dial("127.0.0.1:2379"), Err(ConnectionRefused));
        until("DNS is faulted", || self.response_code() == Some(NXDOMAIN));
        serve
    }

    fn await_traffic(&self) {
        until("traffic flows", || {
            self.response_code() == Some(0) && try_dial("127.0.0.1:2379").is_ok()
        });
    }

    fn await_health(&self) {
        until("the ruleset is as before", || ruleset() == self.before);
        self.await_traffic();
    }
}

/// Brownout's only child, which leads a group with `nft`.
fn guard(serve: &Serve) -> Pid {
    let children = sh(&format!("cat /proc/{}/task/*/children", serve.process.child.id()));
    Pid::from_raw(children.trim().parse().unwrap()).unwrap()
}

#[test]
fn every_way_out_restores_the_host_and_tells_idle_clients() {
    in_host(|| {
        let node = Node::new();
        for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL, Signal::STOP] {
            let mut serve = node.capture("");
            let mut idle = dial(at("127.0.0.1:6443"));
            roundtrip(&idle).unwrap();
            serve.process.signal(signal);
            node.await_health();
            assert!(
                !matches!(idle.read(&mut [0]), Err(error) if error.kind() == std::io::ErrorKind::WouldBlock),
                "{signal:?}"
            );
            if signal == Signal::STOP {
                serve.process.signal(Signal::CONT);
                assert_has(
                    serve.process.finish().exits(4, "the capture was lost").text(),
                    "INCONCLUSIVE",
                );
            }
            assert_eq!(ruleset(), node.before);
        }
    });
}

#[test]
fn a_hundred_kills_at_random_moments_leave_nothing() {
    in_host(|| {
        let node = Node::new();
        let mut random = fastrand::Rng::with_seed(5);
        let flapping = node
            ._kept
            .1
            .write("flapping.yaml", FAULTS.replace("refuse", "refuse, for: 10ms, every: 20ms"));
        let mut had_rules = 0;
        for _ in 0..100 {
            let mut serve = brownout(&format!("serve --capture --profile {flapping}")).start();
            // Half die on their way up, however slow this machine is, and half at work.
            if random.bool() {
                serve.expect("{\"control\":");
                had_rules += usize::from(node.response_code() == Some(NXDOMAIN));
            }
            std::thread::sleep(Duration::from_micros(random.u64(..60_000)));
            serve.signal(Signal::KILL);
            serve.finish();
            node.await_health();
        }
        assert!(had_rules > 0);
        // A kill in the middle of saving the state leaves this, but too seldom to count on.
        sh("touch /run/brownout/.brownout-draft-a1b2c3");
        brownout("cleanup").run().exits(0, "removed /run/brownout/capture.json");
        assert_eq!(sh("find /run -name 'brownout*'"), "");
    });
}

#[test]
fn with_all_its_processes_frozen_the_rules_lapse_and_cleanup_removes_them() {
    in_host(|| {
        let node = Node::new();
        let mut serve = node.capture("");
        brownout("cleanup").run().exits(4, "another Brownout is capturing");
        brownout("serve --capture").run().exits(4, "another Brownout is capturing");
        let guard = guard(&serve);
        kill_process_group(guard, Signal::STOP).unwrap();
        serve.process.signal(Signal::STOP);
        node.await_traffic();
        assert_ne!(ruleset(), node.before);
        serve.process.signal(Signal::KILL);
        serve.process.child.wait().unwrap();
        brownout("cleanup").run().exits(0, "removed");
        node.await_health();
        let _ = kill_process(guard, Signal::KILL);

        sh("nft add table inet brownout");
        brownout("serve --capture").run().exits(4, "brownout cleanup");
        brownout("cleanup").run().exits(0, "removed the nftables table");
        brownout("cleanup").run().exits(0, "nothing was left over");
    });
}

#[test]
fn losing_nft_ends_the_capture_without_a_pass() {
    in_host(|| {
        let node = Node::new();
        let mut serve = node.capture("");
        kill_process_group(guard(&serve), Signal::KILL).unwrap();
        serve.process.finish().exits(4, "INCONCLUSIVE");
        node.await_health();
    });
}

#[test]
fn the_time_limit_applies_and_survives_a_restart() {
    in_host(|| {
        let node = Node::new();
        let folder = Folder::new();
        let mut first = node.capture("");
        assert_has(first.process.output(), "capturing for at most 10m");
        assert_has(brownout("ctl status").run().ok(), "*:6443");
        let deadline = sh("cat /run/brownout/capture.json");
        drop(first);
        node.await_health();
        let mut second = node.capture("");
        assert_has(second.process.output(), "keeps its time limit");
        assert_eq!(sh("cat /run/brownout/capture.json"), deadline);
        drop(second);
        node.await_health();
        sh("sed -i 's/\"captureEnds\":[0-9]*/\"captureEnds\":1/' /run/brownout/capture.json");
        brownout(&format!("serve --capture --profile {}", node.profile))
            .run()
            .exits(4, "its time limit has run out");

        let flags = format!(
            "--profile {} --for 1s --state {} --report {}",
            node.profile,
            folder.path("state"),
            folder.path("report.json")
        );
        Serve::capture(&flags).process.finish().exits(3, "hit nothing");
        assert_has(folder.read("report.json"), "inconclusive");
        assert_eq!(ruleset(), node.before);
        assert_has(Serve::capture(&flags).process.finish().text(), "nothing is captured");
    });
}

#[test]
fn what_cannot_work_changes_nothing() {
    in_host(|| {
        let unprivileged = |line: &str| {
            words(&format!("setpriv --bounding-set=-net_admin {BROWNOUT} {line}")).run()
        };
        unprivileged("serve --capture").exits(4, "run it as root");
        assert_has(
            unprivileged("serve --capture --dry-run --uid 7").ok(),
            "tcp dport 6443 tcp flags & (syn | ack) == syn meta skuid 7",
        );
        unprivileged("doctor").exits(0, "no   serve --capture: it needs CAP_NET_ADMIN");
        let without_nft = |line: &str| {
            words("unshare --mount sh -ec")
                .arg(format!("mount --bind /dev/null $(command -v nft); {BROWNOUT} {line}"))
                .run()
        };
        without_nft("serve --capture").exits(4, "install the package `nftables`");
        without_nft("doctor").exits(0, "install the package `nftables`");
        for (flags, said) in [
            ("web", "write web=PORT"),
            ("web=0", "is not a port"),
            ("defaults,web=53", "named twice"),
            ("a;b=1", "cannot name a target"),
            ("--cgroup /a\";flush", "is unusable"),
            ("--pki /proc", "no authority's key"),
            ("dns --profile apiserver-slow", "no target named `apiserver`"),
        ] {
            brownout(&format!("serve --capture {flags}")).run().exits(2, said);
        }
        brownout("doctor").run().exits(0, "yes  serve --capture\n");
        assert_eq!(ruleset() + &sh("find /run -name 'brownout*'"), "");
    });
}
