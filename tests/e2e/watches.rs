//! Watch faults, in every encoding and over every transport, on watches that are already open.

use crate::support::*;

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

struct Scene {
    cluster: &'static Cluster,
    proxied: Proxied,
    namespace: String,
    flavor: &'static str,
}

impl Scene {
    fn new(flavor: &'static str) -> Self {
        let cluster = Cluster::shared();
        Self { cluster, proxied: cluster.proxied(), namespace: cluster.namespace(), flavor }
    }

    fn start(&self) -> Running {
        let Self { proxied, namespace, .. } = self;
        let mut watcher = proxied.start(&match self.flavor.strip_prefix("websocket ") {
            None => format!("watcher --namespace {namespace} {}", self.flavor),
            Some(encoding) => {
                let url = format!("wss://{}/api/v1/namespaces/{namespace}/configmaps?watch=true&resourceVersion=0&allowWatchBookmarks=true", proxied.serve.address());
                let accept = if encoding == "json" { "application/json" } else { PROTOBUF };
                format!("python3 {} {url} {} {} {accept}", subject_file("websocket_watcher.py"), proxied.authority, Cluster::ADMIN_TOKEN)
            }
        });
        watcher.expect("open");
        watcher
    }

    /// Returns once an event has come, so the stream is in full swing.
    fn open(&self, name: &str) -> Running {
        self.proxied.serve.clear();
        let mut watcher = self.start();
        self.put(name);
        watcher.expect(&format!("ADDED {name} real"));
        watcher
    }

    fn put(&self, name: &str) {
        self.cluster.put(&self.namespace, name);
    }
}

fn every_fault(flavor: &'static str) {
    let scene = Scene::new(flavor);
    let serve = &scene.proxied.serve;
    let mut watcher = scene.open("first");

    serve.inject("inject: {watchDrop: {type: ADDED}}, times: 1");
    ["dropped", "kept"].into_iter().for_each(|name| scene.put(name));
    watcher.expect("ADDED kept");
    assert!(!watcher.output().contains("dropped"));

    for (fault, names) in [
        ("watchStall", ["stalled-1", "stalled-2"]),
        ("{watchDelay: {delay: 1h}}", ["late-1", "late-2"]),
    ] {
        serve.inject(&format!("inject: {fault}"));
        if fault == "watchStall" {
            serve.await_hits(1);
        }
        names.into_iter().for_each(|name| scene.put(name));
        serve.await_hits(1);
        assert!(!watcher.output().contains(names[0]), "{fault}");
        serve.clear();
        names.into_iter().for_each(|name| _ = watcher.expect(name));
    }

    serve.inject("inject: watchDrop, match: {resource: configmaps, object: 'picked-*'}, except: {object: '*-spared'}");
    let names = ["picked-1", "other", "picked-spared"];
    names.into_iter().for_each(|name| scene.put(name));
    names[1..].iter().for_each(|name| _ = watcher.expect(name));
    assert!(!watcher.output().contains(names[0]) && serve.hits() == 1);

    // The server sends bookmarks when it likes, and each would be a hit too.
    serve.inject("inject: {watchSplit: {size: 7}}, match: {object: split}");
    scene.put("split");
    watcher.expect("ADDED split real");
    assert_eq!(serve.hits(), u8::from(!flavor.contains("websocket")));

    // With the server's own bookmarks read or dropped, the next can only be the fault's.
    serve.inject("inject: {watchDrop: {type: BOOKMARK}}");
    scene.put("marker");
    watcher.expect("ADDED marker real");
    serve.apply(&format!("name: bookmark\n{}", rule("apiserver", "inject: watchBookmark")));
    watcher.expect("BOOKMARK");
    assert_eq!(serve.hits(), 1);

    serve.inject("inject: {watchError: {code: 503, reason: Odd, message: went away}}");
    watcher.expect("ERROR 503 Odd went away");
    watcher.expect("closed");

    let mut watcher = scene.open("again");
    serve.inject("inject: watchExpire");
    watcher.expect("ERROR 410 Expired too old resource version");
    watcher.expect("closed");
    scene.start().expect("ERROR 410 Expired");

    let mut watcher = scene.open("second");
    serve.inject("inject: watchClose");
    watcher.expect("closed");
    assert!(!watcher.output().contains("ERROR"));

    let mut watcher = scene.open("third");
    serve.inject("inject: {patch: {set: {/data/value: patched}}}");
    if flavor.contains("protobuf") {
        watcher.expect("closed");
        watcher = scene.start();
    }
    scene.put("edited");
    watcher.expect("ADDED edited patched");
}

macro_rules! flavors {
    ($($name:ident: $flavor:literal,)*) => {$(
        #[test]
        fn $name() {
            every_fault($flavor);
        }
    )*};
}

flavors! {
    json_over_http2: "",
    json_over_http1: "--http1",
    json_over_websocket: "websocket json",
    json_watch_list: "--watch-list",
    protobuf_over_http2: "--protobuf",
    protobuf_over_http1: "--protobuf --http1",
    protobuf_over_websocket: "websocket protobuf",
    protobuf_watch_list: "--protobuf --watch-list",
}

#[test]
fn faults_that_end_requests_reach_open_watches() {
    let scene = Scene::new("");
    for (name, fault, seen) in [
        ("a", "resetStream", "INTERNAL_ERROR"),
        ("b", "reset", "closed"),
        ("c", "refuse", "closed"),
    ] {
        let mut watcher = scene.open(name);
        scene.proxied.serve.inject(&format!("inject: {fault}"));
        watcher.expect(seen);
    }
}

#[test]
fn client_go_lists_again_after_watch_expire_and_finds_what_it_missed() {
    for watch_list in ["true", "false"] {
        let scene = Scene::new("");
        let serve = &scene.proxied.serve;
        let namespace = &scene.namespace;
        scene.put("before");
        let mut informer = scene.proxied.start(&format!("env KUBE_FEATURE_WatchListClient={watch_list} watcher --namespace {namespace} --informer --protobuf"));
        informer.expect("ADDED before");
        serve.inject("inject: watchDrop, times: 1");
        scene.put("missed");
        serve.await_hits(1);
        serve.apply(
            &(rule("apiserver", "inject: watchExpire, times: 1")
                + "\nexpect: [recovers, sees: {match: {verb: list}}]"),
        );
        informer.expect("ADDED missed");
        serve.ctl("verify --settle 0s").run().exits(0, "with 1 watch open again");
    }
}

#[test]
fn split_events_cross_chunks_and_the_journal_says_who_closed_a_watch() {
    let scene = Scene::new("");
    scene.put("a");
    scene.proxied.serve.inject("inject: {watchSplit: {size: 48}}");
    let path = format!("/api/v1/namespaces/{}/configmaps?watch=1", scene.namespace);
    let mut watch =
        scene.proxied.curl(Cluster::ADMIN_TOKEN, &path).args(["-N", "--http1.1", "--raw"]).start();
    watch.expect("uid");
    let chunks = watch.seen.as_chunks::<2>().0;
    assert!(
        chunks.len() > 1
            && chunks
                .iter()
                .all(|[size, data]| size.trim() == "30" && data.trim_end_matches('\r').len() == 48),
        "{chunks:?}"
    );
    drop(watch);
    scene.proxied.serve.await_event(&format!(
        "watch configmaps in {} ended: closed by the client",
        scene.namespace
    ));
}
