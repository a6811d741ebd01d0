//! Nothing that a subject or a profile's command inherits leads it past Brownout.

use std::net::TcpListener;

use crate::support::*;

#[test]
fn no_way_to_another_cluster_is_inherited() {
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    other.set_nonblocking(true).unwrap();
    let address = other.local_addr().unwrap();
    let home = Folder::new();
    std::fs::create_dir(home.path(".kube")).unwrap();
    home.write("notes", "still here");
    home.write(".kube/config", format!(
        "{{apiVersion: v1, kind: Config, current-context: x, clusters: [{{name: x, cluster: {{server: 'http://{address}'}}}}], contexts: [{{name: x, context: {{cluster: x}}}}]}}"
    ));
    let script = home.write("script", r#"
test -z "$KUBERNETES_SERVICE_HOST$KUBERNETES_MASTER$HELM_KUBEAPISERVER"
kubectl --kubeconfig ~/.kube/config --request-timeout 20s get namespace default
curl -ksSo /dev/null --max-time 20 "$(kubectl config view -o 'jsonpath={.clusters[0].cluster.server}')"
cat ~/notes
"#);
    let profile = home.write(
        "profile.yaml",
        format!("expect: [succeeds, {{converges: {{command: sh -e {script}, within: 30s}}}}]"),
    );
    let mut run =
        brownout(&format!("run {profile} --job --local-cluster --apply - -- sh -e {script}"));
    run.env("HOME", home.path("")).env("NO_PROXY", "example.test").env_remove("no_proxy");
    run.env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env("KUBERNETES_SERVICE_PORT", address.port().to_string());
    run.envs(
        ["KUBERNETES_MASTER", "HELM_KUBEAPISERVER", "HTTPS_PROXY", "https_proxy"]
            .map(|name| (name, format!("http://{address}"))),
    );
    run.feed("{apiVersion: v1, kind: ConfigMap, metadata: {name: piped}}").exits(0, "| still here");
    assert!(other.accept().is_err(), "the other cluster was dialed");
}
