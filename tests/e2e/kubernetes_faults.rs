//! Faults on Kubernetes requests, as kubectl sees them.

use rustix::process::Signal;

use crate::support::*;

fn setup() -> (&'static Cluster, Proxied, String) {
    (Cluster::shared(), Cluster::shared().proxied(), Cluster::shared().namespace())
}

/// Creates a ConfigMap on a connection that a GET has settled. The kernel tells of a reset only once,
/// and on a new connection it may tell the write that acknowledges SETTINGS, whose error Go drops.
fn create(proxied: &Proxied, namespace: &str, name: &str) -> Ran {
    proxied
        .kubectl(&format!("-n {namespace} apply --validate=false -f -"))
        .feed(format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}"))
}

#[test]
fn each_request_fault_is_what_kubectl_sees() {
    let (_, proxied, namespace) = setup();
    for (index, (fault, seen)) in [
        ("{status: {code: 409}}", Err("configmaps \"c0\" already exists")),
        ("{status: {code: 403}}", Err("User \"admin\" cannot create resource \"configmaps\"")),
        ("{status: {code: 429, retryAfter: 1s}}", Ok(())),
        ("reset", Err("connection reset by peer")),
        ("{cut: {afterBytes: 10}}", Err("unexpected EOF")),
        ("resetStream", Err("INTERNAL_ERROR")),
        ("{resetStream: {reason: REFUSED_STREAM}}", Ok(())),
        ("goaway", Ok(())),
        ("{goaway: {graceful: false}}", Err("server sent GOAWAY and closed the connection")),
    ]
    .into_iter()
    .enumerate()
    {
        let matcher = format!(
            "{{verb: create, group: '', resource: configmaps, subresource: '', namespace: {namespace}, name: c{index}}}"
        );
        proxied.serve.inject(&format!("inject: {fault}, match: {matcher}, times: 1"));
        let ran = create(&proxied, &namespace, &format!("c{index}"));
        match seen {
            Ok(()) => _ = ran.exits(0, "created"),
            Err(said) => ran.fails(said),
        }
        assert_eq!(proxied.serve.hits(), 1, "{fault}");
    }
    proxied.serve.inject("inject: hang");
    // Two of kubectl's timers race, each with its own words.
    proxied.kubectl("get --raw /api --request-timeout 1s").run().fails("exceeded");
}

#[test]
fn a_graceful_goaway_moves_new_requests_and_spares_open_watches() {
    let (cluster, proxied, namespace) = setup();
    let mut watcher = proxied.start(&format!("watcher --namespace {namespace}"));
    watcher.expect("open");
    proxied.serve.inject("inject: goaway, times: 1");
    proxied.serve.await_hits(1);
    cluster.put(&namespace, "a");
    watcher.expect("ADDED a");
    proxied.serve.inject("inject: goaway");
    let connections = || proxied.serve.events().matches("connection to apiserver: ok").count();
    let before = connections();
    proxied.kubectl(&format!("-n {namespace} get configmap a a a")).run().ok();
    assert!(connections() >= before + 3);
}

#[test]
fn after_a_lost_response_the_object_exists() {
    let (cluster, proxied, namespace) = setup();
    let timed_out = "{status: {code: 500, message: 'etcdserver: request timed out'}}";
    for (name, then, said) in
        [("a", "reset", "connection reset"), ("b", timed_out, "etcdserver: request timed out")]
    {
        proxied.serve.inject(&format!(
            "inject: {{loseResponse: {{then: {then}}}}}, match: {{verb: create}}"
        ));
        create(&proxied, &namespace, name).fails(said);
        cluster.kubectl(&format!("-n {namespace} get configmap {name}")).run().ok();
    }
}

#[test]
fn each_bad_certificate_fails_for_its_own_reason() {
    let proxied = Cluster::shared().proxied();
    for (kind, said) in [
        ("unknownAuthority", "unknown authority"),
        ("expired", "has expired"),
        ("wrongName", "cannot validate certificate for 127.0.0.1"),
    ] {
        proxied.serve.inject(&format!("inject: {{badCertificate: {{kind: {kind}}}}}"));
        proxied.kubectl("get --raw /version").run().fails(said);
    }
    proxied.serve.clear();
    proxied.kubectl("get --raw /version").run().ok();
}

