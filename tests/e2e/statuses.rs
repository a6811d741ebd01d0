//! Each injected status beside the one that a real API server sends.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
/// They differ from one request to the next, or name objects of the cluster.
const VARYING_HEADERS: [&str; 2] = ["audit-id", "date"];
const FLOW_CONTROL_HEADERS: &str = "x-kubernetes-pf-";

struct Comparison {
    cluster: Cluster,
    proxied: Proxied,
    etcd: Serve,
    _server: Etcd,
}

#[derive(Debug, PartialEq)]
struct Response {
    head: Vec<String>,
    body: String,
}

fn response(curl: &mut Command, flags: &[&str]) -> Response {
    let text = curl.arg("-i").args(flags).run().text();
    let (head, body) = text.split_once("\r\n\r\n").unwrap_or(("", &text));
    let name_only = |line: &str| {
        VARYING_HEADERS.into_iter().find(|name| line.starts_with(name)).unwrap_or(line).to_owned()
    };
    let mut head: Vec<_> = head
        .lines()
        .filter(|line| !line.starts_with(FLOW_CONTROL_HEADERS))
        .map(name_only)
        .collect();
    head.sort();
    Response { head, body: body.into() }
}

impl Comparison {
    fn new() -> Self {
        let server = Etcd::start(None);
        let etcd = Serve::before(server.address, "etcd");
        let flags = format!(
            "--etcd-servers http://{} --watch-cache=false --enable-priority-and-fairness=false --max-mutating-requests-inflight 1",
            etcd.address()
        );
        let cluster = Cluster::start(Pki::new(), &flags);
        Self { proxied: cluster.proxied(), cluster, etcd, _server: server }
    }

    fn real(&self, path: &str, flags: &[&str]) -> Response {
        response(&mut self.cluster.curl(Cluster::ADMIN_TOKEN, path), flags)
    }

    fn injected(&self, options: Value, path: &str, flags: &[&str]) -> Response {
        self.proxied.serve.inject(&format!("inject: {{status: {options}}}"));
        let injected = response(&mut self.proxied.curl(Cluster::ADMIN_TOKEN, path), flags);
        assert!(self.proxied.serve.hits() == 1 && !injected.head.is_empty(), "{injected:?}");
        injected
    }

    #[track_caller]
    fn same(&self, options: Value, path: &str, flags: &[&str]) {
        assert_eq!(self.injected(options, path, flags), self.real(path, flags));
    }

    /// For errors whose message depends on the request, and is given. `own` are fields that Brownout cannot know.
    #[track_caller]
    fn same_but_for(&self, own: &[&str], mut options: Value, path: &str, flags: &[&str]) {
        let without_own = |mut response: Response| {
            let mut status: Value = serde_json::from_str(&response.body).unwrap();
            own.iter().for_each(|field| _ = status.as_object_mut().unwrap().remove(*field));
            response.head.retain(|line| !line.starts_with("content-length"));
            (response.head, status)
        };
        let real = without_own(self.real(path, flags));
        options["message"] = real.1["message"].clone();
        assert_eq!(without_own(self.injected(options, path, flags)), real);
    }
}

#[test]
fn every_status_that_the_real_server_can_be_made_to_send() {
    let servers = Comparison::new();
    client_errors(&servers);
    forbidden(&servers);
    versions(&servers);
    overload(&servers);
    server_errors(&servers);
}

