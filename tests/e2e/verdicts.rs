//! Subjects on real frameworks that must not be blamed, and must not pass.

use std::path::Path;

use crate::support::*;

#[test]
fn a_slice_of_the_verdict_matrix_is_right() {
    let out = Folder::new();
    let mut matrix =
        words(&format!("python3 -m matrix --brownout {BROWNOUT} --turns 1 --jobs 6 --out"));
    matrix.arg(out.path("")).env("PYTHONPATH", repository().join("bench"));
    matrix.args([
        "apiserver-errors-at-startup/*",
        "watch-expired/python/sound/*",
        "conflict-storm/kube-rs/sound/*",
    ]);
    let table = matrix.env("PYTHONDONTWRITEBYTECODE", "1").run().ok();
    assert_has(&table, "sound: 7 runs, {'pass': 7}, 7 judged on work");
    assert_has(&table, "flawed: 5 runs, {'fail': 5}");
}

/// Its second line is the first that is not about the run as a whole.
#[track_caller]
fn cannot_work(verdict: Verdict, said: &[&str]) {
    let text = verdict.ran.exits(4, "INCONCLUSIVE").stdout;
    said.iter().for_each(|said| assert_has(text.lines().nth(1).unwrap(), said));
}

#[test]
fn a_subject_that_stays_alive_without_a_permission_is_told_which() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace();
    cluster.kubectl(&format!("-n {namespace} create serviceaccount weak")).run().ok();
    let subject = format!(
        "while sleep 0.5; do kubectl --as system:serviceaccount:{namespace}:weak get --raw /api/v1/secrets; done"
    );
    let flags = format!("--kubeconfig {}", cluster.kubeconfig);
    cannot_work(
        judge("apiserver-refused", &flags, &["sh", "-c", &subject]),
        &["lacks the permission `list` on `secrets`", &format!("{namespace}:weak")],
    );
}

#[test]
fn a_missing_crd_is_named_whether_or_not_the_subject_exits() {
    let widgets = Path::new(BROWNOUT).with_file_name("examples/widgets").display().to_string();
    let quick = "faults: [{target: apiserver, inject: refuse, trigger: {verb: watch, outcome: ok}, for: 1s}]";
    let flags = "--local-cluster";
    let missing = "no CRD for `widgets.brownout.example`";
    cannot_work(judge(quick, flags, &[&widgets, "default"]), &[missing]);
    let exits = judge(quick, flags, &["controller-runtime", "--flaw=needs-crd"]);
    cannot_work(exits, &["before any fault hit it: panic: ", "no matches for brownout.example/v1"]);
}

#[test]
fn a_watch_that_the_subject_closes_on_purpose_is_not_owed() {
    let profile = format!(
        "{}\nexpect: [recovers: {{within: 20s}}]\nsettle: 1s",
        rule(
            "apiserver",
            "inject: {status: {code: 500}}, match: {verb: get, resource: namespaces}, trigger: {verb: watch}, times: 1"
        )
    );
    for http1 in [true, false] {
        let subject = format!(
            "get='kubectl get --raw /api/v1/namespaces/default'; watcher -http1={http1} >$0 &
             until grep open $0; do sleep 0.1; done; $get; kill $!; while sleep 0.5; do $get; done"
        );
        let folder = Folder::new();
        let flags = format!("--kubeconfig {}", Cluster::shared().kubeconfig);
        judge(&profile, &flags, &["sh", "-c", &subject, &folder.path("said")])
            .is("pass", "back at work");
    }
}