#[test]
fn a_hidden_api_is_gone_from_both_discovery_formats() {
    let proxied = Cluster::shared().proxied();
    let legacy = || proxied.curl(Cluster::ADMIN_TOKEN, "/apis").run().ok();
    proxied.serve.inject("inject: {hideApi: {group: brownout.example}}");
    proxied.kubectl("get widgets").run().fails("doesn't have a resource type \"widgets\"");
    assert!(!legacy().contains("brownout.example") && legacy().contains("apps"));
    assert_eq!(
        proxied.curl(Cluster::ADMIN_TOKEN, "/apis/brownout.example/v1/widgets").run().ok(),
        "404 page not found\n"
    );
    proxied.kubectl("get crd widgets.brownout.example").run().fails("NotFound");
    assert!(!proxied.kubectl("get crds -o name").run().ok().contains("brownout.example"));
    let mut crds = proxied.kubectl("get crds -o name --watch -v=6").start();
    crds.expect("watch=true");
    proxied.serve.clear();
    crds.expect("/widgets.brownout.example");
    proxied.kubectl("get widgets").run().ok();
    assert_has(legacy(), "brownout.example");
}

#[test]
fn a_stale_api_breaks_full_discovery_and_nothing_else() {
    let proxied = Cluster::shared().proxied();
    for (group, version) in [("brownout.example", "v1"), ("metrics.k8s.io", "v1beta1")] {
        proxied.serve.inject(&format!("inject: {{staleApi: {{group: {group}}}}}"));
        let partial = format!(
            "true unable to retrieve the complete list of server APIs: {group}/{version}: stale GroupVersion"
        );
        proxied.start("watcher --discover").finish().exits(0, &partial);
        assert_has(
            proxied.curl(Cluster::ADMIN_TOKEN, "/apis").run().ok(),
            &format!("\"{group}/{version}\""),
        );
        assert_eq!(
            proxied.curl(Cluster::ADMIN_TOKEN, &format!("/apis/{group}/{version}")).run().ok(),
            "service unavailable\n"
        );
        proxied.kubectl("get deployments").run().ok();
    }
}

#[test]
fn patch_edits_gets_and_lists_and_counts_only_real_changes() {
    let (cluster, proxied, namespace) = setup();
    cluster.put(&namespace, "a");
    proxied.serve.inject("inject: {patch: {remove: /data/value, set: {/metadata/labels/a~1b: x}}}, match: {resource: configmaps}");
    let read = |what: &str| {
        proxied
            .kubectl(&format!("-n {namespace} get {what} -o jsonpath={{..data}}{{..labels}}"))
            .run()
            .ok()
    };
    assert_eq!([read("configmap a"), read("configmaps")], [r#"{}{"a/b":"x"}"#; 2]);
    proxied.serve.inject("inject: {patch: {remove: /spec/absent}}");
    assert_eq!(
        (read("configmap a"), proxied.serve.hits()),
        (r#"{"value":"real"}"#.into(), 0.into())
    );
}

#[test]
fn a_reply_too_large_to_patch_passes_whole_and_is_reported() {
    let body = format!(r#"{{"items": [{{"spec": "{}"}}]}}"#, "x".repeat(33 << 20));
    let length = body.len();
    let serve = Serve::before(
        http_origin(move |_| format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n{body}")),
        "kubernetes",
    );
    serve.apply(
        &(rule("t", "inject: {patch: {remove: /spec}}, optional: true")
            + "\nexpect: [never: {match: {verb: delete}}]\nduration: 0s"),
    );
    assert_eq!(
        words(&format!("curl -sS http://{}/api/v1/pods", serve.address())).run().ok().len(),
        length
    );
    serve.ctl("verify --settle 0s").run().exits(3, "over the limit of 32 MiB for editing");
}

#[test]
fn a_followed_log_is_a_stream_however_follow_is_spelled() {
    let endless = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nline\n\r\n";
    let serve = Serve::before(http_origin(move |_| endless.into()), "kubernetes");
    for value in ["true", "1"] {
        serve.clear();
        let mut log = words(&format!(
            "curl -sS -N http://{}/api/v1/namespaces/a/pods/b/log?follow={value}",
            serve.address()
        ))
        .start();
        log.expect("line");
        serve.inject("inject: reset");
        log.finish().fails("reset by peer");
    }
}

#[test]
fn a_frozen_server_is_recorded_as_down_until_it_answers_again() {
    let etcd = Etcd::start(None);
    let serve = Serve::before(etcd.address, "etcd");
    etcd.signal(Signal::STOP);
    let mut waiting = words(&format!("etcd-client {} get a", serve.address())).start();
    serve.await_event(&format!("{} is down", etcd.address));
    etcd.signal(Signal::CONT);
    serve.await_event(&format!("{} is back", etcd.address));
    waiting.finish().exits(0, "ok");
}