fn client_errors(servers: &Comparison) {
    let code = |code: u16| json!({"code": code});
    let named = format!("{MAPS}/a");
    servers.cluster.put("default", "a");
    servers.same_but_for(&[], code(400), MAPS, &["--json", "{"]);
    servers.same(code(401), MAPS, &["--oauth2-bearer", "wrong"]);
    for path in [
        "/apis/apps/v1/namespaces/default/deployments/x",
        "/api/v1/namespaces/x",
        "/api/v1/unknowns",
        "/unknown",
    ] {
        servers.same(code(404), path, &[]);
    }
    servers.same(code(405), MAPS, &["-X", "PUT", "--json", "{}"]);
    servers.same_but_for(&[], code(406), MAPS, &["-H", "Accept: x/y"]);
    servers.same(code(409), MAPS, &["--json", r#"{"metadata": {"name": "a"}}"#]);
    servers.same(
        code(409),
        &named,
        &["-X", "PUT", "--json", r#"{"metadata": {"name": "a", "resourceVersion": "1"}}"#],
    );
    words(&format!("etcdctl --endpoints {} compact 10", servers.etcd.address())).run().ok();
    servers.same(code(410), &format!("{MAPS}?resourceVersion=2&resourceVersionMatch=Exact"), &[]);
    let oversized =
        format!("@{}", servers.cluster.pki.0.write("oversized", " ".repeat((3 << 20) + 1)));
    servers.same(code(413), MAPS, &["--json", &oversized]);
    servers.same(code(415), MAPS, &["--data", "a=b"]);
    servers.same_but_for(
        &["details"],
        code(422),
        MAPS,
        &["--json", r#"{"metadata": {"name": "A_"}}"#],
    );
}

fn versions(servers: &Comparison) {
    let body = |path: &str| serde_json::from_str::<Value>(&servers.real(path, &[]).body).unwrap();
    let token = body("/api/v1/namespaces?limit=1")["metadata"]["continue"].take();
    servers.cluster.put("default", "later");
    let latest = body(MAPS)["metadata"]["resourceVersion"].take();
    words(&format!(
        "etcdctl --endpoints {} compact {}",
        servers.etcd.address(),
        latest.as_str().unwrap()
    ))
    .run()
    .ok();
    servers.same(
        json!({"code": 410}),
        &format!("/api/v1/namespaces?limit=1&continue={}", token.as_str().unwrap()),
        &[],
    );

    let too_large = json!({"code": 504, "causes": [{"reason": "ResourceVersionTooLarge"}]});
    let ahead = format!("{MAPS}?resourceVersion=99999&resourceVersionMatch=NotOlderThan");
    servers.same_but_for(&[], too_large.clone(), &ahead, &[]);
    for (mut options, path) in [
        (json!({"code": 410}), format!("{MAPS}?watch=1&resourceVersion=2")),
        (too_large, format!("{ahead}&watch=1&sendInitialEvents=true&allowWatchBookmarks=true")),
    ] {
        let mut real = servers.real(&path, &[]);
        // Without its cache, the server draws this from 1 to 3.
        for seconds in [2, 3] {
            real.body = real.body.replace(&format!("AfterSeconds\":{seconds}"), "AfterSeconds\":1");
        }
        options["message"] =
            serde_json::from_str::<Value>(&real.body).unwrap()["object"]["message"].take();
        servers.proxied.serve.inject(&format!("inject: {{watchError: {options}}}"));
        assert_eq!(
            response(
                &mut servers.proxied.curl(
                    Cluster::ADMIN_TOKEN,
                    &format!(
                        "{MAPS}?watch=1&sendInitialEvents=false&resourceVersionMatch=NotOlderThan"
                    )
                ),
                &[]
            ),
            real
        );
    }
}

fn forbidden(servers: &Comparison) {
    servers.cluster.kubectl("create serviceaccount nobody").run().ok();
    let token = servers.cluster.kubectl("create token nobody").run().ok();
    let as_nobody = ["--oauth2-bearer", token.trim()];
    for path in [
        MAPS,
        "/apis/apps/v1/deployments",
        "/apis/apps/v1/namespaces/default/deployments/x/status",
        "/metrics",
    ] {
        servers.same(json!({"code": 403}), path, &as_nobody);
    }
    let create = [&as_nobody[..], &["--json", r#"{"metadata": {"name": "b"}}"#]].concat();
    let injected = servers.injected(json!({"code": 403}), MAPS, &create);
    // The server takes one write at a time, and may be at one of its own.
    until("the server forbids it in the same words", || servers.real(MAPS, &create) == injected);
}

fn overload(servers: &Comparison) {
    servers
        .cluster
        .kubectl("create clusterrolebinding low --clusterrole cluster-admin --user low")
        .run()
        .ok();
    servers.etcd.inject("inject: hang, match: {key: '*/holder'}");
    let mut holder = servers.cluster.curl(Cluster::LOW_TOKEN, MAPS);
    let _holder = holder
        .args([
            "--retry",
            "99",
            "--retry-all-errors",
            "--fail",
            "--json",
            r#"{"metadata": {"name": "holder"}}"#,
        ])
        .start();
    servers.etcd.await_hits(1);
    servers.same(
        json!({"code": 429, "retryAfter": "1s"}),
        MAPS,
        &["--oauth2-bearer", Cluster::LOW_TOKEN, "--json", "{}"],
    );
}

fn server_errors(servers: &Comparison) {
    let cluster = &servers.cluster;
    let create = ["--json", r#"{"metadata": {"name": "c"}}"#];
    servers.etcd.inject("inject: {etcdError: timeout}, match: {key: '*/default/c'}");
    servers.same(json!({"code": 500, "message": "etcdserver: request timed out"}), MAPS, &create);

    // The server's timeout filter races with the handler, which words it differently.
    servers.etcd.inject("inject: hang, match: {key: '*/default/c'}");
    let slow = format!("{MAPS}/c?timeout=50ms");
    let injected = servers.injected(json!({"code": 504}), &slow, &[]);
    until("the timeout filter answers", || servers.real(&slow, &[]) == injected);
    servers.etcd.clear();

    let spec = json!({"group": "down.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": {"namespace": "default", "name": "none"}});
    let service = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.down.test"}, "spec": spec});
    cluster.kubectl("create -f -").feed(service.to_string()).ok();
    until("the aggregator knows it", || {
        servers.real("/apis/down.test/v1", &[]).body == "service unavailable\n"
    });
    servers.same(json!({"code": 503}), "/apis/down.test/v1", &[]);

    let aggregated =
        ["-H", "Accept: application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"];
    let versions_of = |mut curl: Command, group: &str| {
        let document: Value = serde_json::from_str(&curl.args(aggregated).run().ok()).unwrap();
        document["items"]
            .as_array()
            .unwrap()
            .iter()
            .find(|item| item["metadata"]["name"] == group)
            .map(|item| item["versions"].clone())
    };
    servers.proxied.serve.inject("inject: {staleApi: {group: apps}}");
    let stale = versions_of(servers.proxied.curl(Cluster::ADMIN_TOKEN, "/apis"), "apps").unwrap();
    until("discovery shows the same", || {
        versions_of(cluster.curl(Cluster::ADMIN_TOKEN, "/apis"), "down.test").as_ref()
            == Some(&stale)
    });

    let rules = [
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}),
    ];
    let url = format!("https://{}", free_address());
    let hook = json!({"name": "down.webhook.test", "clientConfig": {"url": url}, "rules": rules, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    let hooks = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "down"}, "webhooks": [hook]});
    cluster.kubectl("create -f -").feed(hooks.to_string()).ok();
    until("the webhook is called", || {
        servers.real(MAPS, &create).body.contains("failed calling webhook")
    });
    servers.same_but_for(&[], json!({"code": 500, "reason": "InternalError"}), MAPS, &create);
}
