//! Small explorations. `bench/explore` runs the whole.

use serde_json::{Value, json};

use crate::expectations::WIDGET;
use crate::support::*;

/// A namespace of the shared cluster, with a command that resets it.
struct Ground {
    namespace: String,
    folder: Folder,
}

impl Ground {
    fn new() -> Self {
        let namespace = Cluster::shared().namespace();
        let folder = Folder::new();
        folder.write("reset", format!("kubectl -n {namespace} delete widgets,configmaps,secrets --all --wait=false && echo '{WIDGET}' | kubectl -n {namespace} create -f -"));
        folder.write("base.yaml", "expect: [survives, noPanic]\nsettle: 4s");
        Self { namespace, folder }
    }

    fn explore(&self, flags: &str, flaws: &str) -> std::process::Command {
        let flags = flags.replace("RESET", &format!("--reset=sh<{}", self.folder.path("reset")));
        let mut explore = brownout(&format!(
            "explore --kubeconfig {} --profile base.yaml {flags} -- controller-runtime --namespace {} {flaws}",
            Cluster::shared().kubeconfig,
            self.namespace
        ));
        explore.current_dir(self.folder.path(""));
        explore
    }

    fn outcomes(&self, report: &str) -> Vec<String> {
        let report: Value = serde_json::from_str(&self.folder.read(report)).unwrap();
        report["cases"]
            .as_array()
            .unwrap()
            .iter()
            .map(|case| {
                format!("{} {}", case["fault"].as_str().unwrap(), case["outcome"].as_str().unwrap())
            })
            .collect()
    }
}

