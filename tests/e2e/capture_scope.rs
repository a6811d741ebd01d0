//! Whose traffic a capture takes, and how it gets on with other rules.

use std::io::ErrorKind::ConnectionRefused;
use std::path::PathBuf;

use crate::capture::try_dial;
use crate::support::*;

const REFUSED: i32 = 7;

pub fn web_server(address: &str) {
    let listener = std::net::TcpListener::bind(address).unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = std::io::Read::read(&mut stream, &mut [0; 4096]);
            let _ = std::io::Write::write_all(
                &mut stream,
                b"HTTP/1.1 200 OK\r\ncontent-length: 4\r\nconnection: close\r\n\r\nreal",
            );
        }
    });
}

/// A cgroup of the test's own, removed with all below it.
struct Cgroup(PathBuf);

impl Cgroup {
    fn new(name: &str) -> Self {
        let root = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"]
            .map(PathBuf::from)
            .into_iter()
            .find(|root| root.join("cgroup.controllers").exists())
            .unwrap();
        let folder = root.join(format!("brownout-test-{name}-{}", std::process::id()));
        std::fs::create_dir(&folder).unwrap();
        Self(folder)
    }

    fn command(&self, below: &str, script: &str) -> std::process::Command {
        let mut command = words("sh -ec");
        command.arg(format!("echo $$ >{}/{below}/cgroup.procs; {script}", self.0.display()));
        command
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = std::fs::write(self.0.join("cgroup.kill"), "1");
        until("the cgroup is empty", || {
            words(&format!("find {} -depth -type d -delete", self.0.display())).run().code
                == Some(0)
        });
    }
}

#[test]
fn it_can_be_limited_to_a_user_or_a_cgroup() {
    in_host(|| {
        web_server("127.0.0.1:8080");
        let curl = "curl -s http://127.0.0.1:8080";
        let serve = Serve::capture("web=8080/http --uid 65534");
        serve.inject("inject: {status: {code: 503, message: injected}}");
        assert_has(words(&format!("{NOBODY} {curl}")).run().ok(), "injected");
        assert_eq!(words(curl).run().ok(), "real");
        drop(serve);

        until("the rules are gone", || ruleset().is_empty());
        let cgroup = Cgroup::new("scope");
        let serve = Serve::capture(&format!("web=8080 --cgroup {}/service", cgroup.0.display()));
        serve.inject("inject: refuse");
        for _restart in 0..2 {
            std::fs::create_dir_all(cgroup.0.join("service/child")).unwrap();
            until("the rules follow", || {
                cgroup.command("service/child", curl).run().code == Some(REFUSED)
            });
            assert_eq!(cgroup.command(".", curl).run().ok(), "real");
            sh(&format!("cd {}; rmdir service/child service", cgroup.0.display()));
        }
    });
}

#[test]
fn incoming_traffic_is_opt_in_and_can_be_scoped_by_client() {
    in_host(|| {
        let peer = Peer::new();
        let _nameserver = nameserver("", "192.0.2.1");
        web_server("[::]:8080");
        let curl = |from: &str, to: &str| {
            peer.command(&format!("curl -s --interface {from} http://{to}")).run().code
        };
        let serve = Serve::capture("web=8080");
        serve.inject("inject: refuse");
        assert_eq!(curl("10.7.0.2", "10.7.0.1:8080"), Some(0));
        // Its own listener serves nobody who dials it.
        let port = serve.address().port();
        assert_eq!(curl("10.7.0.2", &format!("10.7.0.1:{port}")), Some(REFUSED));
        assert_eq!(try_dial(&format!("127.0.0.1:{port}")), Err(ConnectionRefused));
        drop(serve);

        until("the rules are gone", || ruleset().is_empty());
        let serve = Serve::capture("web=8080,dns --incoming");
        serve.apply(&rule(
            "web",
            "inject: refuse, match: {client: [10.7.0.2/31, 'fd07::2']}, except: {client: 10.7.0.3}",
        ));
        let dials = [
            ("10.7.0.2", "10.7.0.1"),
            ("10.7.0.3", "10.7.0.1"),
            ("10.7.0.4", "10.7.0.1"),
            ("fd07::2", "[fd07::1]"),
            ("fd07::3", "[fd07::1]"),
        ];
        assert_eq!(
            dials.map(|(from, to)| curl(from, &format!("{to}:8080")).unwrap()),
            [REFUSED, 0, 0, REFUSED, 0]
        );
        serve.await_hits(2);
        serve.apply(&rule("dns", "inject: nxdomain, match: {name: 'etcd-*'}"));
        for server in ["10.7.0.1", "fd07::1", "fe80::1%eth0"] {
            assert_has(peer.command(&format!("dig @{server} etcd-0.test")).run().ok(), "NXDOMAIN");
            assert_has(peer.command(&format!("dig @{server} web.test")).run().ok(), "192.0.2.1");
        }
    });
}

