//! Deployed operators and Jobs. These are parts of the test on a real kubelet.

use std::process::Command;

use brownout_proxy::tls::Authority;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const LONG: &str = "run apiserver-refused --set outage=10m";
/// A namespace of that Pod Security level, where no sidecar may see dials.
const RESTRICTED: &str = "restricted";

fn restricted_context() -> Value {
    json!({
        "runAsNonRoot": true, "runAsUser": 65532, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    })
}

/// The controller-runtime subject, deployed by server-side apply in a namespace of its own.
pub struct Operator<'a> {
    node: &'a Node,
    namespace: &'static str,
    manifest: Value,
}

impl<'a> Operator<'a> {
    /// `spec` is what it has beside its selector and its template.
    pub fn deploy(
        node: &'a Node,
        namespace: &'static str,
        kind: &str,
        flags: &[&str],
        mut spec: Value,
    ) -> Self {
        node.kubectl(&format!("create namespace {namespace}")).run().ok();
        let account = format!("--serviceaccount {namespace}:default --clusterrole cluster-admin");
        node.kubectl(&format!("create clusterrolebinding {namespace} {account}")).run().ok();
        let arguments = [&["--namespace", namespace], flags].concat();
        let mut container =
            json!({"name": "it", "image": "localhost/operator:test", "args": arguments});
        if namespace == RESTRICTED {
            let level = "pod-security.kubernetes.io/enforce=restricted";
            node.kubectl(&format!("label namespace {namespace} {level}")).run().ok();
            container["securityContext"] = restricted_context();
        }
        let labels = json!({"app": "it"});
        spec["selector"] = json!({"matchLabels": labels});
        spec["template"] =
            json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
        let manifest = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "it"}, "spec": spec});
        let operator = Self { node, namespace, manifest };
        operator.apply();
        operator
    }

    fn apply(&self) {
        self.kubectl("apply --server-side -f -").feed(self.manifest.to_string()).ok();
        self.await_rollout();
    }

    pub fn await_rollout(&self) {
        self.kubectl("rollout status IT --timeout 100s").run().ok();
    }

    /// `IT` stands for the workload.
    fn kubectl(&self, arguments: &str) -> Command {
        let it = format!("{}/it", self.manifest["kind"].as_str().unwrap());
        self.node.kubectl(&format!("-n {} {}", self.namespace, arguments.replace("IT", &it)))
    }

    fn brownout(&self, arguments: &str) -> Command {
        let (kind, kubeconfig) =
            (self.manifest["kind"].as_str().unwrap(), &self.node.cluster.kubeconfig);
        brownout(&format!(
            "{arguments} --workload {}/{kind}/it --kubeconfig {kubeconfig}",
            self.namespace
        ))
    }

    /// Its spec, its history, who owns which field, and all else that a run could leave in its namespace.
    fn state(&self) -> [String; 4] {
        let owners = "get IT --show-managed-fields -o jsonpath={.metadata.managedFields[?(@.operation==\"Apply\")]}{..manager}";
        let others = "get deployments,statefulsets,daemonsets,replicasets,controllerrevisions,configmaps,widgets,pvc -o jsonpath={.items[*].metadata.uid}";
        ["get IT -o jsonpath={.spec}", "rollout history IT", owners, others]
            .map(|it| self.kubectl(it).run().ok())
    }

    /// Starts a long run, and waits until the workload's pods have given way to Brownout's.
    fn start_long_run(&self) -> Running {
        let running = self.brownout(LONG).start();
        until("only Brownout's pod runs", || {
            let pods =
                |selector| self.kubectl(&format!("get pods -o name -l {selector}")).run().ok();
            !pods("brownout.example/run").is_empty() && pods("!brownout.example/run").is_empty()
        });
        running
    }
}

pub fn a_sound_operator_passes_on_work(node: &Node) {
    let operator = Operator::deploy(node, RESTRICTED, "Deployment", &[], json!({}));
    let before = operator.state();
    let report = node.folder.path("sound.json");
    let run = format!("run suite:smoke --work {} --report {report}", subject_file("widget.yaml"));
    operator.brownout(&run).run().exits(0, "PASS overall");
    let report: Value = serde_json::from_str(&node.folder.read("sound.json")).unwrap();
    for run in report["runs"].as_array().unwrap() {
        assert_eq!(run["judgedOn"], "work", "{:#}", run["expectations"]);
    }
    assert_has(report["runs"][1]["notes"].to_string(), "The dials are an estimate");
    until("the garbage of the work is collected", || operator.state() == before);
}

