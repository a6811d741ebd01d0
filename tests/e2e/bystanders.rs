//! Whatever ends a command, the user's objects are as they were, and `cleanup` leaves nothing of Brownout's.
//!
//! These are parts of the test on a real kubelet.

use std::collections::BTreeMap;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;
use crate::workload::Operator;

const NAMESPACE: &str = "bystanders";
const SEED: u64 = 7;
const KINDS: &str =
    "widgets,secrets,configmaps,services,persistentvolumeclaims,deployments,replicasets";

/// Each object by its uid, without what the server and its controllers keep up.
fn contents(node: &Node) -> BTreeMap<String, Value> {
    let list = node
        .kubectl(&format!("-n {NAMESPACE} get {KINDS} -o json --show-managed-fields"))
        .run()
        .ok();
    let list: Value = serde_json::from_str(&list).unwrap();
    let content = |object: &Value| {
        let metadata = &object["metadata"];
        let mut owners = metadata["managedFields"].as_array().cloned().unwrap_or_default();
        owners.retain(|entry| {
            entry["subresource"] != "status" && entry["manager"] != "kube-controller-manager"
        });
        let owners = BTreeMap::from_iter(
            owners.iter().map(|it| (it["manager"].to_string(), it["fieldsV1"].clone())),
        );
        let kept = ["name", "labels", "annotations", "finalizers", "deletionTimestamp"]
            .map(|key| &metadata[key]);
        (
            metadata["uid"].to_string(),
            json!([object["kind"], kept, owners, object["spec"], object["data"]]),
        )
    };
    list["items"].as_array().unwrap().iter().map(content).collect()
}

fn manifests(password: &str, names: &[&str]) -> String {
    let objects = names.iter().flat_map(|name| {
        let metadata = json!({"name": name, "labels": {"app": "it"}, "annotations": {"cloud-id": password}});
        [
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": password}}),
            json!({"apiVersion": "brownout.example/v1", "kind": "Widget", "metadata": metadata, "spec": {"replicas": 0}}),
        ]
    });
    objects.map(|object| format!("{object}\n---\n")).collect()
}

pub fn no_ending_harms_a_bystander(node: &Node) {
    let operator = Operator::deploy(node, NAMESPACE, "Deployment", &["--parts"], json!({}));
    let kubectl = |arguments: &str| node.kubectl(&format!("-n {NAMESPACE} {arguments}"));
    kubectl("create -f -").feed(manifests("real", &["theirs", "ours-new"])).ok();
    kubectl("create configmap ours").run().ok();
    kubectl("create service clusterip ours --tcp 80").run().ok();
    kubectl("create configmap labelled").run().ok();
    kubectl("label configmap labelled brownout.example/run=00000000").run().ok();
    until("the operator has claimed its Widgets", || {
        kubectl("get widgets -o jsonpath={..metadata.finalizers}")
            .run()
            .ok()
            .matches("parts")
            .count()
            == 2
    });
    let before = contents(node);

    let folder = Folder::new();
    let with_namesakes = folder.write("all.yaml", manifests("sample", &["theirs", "ours"]));
    let ours = folder.write("ours.yaml", manifests("sample", &["ours"]));
    let brief = rule("apiserver", "inject: {status: {code: 500}}, times: 1, optional: true")
        + "\nexpect: [reconciles: {optional: true}]\nsettle: 0s";
    let brief = folder.write("brief.yaml", brief);
    let base = folder.write("base.yaml", "settle: 1s");
    let cluster = format!("--kubeconfig {} -n {NAMESPACE}", node.cluster.kubeconfig);
    // The deployed operator serves the work, and a second one would race it for every write.
    let subject = "-- controller-runtime --namespace kube-public";
    let explore = format!(
        "explore {cluster} --reset true --faults watchBookmark --within 5s --profile {base} --out {}",
        folder.path("out")
    );
    let commands = [
        format!("run {brief} {cluster} --no-control --work {with_namesakes} {subject}"),
        format!("{explore} --work {ours} --change {ours} {subject}"),
        format!(
            "run {brief} {cluster} --no-control --work {with_namesakes} --workload {NAMESPACE}/deployment/it"
        ),
    ];
    brownout(&format!("{explore} --work {with_namesakes} {subject}"))
        .run()
        .exits(2, "/theirs, which Brownout did not create");

    let mut moments = fastrand::Rng::with_seed(SEED);
    let mut end_with = |running: &mut Running, signal, longest_millis| {
        std::thread::sleep(Duration::from_millis(moments.u64(..longest_millis)));
        running.signal(signal);
        running.finish().text()
    };
    let has_work = || kubectl("get widget ours").run().code == Some(0);
    for command in &commands {
        for signal in [Some(Signal::KILL), Some(Signal::INT), None] {
            let mut running = brownout(command).start();
            let said = match signal {
                Some(signal) => {
                    until("there is work, or the command is over", || {
                        has_work() || running.has_exited()
                    });
                    end_with(&mut running, signal, 800)
                }
                None => running.finish().exits(0, "").text(),
            };
            if signal == Some(Signal::KILL) {
                let cleanup = || brownout(&format!("cleanup {cluster}"));
                end_with(&mut cleanup().start(), Signal::KILL, 1000);
                end_with(&mut cleanup().start(), Signal::INT, 1000);
                cleanup().run().ok();
            }
            // The ReplicaSet follows its Deployment a moment later.
            operator.await_rollout();
            assert_eq!(contents(node), before, "after {signal:?} of {command}:\n{said}");
        }
    }
    assert_eq!(kubectl("get pods -l brownout.example/run -o name").run().ok(), "");
}
