//! The `etcd` protocol, with etcdctl, etcd's Go client and a real API server as its clients.

use std::net::SocketAddr;
use std::process::Command;

use crate::support::*;

fn etcdctl(address: SocketAddr, arguments: &str) -> Command {
    words(&format!(
        "etcdctl --endpoints {address} --command-timeout 60s --dial-timeout 60s {arguments}"
    ))
}

fn setup() -> (Etcd, Serve) {
    let etcd = Etcd::start(None);
    let serve = Serve::before(etcd.address, "etcd");
    (etcd, serve)
}

fn client(serve: &Serve, arguments: &str) -> Command {
    words(&format!("etcd-client {} {arguments}", serve.address()))
}

#[test]
fn etcdctl_gets_the_same_as_direct() {
    let (etcd, serve) = setup();
    let session = |address, key: &str| {
        let mut said = etcdctl(address, &format!("put {key} one")).run().ok();
        let mut watch = etcdctl(address, &format!("watch {key} --rev 1")).start();
        said += &etcdctl(address, "txn")
            .feed(format!(
                "value(\"{key}\") = \"one\"\n\nput {key} two\nget {key}\n\ndel {key}\n\n"
            ))
            .ok();
        watch.expect("two");
        said += &watch.output();
        let lease =
            etcdctl(address, "lease grant 3").run().ok().split(' ').nth(1).unwrap().to_owned();
        let mut keep_alive = etcdctl(address, &format!("lease keep-alive {lease}")).start();
        (0..2).for_each(|_| said += &keep_alive.expect("keepalived").replace(&lease, "LEASE"));
        said += etcdctl(address, "get any --rev 9999").run().stderr.lines().last().unwrap();
        said += &words(&format!("curl -sS http://{address}/health")).run().ok();
        said.replace(key, "KEY")
    };
    let through = session(serve.address(), "/through");
    assert_has(&through, "SUCCESS");
    assert_eq!(through, session(etcd.address, "/direct"));

    let folder = Folder::new();
    etcdctl(etcd.address, "put large").feed("x".repeat(1 << 20)).ok();
    etcdctl(serve.address(), &format!("snapshot save {}", folder.path("snapshot"))).run().ok();
    // Restoring checks the snapshot's own hash.
    words(&format!(
        "etcdctl snapshot restore {} --data-dir {}",
        folder.path("snapshot"),
        folder.path("restored")
    ))
    .run()
    .ok();
}

#[test]
fn etcds_client_reports_each_error_as_its_own() {
    let (_etcd, serve) = setup();
    for (fault, typed) in [
        ("{etcdError: noLeader}", "ErrNoLeader"),
        ("{etcdError: leaderChanged}", "ErrLeaderChanged"),
        ("{etcdError: timeout}", "ErrTimeout"),
        ("{etcdError: tooManyRequests}", "ErrTooManyRequests"),
        ("{etcdError: noSpace}", "ErrNoSpace"),
        ("{etcdError: compacted}", "ErrCompacted"),
        (
            "{grpcStatus: {code: PERMISSION_DENIED, message: '100% naïve'}}",
            "PermissionDenied: 100% naïve",
        ),
    ] {
        serve.inject(&format!("inject: {fault}, match: {{method: Put, key: /hit/*}}"));
        assert_eq!(
            [
                client(&serve, "put /hit/a").run().ok().trim(),
                client(&serve, "put /spared").run().ok().trim()
            ],
            [typed, "ok"]
        );
    }
}

#[test]
fn compaction_ends_one_watch_of_a_stream_and_no_leader_ends_all() {
    let (etcd, serve) = setup();
    let mut watcher = client(&serve, "watch /a /b /c").start();
    watcher.expect("open");
    serve.inject("inject: {etcdError: compacted}, match: {key: /b}");
    watcher.expect("/b 0 ErrCompacted");
    client(&serve, "watch /b").run().exits(0, "/b 0 ErrCompacted");
    for key in ["/b", "/c"] {
        etcdctl(etcd.address, &format!("put {key} x")).run().ok();
    }
    assert_eq!(watcher.expect(" "), "/c 1 ok");
    serve.inject("inject: {etcdError: noLeader}, match: {method: Watch, key: /c}");
    let said = watcher.finish().exits(0, "/a 0 ErrNoLeader").stdout;
    assert_has(said, "/c 0 ErrNoLeader");
}

#[test]
fn a_key_inside_a_txn_matches_and_its_lost_response_is_committed() {
    let (etcd, serve) = setup();
    serve.inject("inject: {loseResponse: {then: {etcdError: timeout}}}, match: {key: /inner}");
    etcdctl(serve.address(), "txn")
        .feed("\nput /inner done\n\n\n")
        .fails("etcdserver: request timed out");
    assert_eq!(etcdctl(etcd.address, "get /inner --print-value-only").run().ok(), "done\n");
}

#[test]
fn an_apiserver_works_with_its_etcd_behind_mutual_tls() {
    let pki = Pki::new();
    let etcd = Etcd::start(Some(&pki));
    let tls = "cert: server.crt, key: server.key, client-ca: ca.crt, upstream-ca: ca.crt, upstream-cert: admin.crt, upstream-key: admin.key";
    let config = pki.0.write(
        "config.yaml",
        format!(
            "version: 1\ntargets: [{{name: etcd, protocol: etcd, upstream: '{}', {tls}}}]",
            etcd.address
        ),
    );
    let serve = Serve::start(&format!("--config {config}"));
    for (certificate, code) in [
        ("--cert @admin.crt --key @admin.key", true),
        ("--cert @other.crt --key @other.key", false),
        ("", false),
    ] {
        let health = words(&pki.fill(&format!(
            "curl -sS --cacert @ca.crt {certificate} https://{}/health",
            serve.address()
        )))
        .run();
        assert_eq!(health.stdout.contains("true"), code, "{certificate}: {health:?}");
    }
    let flags = format!(
        "--etcd-servers https://{} --etcd-cafile @ca.crt --etcd-certfile @admin.crt --etcd-keyfile @admin.key",
        serve.address()
    );
    let cluster = Cluster::start(pki, &flags);
    let mut watch = cluster.kubectl("get configmaps --watch").start();
    cluster.put("default", "stored");
    watch.expect("stored");
    assert_has(serve.events(), "Txn /registry/configmaps/default/stored: 0");
    serve.inject("inject: {etcdError: noSpace}, match: {method: Txn, key: /registry/configmaps/*}");
    cluster.kubectl("create configmap full").run().fails("database space exceeded");
}
