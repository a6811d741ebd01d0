//! Two replicas: one is cut off, frozen or killed, and the other must take over alone.

use crate::support::*;

fn judge_pair(profile: &str, flags: &str, flaw: &str) -> Verdict {
    let (cluster, work) = (Cluster::shared(), subject_file("widget.yaml"));
    let (kubeconfig, namespace) = (&cluster.kubeconfig, cluster.namespace());
    let flags = format!("--kubeconfig {kubeconfig} -n {namespace} --work {work} {flags}");
    judge(
        profile,
        &flags,
        &["python3", &subject_file("python/lasting_operator.py"), &namespace, "elects", flaw],
    )
}

#[test]
fn a_leader_that_is_cut_off_must_give_way_for_good() {
    std::thread::scope(|scope| {
        for (flaw, flags, verdict, said) in [
            ("", "--set outage=7s", "pass", "won the Lease after"),
            ("resumes", "--set outage=7s", "fail", "stepsDown"),
            (
                "never-leads",
                "--set outage=1m --set within=6s --no-control",
                "fail",
                "no other replica won the Lease",
            ),
        ] {
            scope.spawn(move || judge_pair("leader-partitioned", flags, flaw).is(verdict, said));
        }
    });
}

#[test]
fn a_leader_that_is_frozen_must_notice_once_it_is_thawed() {
    std::thread::scope(|scope| {
        scope.spawn(|| judge_pair("leader-frozen", "--set outage=7s", "").is("pass", "thawed"));
        judge_pair("leader-frozen", "--set outage=7s --no-control", "resumes")
            .is("fail", "stepsDown");
    });
}

#[test]
fn the_outage_grows_with_a_long_lease() {
    let run = judge_pair("leader-partitioned", "", "long-lease").is("pass", "won the Lease after");
    assert_has(run.ran.text(), "outage=30s, within=90s, since the subject's Lease lasts 18 s");
}

#[test]
fn a_status_that_names_the_leader_is_no_difference() {
    judge_pair("leader-killed", "--set after=2s --set within=15s", "signs")
        .is("pass", "and did the work");
}

#[test]
fn a_killed_leader_that_comes_back_is_no_successor() {
    judge_pair("leader-killed", "--set within=8s --no-control", "never-leads")
        .is("fail", "no other replica won the Lease");
}

#[test]
fn replicas_of_a_shipped_operator_have_their_own_ports_and_take_over() {
    let folder = Folder::new();
    let (project, page) = (subject_file("kubebuilder/config"), folder.path("report.html"));
    let flags = format!(
        "--local-cluster --apply {project}/default --as deployment/cache-controller-manager --work {project}/samples --report {page}"
    );
    judge("leader-killed", &flags, &["cmd"]).is("pass", "and did the work");
    for part in ["replica 2", "memory, MiB", "writes a second"] {
        assert_has(folder.read("report.html"), part);
    }
}
