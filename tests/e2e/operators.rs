//! Programs that were not written for these tests, and sound ones that must never be accused.

use crate::expectations::WIDGET;
use crate::support::*;

fn scheduler(profile: &str, flags: &str, lease: &str) -> Verdict {
    let subject = [
        "kube-scheduler",
        "--kubeconfig={kubeconfig}",
        "--secure-port=0",
        "--leader-elect-resource-name",
        lease,
    ];
    judge(profile, &format!("--kubeconfig {} {flags}", Cluster::shared().kubeconfig), &subject)
}

#[test]
fn kube_scheduler_outlasts_a_refusal_at_start_up() {
    scheduler("apiserver-refused-at-startup", "--set outage=8s", "at-start-up")
        .is("pass", "back at work");
}

#[test]
fn kube_scheduler_loses_leadership_in_a_long_refusal() {
    let profile = rule(
        "apiserver",
        "inject: refuse, trigger: {verb: update, resource: leases}, after: 500ms, for: 20s",
    );
    assert_eq!(
        scheduler(&profile, "", "in-mid-run").is("fail", "lost leadership after 1").failed(),
        ["survives"]
    );
}

/// Twenty runs under short faults, at start-up and in mid-run.
fn twenty_runs(subject: impl Fn(&str) -> String) {
    let cluster = Cluster::shared();
    let namespace = Cluster::shared().namespace();
    let folder = Folder::new();
    let in_mid_run = "trigger: {verb: watch, resource: [configmaps, widgets]}, after: 200ms";
    let faults = [
        format!("inject: refuse, {in_mid_run}, for: 500ms"),
        "inject: {status: {code: 500}}, match: {verb: list, resource: [configmaps, widgets]}, times: 1".into(),
        format!("inject: watchClose, {in_mid_run}, times: 1"),
        "inject: {latency: {delay: 200ms, jitter: 100ms}}, match: {resource: '*'}, times: 2".into(),
        format!("inject: watchExpire, {in_mid_run}, times: 1"),
    ];
    for (index, fault) in faults.iter().enumerate() {
        folder.write(&format!("{index}.yaml"), rule("apiserver", fault) + "\nsettle: 300ms");
    }
    for _ in 0..4 {
        let verdict = judge(
            &folder.path(""),
            &format!("--kubeconfig {}", cluster.kubeconfig),
            &subject(&namespace).split(' ').collect::<Vec<_>>(),
        );
        assert_eq!(verdict.is("pass", "").report["runs"].as_array().unwrap().len(), 5);
    }
}

fn kopf(namespace: &str) -> String {
    format!("kopf run --standalone --namespace {namespace} {}", subject_file("kopf/widgets.py"))
}

#[test]
fn the_sound_controller_runtime_operator_passes_twenty_runs() {
    twenty_runs(|namespace| format!("controller-runtime --namespace {namespace}"));
}

#[test]
fn the_sound_kube_rs_operator_passes_twenty_runs() {
    twenty_runs(|_| format!("{} sound", example_operator()));
}

#[test]
fn the_sound_kopf_operator_passes_twenty_runs() {
    twenty_runs(kopf);
}

#[test]
fn kopf_converges_after_a_failed_write_only_if_it_retries() {
    for (flaw, within, verdict) in [("none", "90s", "pass"), ("give-up", "3s", "fail")] {
        let cluster = Cluster::shared();
        let namespace = Cluster::shared().namespace();
        let profile = format!(
            "{}\nsteps: [run: \"echo '{}' | kubectl -n {namespace} create -f -\"]\nsettle: 0s\nexpect: [survives, noPanic, retries: {{within: {within}}}]",
            rule("apiserver", "inject: {status: {code: 500}}, match: {verb: patch}, times: 1"),
            WIDGET.replace('"', "\\\""),
        );
        let subject = format!("env FLAW={flaw} {}", kopf(&namespace));
        judge(
            &profile,
            &format!("--kubeconfig {}", cluster.kubeconfig),
            &subject.split(' ').collect::<Vec<_>>(),
        )
        .is(verdict, "retries");
    }
}