pub fn sound_replicas_take_over_from_each_other(node: &Node) {
    let operator = Operator::deploy(node, "pair", "Deployment", &["--leader-elect=8s"], json!({}));
    let before = operator.state();
    let (work, report) = (subject_file("widget.yaml"), node.folder.path("pair.json"));
    let run = format!("run suite:replicas --set outage=15s --work {work} --report {report}");
    operator.brownout(&run).run().exits(0, "PASS overall");
    let report: Value = serde_json::from_str(&node.folder.read("pair.json")).unwrap();
    for run in report["runs"].as_array().unwrap() {
        assert_eq!(run["judgedOn"], "work", "{:#}", run["expectations"]);
        assert_has(run["expectations"].to_string(), "won the Lease after");
    }
    until("the garbage of the work is collected", || operator.state() == before);
    assert_eq!(operator.kubectl("get pods -o name -l brownout.example/run").run().ok(), "");
}

pub fn a_replica_that_leads_without_the_lease_fails(node: &Node) {
    let flags = ["--leader-elect=8s", "--flaw=resumes"];
    let operator = Operator::deploy(node, "rivals", "StatefulSet", &flags, json!({}));
    let work = subject_file("widget.yaml");
    let run = format!("run leader-partitioned --replicas 3 --set outage=15s --work {work}");
    operator
        .brownout(&run)
        .run()
        .exits(1, "starting 3 replicas")
        .exits(1, "s after its Lease ran out");
}

/// The subject trusts an authority of its own, which has signed for `web.test` and `etcd-0.test`. Only the first is a service.
pub fn a_services_name_leads_through_the_sidecar(node: &Node) {
    let (folder, authority) = (Folder::new(), Authority::new("private").unwrap());
    let pair = authority.issue_server(&["web.test".into(), "etcd-0.test".into()]).unwrap();
    let trusted = folder.write("ca.pem", authority.certificate_pem());
    let mut real_server = words("service-client serve-tls 10.0.0.1:8443")
        .args([folder.write("cert.pem", pair.certificate), folder.write("key.pem", pair.key)])
        .start();
    real_server.expect("listening");
    let service = json!({"name": "web", "hosts": ["web.test:8443", "*.cloud.example:443"],
        "upstream": "https://web.test:8443", "upstream-ca": "ca.pem"});
    let config = folder.write("brownout.yaml", json!({"services": [service]}).to_string());

    node.import("localhost/client:test", sh("command -v service-client").trim());
    let kubectl = |arguments: &str| node.kubectl(&format!("-n served {arguments}"));
    kubectl("create namespace served").run().ok();
    kubectl("label namespace served pod-security.kubernetes.io/enforce=restricted").run().ok();
    kubectl(&format!("create configmap own --from-file {trusted}")).run().ok();
    let pod = |arguments: &[&str]| {
        json!({"volumes": [{"name": "own", "configMap": {"name": "own"}}], "containers": [{
            "name": "it", "image": "localhost/client:test", "args": arguments, "securityContext": restricted_context(),
            "env": [{"name": "SSL_CERT_FILE", "value": "/own/ca.pem"}], "volumeMounts": [{"name": "own", "mountPath": "/own"}],
        }]})
    };
    let labels = json!({"app": "it"});
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "it"}, "spec": {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod(&["poll", "https://web.test:8443"])},
    }});
    kubectl("create -f -").feed(deployment.to_string()).ok();

    let errors = rule("web", "inject: {status: {code: 503}}, times: 1");
    let profile = folder.write("once.yaml", format!("{errors}\nexpect: [succeeds]"));
    let mut once =
        pod(&["https://web.test:8443", "https://eu.cloud.example", "https://etcd-0.test:8443"]);
    once["restartPolicy"] = "Never".into();
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"}, "spec": {"template": {"spec": once}}});
    let wired =
        brownout(&format!("inject --config {config} --profile {profile}")).feed(job.to_string());
    kubectl("create -f -").feed(wired.ok()).ok();
    kubectl("wait --for=condition=Complete job/once --timeout 2m").run().ok();
    let said = kubectl("logs job/once -c it").run().ok();
    for reply in ["go: 503 ", "go: 200 hello, eu.cloud.example", "go: 200 hello, etcd-0.test"] {
        assert_has(&said, reply);
    }

    let profile =
        folder.write("poll.yaml", format!("{errors}\nexpect: [survives, retries]\nsettle: 0s"));
    let workload = format!("served/deployment/it --kubeconfig {}", node.cluster.kubeconfig);
    brownout(&format!("run {profile} --config {config} --workload {workload}"))
        .run()
        .exits(0, "status on web, 1 hit");
}

