//! The control service, through grpcurl and `brownout ctl`.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

fn grpcurl(serve: &Serve, method: &str, request: Value) -> Ran {
    words(&format!("grpcurl -plaintext -d @ {} brownout.v1.Control/{method}", serve.control()))
        .feed(request.to_string())
}

#[track_caller]
fn call(serve: &Serve, method: &str, request: Value) -> Value {
    serde_json::from_str(&grpcurl(serve, method, request).ok()).unwrap()
}

fn web() -> std::net::SocketAddr {
    http_origin(|_| "HTTP/1.1 204 Fine\r\n\r\n".into())
}

fn status_of(address: impl std::fmt::Display) -> String {
    words(&format!("curl -s -o /dev/null -w %{{http_code}} http://{address}/")).run().stdout
}

#[test]
fn grpcurl_drives_every_rpc_through_reflection() {
    let serve = Serve::start("");
    words(&format!("grpcurl -plaintext {} grpc.health.v1.Health/Check", serve.control()))
        .run()
        .exits(0, "SERVING");
    words(&format!("grpcurl -plaintext {} describe brownout.v1.Control.Hold", serve.control()))
        .run()
        .exits(0, "the faults end when the stream does");
    let added = call(
        &serve,
        "AddTarget",
        json!({"name": "mine", "protocol": "PROTOCOL_HTTP", "endpoints": [{"upstream": web().to_string()}]}),
    );
    let address = added["target"]["endpoints"][0]["listen"].as_str().unwrap();
    let apply = json!({"text": "params: {code: 500}\n".to_owned() + &rule("web", "inject: {status: {code: $code}}"), "params": {"code": "503"}, "targets": {"web": "mine"}});
    let Value::Object(applied) = call(&serve, "Apply", apply.clone()) else { panic!() };
    let id = &applied["id"];
    let cursor = &applied["cursor"];
    call(
        &serve,
        "ReportSubject",
        json!({"id": id, "events": [{"started": {"reportsOutput": true}}, {"output": "hello"}]}),
    );

    assert_eq!([status_of(address), status_of(address)], ["503"; 2]);
    let awaited = call(
        &serve,
        "Await",
        json!({"cursor": cursor, "count": 2, "filter": {"id": id, "match": {"outcome": ["OUTCOME_INJECTED"]}}}),
    );
    let event = &awaited["events"][1];
    assert_eq!(
        json!([event["call"]["method"], event["reply"]["code"], event["rule"], event["cursor"]]),
        json!(["GET", "503", "fault", awaited["cursor"]])
    );
    assert_eq!(call(&serve, "Status", json!({}))["runs"][0]["rules"][0]["hits"], "2");
    assert_eq!(call(&serve, "Clear", json!({"id": id}))["ids"], json!([id]));
    assert_eq!(status_of(address), "204");
    assert_eq!(
        call(&serve, "Events", json!({"filter": {"kinds": ["EVENT_KIND_FAULT_ENDED"]}}))["event"]["id"],
        *id
    );
    let verified = call(&serve, "Verify", json!({"id": id, "settle": "0s"}));
    assert_eq!(verified["report"]["verdict"], "VERDICT_PASS");
    assert_eq!(call(&serve, "Verify", json!({"id": id})), verified);

    let mut hold = words("grpcurl -plaintext -d")
        .args([&json!({"apply": apply}).to_string(), serve.control(), "brownout.v1.Control/Hold"])
        .start();
    hold.expect("\"id\"");
    assert_eq!(status_of(address), "503");
    call(&serve, "RemoveTarget", json!({"name": "mine"}));
    hold.finish().ok();
    assert!(TcpStream::connect(address).is_err());
}

