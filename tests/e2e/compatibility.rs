//! What the first release accepted still works, and what it wrote still opens. `tests/compat/v1` is never edited.

use serde_json::Value;

use crate::support::*;

fn released(name: &str) -> String {
    repository().join("tests/compat/v1").join(name).display().to_string()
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

fn assert_report_covers(folder: &Folder, old: &str) {
    let new = serde_json::from_str(&folder.read("report.json")).unwrap();
    assert_covers(&new, &serde_json::from_str(&read(old)).unwrap(), "");
}

#[test]
fn every_command_keeps_its_flags() {
    for line in read("flags.txt").lines() {
        let (command, flags) = line.strip_prefix("brownout").unwrap().split_once(':').unwrap();
        let help = brownout(&format!("{command} -h")).run().ok();
        let offered: Vec<_> = help
            .lines()
            .flat_map(|line| line.split_whitespace().take_while(|word| word.starts_with('-')))
            .map(|flag| flag.trim_end_matches(','))
            .collect();
        for flag in flags.split_whitespace() {
            assert!(offered.contains(&flag), "`brownout{command}` has lost {flag}");
        }
    }
}

#[test]
fn built_ins_and_suites_keep_their_names() {
    let listed = brownout("profiles list").run().ok();
    for name in read("built-ins.txt").lines() {
        assert_has(&listed, &format!("\n{name} "));
    }
}

#[test]
fn the_control_service_has_no_breaking_change() {
    words(&format!("buf breaking proto --against {}", released("proto")))
        .current_dir(repository())
        .run()
        .ok();
}

#[test]
fn its_config_is_served_and_metrics_keep_their_names() {
    let folder = Folder::new();
    let origin = http_origin(|_| "HTTP/1.1 204 No Content\r\n\r\n".into());
    let config = read("config.yaml").replace("127.0.0.1:1", &origin.to_string());
    let config = folder.write("config.yaml", config);
    let serve = Serve::start(&format!("--metrics 127.0.0.1:0 --config {config}"));
    serve.inject("inject: {status: {code: 503}}");
    assert_has(words(&format!("curl -sSi http://{}/", serve.address())).run().ok(), "503");
    let metrics = format!("http://{}/metrics", serve.greeting["metrics"].as_str().unwrap());
    let scraped = words(&format!("curl -sS {metrics}")).run().ok();
    for name in read("metrics.txt").lines() {
        assert_has(&scraped, &format!("\n{name}"));
    }
}

#[test]
fn its_profile_passes_and_its_journal_gives_its_report() {
    let folder = Folder::new();
    let report = folder.path("report.json");
    brownout(&format!("report {} --report {report}", released("journal.jsonl"))).run().ok();
    assert_report_covers(&folder, "report.json");

    let cluster = Cluster::shared();
    let flags = format!("--kubeconfig {}", cluster.kubeconfig);
    let subject = ["controller-runtime", "--namespace", &cluster.namespace()];
    judge(&read("profile.yaml"), &flags, &subject).is("pass", "first-call-fails");
}

#[test]
fn its_state_file_still_ends_a_capture() {
    in_host(|| {
        let folder = Folder::new();
        // Long past, whatever this machine's clock says.
        folder.write("state.json", read("state.json").replace("1798279133", "1"));
        let mut serve = brownout("serve --capture --for 1s --state state.json");
        serve.current_dir(folder.path("")).run().exits(0, "nothing is captured");
    });
}

#[test]
fn its_exploration_gives_its_report() {
    let folder = Folder::new();
    let report = folder.path("report.json");
    brownout(&format!("report {} --report {report}", released("findings")))
        .run()
        .exits(1, "secrets default/a-scratch is left over")
        .exits(1, "2 findings in 8 cases");
    assert_report_covers(&folder, "exploration.json");
}

#[test]
fn its_finding_replays_through_state_check() {
    let finding = "findings/restart-on-patch-widgets-brownout-example-status-default-eb57.yaml";
    let mut run = brownout(&format!(
        "run {finding} --local-cluster --apply {} --apply {} -- controller-runtime --scratch --flaw leak",
        subject_file("widgets.yaml"),
        subject_file("widget.yaml")
    ));
    run.current_dir(released(""))
        .run()
        .exits(1, "unlike a clean run, secrets default/a-scratch is left over");
}
