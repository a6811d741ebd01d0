//! `serve --capture`, on programs that nobody reconfigured.

use std::io::ErrorKind::{ConnectionRefused, ConnectionReset, TimedOut, WouldBlock};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use crate::support::*;

const MOMENT: Duration = Duration::from_millis(500);

pub fn at(address: &str) -> SocketAddr {
    address.parse().unwrap()
}

pub fn try_dial(address: &str) -> Result<(), std::io::ErrorKind> {
    roundtrip(&TcpStream::connect(address).map_err(|error| error.kind())?)
}

fn control_plane(pki: Pki) -> (Etcd, Cluster) {
    let etcd = Etcd::start_at(at("127.0.0.1:2379"), Some(&pki));
    let flags = "--etcd-servers https://127.0.0.1:2379 --etcd-cafile @ca.crt --etcd-certfile @admin.crt --etcd-keyfile @admin.key";
    (etcd, Cluster::start_at(at("127.0.0.1:6443"), pki, flags))
}

#[test]
fn the_controller_manager_is_refused_and_backs_off_but_a_hot_loop_fails() {
    in_host(|| {
        let (_etcd, cluster) = control_plane(Pki::new());
        sh(&format!("chmod -R a+rX {}", cluster.pki.0.path("")));
        let profile = rule("apiserver", "inject: refuse, for: 8s")
            + "\nexpect: [retries, backsOff, recovers]\nsettle: 0s";
        let profile = cluster.pki.0.write("outage.yaml", profile);
        let trial = |subject: &str| {
            let mut serve = Serve::capture(&format!("--uid 65534 --profile {profile}"));
            let mut subject = words(&format!(
                "{} {subject} --kubeconfig {}",
                nobody_with_files(),
                cluster.kubeconfig
            ))
            .start();
            subject.expect("127.0.0.1:6443: connect: connection refused");
            serve.process.finish()
        };
        trial("kube-controller-manager --secure-port 0")
            .exits(0, "PASS   backsOff")
            .exits(0, "PASS   retries");
        trial("controller-runtime --flaw hot-loop")
            .exits(1, "backsOff  controller-runtime: dial apiserver was repeated");
    });
}

/// It may still run the programs in root's folders.
fn nobody_with_files() -> String {
    format!("{NOBODY},+dac_read_search --ambient-caps=+dac_read_search")
}

#[test]
fn incident_b_fails_with_the_link_local_nameserver_first() {
    in_host(|| {
        let _peer = Peer::new();
        let folder = Folder::new();
        let _servers = (
            nameserver("ip netns exec peer", "fd07::1"),
            Etcd::start_at(at("[fd07::1]:2379"), None),
        );
        let profile = folder.write(
            "b.yaml",
            brownout("profiles show nameserver-nxdomain").run().ok() + "settle: 0s",
        );
        let trial = |order: [&str; 2], within: &str| {
            sh(&format!("printf 'nameserver %s\\n' {} >/etc/resolv.conf", order.join(" ")));
            let mut serve = Serve::capture(&format!(
                "--profile {profile} --set nameserver=fe80::2%eth0 --set within={within}"
            ));
            let _client = words("etcdctl --endpoints http://etcd-0.test:2379 --command-timeout 60s --dial-timeout 60s get key").start();
            serve.process.finish()
        };
        assert_has(
            trial(["fe80::2%eth0", "fd07::3"], "4s").exits(1, "FAIL").text(),
            "etcd-0.test: NXDOMAIN (injected)",
        );
        trial(["fd07::3", "fe80::2%eth0"], "90s").exits(0, "nxdomain on dns, 0 hits");
    });
}

