//! `brownout inject`, checked by what kubectl, Helm and a real API server make of its output.

use serde_json::Value;

use crate::support::*;

const POD: &str = "{containers: [{name: app, image: app}]}";
const UNTOUCHED: &str = "---\n# kept\napiVersion:   v1\nkind: ConfigMap\nmetadata: {name: c}  # as it was\ndata: {mode: '0644'}\n";

fn pod(spec: &str) -> String {
    format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: p}}\nspec: {spec}\n")
}

fn workload(kind: &str) -> String {
    let (version, rest) = if kind == "Job" {
        ("batch/v1", "restartPolicy: Never")
    } else {
        ("apps/v1", "restartPolicy: Always")
    };
    let selector = if kind == "Job" { "" } else { "selector: {matchLabels: {a: b}}, " };
    format!(
        "{{apiVersion: {version}, kind: {kind}, metadata: {{name: w}}, spec: {{{selector}template: {{metadata: {{labels: {{a: b}}}}, spec: {{{rest}, containers: [{{name: app, image: app}}]}}}}}}}}"
    )
}

fn inject(flags: &str, manifests: &str) -> Ran {
    brownout(&format!("inject {flags}")).feed(manifests)
}

#[test]
fn every_kind_is_wired_once_and_other_documents_stay() {
    let list = format!(
        "---\napiVersion: v1\nkind: List\nitems: [{}, {}]\n",
        workload("DaemonSet"),
        workload("Job")
    );
    let stream = format!(
        "{UNTOUCHED}---\n{}---\n# Source: a\n{}\n{UNTOUCHED}--- {}\n{list}",
        pod(POD),
        workload("Deployment"),
        workload("StatefulSet")
    );
    let wired = inject("--profile apiserver-slow -", &stream).ok();
    assert_eq!((wired.matches(UNTOUCHED).count(), wired.matches("# Source: a\n").count()), (2, 1));
    assert_eq!(inject("--profile apiserver-slow", &wired).ok(), wired);
    assert_eq!(inject("--count-dials", &wired).ok(), inject("--count-dials", &stream).ok());
    let accepted = Cluster::shared()
        .kubectl("create --dry-run=server --validate=strict -o json -f -")
        .feed(&wired)
        .ok();
    assert_eq!(accepted.matches("\"startupProbe\"").count(), 5);
    assert_eq!(
        inject("--workload job/w --workload p", &stream).ok().matches("startupProbe").count(),
        2
    );
}

#[test]
fn scalars_mean_to_kubectl_what_they_meant_before() {
    let values = r#"['on', "0644", '1e3', 2026-01-01, 1:30, "a: b", " x", "\u2028\t\x7f", é, '$(X)', '', 'null', "two\nlines", 1.2.3, '~']"#;
    let manifest = pod(&format!(
        "\n  enableServiceLinks: off\n  shareProcessNamespace: on\n  priority: 0x1F\n  volumes: [{{name: v, secret: {{secretName: s, defaultMode: 0644}}}}]\n  containers: [{{name: app, image: app, args: {values}}}]"
    ));
    let read = |manifest: &str| {
        let object: Value = serde_json::from_str(
            &Cluster::shared().kubectl("create --dry-run=client -o json -f -").feed(manifest).ok(),
        )
        .unwrap();
        [
            "enableServiceLinks",
            "shareProcessNamespace",
            "priority",
            "volumes/0",
            "containers/0/args",
        ]
        .map(|path| object.pointer(&format!("/spec/{path}")).unwrap().clone())
    };
    assert_eq!(read(&inject("", &manifest).ok()), read(&manifest));
}

#[test]
fn a_subjects_own_account_and_server_go_to_the_sidecar_and_come_back() {
    let own = "{name: a, image: a, env: [{name: KUBERNETES_SERVICE_HOST, value: lb.test}], volumeMounts: [{name: t, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]}";
    let manifest = pod(&format!(
        "{{automountServiceAccountToken: false, containers: [{own}, {{name: b, image: b}}]}}"
    ));
    let wired = inject("--container a --profile apiserver-slow", &manifest).ok();
    assert_has(wired.split_once("initContainers").unwrap().1, "value: lb.test");
    assert_has(
        inject("--container b", &wired).ok().split_once("- name: b\n").unwrap().0,
        "value: lb.test",
    );
}

