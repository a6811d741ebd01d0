//! Deployed operators and Jobs. These are parts of the test on a real kubelet.

use serde_json::{Value, json};

use crate::support::*;

/// The controller-runtime subject, deployed in a namespace of its own.
struct Operator<'a> {
    node: &'a Node,
    namespace: &'static str,
    kind: &'static str,
    spec: String,
}

impl<'a> Operator<'a> {
    fn deploy(node: &'a Node, namespace: &'static str, kind: &'static str, flaw: &str) -> Self {
        node.kubectl(&format!("create namespace {namespace}")).run().ok();
        let account = format!("--serviceaccount {namespace}:default --clusterrole cluster-admin");
        node.kubectl(&format!("create clusterrolebinding {namespace} {account}")).run().ok();
        let arguments = [format!("--namespace={namespace}"), format!("--flaw={flaw}")];
        let container =
            json!({"name": "it", "image": "localhost/operator:test", "args": arguments});
        let labels = json!({"app": "it"});
        let workload = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "it"}, "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        }});
        node.kubectl(&format!("-n {namespace} create -f -")).feed(workload.to_string()).ok();
        let operator = Self { node, namespace, kind, spec: String::new() };
        Self { spec: operator.get("{.spec}"), ..operator }
    }

    fn get(&self, path: &str) -> String {
        let get = format!("-n {} get {} it -o jsonpath={path}", self.namespace, self.kind);
        self.node.kubectl(&get).run().ok()
    }

    fn brownout(&self, arguments: &str) -> std::process::Command {
        let Self { namespace, kind, node, .. } = self;
        let kubeconfig = &node.cluster.kubeconfig;
        brownout(&format!("{arguments} --workload {namespace}/{kind}/it --kubeconfig {kubeconfig}"))
    }

    #[track_caller]
    fn assert_as_it_was(&self) {
        assert_eq!(self.get("{.spec}"), self.spec);
        assert!(!self.get("{.metadata.annotations}").contains("brownout"));
    }
}

pub fn a_sound_operator_passes_on_work(node: &Node) {
    let operator = Operator::deploy(node, "sound", "Deployment", "");
    let report = node.folder.path("sound.json");
    let run = format!("run suite:smoke --work {} --report {report}", subject_file("widget.yaml"));
    operator.brownout(&run).run().exits(0, "PASS overall");
    let report: Value = serde_json::from_str(&node.folder.read("sound.json")).unwrap();
    assert!(report["runs"].as_array().unwrap().iter().all(|run| run["judgedOn"] == "work"));
    operator.assert_as_it_was();
    assert_eq!(node.kubectl("-n sound get widgets -o name").run().ok(), "");
}

pub fn a_fragile_operator_fails(node: &Node) {
    let operator = Operator::deploy(node, "fragile", "StatefulSet", "exit-at-startup");
    let ran = operator.brownout("run suite:smoke").run().exits(1, "FAIL overall");
    ran.exits(1, "survives  the subject exited with code 1").exits(1, "PASS  watch-expired");
    operator.assert_as_it_was();
}

pub fn it_is_put_back_whatever_happens(node: &Node) {
    let operator = Operator::deploy(node, "stopped", "Deployment", "");
    let long = "run apiserver-refused --set outage=10m";
    let stop_with = |signal: &str| {
        let mut running = operator.brownout(long).start();
        running.expect("rolling a fresh pod");
        assert_has(operator.get("{.spec}"), "brownout");
        sh(&format!("kill -{signal} {}", running.child.id()));
        running.finish()
    };
    stop_with("INT").exits(3, "is as it was");
    operator.assert_as_it_was();
    stop_with("KILL");
    operator.brownout(long).run().exits(4, "brownout cleanup --workload stopped/deployment/it");
    operator.brownout("cleanup").run().exits(0, "back as it was");
    operator.assert_as_it_was();

    operator.brownout(&format!("{long} --image localhost:1/none")).run().exits(4, "ErrImagePull");
    let restrict = "label namespace stopped pod-security.kubernetes.io/enforce=restricted";
    node.kubectl(restrict).run().ok();
    operator.brownout(long).run().exits(4, "violates PodSecurity");
    operator.assert_as_it_was();
}

fn start_job(node: &Node, name: &str, flags: &str, restarts: &str, script: &str) {
    let container = json!({"name": "it", "image": "localhost/sh:test", "args": ["-c", script]});
    let mut job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {
        "backoffLimit": if restarts == "Never" { 0 } else { 9 },
        "template": {"spec": {"restartPolicy": restarts, "containers": [container], "volumes": [{"name": "kept", "emptyDir": {}}]}},
    }});
    job["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "kept", "mountPath": "/kept"}]);
    let profile = rule("dns", "inject: nxdomain, for: 4s") + "\nexpect: [succeeds, noPanic]";
    let profile = node.folder.write(&format!("{name}.yaml"), profile);
    let wired = brownout(&format!("inject --profile {profile} {flags}")).feed(job.to_string()).ok();
    node.kubectl("create -f -").feed(wired).ok();
}

fn await_job(node: &Node, name: &str) {
    until("it has finished", || {
        let phase = format!("get pods -l job-name={name} -o jsonpath={{..status.phase}}");
        ["Succeeded", "Failed"].contains(&&*node.kubectl(&phase).run().ok())
    });
}

const LOOK_UP: &str = "nslookup -type=a web.test";

pub fn a_finished_job_is_verified(node: &Node) {
    start_job(node, "patient", "", "Never", &format!("until {LOOK_UP}; do sleep 0.5; done"));
    await_job(node, "patient");
    node.ctl("default/job-name=patient", "verify").run().exits(0, "PASS   succeeds");
    start_job(node, "hasty", "", "Never", LOOK_UP);
    await_job(node, "hasty");
    node.ctl("default/job-name=hasty", "verify").run().exits(1, "NXDOMAIN");
}

/// By its third life, the kubelet has forgotten the first.
pub fn every_life_is_kept(node: &Node) {
    let script = format!(
        "{LOOK_UP}; mkdir /kept/1 && echo 'panic: in the first life' && until test -e /kept/heard; do sleep 0.2; done && exit 2; mkdir /kept/2 && exit 3; true"
    );
    start_job(node, "third-time", "--grant-logs", "OnFailure", &script);
    until("the sidecar has heard the first life", || {
        let events = node.ctl("default/job-name=third-time", "events").run();
        events.stdout.contains("panic: in the first life")
    });
    // The life may end before `exec` does, and take it along.
    node.kubectl("exec job/third-time -c it -- /sh -c").arg(":>/kept/heard").run();
    await_job(node, "third-time");
    node.ctl("default/job-name=third-time", "verify").run().exits(1, "panic: in the first life");
}
