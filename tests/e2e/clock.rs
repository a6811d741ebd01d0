//! The fast clock: what it skips, what it never does, and that it is never the cause of a verdict.

use serde_json::Value;

use crate::support::*;

fn clock(run: &Verdict) -> &Value {
    &run.report["runs"][0]["clock"]
}

#[test]
fn an_operator_outlasts_an_hours_outage_on_the_fast_clock() {
    let (crd, work) = (subject_file("widgets.yaml"), subject_file("widget.yaml"));
    let flags = format!("--local-cluster --apply {crd} --work {work}");
    let run = judge("apiserver-outage-1h", &flags, &["controller-runtime"])
        .is("pass", "as with no faults");
    assert_eq!(clock(&run)["clock"], "fast");
    assert!(run.report["runs"][0]["seconds"].as_f64() > Some(3600.0));
}

#[test]
fn a_slow_api_server_is_slow_on_the_subjects_clock() {
    let profile = "faults: [{target: apiserver, inject: {latency: {delay: 8s}}, for: 10m}]
expect: [survives, recovers]";
    let flags = format!("--local-cluster --apply {}", subject_file("widgets.yaml"));
    let run = judge(profile, &flags, &["controller-runtime"]).is("pass", "");
    assert_eq!(clock(&run)["clock"], "fast");
}

#[test]
fn a_dial_into_a_blackhole_gets_through_with_the_kernels_next_syn_on_the_fast_clock_too() {
    let profile = "faults: [{target: api, inject: {blackhole: {connections: new}}, for: 22s}]
expect: [succeeds]";
    let flags =
        format!("--clock fast --job --target name=api,upstream={}", echo_server("127.0.0.1:0"));
    let text =
        judge(profile, &flags, &["waiter", "once", "{target:api}"]).is("pass", "").ran.text();
    let (_, last) = text.rsplit_once("connected after ").unwrap();
    // That SYN comes after 31 s, or after 35 s from Linux 6.5 on.
    assert!(last.split(' ').next().unwrap().parse::<u32>().unwrap() >= 31, "{text}");
    // A real one may come just as the fault ends. Only then is the run made again.
    assert!(
        text.contains("Times are on the fast clock") || text.contains("answered sooner"),
        "{text}"
    );
}

#[test]
fn a_program_that_gives_up_only_after_an_hour_is_judged() {
    let target =
        format!("--clock fast --target name=dependency,upstream={}", echo_server("127.0.0.1:0"));
    let subject = ["waiter", "dial", "{target:dependency}"];
    judge("dependency-never-up", &format!("{target} --set budget=65m"), &subject)
        .is("pass", "exited with code 1");
    judge("dependency-never-up", &format!("{target} --set budget=30m"), &subject)
        .is("fail", "with no faults too");
}

#[test]
fn computing_a_child_and_a_slow_server_are_never_skipped_past() {
    let slow = http_origin(|_| {
        std::thread::sleep(std::time::Duration::from_millis(300));
        "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n".into()
    });
    let flags = format!("--clock fast --job --target name=api,protocol=http,upstream={slow}");
    let subject = ["waiter", "work", "http://{target:api}/", &format!("http://{slow}/")];
    let run = judge("expect: [succeeds: {within: 2h}]", &flags, &subject).is("pass", "");
    assert_eq!(run.ran.text().matches("nothing was skipped").count(), 4);
    assert_eq!(clock(&run)["clock"], "fast");
}

#[test]
fn a_short_failure_on_the_fast_clock_is_tried_again_in_real_time() {
    let flags =
        format!("--clock fast --job --target name=api,upstream={}", echo_server("127.0.0.1:0"));
    let run = judge("expect: [succeeds]\nsettle: 0s", &flags, &["waiter", "suspicious"])
        .is("pass", "were skipped during sleeping");
    assert_eq!(clock(&run)["reason"], "it did not pass on the fast clock");
    let run =
        judge("expect: [succeeds]\nsettle: 0s", &flags, &["true"]).is("pass", "not a Go program");
    assert_eq!(clock(&run)["clock"], "real");
}
