//! `brownout run`: verdicts on real programs, and what it leaves behind.

use rustix::process::Signal;

use crate::support::*;

const STARTUP: &str = "apiserver-refused-at-startup";

fn on_cluster(flags: &str) -> String {
    format!("--kubeconfig {} {flags}", Cluster::shared().kubeconfig)
}

fn on_echo() -> String {
    format!("--target name=t,upstream={}", echo_server("127.0.0.1:0"))
}

#[test]
fn the_fragile_operator_fails_and_the_sound_one_passes() {
    let verdict = judge(STARTUP, &on_cluster(""), &[&example_operator(), "fragile"])
        .is("fail", "cannot read the settings");
    assert_eq!(verdict.failed(), ["survives"]);
    assert_has(verdict.ran.stdout, "with no faults, the subject kept running");
    judge(STARTUP, &on_cluster("--set outage=4s"), &[&example_operator(), "sound"])
        .is("pass", "back at work");
}

#[test]
fn kubectl_as_a_job_fails_a_refusal_and_passes_slowness() {
    let verdict =
        judge(STARTUP, &on_cluster("--job"), &["kubectl", "get", "ns"]).is("fail", "was refused");
    assert_eq!(verdict.failed(), ["succeeds"]);
    judge(
        "apiserver-slow",
        &on_cluster("--job --set delay=200ms --set duration=1h"),
        &["kubectl", "get", "ns"],
    )
    .is("pass", "kube-system");
}

#[test]
fn an_exit_of_zero_without_job_fails() {
    let finishes = ["sh", "-c", "kubectl get namespace default; true"];
    judge(STARTUP, &on_cluster(""), &finishes).is("fail", "pass --job");
}

#[test]
fn a_subject_that_is_broken_by_itself_is_exit_4() {
    judge(STARTUP, &on_cluster(""), &["false"]).ran.exits(4, "broken by itself");
    judge(STARTUP, &on_cluster("--no-control"), &["false"]).is("fail", "");
}

#[test]
fn what_a_fault_left_behind_does_not_make_the_subject_look_broken() {
    let create = ["kubectl", "create", "configmap", "made-once"];
    judge(
        &rule("apiserver", "inject: loseResponse, match: {verb: create}"),
        &on_cluster("--job"),
        &create,
    )
    .is("fail", "connection reset");
    let patient = ["kubectl", "create", "configmap", "a", "--request-timeout=5s"];
    judge("etcd-refused", "--local-cluster --job --set outage=1h", &patient)
        .is("fail", "with no faults, the subject exited with code 0");
}

#[test]
fn a_fault_that_hits_nothing_is_inconclusive_and_shows_the_nearest_traffic() {
    let profile = rule("apiserver", "inject: reset, match: {verb: list, resource: namespace}");
    let verdict = judge(&profile, &on_cluster("--job"), &["kubectl", "get", "ns"])
        .is("inconclusive", "list namespaces: differs in resource");
    assert_eq!(verdict.report["runs"][0]["faults"][0]["hits"], 0);
}