/// It is a StatefulSet that deletes the volumes of the pods that it is scaled down by.
pub fn a_fragile_operator_fails(node: &Node) {
    let size = json!({"storage": "1Mi"});
    for name in ["one", "two"] {
        let spec = json!({"capacity": size, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": node.folder.path(name)}});
        let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec});
        node.kubectl("create -f -").feed(volume.to_string()).ok();
    }
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": size}}});
    let spec = json!({"replicas": 2, "volumeClaimTemplates": [claim], "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}});
    // With a deadline, it would also exit when the busy node is slow to answer its first call.
    let flaws = ["--flaw=exit-at-startup,no-timeout"];
    let operator = Operator::deploy(node, "fragile", "StatefulSet", &flaws, spec);
    let before = operator.state();
    let ran = operator
        .brownout("run apiserver-refused-at-startup watch-expired")
        .run()
        .exits(1, "FAIL overall");
    ran.exits(1, "survives  the subject exited with code 1").exits(1, "PASS  watch-expired");
    operator.await_rollout();
    assert_eq!(operator.state(), before);
}

pub fn a_deployment_keeps_its_history_its_owners_and_what_others_change(node: &Node) {
    let mut operator = Operator::deploy(node, "stopped", "Deployment", &[], json!({"replicas": 2}));
    let before = operator.state();
    let mut running = operator.start_long_run();
    operator.brownout(LONG).run().exits(4, "brownout cleanup --workload stopped/deployment/it");
    running.signal(Signal::INT);
    assert_eq!(running.finish().code, Some(3));
    assert_eq!(operator.state(), before);
    operator.manifest["spec"]["replicas"] = 1.into();
    operator.apply();

    let mut running = operator.start_long_run();
    operator.kubectl("set env IT CHANGED=meanwhile").run().ok();
    running.signal(Signal::KILL);
    running.finish();
    operator.brownout("cleanup -n stopped").run().exits(0, "back as it was");
    assert_eq!(
        operator.kubectl("get IT -o jsonpath={.spec.replicas}{..env[0].value}").run().ok(),
        "1meanwhile"
    );

    let mut running = operator.start_long_run();
    operator.kubectl("scale IT --replicas 3").run().ok();
    running.finish().exits(4, "someone has started stopped/deployment/it again");
    assert_eq!(operator.kubectl("get IT -o jsonpath={.spec.replicas}").run().ok(), "3");
}

pub fn a_daemonset_keeps_its_history(node: &Node) {
    let mut operator =
        Operator::deploy(node, "daemon", "DaemonSet", &[], json!({"revisionHistoryLimit": 1}));
    operator.manifest["spec"]["template"]["spec"]["nodeSelector"] =
        json!({"kubernetes.io/os": "linux"});
    operator.apply();
    let before = operator.state();
    let mut running = operator.start_long_run();
    running.signal(Signal::INT);
    running.finish();
    operator.await_rollout();
    assert_eq!(operator.state(), before);
}

pub fn a_pod_that_cannot_start_is_explained(node: &Node) {
    let operator = Operator::deploy(node, "refused", "Deployment", &[], json!({}));
    let before = operator.state();
    operator.brownout(&format!("{LONG} --image localhost:1/none")).run().exits(4, "ErrImagePull");
    operator.await_rollout();
    node.kubectl("label namespace refused pod-security.kubernetes.io/enforce=restricted")
        .run()
        .ok();
    operator.brownout(LONG).run().exits(4, "violates PodSecurity");
    assert_eq!(operator.state(), before);

    let spec = &before[0];
    operator.kubectl("scale IT --replicas 0").run().ok();
    operator
        .kubectl("annotate IT")
        .arg(format!("brownout.example/original-spec={spec}"))
        .run()
        .ok();
    operator.brownout("cleanup -n refused").run().exits(0, "back as it was");
    assert_eq!(&operator.state()[0], spec, "the spec that release 0.1 stored is put back");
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
