//! Explorations of a whole life, on the controller-runtime subject, and the stages that they are made of.

use serde_json::Value;

use crate::support::*;

/// As client-go did before 1.35. WatchList asks for the latest state, so no cache can be behind.
const LISTS: &str = "env: {KUBE_FEATURE_WatchListClient: 'false'}";

struct Project(Folder);

impl Project {
    /// `more` is further keys of its project file.
    fn new(flags: &str, more: &str) -> Self {
        let folder = Folder::new();
        folder.write("base.yaml", "settle: 1s");
        let project = Self(folder);
        project.describe(flags, more);
        project
    }

    fn describe(&self, flags: &str, more: &str) {
        let crd = subject_file("widgets.yaml");
        let work = subject_file("widget-with-parts.yaml");
        let keys = format!(
            "command: controller-runtime --parts {flags}\nlocal-cluster: true\napply: {crd}\nwork: {work}"
        );
        self.0.write("brownout.yaml", format!("{keys}\n{more}"));
    }

    fn brownout(&self, arguments: &str) -> Ran {
        brownout(arguments).current_dir(self.0.path("")).run()
    }

    fn explore(&self, flags: &str) -> Ran {
        self.brownout(&format!(
            "explore --profile base.yaml --within 8s --jobs 2 --report report.json {flags}"
        ))
    }

    fn report(&self) -> Value {
        serde_json::from_str(&self.0.read("report.json")).unwrap()
    }

    /// That field of each finding, the gravest first.
    fn findings(&self, field: &str) -> Vec<String> {
        let findings = self.report()["findings"].as_array().unwrap().clone();
        findings.iter().map(|finding| finding[field].as_str().unwrap().into()).collect()
    }
}

#[test]
fn a_stale_cache_and_a_missed_deletion_are_found_and_replay() {
    let project = Project::new("--flaw trusts-cache,needs-event", LISTS);
    project.explore("--faults staleRead,missedEvents --report page.html").exits(1, "2 findings");
    assert_eq!(project.findings("severity"), ["dataLoss", "wrongState"]);
    let titles = project.findings("summary");
    assert_has(&titles[0], "configmaps default/a-1 was deleted");
    assert_has(&titles[1], "the watches through `delete`, configmaps default/a-0 is left over");
    let page = project.0.read("page.html");
    assert_has(&page, "<td>kept</td>");
    assert_has(&page, "the watches through <code>delete</code>");
    assert_has(&page, "<td></td><td>It deletes the ConfigMap a-1</td>");
    project.brownout(&format!("run {}", project.findings("profile")[0])).exits(1, "was deleted");
}

#[test]
fn a_hand_over_of_the_lease_finds_a_second_leader_and_spares_the_sound_twin() {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let project = Project::new("--leader-elect 4s", "");
            project.explore("--faults handOver").exits(0, "0 findings");
            assert_has(project.report()["cases"].to_string(), "in `delete`");
        });
        let project = Project::new("--leader-elect 4s --flaw resumes", "");
        project.explore("--faults handOver").exits(1, "1 finding");
        assert_has(
            &project.findings("title")[0],
            "writes from a replica that does not hold the Lease",
        );
        project.brownout(&format!("run {}", project.findings("profile")[0])).exits(1, "stepsDown");
    });
}

#[test]
fn the_sound_twin_stands_a_stale_cache_and_missed_events() {
    let project = Project::new("", LISTS);
    project.explore("--faults staleRead,missedEvents").exits(0, "0 findings");
    let cases = project.report()["cases"].as_array().unwrap().clone();
    for fault in ["staleRead", "missedEvents"] {
        assert!(
            cases.iter().any(|case| case["fault"] == fault && case["outcome"] == "pass"),
            "{cases:?}"
        );
    }
}

