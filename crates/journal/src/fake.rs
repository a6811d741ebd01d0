//! Builds the records of a run, for tests.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brownout_profiles::{LoadedProfile, Protocol};

use crate::{
    Call, EndReason, Event, Exit, FlowId, Kind, Record, Reply, RuleRef, RunId, RunSetup, Task,
    Tolerances, WatchedTarget, WorkStage,
};

pub const RUN: RunId = 1;
const TARGET: &str = "api";

/// A Kubernetes request, from "VERB RESOURCE".
pub fn call(what: &str) -> Call {
    let (verb, resource) = what.split_once(' ').expect("VERB RESOURCE");
    let kind = if verb == "watch" { Kind::Watch } else { Kind::Request };
    Call {
        verb: Some(verb.into()),
        resource: Some(resource.into()),
        connection: Some(0),
        whole_state: verb == "list",
        ..Call::on_loopback(kind, TARGET, Protocol::Kubernetes)
    }
}

/// A run with one Kubernetes target, `api`, and one rule, `fault`. Nothing happens by itself.
pub struct FakeRun {
    records: Vec<Record>,
    now: Duration,
    last_flow: FlowId,
}

impl FakeRun {
    /// At time zero, with its subject started. `expect` is one or more expectations, in YAML.
    pub fn expecting(expect: &str) -> Self {
        Self::with_setup(expect, |_| {})
    }

    pub fn with_setup(expect: &str, adjust: impl FnOnce(&mut RunSetup)) -> Self {
        let rule = "{name: fault, target: api, inject: {status: {code: 503}}, for: 10s}";
        let yaml = format!("faults: [{rule}]\nexpect: [{expect}]");
        let loaded = LoadedProfile::read("test", yaml.as_bytes(), &BTreeMap::new());
        let mut setup = RunSetup {
            profile: loaded.unwrap_or_else(|error| panic!("{error}")).profile().clone(),
            seed: 0,
            job: false,
            supervised: true,
            targets: vec![WatchedTarget {
                name: TARGET.into(),
                protocol: Protocol::Kubernetes,
                counts_dials: true,
                is_captured: false,
                indirect: false,
            }],
            command: Vec::new(),
            runs_after: 0,
            is_control: false,
            servers: Vec::new(),
            tolerances: Tolerances::default(),
        };
        adjust(&mut setup);
        Self { records: Vec::new(), now: Duration::ZERO, last_flow: 0 }
            .record(Event::Armed { run: RUN, setup: Arc::new(setup) })
            .record(Event::Started { run: RUN, earliest_micros: None })
            .record(Event::SubjectStarted { run: RUN, output: true })
    }

    /// Sets the time of the records that follow.
    pub fn at(self, seconds: f64) -> Self {
        Self { now: Duration::from_secs_f64(seconds), ..self }
    }

    pub fn record(mut self, event: Event) -> Self {
        let seq = self.records.len() as u64 + 1;
        self.records.push(Record { seq, micros: self.now.as_micros() as u64, event });
        self
    }

    pub fn fault_starts(self) -> Self {
        self.record(Event::FaultStarted { rule: rule() })
    }

    pub fn fault_ends(self) -> Self {
        self.record(Event::FaultEnded { rule: rule(), last: true })
    }

    /// The real server accepts "VERB RESOURCE". A watch stays open.
    pub fn succeeds(self, what: &str) -> Self {
        self.exchange(call(what), Reply::answer(true, 200))
    }

    /// The fault answers "VERB RESOURCE" with `code`.
    pub fn fails(self, what: &str, code: u16) -> Self {
        self.exchange(call(what), injected(code))
    }

    /// A request and its reply, with a hit between them if a rule made that reply.
    pub fn exchange(mut self, call: Call, reply: Reply) -> Self {
        self.last_flow += 1;
        let id = self.last_flow;
        let open = call.kind == Kind::Watch && reply.is_accepted();
        self = self.record(Event::Request { id, call: Arc::new(call) });
        if let Some(rule) = reply.fault.clone() {
            self = self.record(Event::Hit { id, rule, held: None, unanswered: false });
        }
        self.record(Event::Response { id, reply, open })
    }

    pub fn says(self, line: &str) -> Self {
        self.record(Event::SubjectOutput { run: RUN, line: line.into() })
    }

    pub fn exits(self, code: i32) -> Self {
        self.record(Event::SubjectExited {
            run: RUN,
            exit: Exit { code: Some(code), signal: None },
        })
    }

    pub fn command(self, task: Task, code: i32, output: &str) -> Self {
        let exit = Exit { code: Some(code), signal: None };
        self.record(Event::Command { run: RUN, task, exit, output: output.into() })
    }

    pub fn work(self, stage: WorkStage) -> Self {
        self.record(Event::Work { run: RUN, stage })
    }

    /// Ends the run, and gives its records.
    pub fn end(self) -> Vec<Record> {
        self.record(Event::Ended { run: RUN, reason: EndReason::Finished }).records
    }
}

/// The fault's answer.
pub fn injected(code: u16) -> Reply {
    Reply::injected(rule()).with_code(code)
}

fn rule() -> RuleRef {
    RuleRef { run: RUN, rule: "fault".into() }
}