#[test]
fn helm_can_use_it_as_a_post_renderer() {
    let chart = Folder::new();
    std::fs::create_dir(chart.path("templates")).unwrap();
    chart.write("Chart.yaml", "apiVersion: v2\nname: operator\nversion: 1.0.0");
    chart.write("templates/pod.yaml", pod(POD));
    let mut helm = words(&format!(
        "helm template {} --post-renderer brownout --post-renderer-args inject --post-renderer-args=--profile=apiserver-slow",
        chart.path("")
    ));
    let path = std::env::join_paths(
        tool_folders().into_iter().chain([std::path::Path::new(BROWNOUT).parent().unwrap().into()]),
    )
    .unwrap();
    helm.env("PATH", path)
        .env("HELM_PLUGINS", repository().join("deploy/helm"))
        .run()
        .exits(0, "--profile-name=apiserver-slow");
}

#[test]
fn what_cannot_be_wired_is_refused_with_no_output() {
    let after_a_good_one = |spec: &str| format!("{}---\n{}", pod(POD), pod(spec));
    for (flags, manifests, said) in [
        ("", after_a_good_one("[unclosed"), "not valid YAML"),
        ("", UNTOUCHED.into(), "there is no workload"),
        ("", String::new(), "there is no workload"),
        (
            "",
            after_a_good_one("{containers: [{name: a}, {name: b}]}"),
            "stdin:9:8: Pod/p: it has several containers: a, b",
        ),
        ("", after_a_good_one("{hostNetwork: yes, containers: [{name: a}]}"), "serve --capture"),
        ("", after_a_good_one("{containers: [{name: a, env: 7}]}"), "malformed"),
        ("", after_a_good_one("7"), "malformed"),
        ("", pod("{containers: [{name: brownout}]}"), "rename that container"),
        ("--container ap", pod(POD), "did you mean `app`"),
        ("--workload q", pod(POD), "no workload named `q`"),
        ("--profile etcd-refused", pod(POD), "--target name=etcd"),
        ("--target name=dns,upstream=a:1", pod(POD), "has that name already"),
        ("--target name=a,upstream=a:1,cert=f", pod(POD), "none of this machine's files"),
    ] {
        assert_eq!(inject(flags, &manifests).exits(2, said).stdout, "");
    }
}

#[test]
fn a_service_is_wired_once_or_refused_with_the_reason() {
    let folder = Folder::new();
    let authority = brownout_proxy::tls::Authority::new("private").unwrap();
    let pair = authority.issue_server(&["a.test".into()]).unwrap();
    folder.write("both.pem", pair.key + &pair.certificate);
    let config = |keys: &str| {
        let file = folder.write("brownout.yaml", format!("services: [{{name: a, {keys}}}]"));
        format!("--config {file}")
    };
    let real = "hosts: 'a.test:8443', upstream: 'https://a.test'";
    let flags = config(&format!("{real}, upstream-ca: both.pem")) + " --profile service-errors";
    let wired = inject(&flags, &pod(POD)).ok();
    assert_has(&wired, "--set=service=a");
    assert!(wired.contains("BEGIN CERTIFICATE") && !wired.contains("PRIVATE KEY"));
    assert_eq!(inject(&flags, &wired).ok(), wired);
    assert_eq!(inject("", &wired).ok(), inject("", &pod(POD)).ok());

    for (keys, spec, said) in [
        ("hosts: 'a.test:1', command: 'a {port}'", POD, "`a`: it starts no `command`"),
        ("hosts: 'a.test:1', replies: file", POD, "it plays no `replies`"),
        ("pods: {selector: a=b, port: 1}, upstream: 'a:1'", POD, "`pods` is for simulated"),
        ("hosts: 'a.test:1', upstream: 'a:1', state: ls", POD, "no `setup` or `state`"),
        ("upstream: 'a:1'", POD, "nothing leads the subject to it"),
        ("hosts: a.test, upstream: 'a:1'", POD, "as in a.test:443"),
        ("hosts: '192.0.2.1:1', upstream: 'a:1'", POD, "not for 192.0.2.1:1"),
        (real, "{containers: [{name: a, ports: [{containerPort: 8443}]}]}", "on port 8443"),
        (
            real,
            "{hostAliases: [{hostnames: [a.test]}], containers: [{name: a}]}",
            "past the sidecar",
        ),
    ] {
        assert_eq!(inject(&config(keys), &pod(spec)).exits(2, said).stdout, "");
    }
    let flags = config("hosts: 'a.test:1', replies: file");
    brownout(&format!("run service-errors --workload a/deployment/b {flags}"))
        .run()
        .exits(2, "it plays no `replies`");
}
