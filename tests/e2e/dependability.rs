//! When the host or a peer misbehaves, Brownout keeps serving, says so, and gives no PASS for what it missed.

use std::io::Write;
use std::net::TcpStream;

use crate::support::*;

const HARMLESS: &str =
    "faults: [{target: t, inject: {latency: {delay: 1ms}}, for: 1h}]\nexpect: [recovers]";

/// Gives `HARMLESS` all that it needs to pass.
fn verdict(serve: &Serve) -> Ran {
    until("it serves", || {
        TcpStream::connect(serve.address()).is_ok_and(|stream| roundtrip(&stream).is_ok())
    });
    serve.clear();
    roundtrip(&dial(serve.address())).unwrap();
    serve.ctl("verify --settle 0s").run()
}

#[test]
fn running_out_of_descriptors_is_a_gap_and_passes_by() {
    let upstream = echo_server("127.0.0.1:0");
    let mut serve = Serve::from(&mut words(&format!(
        "prlimit --nofile=100:100 {BROWNOUT} serve --control 127.0.0.1:0 --target name=t,upstream={upstream}"
    )));
    serve.apply(HARMLESS);
    verdict(&serve).exits(0, "PASS");

    serve.apply(HARMLESS);
    let open = dial(serve.address());
    roundtrip(&open).unwrap();
    let crowd: Vec<_> = (0..100).filter_map(|_| TcpStream::connect(serve.address()).ok()).collect();
    serve.process.expect("Too many open files");
    roundtrip(&open).unwrap();
    drop(crowd);
    verdict(&serve).exits(3, "Too many open files");
}

#[test]
fn a_full_disk_is_a_gap_for_this_run_and_for_later_ones() {
    in_host(|| {
        sh("mkdir /run/small; mount -t tmpfs -o size=16k none /run/small");
        let mut serve = Serve::start(&format!(
            "--journal /run/small/journal --target name=t,upstream={}",
            echo_server("127.0.0.1:0")
        ));
        serve.apply(HARMLESS);
        (0..100).for_each(|_| roundtrip(&dial(serve.address())).unwrap());
        serve.process.expect("No space left on device");
        verdict(&serve).exits(3, "cannot write the journal");
        brownout("report /run/small/journal").run().exits(3, "the journal was cut off");
        serve.apply(HARMLESS);
        verdict(&serve).exits(3, "cannot write the journal");
    });
}

#[test]
fn an_upstream_can_restart_at_another_address() {
    in_host(|| {
        sh("echo 127.0.0.2 etcd.test >/run/hosts; mount --bind /run/hosts /etc/hosts");
        let first = Etcd::start_at("127.0.0.2:2379".parse().unwrap(), None);
        let serve = Serve::before("etcd.test:2379", "etcd");
        let put = || {
            words(&format!("etcdctl --endpoints {} --command-timeout 1s put k v", serve.address()))
                .run()
        };
        until("it serves", || put().code == Some(0));
        serve.apply("faults: [{target: t, inject: {latency: {delay: 1ms}}, for: 1h}]\nexpect: [recovers: {within: 100ms}]");
        until("the rule hits", || put().code == Some(0));
        drop(first);
        put().fails("");
        serve.await_event("is down");
        serve.clear();
        serve.ctl("verify --settle 0s").run().exits(3, "is down by itself");

        let _second = Etcd::start_at("127.0.0.3:2379".parse().unwrap(), None);
        sh("echo 127.0.0.3 etcd.test >/run/hosts");
        serve.await_event("is back");
        until("it serves again", || put().code == Some(0));
    });
}

#[test]
fn clients_that_never_finish_a_handshake_hold_nobody_up_and_are_dropped() {
    let proxied = Cluster::shared().proxied();
    let stall = |start: &[u8]| {
        let mut stream = dial(proxied.serve.address());
        stream.write_all(start).unwrap();
        stream
    };
    let _stalled: Vec<_> =
        [&b""[..], b"\x16\x03\x01\x02"].into_iter().cycle().take(200).map(stall).collect();
    proxied.kubectl("get namespaces").run().ok();
    proxied.serve.await_event("TLS handshake");
}
