//! What earlier releases accepted still works, and what they wrote still opens. See `tests/compat`.

use serde_json::Value;

use crate::support::*;

const RELEASES: [&str; 2] = ["v1", "8110dfe"];

fn released(name: &str) -> String {
    repository().join("tests/compat").join(name).display().to_string()
}

fn read(name: &str) -> String {
    std::fs::read_to_string(released(name)).unwrap()
}

/// Later releases may add fields.
#[track_caller]
fn assert_covers(new: &Value, old: &Value, place: &str) {
    match old {
        Value::Object(fields) => {
            for (key, old) in fields {
                assert_covers(&new[key], old, &format!("{place}/{key}"));
            }
        }
        Value::Array(items) => {
            for (index, old) in items.iter().enumerate() {
                assert_covers(&new[index], old, &format!("{place}/{index}"));
            }
        }
        // Sentences may be reworded.
        Value::String(_) if place.ends_with("/summary") || place.ends_with("/detail") => {
            assert!(new.is_string(), "{place}")
        }
        _ if place.ends_with("/hint") || place.contains("/notes/") => {}
        _ => assert_eq!(new, old, "{place}"),
    }
}

/// Runs `brownout report` on a released journal or exploration, and compares with the release's own report.
fn report_again(source: &str, old_report: &str) -> Ran {
    let folder = Folder::new();
    let report = folder.path("report.json");
    let ran = brownout(&format!("report {} --report {report}", released(source))).run();
    assert!(std::path::Path::new(&report).exists(), "{}", ran.text());
    let new = serde_json::from_str(&folder.read("report.json")).unwrap();
    assert_covers(&new, &serde_json::from_str(&read(old_report)).unwrap(), "");
    ran
}

#[test]
fn built_ins_and_suites_keep_their_names() {
    let listed = brownout("profiles list").run().ok();
    for release in RELEASES {
        for name in read(&format!("{release}/built-ins.txt")).lines() {
            assert_has(&listed, &format!("\n{name} "));
        }
    }
}

#[test]
fn the_control_service_has_no_breaking_change() {
    for release in RELEASES {
        words("buf breaking proto --against")
            .arg(released(&format!("{release}/proto")))
            .current_dir(repository())
            .run()
            .ok();
    }
}

#[test]
fn a_config_is_served_and_metrics_keep_their_names() {
    let folder = Folder::new();
    let origin = http_origin(|_| "HTTP/1.1 204 No Content\r\n\r\n".into());
    let config = read("v1/config.yaml").replace("127.0.0.1:1", &origin.to_string());
    let config = folder.write("config.yaml", config);
    let serve = Serve::start(&format!("--metrics 127.0.0.1:0 --config {config}"));
    serve.inject("inject: {status: {code: 503}}");
    assert_has(words(&format!("curl -sSi http://{}/", serve.address())).run().ok(), "503");
    let metrics = format!("http://{}/metrics", serve.greeting["metrics"].as_str().unwrap());
    let scraped = words(&format!("curl -sS {metrics}")).run().ok();
    for name in read("v1/metrics.txt").lines() {
        assert_has(&scraped, &format!("\n{name}"));
    }
}

#[test]
fn project_files_are_read() {
    // They lie beside the certificates that they name.
    let pki = Pki::new();
    let check = |profile: &str, name: &str| {
        let project = pki.0.write(name, read(&format!("8110dfe/projects/{name}")));
        brownout(&format!("profiles check {profile} --config {project}")).run()
    };
    check("apiserver-slow", "from-init.yaml").ok();
    check("etcd-leader-change", "every-key.yaml").ok();
    check("apiserver-slow", "every-key.yaml").exits(2, "there is no target named `apiserver`");
}

#[test]
fn a_journal_gives_its_report() {
    for release in RELEASES {
        report_again(&format!("{release}/journal.jsonl"), &format!("{release}/report.json")).ok();
    }
}

#[test]
fn a_profile_still_passes() {
    let cluster = Cluster::shared();
    let flags = format!("--kubeconfig {}", cluster.kubeconfig);
    let subject = ["controller-runtime", "--namespace", &cluster.namespace()];
    judge(&read("v1/profile.yaml"), &flags, &subject).is("pass", "first-call-fails");
}

#[test]
fn a_state_file_still_ends_a_capture() {
    in_host(|| {
        let folder = Folder::new();
        // Long past, whatever this machine's clock says.
        folder.write("state.json", read("v1/state.json").replace("1798279133", "1"));
        let mut serve = brownout("serve --capture --for 1s --state state.json");
        serve.current_dir(folder.path("")).run().exits(0, "nothing is captured");
    });
}

#[test]
fn an_exploration_gives_its_report() {
    report_again("v1/findings", "v1/exploration.json")
        .exits(1, "secrets default/a-scratch is left over")
        .exits(1, "2 findings in 8 cases");
    report_again("8110dfe/findings", "8110dfe/exploration.json")
        .exits(1, "wrongState fe186f2a")
        .exits(1, "1 finding in 6 cases");
}

#[test]
fn a_finding_replays_through_state_check() {
    let finding = "findings/restart-on-patch-widgets-brownout-example-status-default-eb57.yaml";
    let mut run = brownout(&format!(
        "run {finding} --local-cluster --apply {} --apply {} -- controller-runtime --scratch --flaw leak",
        subject_file("widgets.yaml"),
        subject_file("widget.yaml")
    ));
    run.current_dir(released("v1"))
        .run()
        .exits(1, "unlike a clean run, secrets default/a-scratch is left over");
}

#[test]
fn a_finding_replays_through_its_project_file_and_end_states() {
    brownout("run findings/missedEvents-on-the-watches-through-delete-654915c6.yaml")
        .current_dir(released("8110dfe"))
        .run()
        .exits(1, "unlike a clean run, configmaps default/a-0 is left over");
}