#[test]
fn each_mistake_gets_its_status_and_its_cause() {
    let serve = Serve::before(web(), "http");
    let folder = Folder::new();
    let kubeconfig = |user: &str| {
        let text = std::fs::read_to_string(
            Cluster::shared().write_kubeconfig("server: 'https://127.0.0.1:1'", user),
        )
        .unwrap();
        json!({"kubeconfig": words("base64 -w0").feed(text).ok()})
    };
    let marker = folder.path("ran");
    for (method, request, code, said) in [
        ("Apply", json!({}), "InvalidArgument", "no profile is given"),
        ("Apply", json!({"builtin": "etcd-refuse"}), "NotFound", "did you mean `etcd-refused`"),
        ("Apply", json!({"builtin": "etcd-refused"}), "NotFound", "no target named `etcd`"),
        (
            "Apply",
            json!({"builtin": "etcd-refused", "targets": {"ectd": "t"}}),
            "InvalidArgument",
            "the mapping names `ectd`",
        ),
        (
            "Apply",
            json!({"text": rule("t", "inject: nxdomain")}),
            "InvalidArgument",
            "cannot carry `nxdomain`",
        ),
        (
            "Apply",
            json!({"text": rule("t", "inject: reset"), "ttl": "-1s"}),
            "InvalidArgument",
            "`ttl` is negative",
        ),
        (
            "Apply",
            json!({"text": rule("t", "inject: reset"), "startTime": "2001-01-01T00:00:00Z"}),
            "InvalidArgument",
            "synchronise the clocks",
        ),
        (
            "Apply",
            json!({"text": format!("steps: [run: touch {marker}]")}),
            "InvalidArgument",
            "the server runs no commands",
        ),
        (
            "Apply",
            json!({"text": "#".repeat(2 << 20)}),
            "InvalidArgument",
            "larger than the limit of 1 MiB",
        ),
        (
            "Apply",
            json!({"text": "#".repeat(5 << 20)}),
            "ResourceExhausted",
            "the limit is: 4194304 bytes",
        ),
        ("Clear", json!({}), "InvalidArgument", "`all: true`"),
        ("Clear", json!({"id": 9}), "NotFound", "the id 9"),
        ("Verify", json!({"id": 9}), "NotFound", "the id 9"),
        ("ReportSubject", json!({"id": 9}), "NotFound", "the id 9"),
        ("RemoveTarget", json!({"name": "u"}), "NotFound", "no target named `u`"),
        ("Await", json!({"filter": {"target": "u"}}), "NotFound", "no target named `u`"),
        ("Await", json!({"timeout": "0.01s"}), "DeadlineExceeded", "0 of 1 matching events"),
        (
            "Await",
            json!({"filter": {"match": {"path": ["["]}}}),
            "InvalidArgument",
            "unclosed character class",
        ),
        ("Events", json!({"cursor": 999}), "InvalidArgument", "beyond the journal"),
        (
            "AddTarget",
            json!({"name": "t", "endpoints": [{"upstream": "a:1"}]}),
            "AlreadyExists",
            "named `t`",
        ),
        (
            "AddTarget",
            json!({"name": "a\"b", "endpoints": [{"upstream": "a:1"}]}),
            "InvalidArgument",
            "cannot name a target",
        ),
        (
            "AddTarget",
            json!({"endpoints": [{"upstream": "a:1", "listen": serve.control()}]}),
            "FailedPrecondition",
            "in use",
        ),
        (
            "AddTarget",
            kubeconfig("tokenFile: /etc/hostname"),
            "InvalidArgument",
            "`tokenFile` names a file",
        ),
        (
            "AddTarget",
            kubeconfig("client-key: a.key"),
            "InvalidArgument",
            "`client-key` names a file",
        ),
        (
            "AddTarget",
            kubeconfig(&format!("exec: {{command: touch, args: [{marker}]}}")),
            "InvalidArgument",
            "`exec` names a file or a program",
        ),
        ("AddTarget", kubeconfig(""), "FailedPrecondition", "cannot reach the cluster"),
    ] {
        let text = grpcurl(&serve, method, request).text();
        assert!(
            text.contains(&format!("Code: {code}")) && text.contains(said),
            "{method}, {said}:\n{text}"
        );
    }
    assert_eq!(serve.status()["runs"], json!([]));

    call(
        &serve,
        "Apply",
        json!({"text": format!("expect: [converges: {{command: touch {marker}}}]")}),
    );
    serve.ctl("verify --settle 0s").run().exits(3, "the command of `converges`");
    assert!(!std::path::Path::new(&marker).exists());
}

