//! `services`: real clients reach them unchanged, and what the subject leaves in them is judged.

use serde_json::{Value, json};

use crate::support::*;

/// A folder with a project file that has these services.
fn project(services: Value) -> (Folder, String) {
    let folder = Folder::new();
    let file = folder.write("brownout.yaml", json!({"services": services}).to_string());
    (folder, format!("--config {file}"))
}

fn script(name: &str) -> String {
    subject_file(&format!("services/{name}.py"))
}

fn cloud() -> Value {
    json!({"name": "cloud", "hosts": "cloud.test:443", "command": ["python3", script("cloud"), "{port}"]})
}

fn with(mut service: Value, key: &str, value: impl Into<Value>) -> Value {
    service[key] = value.into();
    service
}

const LIST_VMS: &str = "curl -sSf http://127.0.0.1:{port}/vms";

#[test]
fn real_clients_reach_a_claimed_name_over_tls_and_parse_its_errors() {
    let (folder, flags) = project(json!([
        {"name": "api", "hosts": ["api.test:443", "*.amazonaws.com"], "replies": "replies.yaml"},
        {"name": "driver", "protocol": "grpc", "hosts": ["driver.test:443", "unix:///csi/csi.sock"],
         "command": "service-client serve {socket}"},
    ]));
    let replies = "- {path: /ok, body: {fine: true}}\r\n- {method: ListBackups, body: {BackupSummaries: []}}\r\n";
    let identity = "<GetCallerIdentityResponse><GetCallerIdentityResult><Account>007</Account></GetCallerIdentityResult></GetCallerIdentityResponse>";
    folder.write(
        "replies.yaml",
        format!("{replies}- {{method: GetCallerIdentity, body: '{identity}'}}"),
    );
    let profile = "
faults:
  - {target: api, inject: {status: {code: 429}}, except: [{path: /ok}, {method: [ListBackups, GetCallerIdentity]}]}
  - {target: driver, inject: {status: {code: 503}}, match: {service: grpc.health.*, method: Check}, times: 1}
expect: [succeeds]
duration: 0s
settle: 0s";
    let clients = format!(
        "set -e; export AWS_EC2_METADATA_DISABLED=true
        service-client https://api.test/ok https://api.test/bad aws driver.test:443 unix:///csi/csi.sock
        java -cp {} subjects.Fetch https://api.test/ok https://api.test/bad
        {} https://api.test/ok https://api.test/bad
        python3 {}",
        subject_file("java/target/subjects.jar"),
        example("reqwest-client"),
        script("sdk_clients")
    );
    let run = judge(profile, &format!("{flags} --job"), &["sh", "-c", &clients]).is("pass", "");
    for said in [
        r#"go: 200 {"fine":true}"#,
        "go: 429 Too Many Requests, request ",
        "aws-sdk-go: 007",
        "aws-sdk-go: Throttling 16 true",
        r#"reqwest: {"fine":true}"#,
        "reqwest: Some(429)",
        "grpc: driver.test:443 Unavailable OK NotFound",
        "grpc: unix:///csi/csi.sock OK OK NotFound",
        r#"java: 200 {"fine":true}"#,
        "java: 429 Too Many Requests",
        "requests: {'fine': True}",
        "requests: {'errors': ['Too Many Requests, request ",
        "dynamodb: BackupSummaries",
        "dynamodb: ThrottlingException 16",
        "ec2: RequestLimitExceeded 16",
        "eks: ThrottlingException 16",
        "route53: Throttling 16",
        "s3: SlowDown 16",
        "sns: Throttling 16",
    ] {
        assert_has(run.ran.text(), said);
    }
    assert_has(&run.journal, r#""operation":"DescribeInstances""#);
    assert_has(&run.journal, r#""code":"5","declined":true"#);
    assert!(!run.journal.contains("AWS4-"), "a signature is in the journal");
}

#[test]
fn a_reply_can_be_made_up_edited_or_repeated_and_a_signed_host_stays() {
    let (_folder, flags) = project(json!([cloud()]));
    let profile = "
faults:
  - {target: cloud, match: {path: /made-up}, inject: {status: {code: 202, headers: {X-Left: '0'}, body: {vms: []}}}}
  - {target: cloud, match: {query: {owner: edited}}, inject: {patch: {set: {/vms: [7]}}}}
  - {target: cloud, match: {query: {owner: a}}, inject: staleRead, trigger: {effect: create}, times: 1}
expect: [succeeds]
duration: 0s
settle: 0s";
    let calls = r#"set -e; get() { echo "$1: $(curl -sS --compressed -w ' %{http_code} %header{x-left}' "https://cloud.test/$2")"; }
        get made-up made-up; get edited 'vms?owner=edited'; get before 'vms?owner=a'
        curl -sSo /dev/null -d '{"owner": "a"}' https://cloud.test/vms
        get stale 'vms?owner=a'; get fresh 'vms?owner=a'
        test "$(curl -sS -H 'Authorization: AWS4-HMAC-SHA256 x' "http://$0/name")" = "\"$0\"""#;
    let run = judge(profile, &format!("{flags} --job"), &["sh", "-c", calls, "{target:cloud}"]);
    let said = run.is("pass", "").ran.text();
    assert_has(&said, r#"made-up: {"vms":[]} 202 0"#);
    assert_has(&said, r#"edited: {"vms":[7]} 200"#);
    assert_has(&said, r#"stale: {"vms": []} 200"#);
    assert_has(&said, r#"fresh: {"vms": [{"owner": "a""#);
}

#[test]
fn each_pod_has_a_server_behind_its_address_its_name_and_its_services() {
    let command = json!(["python3", script("cloud"), "{port}", "{pod}"]);
    let pods = json!({"selector": "app=db", "port": 8080});
    let (folder, flags) = project(json!([{"name": "db", "pods": pods, "command": command}]));
    let template = "{metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}";
    let manifests = folder.write("db.yaml", format!("
{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db}}, spec: {{replicas: 2, serviceName: peers, selector: {{matchLabels: {{app: db}}}}, template: {template}}}}}
---
{{apiVersion: v1, kind: Service, metadata: {{name: peers}}, spec: {{clusterIP: None, selector: {{app: db}}}}}}
---
{{apiVersion: v1, kind: Service, metadata: {{name: db}}, spec: {{selector: {{app: db}}, ports: [{{port: 80, targetPort: 8080}}]}}}}"));
    let calls = r#"set -e; kubectl rollout status statefulset/db
        ip=$(kubectl get pod db-1 -o jsonpath={.status.podIP})
        for host in "$ip:8080" db-0.peers.default.svc.cluster.local:8080 db-1.peers:8080 db.default.svc; do
          curl -sS --retry 9 --retry-all-errors "http://$host/name"; echo
        done
        ! curl -sS http://elsewhere.default.svc.:9090"#;
    let flags = format!("{flags} --job --local-cluster --controllers --apply {manifests}");
    let said = judge("expect: [succeeds]\nsettle: 0s", &flags, &["sh", "-c", calls])
        .is("pass", "")
        .ran
        .text();
    for reply in
        ["db-1 198.1", "db-0 db-0.peers.default", "db-1 db-1.peers:8080", "db-0 db.default.svc"]
    {
        assert_has(&said, reply);
    }
    assert_has(&said, r#"- {name: elsewhere, hosts: ["elsewhere.default.svc"]"#);
}

#[test]
fn a_second_vm_fails_the_run_with_a_state_and_without() {
    let stated = with(cloud(), "state", LIST_VMS);
    let cases = [
        (&stated, "", "pass", "as with no faults"),
        (&stated, "blind-create", "fail", r#"there are 3 of vms "a" in the service cloud, not 1"#),
        (&cloud(), "blind-create", "fail", "of what the subject created in the service cloud"),
    ];
    std::thread::scope(|scope| {
        for (service, flaw, verdict, said) in cases {
            scope.spawn(move || {
                let (_folder, flags) = project(json!([service]));
                let (cluster, work) = (Cluster::shared(), subject_file("widget.yaml"));
                let namespace = cluster.namespace();
                let within = if flaw.is_empty() { "75s" } else { "6s" };
                let flags = format!(
                    "{flags} --kubeconfig {} -n {namespace} --work {work} --set within={within}",
                    cluster.kubeconfig
                );
                let subject = ["python3", &script("vm_operator"), &namespace, flaw];
                let run = judge("service-response-lost", &flags, &subject).is(verdict, said);
                assert_eq!(run.report["runs"][0]["profile"], "cloud-response-lost");
            });
        }
    });
}

#[test]
fn explore_finds_that_a_stale_read_leads_to_a_second_vm() {
    let (folder, flags) = project(json!([cloud()]));
    folder.write("base.yaml", "settle: 2s");
    let (crd, work) = (subject_file("widgets.yaml"), subject_file("widget.yaml"));
    let mut explore = brownout(&format!(
        "explore {flags} --local-cluster --apply {crd} --work {work} --profile base.yaml --jobs 2 --faults staleRead --within 4s --report report.json -- python3 {} default trusts-list",
        script("vm_operator")
    ));
    explore
        .current_dir(folder.path(""))
        .run()
        .exits(1, "a read that did not yet show its own write");
    let report: Value = serde_json::from_str(&folder.read("report.json")).unwrap();
    assert_eq!(report["findings"].as_array().unwrap().len(), 1);
    assert_eq!(report["findings"][0]["differences"][0]["resource"], "service cloud");
}

#[test]
fn a_service_that_cannot_work_stops_the_run_before_the_subject_starts() {
    let command = |script: &str| with(cloud(), "command", json!(["sh", "-c", script, "{port}"]));
    for (services, code, said) in [
        (
            json!([cloud(), with(cloud(), "name", "other")]),
            2,
            "`cloud` and `other` both claim cloud.test:443",
        ),
        (
            json!([with(cloud(), "command", "no-such-server {port}")]),
            2,
            "there is no program `no-such-server`",
        ),
        (json!([command("echo no licence; exit 7")]), 4, "| no licence"),
        (
            json!([with(cloud(), "setup", "exit 3")]),
            4,
            "the `setup` of the service `cloud` exited with code 3",
        ),
        (json!([with(cloud(), "state", "echo sealed >&2; false")]), 4, "| sealed"),
        (json!([with(cloud(), "state", "date +%N")]), 2, "differs from one time to the next"),
    ] {
        let (folder, flags) = project(services);
        let started = folder.path("started");
        brownout(&format!("run service-hang {flags} -- touch {started}")).run().exits(code, said);
        assert!(!std::path::Path::new(&started).exists(), "{said}");
    }
}

#[test]
fn no_server_outlives_a_brownout_that_is_killed() {
    let (folder, flags) =
        project(json!([with(cloud(), "setup", "echo 127.0.0.1:{port} >address")]));
    let mut run = brownout(&format!("run service-hang {flags} -- sleep 600")).start();
    run.expect("cloud-hang");
    let is_listening = || std::net::TcpStream::connect(folder.read("address").trim()).is_ok();
    assert!(is_listening());
    run.signal(rustix::process::Signal::KILL);
    until("the server's end", || !is_listening());
}