#[test]
fn a_real_apiserver_recovers_from_a_refusing_etcd() {
    let folder = Folder::new();
    let widget = folder.write(
        "widget.yaml",
        "apiVersion: brownout.example/v1\nkind: Widget\nmetadata: {name: given}\n",
    );
    let flags = format!(
        "--local-cluster --apply {widget} --apply {} --set outage=3s",
        subject_file("widgets.yaml")
    );
    let verdict =
        judge("etcd-refused", &flags, &["sh", "-c", "kubectl get widgets; exec sleep 600"])
            .is("pass", "watches open again");
    assert_has(&verdict.ran.stderr, "| given");
    let (during, after) = verdict
        .journal
        .split_once("\"faultStarted\"")
        .unwrap()
        .1
        .split_once("\"faultEnded\"")
        .unwrap();
    assert_has(during, r#""outcome":"injected","detail":"connection reset""#);
    assert_has(after, r#""kind":"watch","target":"etcd""#);
    assert_has(after, r#""outcome":"ok","code":"0""#);
}

#[test]
fn fails_wants_a_quick_exit_that_names_the_cause() {
    let profile =
        rule("t", "inject: refuse") + "\nexpect: [fails: {within: 1m, output: 'connect to'}]";
    let flags =
        format!("--target name=t,upstream={}", http_origin(|_| "HTTP/1.1 204 Fine\r\n\r\n".into()));
    judge(&profile, &flags, &["curl", "-sS", "{target:t}"]).is("pass", "exited with code 7");
    judge(&profile, &flags, &["curl", "-s", "{target:t}"])
        .is("fail", "no line of its output matches");
    judge(
        &profile.replace("1m", "1s"),
        &flags,
        &["curl", "-sS", "--retry", "99", "--retry-connrefused", "{target:t}"],
    )
    .is("fail", "still running");
}

#[test]
fn on_tcp_a_recovery_is_a_connection_that_carries_bytes_both_ways() {
    let profile =
        rule("t", "inject: reset, times: 1") + "\nexpect: [recovers: {within: 1m}]\nsettle: 0s";
    let connect =
        "a=$BROWNOUT_TARGET_T; connect() { exec 3<>/dev/tcp/${a%:*}/${a#*:}; }; (connect; cat <&3)";
    judge(
        &profile,
        &on_echo(),
        &["bash", "-c", &format!("{connect}; connect; echo hi >&3; cat <&3")],
    )
    .is("pass", "back at work");
    judge(
        &profile.replace("1m", "2s"),
        &on_echo(),
        &["bash", "-c", &format!("{connect}; connect; cat <&3")],
    )
    .is("fail", "no connection to `t`");
}

#[test]
fn real_crashes_fail_no_panic_and_a_logged_exception_does_not() {
    let python = |code| judge("expect: [noPanic]", "--no-control", &["python3", "-c", code]);
    python("{}['spec']").is("fail", "uncaught Python exception");
    python("import logging, sys\ntry: {}['spec']\nexcept KeyError: logging.exception('no spec'); sys.exit(1)").is("pass", "");
    python("raise ExceptionGroup('all', [KeyError('spec')])").is("fail", "ExceptionGroup: all");
}

#[test]
fn time_zero_can_wait_for_the_subjects_cue() {
    // Not `refuse`: a dial in the instant that the port closes fails, but is not counted.
    let profile = rule("t", "inject: reset, for: 1h") + "\nexpect: [succeeds]";
    let probe = "a=$BROWNOUT_TARGET_T; ping() { (exec 3<>/dev/tcp/${a%:*}/${a#*:} && echo >&3 && read -r <&3); }; ping && echo ready && until ! ping; do :; done";
    let verdict =
        judge(&profile, &format!("{} --start-when ^ready", on_echo()), &["bash", "-c", probe])
            .is("pass", "");
    assert!(
        verdict.journal.find("\"ready\"").unwrap() < verdict.journal.find("faultStarted").unwrap()
    );
    judge(&profile, &format!("{} --start-when never --timeout 1s", on_echo()), &["sleep", "600"])
        .is("inconclusive", "time zero never came");
}

#[test]
fn steps_run_in_order_with_params_as_data_and_can_restart_the_subject() {
    let folder = Folder::new();
    let log = folder.write("log", "");
    let profile = format!(
        "params: {{word: x}}\nsettle: 0s\nsteps:\n- run: until grep -q life {log}; do sleep 0.05; done; echo \"$word\" >> {log}\n- restart: true\n\
         expect: [survives, converges: {{command: 'test $(grep -c life {log}) = 2'}}]"
    );
    judge(
        &profile,
        "--set word=$(false);`x`",
        &["sh", "-c", &format!("echo life >> {log}; exec sleep 600")],
    )
    .is("pass", "running: until");
    assert_eq!(folder.read("log"), "life\n$(false);`x`\nlife\n");
    judge("steps: [{run: 'echo oops; exit 9'}]", "", &["sleep", "600"])
        .is("inconclusive", "step 1 exited with code 9: oops");
}

#[test]
fn several_profiles_run_in_turn_and_the_worst_verdict_counts() {
    let folder = Folder::new();
    folder.write("a.yaml", "params: {limit: 1m}\nexpect: [succeeds: {within: $limit}]");
    folder.write("b.json", r#"{"expect": ["fails"]}"#);
    folder.write("notes.txt", "not a profile");
    let verdict =
        judge(&folder.path(""), "--set limit=2m --seed 5", &["true"]).is("fail", "FAIL overall");
    let runs: Vec<_> = verdict.report["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| format!("{} {} {}", run["profile"], run["seed"], run["verdict"]))
        .collect();
    assert_eq!(runs, [r#""a" 5 "pass""#, r#""b" 5 "fail""#]);
}

#[test]
fn hostile_output_stays_text() {
    let verdict = judge(
        "expect: [succeeds]",
        "--no-control",
        &["sh", "-c", r"printf '\033]0;title\007\377 done'; exit 1"],
    )
    .is("fail", "");
    assert_has(&verdict.ran.stdout, "\\u{1b}]0;title\\u{7}\u{fffd} done");
    assert!(!verdict.ran.text().contains('\x1b'));
}

#[test]
fn a_terminal_gets_a_live_progress_line() {
    let folder = Folder::new();
    let line = format!(
        "{BROWNOUT} run {} -- sleep 600",
        folder.write("p.yaml", "expect: [survives]\nsettle: 1s")
    );
    let screen =
        words("script -qec").args([&line, "/dev/null"]).env("TERM", "xterm").start().finish().ok();
    assert_has(screen, "waiting for things to settle");
    assert!(!words(&line).run().exits(0, "subject started").text().contains("waiting for"));
}

/// The processes whose environment has `marker`.
fn marked(marker: &str) -> usize {
    let environments = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|process| std::fs::read(process.path().join("environ")).ok());
    environments.filter(|environment| String::from_utf8_lossy(environment).contains(marker)).count()
}

#[test]
fn nothing_outlives_an_interrupt_or_a_kill() {
    for signal in [Signal::INT, Signal::KILL] {
        let scratch = Folder::new();
        let mut command = brownout(&format!(
            "run {STARTUP} --set outage=1h --local-cluster -- timeout 600 sh -c"
        ));
        let mut running = command
            .arg("trap '' TERM; sleep 600 & echo up; sleep 600")
            .env("TMPDIR", scratch.path(""))
            .start();
        running.expect("| up");
        assert!(marked(&scratch.path("")) >= 6);
        running.signal(signal);
        until("every process is gone", || marked(&scratch.path("")) == 0);
        assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 0);
        if signal == Signal::INT {
            running.finish().exits(3, "the run was interrupted");
        }
    }
}

#[test]
fn a_journal_that_was_cut_off_cannot_pass() {
    let folder = Folder::new();
    let journal = judge("expect: [succeeds]", "", &["true"]).is("pass", "").journal;
    let cut = folder.write("cut", &journal[..journal.find("\"ended\"").unwrap()]);
    brownout(&format!("report {cut}")).run().exits(3, "the journal was cut off");
    let holed: Vec<_> = journal.lines().filter(|line| !line.contains("subjectStarted")).collect();
    brownout(&format!("report {}", folder.write("holed", holed.join("\n"))))
        .run()
        .exits(2, "follows record");
}

#[test]
fn a_local_cluster_serves_a_watch_with_no_version_after_writes_elsewhere() {
    let script = "kubectl create configmap seen && kubectl create namespace elsewhere &&
        kubectl get --raw '/api/v1/namespaces/default/configmaps?watch=1&timeoutSeconds=1' | grep ADDED";
    judge("apiserver-slow", "--local-cluster --job --set delay=1ms", &["sh", "-c", script])
        .is("pass", "");
}
