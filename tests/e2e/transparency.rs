//! With no fault active, a client gets the same through Brownout as from the API server itself.

use serde_json::json;

use crate::support::*;

fn config_map(name: &str, value: &str) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}}).to_string()
}

#[test]
fn kubectl_applies_lists_and_watches_the_same() {
    let cluster = Cluster::shared();
    let proxied = Cluster::shared().proxied();
    let session = |kubeconfig: &str| {
        let namespace = cluster.namespace();
        let kubectl = |arguments: &str| kubectl(kubeconfig, &format!("-n {namespace} {arguments}"));
        let mut said = kubectl("apply -f -").feed(config_map("a", "1")).ok();
        let mut watch = kubectl("get configmaps --watch --output-watch-events -o jsonpath={.type}:{.object.data.value}{\"\\n\"}").start();
        said += &watch.expect("ADDED");
        said += &kubectl("apply -f -").feed(config_map("a", "2")).ok();
        said += &watch.expect("MODIFIED");
        for name in ["b", "c"] {
            said += &kubectl("apply --server-side -f -")
                .feed(config_map(name, &"x".repeat(200_000)))
                .ok();
        }
        said += &kubectl("get configmaps --chunk-size 1 -o name").run().ok();
        said += &kubectl("get configmap missing").run().text();
        (said, namespace)
    };
    let (through, namespace) = session(&proxied.kubeconfig);
    assert_has(&through, "ADDED:1configmap/a configured\nMODIFIED:2");
    assert_eq!(through, session(&cluster.kubeconfig).0);

    // One object, since a list carries the version of the whole cluster, which other tests move.
    let path = format!("/api/v1/namespaces/{namespace}/configmaps/b");
    for version in ["--http2", "--http1.1"] {
        let get = |mut curl: std::process::Command| {
            let text = curl.args([version, "--compressed", "-i"]).run().ok();
            let (head, body) = text.split_once("\r\n\r\n").unwrap();
            let mut head: Vec<_> = head
                .lines()
                .filter(|line| {
                    !["audit-id", "date"].iter().any(|name| line.to_lowercase().starts_with(name))
                })
                .collect();
            head.sort_unstable();
            (head.join("\n"), body.to_owned())
        };
        let (head, body) = get(proxied.curl(Cluster::ADMIN_TOKEN, &path));
        assert_has(head.to_lowercase(), "content-encoding: gzip");
        let direct = get(cluster.curl(Cluster::ADMIN_TOKEN, &path));
        assert!(head == direct.0 && body == direct.1, "{head}\n{}", direct.0);
    }
}

#[test]
fn five_hundred_watches_all_get_their_event() {
    let cluster = Cluster::shared();
    let proxied = Cluster::shared().proxied();
    let namespace = cluster.namespace();
    let mut watcher =
        proxied.start(&format!("watcher --namespace {namespace} --count 500 --protobuf"));
    (0..500).for_each(|_| _ = watcher.expect("open"));
    cluster.put(&namespace, "a");
    (0..500).for_each(|_| _ = watcher.expect("ADDED a real"));
    assert!(!watcher.output().contains("closed"));
}

#[test]
fn exec_works_over_websocket_and_spdy() {
    let cluster = Cluster::shared();
    let proxied = Cluster::shared().proxied();
    let namespace = cluster.namespace();
    let mut kubelet = words("exec-kubelet").start();
    let port: u16 = kubelet.expect("").parse().unwrap();
    let status = json!({"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}], "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": namespace}, "status": status});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"nodeName": namespace, "containers": [{"name": "c", "image": "i"}]}});
    cluster.kubectl(&format!("-n {namespace} create -f -")).feed(format!("{node}\n{pod}")).ok();
    let input: String = (0..100_000).map(|n| format!("{n}\n")).collect();
    for (websockets, verb) in [("true", "get"), ("false", "create")] {
        let mut exec = proxied.kubectl(&format!("-n {namespace} exec -i p -- cat"));
        assert!(
            exec.env("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", websockets).feed(&input).ok() == input
        );
        assert_has(proxied.serve.events(), &format!("{verb} pods/exec {namespace}/p: 101"));
    }
}

#[test]
fn kube_controller_manager_does_its_work() {
    let profile = "settle: 1s\nsteps:\n- run: kubectl create deployment web --image none --replicas 3\n\
                   - run: for _ in $(seq 300); do test $(kubectl get pods -o name | wc -l) = 3 && exit; sleep 0.3; done; false\n\
                   - run: kubectl delete deployment web\n\
                   expect: [survives, noPanic, never: {match: {code: 5*}}, converges: {command: 'test -z \"$(kubectl get pods,rs -o name)\"'}]";
    judge(
        profile,
        "--local-cluster --quiet",
        &["kube-controller-manager", "--kubeconfig={kubeconfig}", "--secure-port=0"],
    )
    .is("pass", "");
}

#[test]
fn the_real_servers_shutdown_reaches_the_client_as_it_is() {
    let etcd = Etcd::start(None);
    let cluster = Cluster::start(Pki::new(), &format!("--etcd-servers http://{}", etcd.address));
    let proxied = cluster.proxied();
    let mut watcher = proxied.start("watcher");
    watcher.expect("open");
    drop(cluster);
    // A stream reset would have reached the watcher as an ERROR event. The server may send a bookmark.
    assert_eq!(watcher.finish().ok().replace("BOOKMARK  \n", ""), "open\nclosed");
    for said in ["connection reset", "refused"] {
        proxied.kubectl("get --raw /version").run().fails(said);
    }
}
