//! The journal's records. Their JSON form is a stored format: add to it, never rename.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use brownout_profiles::{Address, Protocol, Release};
use serde::{Deserialize, Serialize};

use crate::{
    Call, ClockUse, Egress, FlowId, ReplicaChange, Reply, Revision, RuleRef, RunId, RunSetup,
    Sighting, StageResult, Task, Vitals, WorkStage,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// Counts up from 1.
    pub seq: u64,
    /// Microseconds since the journal began.
    pub micros: u64,
    #[serde(flatten)]
    pub event: Event,
}

impl Record {
    pub fn at(&self) -> Duration {
        Duration::from_micros(self.micros)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    TargetAdded {
        target: Arc<str>,
        protocol: Protocol,
        endpoints: Vec<Endpoint>,
    },
    TargetRemoved {
        target: Arc<str>,
    },
    /// The real server stopped or resumed accepting connections.
    Upstream {
        target: Arc<str>,
        upstream: Arc<Address>,
        reachable: bool,
    },

    Armed {
        run: RunId,
        #[serde(flatten)]
        setup: Arc<RunSetup>,
    },
    /// Time zero.
    Started {
        run: RunId,
        /// A start that had to be looked for may have come as early as this, which is then time zero.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        earliest_micros: Option<u64>,
    },
    /// A rule's window opened.
    FaultStarted {
        #[serde(flatten)]
        rule: RuleRef,
    },
    /// A rule ran out of `times`. What it holds stays held.
    FaultSpent {
        #[serde(flatten)]
        rule: RuleRef,
    },
    /// A rule's window closed.
    FaultEnded {
        #[serde(flatten)]
        rule: RuleRef,
        last: bool,
    },
    Cleared {
        run: RunId,
    },
    Ended {
        run: RunId,
        reason: EndReason,
    },

    Request {
        id: FlowId,
        #[serde(flatten)]
        call: Arc<Call>,
    },
    Hit {
        id: FlowId,
        #[serde(flatten)]
        rule: RuleRef,
        /// The flow is blocked, and this is what the window's end does to it.
        #[serde(skip_serializing_if = "Option::is_none")]
        held: Option<Release>,
        /// From here on, the client can only time out.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        unanswered: bool,
    },
    Response {
        id: FlowId,
        #[serde(flatten)]
        reply: Reply,
        /// The flow goes on, and a `closed` record will end it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        open: bool,
    },
    Closed {
        id: FlowId,
        #[serde(flatten)]
        reply: Reply,
    },

    SubjectStarted {
        run: RunId,
        /// Whether its output will be recorded.
        output: bool,
    },
    SubjectOutput {
        run: RunId,
        line: String,
    },
    /// The next exit is asked for, and is no failure.
    SubjectStopping {
        run: RunId,
    },
    SubjectExited {
        run: RunId,
        #[serde(flatten)]
        exit: Exit,
    },
    /// One of several, or the only one when it is frozen. `SubjectStarted` is for all together.
    Replica {
        run: RunId,
        replica: u8,
        #[serde(flatten)]
        change: ReplicaChange,
    },
    Vitals {
        run: RunId,
        #[serde(flatten)]
        vitals: Vitals,
    },
    Seen {
        run: RunId,
        #[serde(flatten)]
        what: Sighting,
    },
    /// It may come after the run's end.
    Clock {
        run: RunId,
        #[serde(flatten)]
        what: ClockUse,
    },
    /// The end of a [`crate::Program`] that has made a call.
    ProgramExited {
        pid: u32,
        #[serde(flatten)]
        exit: Exit,
    },
    /// Its liveness probe failed for long enough. The next exit is the kill.
    LivenessFailed {
        run: RunId,
        detail: String,
    },
    /// It was found before any fault that the subject cannot work.
    Unfit {
        run: RunId,
        reason: String,
    },
    Work {
        run: RunId,
        #[serde(flatten)]
        stage: WorkStage,
    },
    Egress {
        run: RunId,
        #[serde(flatten)]
        what: Egress,
    },
    /// A start, line or exit of the subject that was learned of afterwards.
    Late {
        happened_micros: u64,
        what: Box<Event>,
    },
    /// A step, or one poll of `converges` or `holds`, finished.
    Command {
        run: RunId,
        task: Task,
        #[serde(flatten)]
        exit: Exit,
        output: String,
    },
    StageStarted {
        run: RunId,
        stage: String,
    },
    StageEnded {
        run: RunId,
        stage: String,
        #[serde(flatten)]
        result: StageResult,
        /// The longest that the subject rested while the cluster was not yet right.
        #[serde(default)]
        lull_seconds: f64,
    },
    /// In a stage: the API server has stored a write, even if its client never hears of it.
    Stored {
        id: FlowId,
        version: u64,
    },
    /// In a stage: an object has changed, and not by Brownout's doing.
    Revised {
        run: RunId,
        #[serde(flatten)]
        revision: Revision,
    },
    /// How the subject fared when started again with no faults. With no exit, it kept running.
    Control {
        run: RunId,
        exit: Option<Exit>,
        last_words: Vec<String>,
    },

    /// Evidence is missing, or a fault could not be carried out. Without a target, it concerns all.
    Gap {
        #[serde(skip_serializing_if = "Option::is_none")]
        target: Option<Arc<str>>,
        reason: String,
    },
}

impl Event {
    /// What happened, whenever that was.
    pub fn timeless(&self) -> &Self {
        if let Self::Late { what, .. } = self { what } else { self }
    }

