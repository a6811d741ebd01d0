//! The binary under test.

use std::net::SocketAddr;
use std::process::Command;

use serde_json::Value;

use super::{Folder, Ran, Run, Running, command, rule};

pub const BROWNOUT: &str = env!("CARGO_BIN_EXE_brownout");

/// `arguments` is split at spaces.
pub fn brownout(arguments: &str) -> Command {
    let mut brownout = command(BROWNOUT);
    brownout.args(arguments.split_whitespace());
    brownout
}

pub struct Serve {
    pub process: Running,
    pub greeting: Value,
}

impl Serve {
    pub fn start(arguments: &str) -> Self {
        Self::from(&mut brownout(&format!("serve --control 127.0.0.1:0 {arguments}")))
    }

    /// In front of one upstream, as the target `t`.
    pub fn before(upstream: impl std::fmt::Display, protocol: &str) -> Self {
        Self::start(&format!("--target name=t,upstream={upstream},protocol={protocol}"))
    }

    /// Inside `in_host` only.
    pub fn capture(arguments: &str) -> Self {
        super::host::assert_private();
        Self::from(&mut brownout(&format!("serve --capture {arguments}")))
    }

    pub fn from(command: &mut Command) -> Self {
        let mut process = command.start();
        Self { greeting: serde_json::from_str(&process.expect("{\"control\":")).unwrap(), process }
    }

    pub fn control(&self) -> &str {
        self.greeting["control"].as_str().unwrap()
    }

    /// The first target's first listener.
    pub fn address(&self) -> SocketAddr {
        self.greeting["targets"].as_object().unwrap().values().next().unwrap()[0]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    }

    pub fn ctl(&self, arguments: &str) -> Command {
        brownout(&format!("ctl --control {} {arguments}", self.control()))
    }

    #[track_caller]
    pub fn apply(&self, profile: &str) {
        self.ctl("apply -").feed(profile).ok();
    }

    /// Replaces the faults with one rule on the first target.
    #[track_caller]
    pub fn inject(&self, keys: &str) {
        self.clear();
        self.apply(&rule(
            self.greeting["targets"].as_object().unwrap().keys().next().unwrap(),
            keys,
        ));
    }

    pub fn clear(&self) {
        self.ctl("clear").run().ok();
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.ctl("status --json").run().ok()).unwrap()
    }

    /// Of the last profile's first rule.
    pub fn hits(&self) -> Value {
        self.status()["runs"].as_array().unwrap().last().unwrap()["rules"][0]["hits"].clone()
    }

    #[track_caller]
    pub fn await_hits(&self, count: u64) {
        super::until("the rule hits", || self.hits().as_u64().is_some_and(|hits| hits >= count));
    }

    pub fn events(&self) -> String {
        self.ctl("events").run().ok()
    }

    /// Waits for the first event with this in its summary.
    #[track_caller]
    pub fn await_event(&self, summary: &str) {
        self.ctl("events --follow").start().expect(summary);
    }
}

/// What `brownout run` said and wrote.
pub struct Verdict {
    pub ran: Ran,
    pub report: Value,
    pub journal: String,
}

/// Runs a profile's text, or a built-in. Every run is also replayed from its journal, which must give the same report.
pub fn judge(profile: &str, flags: &str, subject: &[&str]) -> Verdict {
    let folder = Folder::new();
    let profile = if profile.contains(':') {
        folder.write("profile.yaml", profile)
    } else {
        profile.to_owned()
    };
    let journal = folder.path("journal");
    let report = folder.path("report.json");
    let replayed = folder.path("replayed.json");
    let ran = brownout(&format!("run {profile} {flags} --journal {journal} --report {report} --"))
        .args(subject)
        .run();
    assert!(std::path::Path::new(&report).exists(), "{}", ran.text());
    assert_eq!(
        brownout(&format!("report {journal} --report {replayed}")).run().code,
        ran.code,
        "{}",
        ran.text()
    );
    assert_eq!(folder.read("replayed.json"), folder.read("report.json"));
    Verdict {
        ran,
        report: serde_json::from_str(&folder.read("report.json")).unwrap(),
        journal: folder.read("journal"),
    }
}

impl Verdict {
    #[track_caller]
    pub fn is(self, verdict: &str, said: &str) -> Self {
        let code = ["pass", "fail", "", "inconclusive"]
            .iter()
            .position(|known| *known == verdict)
            .unwrap();
        let ran = self.ran.exits(code as i32, said);
        assert_eq!(
            (&self.report["version"], &self.report["verdict"]),
            (&1.into(), &verdict.into())
        );
        Self { ran, ..self }
    }

    /// The names of the expectations that failed.
    pub fn failed(&self) -> Vec<&str> {
        let expectations = self.report["runs"][0]["expectations"].as_array().unwrap().iter();
        expectations
            .filter(|e| e["verdict"] == "fail")
            .map(|e| e["name"].as_str().unwrap())
            .collect()
    }
}
