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
        let verb = if fault.contains("compacted") { "get" } else { "put" };
        serve.inject(&format!("inject: {fault}, match: {{method: [Put, Range], key: /hit/*}}"));
        assert_eq!(
            [
                client(&serve, &format!("{verb} /hit/a")).run().ok().trim(),
                client(&serve, &format!("{verb} /spared")).run().ok().trim()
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

fn gateway(address: SocketAddr, route: &str, request: &str) -> Command {
    let mut curl = words(&format!("curl -sS -N http://{address}/v3/{route} --data"));
    curl.arg(request);
    curl
}

fn json(text: String) -> serde_json::Value {
    serde_json::from_str(&text).unwrap()
}

#[test]
fn an_election_ends_only_watches_that_asked_for_a_leader_and_a_full_disk_no_read() {
    let (etcd, serve) = setup();
    let create = r#"{"create_request": {"key": "YQ=="}}"#;
    let mut plain = [
        etcdctl(serve.address(), "watch a --rev 1").start(),
        gateway(serve.address(), "watch", create).start(),
    ];
    let mut demanding = gateway(serve.address(), "watch", create)
        .args(["-H", "Grpc-Metadata-Hasleader: true"])
        .start();
    plain[1].expect("created");
    demanding.expect("created");
    serve.inject("inject: {etcdError: leaderChanged}");
    etcdctl(etcd.address, "put a one").run().ok();
    plain[0].expect("one");
    demanding.expect("b25l");
    assert_eq!(serve.hits(), 0);
    serve.inject("inject: {etcdError: noLeader}");
    demanding
        .finish()
        .exits(0, r#"{"error":{"grpc_code":14,"http_code":503,"message":"etcdserver: no leader""#);
    etcdctl(etcd.address, "put a two").run().ok();
    plain[1].expect("dHdv");
    serve.inject("inject: {etcdError: noSpace}");
    assert_eq!(client(&serve, "get a").run().ok().trim(), "ok");
}

#[test]
fn the_json_gateway_is_matched_and_fails_as_the_real_one_does() {
    let (etcd, serve) = setup();
    (0..3).for_each(|_| _ = etcdctl(etcd.address, "put a one").run().ok());
    etcdctl(etcd.address, "compact 4").run().ok();
    serve.inject("inject: {etcdError: compacted}, match: {method: [Range, Watch], key: a}");
    let range = |address, request| {
        let reply = gateway(address, "kv/range", request)
            .args(["-w", "\n%{http_code} %{content_type}"])
            .run()
            .ok();
        let (body, head) = reply.rsplit_once('\n').unwrap();
        let body = json(body.into());
        (head.to_owned(), body["code"].clone(), body["message"].clone())
    };
    assert_eq!(
        range(serve.address(), r#"{"key": "YQ=="}"#),
        range(etcd.address, r#"{"key": "YQ==", "revision": 2}"#)
    );
    assert_has(range(serve.address(), r#"{"key": "Yg=="}"#).0, "200");
    let canceled = |address, revision: u8| {
        let create =
            format!(r#"{{"create_request": {{"key": "YQ==", "start_revision": {revision}}}}}"#);
        json(gateway(address, "watch", &create).start().expect("canceled"))
    };
    assert_eq!(canceled(serve.address(), 0), canceled(etcd.address, 2));
    serve.inject("inject: {grpcStatus: {code: Unavailable, message: down}}, match: {method: POST}");
    assert_has(range(serve.address(), "{}").0, "503");
}