#[test]
fn a_unix_socket_is_private_and_is_removed_or_reused() {
    let folder = Folder::new();
    let path = folder.path("control");
    let start = || brownout(&format!("serve --control unix:{}", folder.path("control")));
    let mut killed = Serve::from(&mut start());
    assert_eq!(std::fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    start().run().exits(4, "in use");
    killed.process.signal(Signal::KILL);
    killed.process.finish();
    let mut serve = Serve::from(&mut start());
    serve.ctl("status").run().exits(0, "There are no targets");
    serve.process.signal(Signal::TERM);
    serve.process.finish().ok();
    assert!(!std::path::Path::new(&path).exists());
}

#[test]
fn a_token_or_mutual_tls_keeps_strangers_out() {
    let pki = Pki::new();
    let stranger = Pki::new();
    let token = format!("--control-token-file {}", pki.0.write("token", "sesame\r\n"));
    let serve = Serve::start(&token);
    serve.ctl(&format!("{token} status")).run().ok();
    serve.ctl("status").env("BROWNOUT_TOKEN", "sesame").run().ok();
    serve
        .ctl("status")
        .env("BROWNOUT_TOKEN", "sesame2")
        .run()
        .exits(2, "the token is missing or wrong");
    serve.ctl("clear").run().exits(2, "the token is missing or wrong");

    let serve =
        Serve::start(&pki.fill(
            "--control-cert @server.crt --control-key @server.key --control-client-ca @ca.crt",
        ));
    let trust = pki.fill("--control-ca @ca.crt");
    let identity = "--control-cert @other.crt --control-key @other.key";
    serve.ctl(&format!("{trust} {} status", pki.fill(identity))).run().ok();
    for flags in [format!("{trust} {}", stranger.fill(identity)), trust, String::new()] {
        serve.ctl(&format!("{flags} status")).run().exits(4, "help:");
    }
}

#[test]
fn several_servers_share_a_start_a_verdict_and_a_rollback() {
    let first = Serve::before(web(), "http");
    let second = Serve::before(web(), "http");
    let other = Serve::before(web(), "tcp");
    let profile = rule("t", "inject: {status: {code: 503}}")
        + "\nexpect: [never: {match: {path: /banned}}]\nduration: 0s";
    let both = |second: &Serve, action: &str| {
        first.ctl(&format!("--control {} {action}", second.control()))
    };

    both(&other, "apply -").feed(&profile).exits(2, "rolled back 1");
    assert_eq!(
        (status_of(first.address()), &first.status()["runs"][0]["state"]),
        ("204".into(), &json!("cleared"))
    );

    both(&second, "apply -").feed(&profile).ok();
    assert_eq!(
        [status_of(first.address()), status_of(format!("{}/banned?", second.address()))],
        ["503"; 2]
    );
    let last_run =
        |serve: &Serve| serve.status()["runs"].as_array().unwrap().last().unwrap().clone();
    assert_eq!(last_run(&first)["seed"], last_run(&second)["seed"]);
    let folder = Folder::new();
    both(&second, &format!("verify --settle 0s --report {}", folder.path("r.json")))
        .run()
        .exits(1, "FAIL overall");
    let report: Value = serde_json::from_str(&folder.read("r.json")).unwrap();
    assert_eq!(
        json!([
            report["runs"][0]["verdict"],
            report["runs"][1]["verdict"],
            report["runs"][1]["instance"]
        ]),
        json!(["pass", "fail", second.control()])
    );

    first.apply(&profile);
    first.ctl(&format!("--control {} clear", free_address())).run().exits(4, "cleared 3");
}

#[test]
fn a_start_time_holds_faults_back_and_a_ttl_ends_them() {
    let serve = Serve::before(web(), "http");
    let in_an_hour = humantime::format_rfc3339(
        std::time::SystemTime::now() + std::time::Duration::from_secs(3600),
    )
    .to_string();
    call(&serve, "Apply", json!({"text": rule("t", "inject: refuse"), "startTime": in_an_hour}));
    assert_eq!(status_of(serve.address()), "204");
    serve.ctl("apply - --ttl 100ms").feed(rule("t", "inject: refuse")).ok();
    serve.await_event("2 cleared");
    assert_eq!(status_of(serve.address()), "204");
}

#[test]
fn ctl_runs_steps_on_apply_and_converges_on_verify() {
    let serve = Serve::before(web(), "http");
    let folder = Folder::new();
    let done = folder.path("done");
    let fault = rule("t", "inject: reset, times: 1");
    let steps = format!(
        "steps: [run: '! curl -s {}', {{run: touch {done}, from: fault.hit}}]",
        serve.address()
    );
    let profile = folder.write(
        "p.yaml",
        format!("{fault}\n{steps}\nexpect: [converges: {{command: test -f {done}}}]\nsettle: 0s"),
    );
    serve.ctl(&format!("apply {profile}")).run().exits(0, "running: touch");
    serve.ctl(&format!("verify {profile}")).run().exits(0, "polling: test -f");
    serve
        .ctl("apply -")
        .feed(rule("t", "inject: reset") + "\nsteps: [run: 'false']")
        .exits(4, "rolled back");
    assert_eq!(status_of(serve.address()), "204");
}

#[test]
fn serve_applies_a_profile_before_it_greets_and_reports_when_it_stops() {
    let folder = Folder::new();
    let profile = folder.write(
        "p.yaml",
        rule("t", "inject: {status: {code: 503}}") + "\nexpect: [sees: {match: {path: /}}]",
    );
    let flags = format!(
        "--target name=t,protocol=http,upstream={} --profile {profile} --report {}",
        web(),
        folder.path("r.json")
    );
    let mut serve = Serve::start(&flags);
    assert_eq!([status_of(serve.address()), status_of(serve.address())], ["503"; 2]);
    serve.process.signal(Signal::TERM);
    serve.process.finish().exits(0, "PASS");
    assert_has(folder.read("r.json"), "\"hits\": 2");
    brownout(&format!("serve --control 127.0.0.1:0 {flags} --for 100ms"))
        .run()
        .exits(3, "hit nothing");
}

#[test]
fn metrics_count_by_target_and_rule_and_go_with_their_target() {
    let serve = Serve::start(&format!(
        "--metrics 127.0.0.1:0 --target name=t,protocol=http,upstream={}",
        web()
    ));
    let scrape = || {
        words(&format!("curl -sS http://{}/metrics", serve.greeting["metrics"].as_str().unwrap()))
            .run()
            .ok()
    };
    serve.inject("inject: {status: {code: 503}}, times: 1");
    assert_eq!([(); 3].map(|()| status_of(serve.address())), ["503", "204", "204"]);
    until("the connections are closed", || {
        scrape().contains("brownout_open_connections{target=\"t\"} 0")
    });
    for line in [
        "brownout_connections_total{target=\"t\"} 3",
        "brownout_requests_total{target=\"t\",outcome=\"ok\"} 2",
        "brownout_requests_total{target=\"t\",outcome=\"injected\"} 1",
        "brownout_hits_total{target=\"t\",rule=\"fault\"} 1",
    ] {
        assert_has(scrape(), line);
    }
    serve.clear();
    let rules: Vec<_> = (0..256)
        .map(|n| format!("{{name: r{n}, target: t, inject: {{latency: {{delay: 0s}}}}}}"))
        .collect();
    serve.apply(&format!("faults: [{}]", rules.join(", ")));
    status_of(serve.address());
    assert_has(scrape(), "rule=\"(other)\"} 1");
    call(&serve, "RemoveTarget", json!({"name": "t"}));
    assert!(!scrape().contains("target="));
}
