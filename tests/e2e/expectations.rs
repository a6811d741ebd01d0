//! Each expectation on a controller-runtime operator: the sound one passes, and one planted flaw fails it alone.

use crate::support::*;

pub const WIDGET: &str = r#"{"apiVersion": "brownout.example/v1", "kind": "Widget", "metadata": {"name": "a"}, "spec": {"style": {"color": "red"}}}"#;
const READY: &str = "kubectl -n $namespace get widget a -o jsonpath={.status.ready} | grep true";
const AT_STARTUP: &str = "match: {verb: get, resource: namespaces}";
const ON_CREATE: &str = "match: {verb: create, resource: configmaps}";

/// `$within` is generous where a pass is expected, and short where nothing is going to come.
fn trial(rule_keys: &str, expectation: &str, arguments: &[&str], within: &str) -> Verdict {
    let cluster = Cluster::shared();
    let namespace = Cluster::shared().namespace();
    cluster.kubectl(&format!("-n {namespace} create -f -")).feed(WIDGET).ok();
    let profile = format!(
        "params: {{namespace: {namespace}, within: {within}}}\n{}\nexpect: [{expectation}]\nsettle: 1s\nduration: 0s",
        rule("apiserver", rule_keys)
    );
    judge(
        &profile,
        &format!("--kubeconfig {}", cluster.kubeconfig),
        &[&["controller-runtime", "--namespace", &namespace], arguments].concat(),
    )
}

#[track_caller]
fn twins(rule_keys: &str, expectation: &str, flaw: &str, said: &str) {
    let name = expectation.split(':').next().unwrap();
    let all = ["survives", "noPanic"]
        .into_iter()
        .filter(|other| *other != name)
        .chain([expectation])
        .collect::<Vec<_>>()
        .join(", ");
    trial(rule_keys, &all, &[], "90s").is("pass", "");
    assert_eq!(trial(rule_keys, &all, &["--flaw", flaw], "3s").is("fail", said).failed(), [name]);
}

#[test]
fn survives() {
    twins(
        &format!("inject: {{status: {{code: 503}}}}, {AT_STARTUP}, times: 1"),
        "survives",
        "exit-at-startup",
        "exited with code 1",
    );
}

#[test]
fn no_panic() {
    let fault = "inject: {patch: {remove: /spec/style}}, match: {resource: widgets}";
    let converges = format!("converges: {{command: '{READY}'}}");
    trial(fault, &format!("survives, noPanic, {converges}"), &[], "1s").is("pass", "");
    let verdict =
        trial(fault, &format!("survives, noPanic, {converges}"), &["--flaw", "nil-pointer"], "1s")
            .is("fail", "recovered Go panic");
    assert_eq!(verdict.failed(), ["noPanic"]);
}

#[test]
fn recovers() {
    let fault = format!("inject: {{status: {{code: 503}}}}, {AT_STARTUP}, times: 1");
    twins(
        &fault,
        "recovers: {within: $within}",
        "stuck-at-startup",
        "no request to `apiserver` succeeded",
    );
}

#[test]
fn retries() {
    let fault = format!("inject: {{status: {{code: 500}}}}, {ON_CREATE}, times: 2");
    twins(&fault, "retries: {atLeast: 2, within: $within}", "swallow-error", "was not tried again");
}

#[test]
fn backs_off() {
    let fault = format!("inject: {{status: {{code: 503}}}}, {AT_STARTUP}");
    twins(&fault, "backsOff: {maxRate: 2}", "hot-loop", "times a second");
}

#[test]
fn backs_off_from_refused_dials() {
    if counts_dials() {
        twins(
            "inject: refuse",
            "backsOff: {maxRate: 2}",
            "hot-loop",
            "dial apiserver was repeated",
        );
    }
}

#[test]
fn honors_retry_after() {
    let fault = format!("inject: {{status: {{code: 429, retryAfter: 3s}}}}, {ON_CREATE}, times: 1");
    trial(&fault, "honorsRetryAfter, recovers", &[], "1s").is("pass", "absorbed by client-go");
    let at_startup = fault.replace(ON_CREATE, AT_STARTUP);
    assert_eq!(
        trial(&at_startup, "survives, honorsRetryAfter", &["--flaw", "ignore-retry-after"], "1s")
            .is("fail", "was told to wait 3.0 s")
            .failed(),
        ["honorsRetryAfter"]
    );
}

#[test]
fn sees() {
    let expectation = format!("sees: {{{AT_STARTUP}, within: $within}}");
    twins(
        &format!("inject: hang, {AT_STARTUP}, times: 1"),
        &expectation,
        "no-timeout",
        "no matching request appeared",
    );
}

#[test]
fn never() {
    let expectation = "never: {match: {subresource: status}, before: {verb: create, resource: configmaps, outcome: ok}}";
    twins(
        &format!("inject: {{latency: {{delay: 300ms}}}}, {ON_CREATE}, times: 1"),
        expectation,
        "ready-too-soon",
        "before what it had to wait for",
    );
}

#[test]
fn converges() {
    let fault = format!(
        "inject: {{loseResponse: {{then: {{status: {{code: 500}}}}}}}}, {ON_CREATE}, times: 1"
    );
    let exactly_one = format!(
        "{READY} && test $(kubectl -n $namespace get configmaps -l widget -o name | wc -l) = 1"
    );
    twins(
        &fault,
        &format!("converges: {{command: '{exactly_one}', within: $within}}"),
        "duplicate",
        "did not succeed within 3.0 s",
    );
}

#[test]
fn lost_leadership_fails_unless_it_is_allowed() {
    let fault =
        "inject: {refuse: {}}, trigger: {verb: update, resource: leases}, after: 300ms, for: 9s";
    let electing = ["--leader-elect", "5s"];
    trial(fault, "survives", &electing, "1s").is("fail", "lost leadership after");
    trial(fault, "survives: {allow: [lostLeadership]}, recovers", &electing, "1s")
        .is("pass", "which is allowed");
}
