//! Under capture, each program gets a verdict of its own.

use serde_json::Value;

use crate::capture_scope::web_server;
use crate::support::*;

struct Host(Folder);

impl Host {
    fn new() -> Self {
        web_server("[::]:8080");
        Self(Folder::new())
    }

    /// It is at work on return. `script` runs it as `$0`.
    fn start(&self, manner: &str, script: &str) -> Running {
        let agent = self.0.path(&format!("{manner}.py"));
        std::fs::copy(subject_file("node_agent.py"), &agent).unwrap();
        let mut running = words("sh -c").args([script, &agent]).start();
        running.expect("answered");
        running
    }

    fn capture(&self, outage: &str, expect: &str) -> Serve {
        let profile = rule("web", &format!("inject: refuse, for: {outage}"))
            + &format!("\nexpect: [{expect}]\nsettle: 0s");
        Serve::capture(&format!(
            "web=8080,web=8081 --profile {} --report {} --report {} --journal {}",
            self.0.write("outage.yaml", profile),
            self.0.path("report.json"),
            self.0.path("report.html"),
            self.0.path("journal"),
        ))
    }

    /// Each program's name and verdict.
    fn rows(&self) -> Vec<String> {
        let report: Value = serde_json::from_str(&self.0.read("report.json")).unwrap();
        let rows = report["runs"][0]["programs"].as_array().unwrap().iter();
        let row = |row: &Value| format!("{} {}", row["name"].as_str().unwrap(), row["verdict"]);
        rows.map(row).collect()
    }
}

const ONCE: &str = "exec python3 $0";

#[test]
fn one_that_recovers_does_not_hide_one_that_gives_up() {
    in_host(|| {
        let host = Host::new();
        let _programs = ["retrier", "quitter"].map(|manner| host.start(manner, ONCE));
        let mut serve = host.capture("4s", "survives, noPanic, recovers: {within: 6s}");
        words("curl -sS http://127.0.0.1:8080").run().exits(7, "");
        let said = serve.process.finish().exits(1, "recovers  quitter.py: no connection").text();
        assert_has(&said, "1 process came and went; 1 call failed");
        assert_has(&said, "\n  retrier.py  |");
        assert_eq!(host.rows(), [r#"quitter.py "fail""#, r#"retrier.py "pass""#, "curl null"]);
        assert_has(host.0.read("report.html"), "<td>quitter.py</td>");
        let replayed = brownout(&format!("report {}", host.0.path("journal"))).run();
        replayed.exits(1, "PASS          retrier.py");
    });
}

#[test]
fn exits_count_with_no_flag_and_a_crash_loop_is_named() {
    in_host(|| {
        let host = Host::new();
        let _retrier = host.start("retrier", ONCE);
        let expect = "survives, noPanic, recovers";
        host.capture("2s", expect).process.finish().exits(0, "survives  held for 1 program");
        let _crasher = host.start("crasher", "while :; do python3 $0; done");
        let mut serve = host.capture("10m", expect);
        let mut events = serve.ctl("events --follow").start();
        (0..2).for_each(|_| _ = events.expect("exited with code 9"));
        serve.clear();
        serve.process.finish().exits(1, "survives  crasher.py: it is in a crash loop");
    });
}

#[test]
fn a_servers_calls_to_itself_show_no_recovery() {
    in_host(|| {
        let host = Host::new();
        let _server = host.start("self-caller", ONCE);
        let mut serve = host.capture("2s", "recovers: {within: 5s}");
        serve.process.finish().exits(3, "no program that stays met a fault");
    });
}

#[test]
fn a_fault_can_be_aimed_at_one_program() {
    in_host(|| {
        let _host = Host::new();
        let _nameserver = nameserver("", "192.0.2.1");
        let serve = Serve::capture("web=8080/http,dns");
        let fetch = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read())";
        for url in ["http://127.0.0.1:8080", "http://[::1]:8080"] {
            for (fault, said) in [("refuse", "onnect"), ("{status: {code: 503}}", "503")] {
                serve.clear();
                serve.apply(&rule("web", &format!("inject: {fault}, match: {{program: curl}}")));
                words(&format!("curl -fsS {url}")).run().fails(said);
                words("python3 -c").args([fetch, url]).run().exits(0, "real");
            }
            serve.clear();
            serve.apply(&rule("web", "inject: refuse, except: {program: curl}"));
            words(&format!("curl -fsS {url}")).run().exits(0, "real");
            words("python3 -c").args([fetch, url]).run().fails("refused");
        }
        for (fault, said) in [("refuse", "refused"), ("nxdomain", "NXDOMAIN")] {
            serve.clear();
            serve.apply(&rule("dns", &format!("inject: {fault}, match: {{program: dig}}")));
            assert_has(words("dig +tries=1 @127.0.0.1 web.test").run().text(), said);
            words("getent hosts web.test").run().exits(0, "192.0.2.1");
        }
        let uncaptured = Serve::before("127.0.0.1:1", "tcp");
        let aimed = rule("t", "inject: reset, match: {program: curl}");
        uncaptured.ctl("apply -").feed(aimed).exits(2, "is not captured");
    });
}
