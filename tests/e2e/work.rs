//! `--work` and `reconciles`, on a cluster that is not Brownout's own.

use rustix::process::Signal;

use crate::support::*;

struct Trial {
    cluster: &'static Cluster,
    namespace: String,
}

impl Trial {
    fn new() -> Self {
        let cluster = Cluster::shared();
        Self { cluster, namespace: cluster.namespace() }
    }

    fn flags(&self) -> String {
        format!(
            "--kubeconfig {} --namespace {} --work {}",
            self.cluster.kubeconfig,
            self.namespace,
            subject_file("widget.yaml")
        )
    }

    fn judge(&self, reconciles: &str, traits: &str) -> Verdict {
        judge_poller(&self.flags(), &self.namespace, reconciles, traits)
    }

    fn widgets(&self) -> String {
        self.cluster.kubectl(&format!("get widgets -n {} -o name", self.namespace)).run().ok()
    }
}

/// The sixth poll fails.
fn judge_poller(flags: &str, namespace: &str, reconciles: &str, traits: &str) -> Verdict {
    let fault =
        "match: {verb: list, resource: widgets}, inject: {status: {code: 500}}, skip: 5, times: 1";
    let profile = format!(
        "{}\nsettle: 0s\nexpect: [recovers, {{reconciles: {{{reconciles}}}}}]",
        rule("apiserver", fault)
    );
    let script = subject_file("poller.py");
    let subject = Vec::from_iter(
        ["python3", &script, namespace].into_iter().chain(traits.split_whitespace()),
    );
    judge(&profile, flags, &subject)
}

#[test]
fn a_copy_tells_a_live_worker_from_a_dead_one_with_a_heartbeat() {
    let trial = Trial::new();
    let sound = trial.judge("", "heartbeat").is("pass", "afterwards: created");
    assert_eq!(sound.report["runs"][0]["judgedOn"], "work");
    let dead = trial.judge("within: 6s", "heartbeat dies").is("fail", "unlike a clean run");
    assert_eq!(dead.failed(), ["reconciles"]);
    assert_eq!(trial.widgets(), "");
}

#[test]
fn a_change_that_the_subject_cannot_carry_out_gives_way_to_another() {
    let run = Trial::new().judge("within: 9s", "typed").is("pass", "afterwards: created");
    assert_has(run.ran.text(), "so trying another");
}

#[test]
fn a_singleton_is_tried_with_a_removal_or_a_change() {
    // What the subject has made is removed only from a local cluster.
    let local = format!(
        "--local-cluster --apply {} --work {}",
        subject_file("widgets.yaml"),
        subject_file("widget.yaml")
    );
    judge_poller(&local, "default", "within: 9s", "singleton").is("pass", "afterwards: undone");
    judge_poller(&local, "default", "within: 9s", "singleton dies")
        .is("fail", "configmaps default/a is missing");
    Trial::new().judge("within: 12s", "singleton content").is("pass", "a change to Widget a");
}

#[test]
fn a_subject_that_never_acts_is_not_blamed() {
    let trial = Trial::new();
    trial.judge("within: 2s", "idle").is("inconclusive", "even with no faults, it wrote nothing");
    let passed = trial.judge("within: 2s, optional: true", "idle").is("pass", "not judged on work");
    assert_eq!(passed.report["runs"][0]["judgedOn"], "traffic");
}

#[test]
fn an_interrupted_run_removes_its_own_work_and_no_other() {
    let trial = Trial::new();
    let folder = Folder::new();
    let widget = |name: &str| {
        format!(
            "{{apiVersion: brownout.example/v1, kind: Widget, metadata: {{name: {name}}}, spec: {{}}}}\n---\n"
        )
    };
    let create = format!("create -n {} -f -", trial.namespace);
    trial.cluster.kubectl(&create).feed(widget("theirs")).ok();
    let more = folder.write("more.yaml", widget("theirs") + &widget("ours"));
    let profile = folder.write("profile.yaml", "expect: [reconciles]\nsettle: 1h");
    let subject = format!("python3 {} {}", subject_file("poller.py"), trial.namespace);
    let mut run = brownout(&format!(
        "run {profile} --no-control {} --work {more} -- {subject}",
        trial.flags()
    ))
    .start();
    run.expect("/theirs is there already");
    run.expect("acted on it");
    assert_eq!(trial.widgets().lines().count(), 4);
    run.signal(Signal::INT);
    run.finish();
    assert_eq!(trial.widgets(), "widget.brownout.example/theirs\n");
}

#[test]
fn profiles_run_at_once_and_are_reported_in_order() {
    let folder = Folder::new();
    // Each can pass only once the other has begun.
    let profile = |own: &str, other: &str, last: &str| {
        let meet = format!("touch {}; test -e {}", folder.path(own), folder.path(other));
        let expect = format!("[converges: {{command: '{meet}'}}, reconciles, {last}]");
        folder.write(&format!("{own}.yaml"), format!("expect: {expect}\nsettle: 0s"))
    };
    let never = "never: {match: {verb: create, name: 'a-new*'}}";
    let profiles = [profile("one", "two", never), profile("two", "one", "survives")].join(" ");
    let run = format!(
        "run {profiles} --local-cluster --apply {} --work {} --report {} --jobs 2",
        subject_file("widgets.yaml"),
        subject_file("widget.yaml"),
        folder.path("report.json")
    );
    let ran = brownout(&format!("{run} -- controller-runtime")).run().exits(1, "two: running");
    assert_eq!(ran.stderr.matches("with no faults first").count(), 1);
    let report: serde_json::Value = serde_json::from_str(&folder.read("report.json")).unwrap();
    let verdicts = report["runs"].as_array().unwrap().iter().map(|run| &run["verdict"]);
    assert_eq!(verdicts.collect::<Vec<_>>(), ["fail", "pass"]);
    let journal = folder.path("journal");
    brownout(&format!("{run} --journal {journal} -- true")).run().exits(2, "with --journal");
}