#[test]
fn each_nameserver_is_reached_and_faulted_alone() {
    in_host(|| {
        let _peer = Peer::new();
        let _remote = nameserver("ip netns exec peer", "192.0.2.2");
        let _local = nameserver("", "192.0.2.1");
        let dig = |server: &str, flags: &str| {
            words(&format!("dig +tries=1 @{server} web.test {flags}")).run().text()
        };
        let serve = Serve::capture("dns");
        let servers = [
            ("127.0.0.1", 1),
            ("127.0.0.53", 1),
            ("::1", 1),
            ("fe80::1%eth0", 1),
            ("10.7.0.2", 2),
            ("fd07::2", 2),
            ("fe80::2%eth0", 2),
        ];
        for (server, answer) in servers {
            for transport in ["+notcp", "+tcp"] {
                serve.inject(&format!("inject: servfail, match: {{upstream: '{server}'}}"));
                assert_has(dig(server, transport), "SERVFAIL");
                serve.inject(&format!("inject: refuse, match: {{upstream: '{server}'}}"));
                assert_has(dig(server, transport), "connection refused");
                serve.await_hits(1);
                serve.inject(&format!("inject: refuse, except: {{upstream: '{server}'}}"));
                assert_has(
                    dig(server, &format!("{transport} +time=30")),
                    &format!("192.0.2.{answer}"),
                );
            }
        }
        serve.inject("inject: blackhole");
        assert_has(dig("10.7.0.2", "+time=1"), "timed out");
        serve.await_hits(1);
    });
}

#[test]
fn blackholing_one_etcd_member_leaves_the_others() {
    in_host(|| {
        let peer = Peer::new();
        let folder = Folder::new();
        let all = [2, 3, 4].map(|n| format!("m{n}=http://10.7.0.{n}:2380")).join(",");
        let mut members = [2, 3, 4].map(|n| {
            let urls = format!("--listen-client-urls http://10.7.0.{n}:2379 --advertise-client-urls http://10.7.0.{n}:2379 --listen-peer-urls http://10.7.0.{n}:2380 --initial-advertise-peer-urls http://10.7.0.{n}:2380");
            peer.command(&format!("etcd-current --name m{n} --data-dir {} {urls} --initial-cluster {all}", folder.path(&n.to_string()))).start()
        });
        members.iter_mut().for_each(|member| _ = member.expect("serving client traffic"));
        let put = |n, patience| {
            words(&format!("etcdctl --endpoints 10.7.0.{n}:2379 --dial-timeout {patience} --command-timeout {patience} put k v")).run()
        };
        let serve = Serve::capture("etcd");
        serve.inject("inject: blackhole, match: {upstream: 10.7.0.3}");
        put(3, "2s").fails("deadline exceeded");
        // The SYN was sent twice in that time.
        assert_eq!(serve.hits(), 1);
        assert_eq!([put(2, "60s").ok(), put(4, "60s").ok()], ["OK\n"; 2]);
        assert_eq!(serve.hits(), 1);
        serve.clear();
        put(3, "60s").ok();
    });
}

#[test]
fn with_the_nodes_pki_callers_keep_their_identity() {
    in_host(|| {
        let (_etcd, cluster) = control_plane(Pki::like_kubeadm());
        let pki = &cluster.pki;
        let who =
            |user: &str| kubectl(&cluster.write_kubeconfig("", user), "auth whoami").run().text();
        let stranger = Pki::new();
        let users = [
            "client-certificate: other.crt, client-key: other.key".into(),
            format!("token: {}", Cluster::LOW_TOKEN),
        ];
        let direct =
            users.each_ref().map(|user| who(user).lines().take(3).collect::<Vec<_>>().join("\n"));
        assert_has(&direct[0], "red");

        let serve = Serve::capture(&format!("--pki {} --reset-existing", pki.0.path("")));
        users.iter().zip(&direct).for_each(|(user, direct)| assert_has(who(user), direct));
        let as_stranger = stranger.fill("--cert @admin.crt --key @admin.key");
        assert_has(
            cluster.curl("", "/api/v1/secrets").args(as_stranger.split(' ')).run().ok(),
            "system:anonymous",
        );
        words(&pki.fill("curl -sS --cacert @ca.crt https://localhost:6443/version"))
            .run()
            .fails("no alternative certificate subject name");
        words(&pki.fill("curl -sS --cacert @ca.crt --resolve api.test:6443:127.0.0.1 https://api.test:6443/version")).run().exits(0, "gitVersion");

        serve
            .apply(&rule("apiserver", "inject: {status: {code: 403}}, match: {resource: secrets}"));
        cluster.kubectl("get secrets").run().fails("Forbidden");
        // The API server's own client, and its leg to etcd, have come back through Brownout.
        until("the API server is ready", || {
            cluster.curl(Cluster::ADMIN_TOKEN, "/readyz").arg("--fail").run().code == Some(0)
        });
        serve.apply(&rule("etcd", "inject: {etcdError: noSpace}, match: {key: '*/full'}"));
        cluster.kubectl("create configmap full").run().fails("database space exceeded");
        cluster.kubectl("create configmap roomy").run().ok();
        assert!(!serve.events().contains("gap:"), "{}", serve.events());
    });
}

