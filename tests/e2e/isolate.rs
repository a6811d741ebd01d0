//! `run --isolate`, as a user with no privileges.

use crate::capture::try_dial;
use crate::support::*;

const NOTHING: &str = "expect: [survives]\nsettle: 0s";

#[test]
fn go_and_glibc_get_the_injected_nxdomain() {
    in_host(|| {
        let home = Home::with(&["etcdctl"]);
        let _nameserver = nameserver("", "127.0.0.1");
        let _etcd = Etcd::start_at("127.0.0.1:2379".parse().unwrap(), None);
        sh("echo search test >>/etc/resolv.conf");
        let profile = rule("dns", "inject: nxdomain, match: {name: 'etcd-*'}");
        let glibc = "getent ahostsv4 web; getent ahostsv4 etcd-0 || echo \"not found as $(id -u)\"";
        let ran = home
            .command(&profile, "--job", glibc)
            .run()
            .exits(0, "not found as 65534")
            .exits(0, "127.0.0.1       STREAM web.test");
        ran.exits(0, "gets a private network, so that DNS faults reach its resolver");
        let go = "export GODEBUG=netdns=go; ./etcdctl --endpoints web:2379 put k v; ./etcdctl --endpoints etcd-0:2379 --command-timeout 2s get k";
        home.command(&profile, "--job --no-control", go)
            .run()
            .exits(1, "| OK")
            .exits(1, "lookup etcd-0 on 127.0.53.1:53: no such host");
    });
}

#[test]
fn refused_dials_are_counted_without_privileges() {
    in_host(|| {
        let home = Home::with(&[]);
        let upstream = http_origin(|_| "HTTP/1.1 204 No Content\r\n\r\n".into());
        let profile = rule("web", "inject: refuse, for: 4s") + "\nexpect: [retries]";
        let trial = |flags: &str| {
            home.command(
                &profile,
                &format!("--job --target name=web,upstream={upstream} {flags}"),
                "until curl -s $BROWNOUT_TARGET_WEB; do sleep 0.2; done",
            )
            .run()
        };
        trial("").exits(0, "its refused dials are counted");
        trial("--isolate never").exits(3, "dials not observed");
    });
}

#[test]
fn other_tcp_still_works_in_both_directions() {
    in_host(|| {
        let home = Home::with(&[]);
        let _peer = Peer::new();
        let _nameserver = nameserver("ip netns exec peer", "192.0.2.2");
        sh("ip route add default via fd07::2");
        until("the peer answers", || words("dig +tcp @fd07::2 web.test").run().code == Some(0));
        let local =
            http_origin(|_| "HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\nfrom host\n".into());
        let script = format!(
            "curl -s {local}; for peer in 10.7.0.2 fd07::2; do dig +tcp +short @$peer web.test | grep 192.0.2.2; done; curl -s 127.0.0.1:9 || test $? = 7"
        );
        home.command(NOTHING, "--job --isolate always", &script).run().exits(0, "from host");

        let echo = "import socket; s = socket.create_server(('127.0.0.1', 9443)); print('listening', flush=True)\nwhile True: c = s.accept()[0]; c.send(c.recv(4))";
        let mut running = home
            .command(
                "expect: [survives]\nduration: 5m",
                "--isolate always --publish 8443:9443",
                &format!("/usr/bin/python3 -c \"{echo}\""),
            )
            .start();
        running.expect("listening");
        assert_eq!(try_dial("127.0.0.1:8443"), Ok(()));
        assert!(try_dial("127.0.0.1:9443").is_err());
        home.command(NOTHING, "--isolate always --publish 8443", "true")
            .run()
            .exits(4, "--publish cannot listen");
    });
}

#[test]
fn an_isolated_operator_reaches_the_local_cluster() {
    in_host(|| {
        let subject = [&example_operator(), "sound"];
        judge(
            &(rule("apiserver", "inject: refuse, for: 4s")
                + "\nexpect: [survives, retries, recovers]\nsettle: 0s"),
            "--local-cluster --isolate always",
            &subject,
        )
        .is("pass", "tried again");
    });
}

#[test]
fn where_namespaces_are_forbidden_auto_says_so_and_always_fails() {
    in_host(|| {
        let folder = Folder::new();
        let profile = folder.write("profile.yaml", rule("dns", "inject: nxdomain"));
        let forbidden = |when: &str| {
            let script = format!(
                "echo 0 >/proc/sys/user/max_user_namespaces; setpriv --bounding-set=-all --inh-caps=-all {BROWNOUT} run {profile} --job --isolate {when} -- true"
            );
            // The limit is that of the new user namespace, not the machine's.
            words("unshare --user --map-root-user sh -ec").arg(script).run()
        };
        forbidden("auto").exits(3, "going on without it: DNS faults reach only");
        forbidden("always").exits(4, "allow user namespaces");
    });
}

#[test]
fn etcdctl_fails_behind_a_link_local_nameserver_that_brownout_plays() {
    in_host(|| {
        let home = Home::with(&["etcdctl"]);
        let etcd = Etcd::start(None);
        let profile = brownout("profiles show nameserver-nxdomain").run().ok() + "settle: 0s";
        let trial = |order: [&str; 2], within: &str, script: &str| {
            let nameservers = order.map(|ip| {
                format!(
                    "--target name=dns,protocol=dns,nameserver={ip},record=etcd-0.test=127.0.0.1"
                )
            });
            let flags = format!(
                "--no-control --set within={within} {} --target name=etcd,protocol=etcd,listen=127.0.0.1:2379,upstream={}",
                nameservers.join(" "),
                etcd.address
            );
            let client = "./etcdctl --endpoints etcd-0.test:2379 --dial-timeout 100s watch key";
            home.command(&profile, &flags, &format!("{script}{client}")).run()
        };
        trial(["fe80::1", "192.0.2.53"], "4s", "").exits(1, "etcd-0.test: NXDOMAIN (injected)");
        let over_tcp =
            "for ip in 192.0.2.53 fe80::1%lo; do dig +tcp @$ip other.test | grep NXDOMAIN; done; ";
        trial(["192.0.2.53", "fe80::1"], "90s", over_tcp).exits(0, "nxdomain on dns, 0 hits");
    });
}