#[test]
fn a_crash_between_two_writes_and_a_doubled_finalizer_are_found() {
    let project =
        Project::new("--flaw finalizer-first,appends-twice", "skip: {resource: configmaps}");
    project.0.write(
        "two.yaml",
        "{apiVersion: brownout.example/v1, kind: Widget, metadata: {name: a}, spec: {replicas: 2}}",
    );
    project
        .explore("--faults crash,loseResponse --change two.yaml --report found.sarif")
        .exits(1, "through the stages start, change-1, delete, recreate")
        .exits(1, "Not tried, since `skip` names it:\n   create configmaps default/a-0");
    let titles = project.findings("summary").join("\n");
    assert_has(
        &titles,
        "crash on update widgets.brownout.example default/a in `delete`, configmaps default/a-0 is left over",
    );
    assert_has(
        &titles,
        r#"/metadata/finalizers of widgets.brownout.example default/a has "brownout.example/parts" twice"#,
    );

    let title = "Deleting a Widget leaks its ConfigMaps if the operator crashes just after it removes the finalizer";
    let index = project.findings("title").iter().position(|it| it == title).expect(title);
    let id = &project.findings("id")[index];
    let issue = project.brownout(&format!("report brownout-findings --finding {id}")).ok();
    assert!(issue.starts_with(&format!("# {title}\n")), "{issue}");
    for part in
        ["removes the finalizer brownout", "OOM killer", "| absent | present |", "brownout run "]
    {
        assert_has(&issue, part);
    }
    project.brownout("report brownout-findings --finding 0").exits(2, id);
    let sarif: Value = serde_json::from_str(&project.0.read("found.sarif")).unwrap();
    assert_eq!(sarif["runs"][0]["results"][index]["message"]["text"], title);
}

#[test]
fn a_random_name_and_a_second_call_are_tried_and_their_ids_can_be_accepted() {
    let only_start_up = "skip: [{group: brownout.example}, {path: /api}, {path: '/apis*'}, {verb: [list, delete]}, {name: 'a-*'}]";
    let project = Project::new("--flaw random-name,second-call", only_start_up);
    let out = format!("{0}/{0}/{0}", "long".repeat(60));
    let explore = |flags: &str| project.explore(&format!("--faults status --out {out} {flags}"));
    explore("").exits(1, "found, crash ");
    let titles = project.findings("summary").join("\n");
    assert_has(&titles, "500 on create configmaps default/* in `start`, the subject dies");
    assert_has(&titles, "500 on get namespaces default in `start`, time 2, the subject dies");

    let ids = project.findings("id");
    assert_eq!(ids.len(), 2);
    project.0.write("one", format!("{} # accepted\r\n", ids[0]));
    project.0.write("both", ids.join("\n"));
    project.brownout(&format!("report {out} --known one")).exits(1, &format!("{}, known", ids[0]));
    project.brownout(&format!("report {out} --fail-on wrongState")).exits(0, "below --fail-on");
    project.brownout(&format!("report {out} --fail-on crash")).exits(1, "2 findings");
    explore("--known both").exits(0, "since it was finished").exits(0, "2 findings");
}

#[test]
fn a_dead_worker_is_one_finding() {
    let project = Project::new("--flaw dead-worker", "skip: [{verb: [get, list, watch, update]}]");
    project.explore("--faults status").exits(1, "1 finding in");
    assert_eq!(project.findings("severity"), ["stuck"]);
    assert!(project.report()["findings"][0]["cases"].as_array().unwrap().len() > 3);
}

#[test]
fn a_crash_is_a_kill_and_waits_for_no_step() {
    let origin = http_origin(|_| "HTTP/1.1 204 No Content\r\n\r\n".into());
    let folder = Folder::new();
    let starts = folder.path("starts");
    let profile = format!(
        "steps:
  - run: 'until [ $(wc -l < {starts}) = 2 ]; do sleep 0.1; done'
  - {{crash: true, from: first.hit}}
faults: [{{name: first, target: t, inject: {{status: {{code: 500}}}}, times: 1}}]
expect: [survives]
settle: 0s"
    );
    let script = format!(
        "trap 'echo warned >> {starts}' TERM; echo start >> {starts}; curl -s http://{{target:t}}/; sleep 600 & wait"
    );
    let flags = format!("--target name=t,protocol=http,upstream={origin} --timeout 30s");
    judge(&profile, &flags, &["sh", "-c", &script]).is("pass", "");
    assert!(folder.read("starts").starts_with("start\nstart\n"));
}
