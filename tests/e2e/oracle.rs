//! A PASS on work means that the cluster is as it would be with no faults.

use serde_json::Value;

use crate::support::*;

/// The flags for a namespace of the shared cluster with this work in it, and the namespace.
fn ground(work: &str) -> (String, String) {
    let cluster = Cluster::shared();
    cluster.kubectl(&format!("apply --server-side -f {}", subject_file("gadgets.yaml"))).run().ok();
    cluster.kubectl("wait --for condition=Established crd/gadgets.brownout.example").run().ok();
    let namespace = cluster.namespace();
    let flags = format!(
        "--kubeconfig {} --namespace {namespace} --work {}",
        cluster.kubeconfig,
        subject_file(work)
    );
    (flags, namespace)
}

fn detail(verdict: &Verdict) -> &str {
    let expectations = verdict.report["runs"][0]["expectations"].as_array().unwrap();
    expectations.iter().find(|it| it["name"] == "reconciles").unwrap()["detail"].as_str().unwrap()
}

/// The outage begins when the subject has finished both copies, so that it meets a change and a deletion too.
fn judge_life(flaw: &str, within: &str) -> Verdict {
    let (flags, namespace) = ground("widget-and-gadget.yaml");
    let trigger =
        "{verb: update, resource: gadgets, subresource: status, name: '*-new*3', outcome: ok}";
    let outage =
        rule("apiserver", &format!("inject: refuse, trigger: {trigger}, after: 1s, for: 2s"));
    let profile =
        format!("{outage}\nsettle: 0s\nexpect: [recovers, reconciles: {{within: {within}}}]");
    let arguments = [format!("--namespace={namespace}"), format!("--flaw={flaw}")];
    judge(&profile, &flags, &["controller-runtime", "--life", &arguments[0], &arguments[1]])
}

#[test]
fn a_sound_operator_does_work_in_flight_and_afterwards() {
    let sound = judge_life("", "75s").is("pass", "as with no faults");
    assert_eq!(sound.report["runs"][0]["judgedOn"], "work");
    assert_eq!(sound.report["runs"][0]["weakness"], Value::Null);
    assert_has(detail(&sound), "afterwards: created, changed, deleted");
}

#[test]
fn each_way_of_leaving_work_undone_fails_with_its_difference() {
    let flaws = [
        ("gives-up", "configmaps"),
        ("drops-work", "is missing"),
        ("second-controller-dead", "gadget"),
        ("stops-updating", "/data/replicas"),
        ("stops-deleting", "is left over"),
    ];
    std::thread::scope(|scope| {
        for (flaw, difference) in flaws {
            scope.spawn(move || {
                let flawed = judge_life(flaw, "9s").is("fail", "unlike a clean run");
                assert_eq!(flawed.failed(), ["reconciles"], "{flaw}");
                assert_has(detail(&flawed), difference);
            });
        }
    });
}

#[test]
fn a_pass_on_no_real_work_says_so_on_its_first_line() {
    let first_line = |habit: &str| {
        let (flags, namespace) = ground("widget.yaml");
        let profile = "settle: 0s\nexpect: [reconciles: {optional: true, within: 9s}]";
        let passed =
            judge(profile, &flags, &["python3", &subject_file("idler.py"), &namespace, habit])
                .is("pass", "");
        assert_eq!(passed.report["runs"][0]["judgedOn"], "traffic", "{habit}");
        passed.ran.stdout.lines().find(|line| line.starts_with("PASS")).unwrap().to_owned()
    };
    let habits = [
        ("finalizer", "only adds a finalizer"),
        ("error", "Widget a ends in Synced=False (FetchFailed: 503 from the vault)"),
        ("lock", "on traffic only"),
    ];
    std::thread::scope(|scope| {
        for (habit, caveat) in habits {
            scope.spawn(move || assert_has(first_line(habit), caveat));
        }
    });
}

#[test]
fn a_job_whose_work_cannot_be_created_gets_no_pass() {
    let (folder, cluster) = (Folder::new(), Cluster::shared());
    let work = folder
        .write("work.yaml", "{apiVersion: typo.example/v1, kind: Widget, metadata: {name: a}}");
    let flags = format!("--kubeconfig {} --work {work} --job", cluster.kubeconfig);
    judge("settle: 0s\nexpect: [succeeds]", &flags, &["true"])
        .is("inconclusive", "Widget a cannot be created");
}

#[test]
fn a_program_that_only_prints_its_usage_is_broken() {
    let flags = format!("--kubeconfig {}", Cluster::shared().kubeconfig);
    let usage = judge("apiserver-refused-at-startup", &flags, &["echo", "Usage: operator start"]);
    assert_eq!(
        (usage.ran.code, &usage.report["runs"][0]["subjectBroken"]),
        (Some(4), &true.into())
    );
}