#[test]
fn it_finds_a_duplicate_and_a_leak_and_its_profiles_fail_again() {
    let ground = Ground::new();
    let flaws = "--scratch --flaw duplicate,leak";
    let said = ground
        .explore("RESET --faults restart --within 3s --report page.html", flaws)
        .run()
        .exits(1, "2 findings in 4 cases")
        .stdout;
    assert_has(&said, &format!("there are 2 of configmaps {}/a-*, not 1", ground.namespace));
    assert_has(&said, &format!("secrets {}/a-scratch is left over", ground.namespace));
    assert_has(ground.folder.read("page.html"), r#"<table class="matrix">"#);
    let commands: Vec<_> =
        said.lines().filter_map(|line| line.strip_prefix("   brownout ")).collect();
    assert_eq!(commands.len(), 2);
    for command in commands {
        words("sh reset")
            .env("KUBECONFIG", &Cluster::shared().kubeconfig)
            .current_dir(ground.folder.path(""))
            .run()
            .ok();
        brownout(command).current_dir(ground.folder.path("")).run().exits(1, "unlike a clean run");
    }
}

#[test]
fn cases_that_were_tried_ahead_do_not_count_if_the_clean_runs_see_more() {
    let folder = Folder::new();
    for name in ["early", "late"] {
        folder.write(name, json!({"metadata": {"name": name}}).to_string());
    }
    // Runs that hardly rest end before its second write, which it forgets after an error.
    let create = "kubectl create --raw /api/v1/namespaces/default/configmaps -f";
    let script = format!(
        "if {create} early; then sleep 3; {create} late; else {create} early; fi; exec sleep 600"
    );
    let mut explore = brownout(
        "explore --local-cluster --jobs 6 --profile - --faults status --within 8s --report report.json -- sh -c",
    );
    explore.arg(script).current_dir(folder.path(""));
    explore.feed("settle: 8s").exits(1, "default/late is missing");
    let report: Value = serde_json::from_str(&folder.read("report.json")).unwrap();
    assert_has(
        report["findings"][0]["summary"].to_string(),
        "500 on create configmaps default/early",
    );
}

#[test]
fn a_subject_that_takes_an_error_for_absence_and_deletes_a_node_loses_data() {
    let Ground { namespace: name, folder } = Ground::new();
    let node = format!(
        "{{apiVersion: v1, kind: Node, metadata: {{name: {name}}}, spec: {{unschedulable: true}}}}"
    );
    let node = folder.write("node.yaml", format!("---\n{node}"));
    folder.write("reset", format!("kubectl apply --validate=false -f {node}"));
    let mut explore = brownout(&format!(
        "explore --kubeconfig {} --reset=sh<reset --profile - --faults status --within 3s --report report.json -- sh -c",
        Cluster::shared().kubeconfig
    ));
    explore.arg(format!(
        "kubectl get --raw /api/v1/namespaces/{name} || kubectl delete --raw /api/v1/nodes/{name}; exec sleep 600"
    ));
    explore.current_dir(folder.path("")).feed("settle: 2s").exits(1, "1 finding in");
    Cluster::shared().kubectl(&format!("delete node {name} --ignore-not-found")).run().ok();
    let report: Value = serde_json::from_str(&folder.read("report.json")).unwrap();
    assert_eq!(report["findings"][0]["severity"], "dataLoss");
    assert_eq!(report["findings"][0]["differences"][0]["resource"], "nodes");
    assert_has(report["runs"][0]["expectations"].to_string(), "It took a failed read to mean");
}

#[test]
fn it_finds_nothing_in_the_sound_twin_and_its_shards_merge() {
    let ground = Ground::new();
    let shard = |index: u8, more: &str| {
        ground.explore(&format!("RESET --faults loseResponse,patch --shard {index}/2 --out {index} --report {index}.json {more}"), "").run()
    };
    let merge = |folders: &str| {
        brownout(&format!("report {folders} --report all.json --report all.xml"))
            .current_dir(ground.folder.path(""))
            .run()
    };
    [0, 1].into_iter().for_each(|index| _ = shard(index, "--budget 1ms"));
    merge("0 1").exits(3, "(6 untried)");
    let own = |report| {
        ground.outcomes(report).iter().filter(|outcome| outcome.ends_with("untried")).count()
    };
    assert_eq!(own("0.json") + own("1.json"), 6);
    shard(0, "--within 1s").exits(2, "holds an exploration with other options");
    [0, 1].into_iter().for_each(|index| _ = shard(index, "").exits(0, "resuming"));
    merge("0 1").exits(0, "0 findings");
    assert_eq!(ground.outcomes("all.json")[..3], ["loseResponse pass", "patch pass", "patch pass"]);
}

#[test]
fn on_a_local_cluster_crashes_with_one_cause_are_one_finding() {
    let folder = Folder::new();
    let base = folder.write("base.yaml", "expect: [survives, noPanic]\nsettle: 4s");
    let setting = format!(
        "--local-cluster --apply {} --apply {}",
        subject_file("widgets.yaml"),
        subject_file("widget.yaml")
    );
    let ran = brownout(&format!("explore {setting} --profile {base} --faults patch --jobs 1 --out {} -- controller-runtime --flaw nil-pointer", folder.path("out"))).run();
    let calls = ran.stderr.split_once("found ").unwrap().1.split(' ').next().unwrap();
    assert!(
        calls.parse::<u32>().unwrap() < 12,
        "the API server's own calls to etcd were taken for the subject's"
    );
    ran.exits(1, "if it reads an object that has no spec.style\n")
        .exits(1, "also: patch on read widgets.brownout.example without /spec\n")
        .exits(1, "the subject panics in main.(*reconciler).createConfigMap")
        .exits(1, "1 finding in");
    brownout(&format!("profiles check {}", folder.path("out")))
        .run()
        .exits(0, "patch on apiserver");
}

#[test]
fn findings_stay_until_new_results_replace_them() {
    let ground = Ground::new();
    let explore = |flags: &str| {
        ground
            .explore(&format!("--faults status --within 1s {flags}"), "--flaw exit-at-startup")
            .run()
    };
    ground.folder.write("base.yaml", "expect: [survives]\nsettle: 2s");
    let stored = || {
        words("sh -c")
            .arg("tail -n +1 *.yaml exploration/*")
            .current_dir(ground.folder.path("brownout-findings"))
            .run()
            .ok()
    };
    explore("").exits(1, "the subject dies");
    let before = stored();
    let mut broken = ground.explore("--faults status --within 1s", "--flaw exit-at-startup");
    broken.env("PATH", "/nonexistent").run().exits(2, "no such program");
    explore("--budget 1ms").exits(3, "untried");
    assert_eq!(stored(), before);
}

#[test]
fn a_field_that_a_validation_rule_requires_is_never_removed() {
    let folder = Folder::new();
    let rule =
        "          x-kubernetes-validations: [rule: has(self.spec) && has(self.spec.style)]\n";
    let crd = std::fs::read_to_string(subject_file("widgets.yaml")).unwrap();
    let crd = crd.replace("openAPIV3Schema:\n", &format!("openAPIV3Schema:\n{rule}"));
    let mut ran = brownout(&format!(
        "explore --local-cluster --apply {} --apply {} --profile {} --verbose --faults patch --jobs 1 --out {} -- controller-runtime --flaw nil-pointer",
        folder.write("crd.yaml", crd),
        subject_file("widget.yaml"),
        folder.write("base.yaml", "settle: 2s"),
        folder.path("out")
    ));
    ran.run().exits(0, "without /spec/style/color");
}

/// Explores a job that looks a name up, and runs `on_failure` if that fails.
fn explore_lookup(on_failure: &str, expect: &str) -> Ran {
    let folder = Folder::new();
    let mut explore = brownout(
        "explore --job --isolate always --target name=dns,protocol=dns,upstream=127.0.0.1 --faults nxdomain --within 1s --profile - -- sh -c",
    );
    explore.arg(format!("getent hosts web.test || {{ {on_failure}; }}"));
    explore.current_dir(folder.path("")).feed(format!("expect: [{expect}]"))
}

#[test]
fn a_failure_that_does_not_repeat_or_replay_is_flaky_and_dns_names_are_calls_too() {
    in_host(|| {
        let _nameserver = nameserver("", "192.0.2.1");
        let flaky = "flaky: nxdomain on look up web.test";
        explore_lookup("! mkdir once", "succeeds")
            .exits(3, flaky)
            .exits(3, "End states are not compared");
        explore_lookup("! { mkdir once || mkdir twice; }", "succeeds")
            .exits(3, flaky)
            .exits(3, "did not fail when replayed");
    });
}

#[test]
fn a_failure_that_first_showed_in_another_way_is_still_a_finding() {
    in_host(|| {
        let _nameserver = nameserver("", "192.0.2.1");
        explore_lookup("mkdir once || echo 'panic: no address'; false", "noPanic, succeeds")
            .exits(1, "if it gets an error when it looks up web.test\n");
    });
}

#[test]
fn without_a_reset_nothing_is_deleted_and_a_broken_subject_stops_it() {
    let ground = Ground::new();
    Cluster::shared().put(&ground.namespace, "kept");
    ground.explore("--faults watchExpire", "").run().exits(0, "since there is no --reset");
    Cluster::shared().kubectl(&format!("-n {} get configmap kept", ground.namespace)).run().ok();
    ground.explore("--out other", "--flaw unknown").run().exits(4, "the clean run did not pass");
    ground.explore("--jobs 2", "").run().exits(2, "would disturb each other");
    ground.explore("--shard 2/2", "").run().exits(2, "write it like 0/4");
    ground.explore("--faults typo", "").run().exits(2, "loseResponse");
}

#[test]
fn the_api_server_takes_the_indexed_job() {
    Cluster::shared()
        .kubectl("create --dry-run=server --validate=strict -f")
        .arg(repository().join("deploy/explore-job.yaml"))
        .run()
        .exits(0, "job.batch/brownout-explore");
}
