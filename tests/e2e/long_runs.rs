//! What shows only over many rounds, or only for a moment: leaks, loops, flips and broken invariants.

use crate::support::*;

/// Judges the sound subject and each flaw at once. A flaw comes with what its failure says.
fn tell_apart(profile: &str, flags: &str, sound: &str, flaws: &[(&str, &str)]) {
    let flawed = flaws.iter().map(|(flaw, said)| (*flaw, "fail", *said));
    std::thread::scope(|scope| {
        for (flaw, verdict, said) in flawed.chain([("", "pass", sound)]) {
            scope.spawn(move || {
                let (cluster, work) = (Cluster::shared(), subject_file("widget.yaml"));
                let (kubeconfig, namespace) = (&cluster.kubeconfig, cluster.namespace());
                let flags =
                    format!("--kubeconfig {kubeconfig} -n {namespace} --work {work} {flags}");
                let subject =
                    ["python3", &subject_file("python/lasting_operator.py"), &namespace, flaw];
                judge(profile, &flags, &subject).is(verdict, said);
            });
        }
    });
}

fn rounds(fault: &str, times: &str, expect: &str) -> String {
    format!(
        "faults: [{{target: apiserver, inject: {fault}, match: {{resource: widgets}}, trigger: {{verb: watch}}, after: 1s, {times}}}]
expect: [{expect}]\nsettle: 1s"
    )
}

#[test]
fn a_thread_or_a_watch_that_each_round_leaves_behind_is_a_leak() {
    let profile = rounds(
        "{watchExpire: {watches: established}}",
        "for: 200ms, every: 1s, repeat: 20",
        "noLeaks",
    );
    let flaws = [
        ("leaks-threads", "its threads grew steadily"),
        ("leaks-watches", "its surplus watches grew steadily"),
    ];
    tell_apart(&profile, "", "no growth over", &flaws);
}

#[test]
fn a_back_off_that_is_never_reset_fails_recovers() {
    let profile = rounds(
        "{watchExpire: {watches: established}}",
        "for: 200ms, every: 1s, repeat: 24",
        "recovers: {within: 5s}",
    );
    tell_apart(&profile, "", "recovers", &[("never-resets", "it got slower with each round")]);
}

#[test]
fn a_condition_that_flips_for_one_read_and_a_status_that_never_rests_fail() {
    let profile = "
faults:
  - {target: apiserver, inject: {status: {code: 500}}, match: {resource: configmaps}, trigger: {subresource: status}, after: 1s, times: 1}
expect: [steady, rests]
settle: 3s";
    let flaws = [("flips", "turned Ready=False"), ("loops", "times a second until")];
    tell_apart(profile, "", "healthy work stayed healthy", &flaws);
}

#[test]
fn always_sees_a_state_that_lasts_for_one_write() {
    let profile = r#"
expect:
  - always: {expression: "secrets.all(s, configmaps.exists(c, c.metadata.name == s.metadata.name))"}
  - always: {name: typo, expression: "size(secretz) > 0"}
settle: 3s"#;
    let job = "kubectl create configmap a && kubectl create secret generic a && kubectl create secret generic b && kubectl delete secret b && sleep 600";
    let run = judge(profile, "--local-cluster", &["sh", "-c", job])
        .is("fail", "after a write to Secret default/b");
    assert_has(run.ran.text(), "it names no resource of the cluster");
    let holds = "expect: [always: {expression: 'size(secrets) < 2'}]\nsettle: 1s";
    judge(holds, "--local-cluster", &["sleep", "600"]).is("pass", "true in all 1 state");
}
