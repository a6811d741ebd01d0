//! Every HTTP fault over both HTTP versions, on replies that are small, chunked and compressed.

use serde_json::{Value, json};

use crate::support::*;

const VERSIONS: [&str; 2] = ["--http1.1", "--http2"];
/// The API server chunks a reply of over 2 KiB, and compresses one of over 128 KiB.
const REPLIES: [(&str, usize); 3] = [("small", 10), ("chunked", 20_000), ("compressed", 200_000)];
const TIMED_OUT: i32 = 28;

struct Scene {
    proxied: Proxied,
    maps: String,
}

impl Scene {
    fn new() -> Self {
        let cluster = Cluster::shared();
        let maps = format!("/api/v1/namespaces/{}/configmaps", cluster.namespace());
        for (name, size) in REPLIES {
            let map = json!({"metadata": {"name": name}, "data": {"value": "x".repeat(size)}});
            cluster
                .curl(Cluster::ADMIN_TOKEN, &maps)
                .args(["--fail", "--json", "@-"])
                .feed(map.to_string())
                .ok();
        }
        Self { proxied: cluster.proxied(), maps }
    }

    fn curl(&self, version: &str, path: &str) -> std::process::Command {
        let mut curl = self.proxied.curl(Cluster::ADMIN_TOKEN, path);
        curl.args([version, "--compressed", "--include"]);
        curl
    }

    /// Injects `fault`, and checks each of the six replies, which must each be a hit.
    fn each(&self, fault: &str, flags: &[&str], check: impl Fn(&str, usize, Ran)) {
        self.proxied.serve.inject(&format!("inject: {fault}"));
        for version in VERSIONS {
            for (name, size) in REPLIES {
                println!("{fault} {version} {name}");
                check(
                    version,
                    size,
                    self.curl(version, &format!("{}/{name}", self.maps)).args(flags).run(),
                );
            }
        }
        let hits = if fault.contains("resetStream") { 3 } else { 6 };
        assert_eq!(self.proxied.serve.hits(), hits, "{fault}");
    }
}

fn body(response: &str) -> Value {
    serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
}

fn assert_whole(size: usize, ran: Ran) {
    assert_eq!(body(&ran.ok())["data"]["value"].as_str().unwrap().len(), size);
}

#[test]
fn faults_that_slow_or_end_a_reply() {
    let scene = Scene::new();
    let head = |name| scene.curl("--http1.1", &format!("{}/{name}", scene.maps)).run().ok();
    assert_has(head("small"), "Content-Length");
    assert_has(head("chunked"), "Transfer-Encoding: chunked");
    assert_has(head("compressed"), "Content-Encoding: gzip");

    for fault in
        ["{latency: {delay: 10ms}}", "{bandwidth: {rate: 1MB/s}}", "{slice: {size: 100}}", "goaway"]
    {
        scene.each(fault, &[], |_, size, ran| assert_whole(size, ran));
    }
    for fault in ["{status: {code: 500}}", "{loseResponse: {then: {status: {code: 500}}}}"] {
        scene.each(fault, &[], |_, _, ran| assert_eq!(body(&ran.ok())["reason"], "InternalError"));
    }
    for fault in ["reset", "loseResponse", "{goaway: {graceful: false}}"] {
        scene.each(fault, &[], |_, _, ran| {
            assert!(ran.code != Some(0) && ran.stdout.is_empty(), "{ran:?}")
        });
    }
    scene.each("{cut: {afterBytes: 50}}", &[], |_, _, ran| ran.fails(" 200 "));
    scene.each("resetStream", &[], |version, size, ran| match version {
        "--http2" => ran.fails("INTERNAL_ERROR"),
        _ => assert_whole(size, ran),
    });
    scene.proxied.serve.inject("inject: hang");
    for version in VERSIONS {
        assert_eq!(
            scene.curl(version, &scene.maps).args(["-m", "0.5"]).run().exits(TIMED_OUT, "").stdout,
            ""
        );
    }
}

#[test]
fn a_hung_body_follows_its_headers_when_the_fault_ends() {
    let scene = Scene::new();
    let serve = &scene.proxied.serve;
    serve.inject("inject: {hang: {at: body}}");
    let mut hung = Vec::new();
    for version in VERSIONS {
        for (name, size) in REPLIES {
            let mut curl = scene
                .curl(version, &format!("{}/{name}", scene.maps))
                .args(["--verbose", "--no-buffer"])
                .start();
            curl.expect("< HTTP/");
            hung.push((curl, size));
        }
    }
    serve.await_hits(6);
    hung.iter_mut().for_each(|(curl, _)| assert!(!curl.output().contains("xxxx")));
    serve.clear();
    for (mut curl, size) in hung {
        assert!(curl.finish().ok().matches('x').count() >= size);
    }
}

#[test]
fn faults_that_edit_a_reply() {
    let scene = Scene::new();
    let patch = "{patch: {remove: /metadata/uid}}";
    scene.each(patch, &[], |_, size, ran| {
        assert_eq!(body(&ran.stdout)["metadata"].get("uid"), None);
        assert_whole(size, ran);
    });
    let mut expected = body(
        &Cluster::shared().curl(Cluster::ADMIN_TOKEN, &scene.maps).arg("-i").run().ok(),
    )["items"]
        .take();
    for item in expected.as_array_mut().unwrap() {
        item["metadata"].as_object_mut().unwrap().remove("uid").unwrap();
    }
    for version in VERSIONS {
        assert_eq!(body(&scene.curl(version, &scene.maps).run().ok())["items"], expected);
    }
    for (fault, group, is_listed, code) in
        [("hideApi", "batch", false, " 404 "), ("staleApi", "metrics.k8s.io", true, " 503 ")]
    {
        scene.proxied.serve.inject(&format!("inject: {{{fault}: {{group: {group}}}}}"));
        for version in VERSIONS {
            let groups = body(&scene.curl(version, "/apis").run().ok())["groups"].take();
            assert_eq!(
                groups.as_array().unwrap().iter().any(|known| known["name"] == group),
                is_listed
            );
            scene.curl(version, &format!("/apis/{group}/v1")).run().exits(0, code);
        }
    }
}
