//! Faults about resource versions, which a real server remembers: expired, too large, and stale.

use serde_json::Value;

use crate::support::*;

struct Scene {
    cluster: &'static Cluster,
    proxied: Proxied,
    namespace: String,
}

impl Scene {
    fn new() -> Self {
        let cluster = Cluster::shared();
        Self { cluster, proxied: cluster.proxied(), namespace: cluster.namespace() }
    }

    fn curl(&self, query: &str) -> std::process::Command {
        let path = format!("/api/v1/namespaces/{}/configmaps?{query}", self.namespace);
        self.proxied.curl(Cluster::ADMIN_TOKEN, &path)
    }

    fn list(&self, query: &str) -> Value {
        serde_json::from_str(&self.curl(query).run().ok()).unwrap()
    }

    fn version(&self) -> u64 {
        self.list("")["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
    }

    fn names(&self, query: &str) -> Vec<String> {
        let list = self.list(query);
        let items = list["items"].as_array().unwrap_or_else(|| panic!("{list}")).iter();
        items.map(|item| item["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Returns once it is open.
    fn watch(&self, version: u64, more: &str) -> Running {
        let mut curl = self
            .curl(&format!("watch=1&resourceVersion={version}{more}"))
            .args(["-N", "--dump-header", "/dev/stderr"])
            .start();
        curl.expect("HTTP/2 200");
        curl
    }

    fn put(&self, name: &str) {
        self.cluster.put(&self.namespace, name);
    }
}

#[test]
fn an_expired_version_and_all_older_ones_stay_expired() {
    let scene = Scene::new();
    let serve = &scene.proxied.serve;
    ["a", "b"].into_iter().for_each(|name| scene.put(name));
    let page = scene.list("limit=1");
    let listed = scene.version();
    let mut watch = scene.watch(listed, "");
    scene.put("c");
    let event: Value = serde_json::from_str(&watch.expect("ADDED")).unwrap();
    let reached = event["object"]["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap();
    serve.inject("inject: watchExpire, times: 1");
    watch.expect("\"code\":410");

    for version in [reached, listed] {
        scene.watch(version, "").expect(&format!("too old resource version: {version}"));
        for exact in ["resourceVersionMatch=Exact", "limit=5"] {
            assert_eq!(scene.list(&format!("resourceVersion={version}&{exact}"))["code"], 410);
        }
    }
    let expired =
        scene.list(&format!("limit=1&continue={}", page["metadata"]["continue"].as_str().unwrap()));
    assert_eq!(expired["reason"], "Expired");
    assert_eq!(
        scene.names(&format!("continue={}", expired["metadata"]["continue"].as_str().unwrap())),
        ["b", "c"]
    );
    assert_eq!(scene.names(&format!("resourceVersion={listed}")), ["a", "b", "c"]);

    // Even where a list hands out the version that expired.
    let mut watch = scene.watch(scene.version(), "");
    scene.put("d");
    watch.expect("\"name\":\"d\"");
    scene.watch(listed, "").expect("\"code\":410");
    assert_eq!(serve.hits(), 1);
    serve.clear();
    scene.watch(listed, "").expect("\"name\":\"c\"");
}

#[test]
fn a_version_stays_too_large_until_the_client_lists_without_it() {
    let scene = Scene::new();
    let version = scene.version();
    scene.proxied.serve.inject(
        "inject: {watchError: {code: 504, causes: {reason: ResourceVersionTooLarge}}}, times: 1",
    );
    for _ in 0..2 {
        scene.watch(version, "").expect(&format!("Too large resource version: {version}"));
        assert_eq!(scene.list(&format!("resourceVersion={version}"))["code"], 504);
    }
    let mut watch = scene.watch(scene.version(), "");
    scene.put("a");
    watch.expect("ADDED");
}

#[test]
fn a_stalled_watch_ends_when_the_server_ends_it_and_loses_nothing() {
    let scene = Scene::new();
    let version = scene.version();
    scene.proxied.serve.inject("inject: watchStall, times: 1, release: never");
    let mut watch = scene.watch(version, "&timeoutSeconds=1");
    scene.put("held");
    assert!(!watch.finish().ok().contains("ADDED"));
    scene.watch(version, "").expect("\"name\":\"held\"");
}

#[test]
fn a_stall_that_expires_never_delivers_its_events() {
    let scene = Scene::new();
    let version = scene.version();
    let mut watch = scene.watch(version, "");
    scene.proxied.serve.inject("inject: {watchStall: {then: expire}}, for: 2s");
    scene.proxied.serve.await_hits(1);
    scene.put("missed");
    assert!(!watch.finish().exits(0, "\"code\":410").stdout.contains("missed"));
    scene.watch(version, "").expect("\"code\":410");
    assert_eq!(scene.names(""), ["missed"]);
}

#[test]
fn a_stale_read_shows_the_past_and_then_the_events_since() {
    for (moment, past) in
        [("to: {verb: delete}", &["deleted", "kept"][..]), ("behind: 1h", &["kept"])]
    {
        let scene = Scene::new();
        let serve = &scene.proxied.serve;
        scene.put("kept");
        serve.inject(&format!(
            "inject: {{staleRead: {{{moment}}}}}, trigger: {{verb: delete}}, for: 1h"
        ));
        let mut witness = scene.watch(scene.version(), "");
        scene.put("deleted");
        witness.expect("ADDED");
        scene
            .proxied
            .kubectl(&format!("-n {} delete configmap deleted --wait=false", scene.namespace))
            .run()
            .ok();
        scene.put("later");
        witness.expect("\"name\":\"later\"");

        assert_eq!(scene.names("resourceVersion=0&limit=1"), past, "{moment}");
        let stale = scene.list("resourceVersion=0")["metadata"]["resourceVersion"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap();
        let mut watch = scene.watch(stale, "");
        assert_eq!(scene.names(&format!("resourceVersion={stale}")), past);
        assert_eq!(scene.names(&format!("resourceVersion={}", scene.version())), ["kept", "later"]);
        assert_eq!(scene.names(""), ["kept", "later"]);
        assert_eq!(serve.hits(), 3);
        assert!(!watch.output().contains("DELETED"));
        serve.clear();
        watch.expect("DELETED");
        watch.expect("\"name\":\"later\"");
    }
}

#[test]
fn a_conflict_hits_only_a_write_that_could_have_one() {
    let scene = Scene::new();
    scene.put("a");
    scene.proxied.serve.inject("inject: {status: {code: 409}}");
    let kubectl = |arguments: &str| {
        scene.proxied.kubectl(&format!("-n {} {arguments}", scene.namespace)).run()
    };
    kubectl(r#"patch configmap a --type merge -p {"data":{"a":"b"}}"#).exits(0, "patched");
    kubectl("auth can-i get pods").exits(0, "yes");
    assert_eq!(scene.proxied.serve.hits(), 0);
    let version = scene.list("")["items"][0]["metadata"]["resourceVersion"].take();
    kubectl(&format!(
        r#"patch configmap a --type merge -p {{"metadata":{{"resourceVersion":{version}}}}}"#
    ))
    .fails("the object has been modified");
    kubectl("delete configmap a --wait=false").exits(0, "deleted");
    assert_eq!(scene.proxied.serve.hits(), 1);
}

#[test]
fn a_bookmark_is_what_the_real_server_sends() {
    let scene = Scene::new();
    let metadata = "Accept: application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
    let watches = [
        ("api/v1", "configmaps", "Accept: */*"),
        ("api/v1", "configmaps", metadata),
        ("apis/brownout.example/v1", "widgets", "Accept: */*"),
    ];
    let start = |mut curl: std::process::Command, accept| curl.args(["-N", "-H", accept]).start();
    let without_version = |line: String| {
        let mut event: Value = serde_json::from_str(&line).unwrap();
        let version = event["object"]["metadata"]["resourceVersion"].take();
        assert!(version.as_str().unwrap().parse::<u64>().unwrap() > 0);
        event
    };
    scene.proxied.serve.inject("inject: watchBookmark");
    for (api, resource, accept) in watches {
        let path = format!(
            "/{api}/namespaces/{}/{resource}?watch=1&resourceVersion=0&allowWatchBookmarks=true",
            scene.namespace
        );
        // The server sends one shortly before a watch's timeout, unless it is too busy just then.
        let mut real = None;
        until("the server sends a bookmark", || {
            let curl =
                scene.cluster.curl(Cluster::ADMIN_TOKEN, &format!("{path}&timeoutSeconds=4"));
            real = start(curl, accept).find("BOOKMARK");
            real.is_some()
        });
        let mut injected = start(scene.proxied.curl(Cluster::ADMIN_TOKEN, &path), accept);
        assert_eq!(without_version(injected.expect("BOOKMARK")), without_version(real.unwrap()));
    }
    let version = scene.version();
    scene
        .watch(version, "&allowWatchBookmarks=true")
        .expect(&format!("{{\"resourceVersion\":\"{version}\"}}"));
    assert!(!scene.watch(version, "&timeoutSeconds=1").finish().ok().contains("BOOKMARK"));
    assert_eq!(scene.proxied.serve.hits(), 4);
}