#[test]
fn older_connections_work_are_reported_and_are_hit() {
    in_host(|| {
        // In a process of its own, since a server's calls to itself are not judged.
        let echo = "import socketserver as s
class Echo(s.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(99): self.request.sendall(data)
server = s.ThreadingTCPServer(('127.0.0.1', 6443), Echo); print('ready', flush=True); server.serve_forever()";
        let mut server = words("python3 -c").arg(echo).start();
        server.expect("ready");
        let address = at("127.0.0.1:6443");
        let older = dial(address);
        roundtrip(&older).unwrap();
        let mut serve = Serve::capture("apiserver");
        assert_has(
            serve.process.output(),
            &format!(
                "the older connection {} -> {address} stays direct",
                older.local_addr().unwrap()
            ),
        );
        roundtrip(&older).unwrap();

        serve.apply(&(rule("apiserver", "inject: blackhole") + "\nexpect: [recovers]"));
        serve.await_hits(1);
        until("it is silenced", || {
            ruleset().contains(&format!(". {}", older.local_addr().unwrap().port()))
        });
        older.set_read_timeout(Some(MOMENT)).unwrap();
        assert_eq!(roundtrip(&older), Err(WouldBlock));
        assert_eq!(TcpStream::connect_timeout(&address, MOMENT).unwrap_err().kind(), TimedOut);
        serve.clear();
        older.set_read_timeout(Some(PATIENCE)).unwrap();
        roundtrip(&older).unwrap();
        let verdict = serve.ctl("verify --settle 0s").run();
        assert_eq!(verdict.code, Some(0), "{}", serve.ctl("events --json").run().ok());
        assert_has(verdict.text(), "1 connection was older than the capture");

        serve.inject("inject: refuse");
        serve.await_hits(1);
        until("it is reset", || {
            older.take_error().unwrap().is_some_and(|error| error.kind() == ConnectionReset)
        });
        drop(serve);

        until("the rules are gone", || ruleset().is_empty());
        let older = dial(address);
        roundtrip(&older).unwrap();
        let _serve = Serve::capture("apiserver --reset-existing");
        assert_eq!(roundtrip(&older), Err(ConnectionReset));
    });
}

#[test]
fn a_server_that_is_really_down_refuses() {
    in_host(|| {
        let serve = Serve::capture("apiserver");

        assert_eq!(try_dial("127.0.0.1:6443"), Err(ConnectionRefused));
        serve.await_event("127.0.0.1:6443 is down");
        echo_server("127.0.0.1:6443");
        serve.await_event("127.0.0.1:6443 is back");
        let both_families = [at("[::1]:6443"), at("127.0.0.1:6443")];
        roundtrip(&TcpStream::connect(&both_families[..]).unwrap()).unwrap();
        assert!(try_dial("127.0.0.9:6443").is_err());
        assert_eq!(try_dial("127.0.0.9:6443"), Err(ConnectionRefused));
    });
}

#[test]
fn a_profiles_commands_reach_the_real_server() {
    in_host(|| {
        let _nameserver = nameserver("", "192.0.2.1");
        let folder = Folder::new();
        let converges =
            "converges: {command: 'dig @127.0.0.1 web.test | grep 192.0.2.1', from: start}";
        let profile = folder.write(
            "p.yaml",
            rule("dns", "inject: refuse, optional: true")
                + &format!("\nexpect: [{converges}]\nsettle: 0s\nduration: 0s"),
        );
        Serve::capture(&format!("dns --profile {profile}"))
            .process
            .finish()
            .exits(0, "refuse on dns, 0 hits");
    });
}