/// The rules are those that kube-proxy and a default-deny firewall make, written by hand.
#[test]
fn it_works_beside_service_nat_and_a_firewall() {
    in_host(|| {
        let _peer = Peer::new();
        let _nameserver = nameserver("ip netns exec peer", "192.0.2.2");
        sh("ip route add default via 10.7.0.2
            for protocol in udp tcp; do iptables -t nat -A OUTPUT -d 10.96.0.10 -p $protocol --dport 53 -j DNAT --to 10.7.0.2; done
            for rule in '-m conntrack --ctstate INVALID -j DROP' '-m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT' '-i lo -j ACCEPT' '-j DROP'; do
              iptables -A INPUT $rule
            done");
        let serve = Serve::capture("dns");
        for transport in ["+notcp", "+tcp"] {
            let dig = || {
                words(&format!("dig +tries=1 +time=30 {transport} @10.96.0.10 web.test"))
                    .run()
                    .text()
            };
            serve.inject("inject: refuse, match: {upstream: 10.96.0.10}");
            assert_has(dig(), "connection refused");
            serve.inject("inject: nxdomain, times: 1");
            assert_has(dig(), "NXDOMAIN");
            assert_has(dig(), "192.0.2.2");
        }
    });
}

/// A real systemd, as the first process of namespaces of its own, with only these units.
#[test]
fn a_systemd_unit_is_judged_by_its_restarts_and_output() {
    in_host(|| {
        web_server("127.0.0.1:8080");
        let cgroup = Cgroup::new("systemd");
        let units = Folder::new();
        let unit = |name: &str, text: &str| {
            units.write(
                name,
                format!("[Unit]\nDefaultDependencies=no\nStartLimitIntervalSec=0\n{text}\n"),
            )
        };
        let client = |on_failure: &str| {
            format!(
                "[Service]\nRestart=always\nRestartSec=1\nExecStart=/bin/sh -c 'while sleep 0.3; do curl -s http://127.0.0.1:8080 || {{ echo no server; {on_failure}; }}; done'"
            )
        };
        unit("fragile.service", &format!("After=journal.service\n{}", client("exit 9")));
        unit("sound.service", &format!("After=journal.service\n{}", client("true")));
        unit(
            "journal.service",
            "[Service]\nType=notify\nStandardOutput=null\nExecStart=/lib/systemd/systemd-journald",
        );
        unit("test.target", "Wants=journal.service fragile.service sound.service");
        let outage = units.write(
            "outage.yaml",
            rule("web", "inject: refuse, after: 1s, for: 2s") + "\nsettle: 0s",
        );
        let shipped =
            std::fs::read_to_string(repository().join("deploy/brownout.service")).unwrap();
        units.write(
            "brownout.service",
            shipped
                .replace("/usr/local/bin/brownout", BROWNOUT)
                .replace("[Unit]", "[Unit]\nDefaultDependencies=no"),
        );
        let boot = format!(
            "mount -t tmpfs none /run; mount -t tmpfs none /var/log; mount -t cgroup2 none /sys/fs/cgroup; mount -o bind,ro /proc/sys /proc/sys
             mkdir /run/systemd; mount -t tmpfs none /etc/default; echo 0123456789abcdef0123456789abcdef >/run/id; mount --bind /run/id /etc/machine-id
             echo booting; export container=test SYSTEMD_UNIT_PATH={} SYSTEMD_GENERATOR_PATH=/nonexistent; exec /lib/systemd/systemd --unit=test.target --log-target=null",
            units.path("")
        );
        let mut first = cgroup.command(".", "exec unshare --pid --fork --kill-child --mount-proc --cgroup --uts --ipc sh -ec \"$0\"");
        let mut first = first.arg(boot).start();
        // A command that entered the namespace any sooner could become its first process.
        first.expect("booting");
        let pid = first.child.id();
        let inside = |line: &str| {
            words(&format!(
                "nsenter --pid=/proc/{pid}/ns/pid_for_children --mount=/proc/{pid}/ns/mnt --cgroup=/proc/{pid}/ns/cgroup {line}"
            ))
        };
        until("systemd runs the units", || {
            assert_eq!(first.child.try_wait().unwrap(), None, "{}", first.output());
            inside("systemctl is-active sound").run().code == Some(0)
        });
        let judge = |unit: &str| {
            inside(&format!("{BROWNOUT} serve --capture web=8080 --unit {unit} --profile {outage}"))
                .run()
        };
        assert_has(judge("fragile").exits(1, "the subject exited with code 9").text(), "no server");
        judge("sound").exits(0, "PASS   survives");
        let of_all =
            inside(&format!("{BROWNOUT} serve --capture web=8080 --profile {outage}")).run();
        of_all.exits(1, "FAIL          fragile  survives: ").exits(1, "PASS          sound ");
        judge("missing").exits(2, "no such service");

        inside("sh -c").arg(format!("echo 'BROWNOUT_ARGS=--capture web=8080 --profile {outage} --for 5m' >/etc/default/brownout")).run().ok();
        inside("systemctl start brownout").run().ok();
        until("the shipped unit captures", || {
            inside(&format!("{BROWNOUT} ctl status")).run().stdout.contains("outage")
        });
        inside("systemctl stop brownout").run().ok();
        assert_eq!(ruleset(), "");
    });
}