    /// The run that this event belongs to. Traffic belongs to none.
    pub fn run(&self) -> Option<RunId> {
        match self.timeless() {
            Self::FaultStarted { rule }
            | Self::FaultSpent { rule }
            | Self::FaultEnded { rule, .. }
            | Self::Hit { rule, .. } => Some(rule.run),
            Self::Armed { run, .. }
            | Self::Started { run, .. }
            | Self::Cleared { run }
            | Self::Ended { run, .. }
            | Self::SubjectStarted { run, .. }
            | Self::SubjectOutput { run, .. }
            | Self::SubjectStopping { run }
            | Self::SubjectExited { run, .. }
            | Self::LivenessFailed { run, .. }
            | Self::Unfit { run, .. }
            | Self::Work { run, .. }
            | Self::Egress { run, .. }
            | Self::Command { run, .. }
            | Self::StageStarted { run, .. }
            | Self::StageEnded { run, .. }
            | Self::Revised { run, .. }
            | Self::Replica { run, .. }
            | Self::Vitals { run, .. }
            | Self::Seen { run, .. }
            | Self::Clock { run, .. }
            | Self::Control { run, .. } => Some(*run),
            _ => None,
        }
    }

    /// The rule that this event is about, or that made its reply.
    pub fn rule(&self) -> Option<&RuleRef> {
        match self {
            Self::FaultStarted { rule }
            | Self::FaultSpent { rule }
            | Self::FaultEnded { rule, .. }
            | Self::Hit { rule, .. } => Some(rule),
            _ => self.reply()?.fault.as_ref(),
        }
    }

    pub fn flow(&self) -> Option<FlowId> {
        match self {
            Self::Request { id, .. }
            | Self::Hit { id, .. }
            | Self::Response { id, .. }
            | Self::Closed { id, .. } => Some(*id),
            _ => None,
        }
    }

    pub fn reply(&self) -> Option<&Reply> {
        match self {
            Self::Response { reply, .. } | Self::Closed { reply, .. } => Some(reply),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Endpoint {
    pub listen: SocketAddr,
    pub upstream: Arc<Address>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum EndReason {
    /// There was nothing left to wait for.
    Finished,
    Timeout,
    Interrupted,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
}

impl Exit {
    pub const SUCCESS: Self = Self { code: Some(0), signal: None };

    pub fn is_success(self) -> bool {
        self.code == Some(0)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.signal) {
            (Some(code), _) => write!(f, "exited with code {code}"),
            (_, Some(signal)) => write!(f, "was killed by signal {signal}"),
            _ => f.write_str("ended"),
        }
    }
}
