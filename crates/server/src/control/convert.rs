//! Between the engine's types and the protobuf messages.

use std::time::{Duration, SystemTime};

use brownout_base::Error;
use brownout_journal::{Call, Event, Exit, Kind, Reply, RunId, Task};
use brownout_profiles::{Outcome, Protocol};
use brownout_proto::v1::exit::How;
use brownout_proto::v1::task::Which;
use brownout_proto::v1::{self, EventKind, subject_event};
use brownout_report::{RunReport, waiting_for};
use brownout_verdict::{Judge, JudgedOn, Progress, Verdict};

use super::work;
use crate::{Entry, TargetInfo};

const LONGEST_DURATION: Duration = Duration::from_secs(7 * 24 * 3600);

pub(super) fn duration(
    field: &str,
    value: Option<prost_types::Duration>,
) -> Result<Option<Duration>, Error> {
    let read = |value| Duration::try_from(value).ok().filter(|value| *value <= LONGEST_DURATION);
    value
        .map(|value| {
            read(value).ok_or_else(|| {
                Error::invalid(
                    format!("`{field}` is negative or over 7 days"),
                    "give a shorter time",
                )
            })
        })
        .transpose()
}

fn seconds(seconds: f64) -> Option<prost_types::Duration> {
    Duration::try_from_secs_f64(seconds).ok()?.try_into().ok()
}

pub(super) fn protocol(protocol: Protocol) -> v1::Protocol {
    match protocol {
        Protocol::Tcp => v1::Protocol::Tcp,
        Protocol::Http => v1::Protocol::Http,
        Protocol::Kubernetes => v1::Protocol::Kubernetes,
        Protocol::Etcd => v1::Protocol::Etcd,
        Protocol::Dns => v1::Protocol::Dns,
        Protocol::Grpc => v1::Protocol::Grpc,
    }
}

pub(super) fn target(info: &TargetInfo) -> v1::Target {
    let endpoints = info.endpoints.iter().map(|endpoint| v1::Endpoint {
        listen: endpoint.listen.to_string(),
        upstream: endpoint.upstream.to_string(),
    });
    v1::Target {
        name: info.name.clone(),
        protocol: protocol(info.protocol).into(),
        endpoints: endpoints.collect(),
    }
}

pub(super) fn run_status(
    id: RunId,
    judge: &Judge,
    progress: Progress,
    began: SystemTime,
) -> v1::RunStatus {
    let state = match (judge.has_ended(), judge.is_cleared()) {
        (true, _) => v1::RunState::Judged,
        (_, true) => v1::RunState::Cleared,
        _ => v1::RunState::Armed,
    };
    let rules = judge.rules().map(|(rule, active, hits)| v1::RuleStatus {
        name: rule.name.clone(),
        target: rule.target.clone(),
        inject: rule.inject.name().into(),
        active: active && state == v1::RunState::Armed,
        hits,
    });
    v1::RunStatus {
        id,
        profile: judge.setup().profile.name.clone(),
        seed: judge.setup().seed,
        state: state.into(),
        armed_time: Some((began + judge.armed_at()).into()),
        start_time: judge.started_at().map(|at| (began + at).into()),
        elapsed: progress.elapsed.try_into().ok(),
        rules: rules.collect(),
        waiting_for: waiting_for(&progress).unwrap_or_default(),
        due: progress.due.into_iter().map(task).collect(),
    }
}

fn verdict(verdict: Verdict) -> i32 {
    i32::from(match verdict {
        Verdict::Pass => v1::Verdict::Pass,
        Verdict::Fail => v1::Verdict::Fail,
        Verdict::Inconclusive => v1::Verdict::Inconclusive,
    })
}

pub(super) fn report(report: RunReport) -> v1::RunReport {
    let faults = report.faults.into_iter().map(|fault| v1::FaultReport {
        name: fault.name,
        target: fault.target,
        inject: fault.inject,
        hits: fault.hits,
        nearest_traffic: fault.nearest_traffic,
    });
    let expectations = report.expectations.into_iter().map(|expectation| v1::ExpectationReport {
        name: expectation.name,
        verdict: verdict(expectation.verdict),
        detail: expectation.detail,
        hint: expectation.hint.unwrap_or_default(),
        evidence: expectation.evidence.map(|evidence| v1::Evidence {
            at: seconds(evidence.at_seconds),
            active_faults: evidence.active_faults,
            ended_faults: evidence.ended_faults,
            last_requests: evidence.last_requests,
            last_words: evidence.last_words,
        }),
    });
    v1::RunReport {
        profile: report.profile,
        seed: report.seed,
        verdict: verdict(report.verdict),
        summary: report.summary,
        duration: seconds(report.seconds),
        faults: faults.collect(),
        expectations: expectations.collect(),
        notes: report.notes,
        judged_on: i32::from(match report.judged_on {
            Some(JudgedOn::Work) => v1::JudgedOn::Work,
            Some(JudgedOn::Traffic) => v1::JudgedOn::Traffic,
            None => v1::JudgedOn::Unspecified,
        }),
    }
}

pub(super) fn kind(event: &Event) -> EventKind {
    match event {
        Event::TargetAdded { .. } => EventKind::TargetAdded,
        Event::TargetRemoved { .. } => EventKind::TargetRemoved,
        Event::Upstream { reachable: false, .. } => EventKind::UpstreamDown,
        Event::Upstream { reachable: true, .. } => EventKind::UpstreamUp,
        Event::Armed { .. } => EventKind::Armed,
        Event::Started { .. } => EventKind::Started,
        Event::FaultStarted { .. } => EventKind::FaultStarted,
        Event::FaultSpent { .. } => EventKind::FaultSpent,
        Event::FaultEnded { .. } => EventKind::FaultEnded,
        Event::Cleared { .. } => EventKind::Cleared,
        Event::Ended { .. } => EventKind::Ended,
        Event::Request { .. } => EventKind::Request,
        Event::Hit { .. } => EventKind::Hit,
        Event::Response { .. } => EventKind::Response,
        Event::Closed { .. } => EventKind::Closed,
        Event::SubjectStarted { .. }
        | Event::SubjectOutput { .. }
        | Event::SubjectStopping { .. }
        | Event::SubjectExited { .. }
        | Event::ProgramExited { .. }
        | Event::LivenessFailed { .. }
        | Event::Unfit { .. }
        | Event::Work { .. }
        | Event::Egress { .. }
        | Event::Command { .. }
        | Event::StageStarted { .. }
        | Event::StageEnded { .. }
        | Event::Stored { .. }
        | Event::Revised { .. }
        | Event::Replica { .. }
        | Event::Vitals { .. }
        | Event::Seen { .. }
        | Event::Clock { .. }
        | Event::Late { .. }
        | Event::Control { .. } => EventKind::Subject,
        Event::Gap { .. } => EventKind::Gap,
    }
}

pub(super) fn target_of(entry: &Entry) -> Option<&str> {
    match &entry.record.event {
        Event::TargetAdded { target, .. }
        | Event::TargetRemoved { target }
        | Event::Upstream { target, .. } => Some(target),
        Event::Gap { target, .. } => target.as_deref(),
        _ => entry.call.as_ref().map(|call| &*call.target),
    }
}

pub(super) fn event(entry: &Entry, journal_began: SystemTime) -> v1::Event {
    let event = &entry.record.event;
    v1::Event {
        cursor: entry.record.seq,
        time: Some((journal_began + entry.record.at()).into()),
        kind: kind(event).into(),
        summary: entry.summary(),
        target: target_of(entry).unwrap_or_default().into(),
        id: event.run().or(event.rule().map(|rule| rule.run)).unwrap_or(0),
        rule: event.rule().map(|rule| rule.rule.to_string()).unwrap_or_default(),
        call: entry.call.as_deref().zip(event.flow()).map(call),
        reply: event.reply().map(reply),
        subject: to_subject_event(event),
        missed: 0,
    }
}

fn call((call, flow): (&Call, u64)) -> v1::Call {
    let text = |field: &Option<String>| field.clone().unwrap_or_default();
    let kind = match call.kind {
        Kind::Dial => v1::CallKind::Dial,
        Kind::Connection => v1::CallKind::Connection,
        Kind::Request => v1::CallKind::Request,
        Kind::Watch => v1::CallKind::Watch,
        Kind::Query => v1::CallKind::Query,
    };
    v1::Call {
        flow,
        kind: kind.into(),
        client: call.client.to_string(),
        upstream: call.upstream.to_string(),
        method: text(&call.method),
        path: text(&call.path),
        user_agent: text(&call.user_agent),
        verb: text(&call.verb),
        group: text(&call.group),
        resource: text(&call.resource),
        subresource: text(&call.subresource),
        namespace: text(&call.namespace),
        name: text(&call.name),
        keys: call.keys.clone(),
        r#type: text(&call.record_type),
        transport: text(&call.transport),
    }
}

fn reply(reply: &Reply) -> v1::Reply {
    let outcome = match reply.outcome {
        Outcome::Ok => v1::Outcome::Ok,
        Outcome::Failed => v1::Outcome::Failed,
        Outcome::Injected => v1::Outcome::Injected,
    };
    v1::Reply {
        outcome: outcome.into(),
        code: reply.code.clone().unwrap_or_default(),
        detail: reply.detail.clone().unwrap_or_default(),
        retry_after: reply.retry_after_seconds.and_then(|wait| seconds(wait as f64)),
    }
}

fn task(task: Task) -> v1::Task {
    let which = match task {
        Task::Step(index) => Which::Step(index as u32),
        Task::Converges(index) => Which::Converges(index as u32),
        Task::Holds(index) => Which::Holds(index as u32),
        Task::Reconciles(index) => Which::Reconciles(index as u32),
    };
    v1::Task { which: Some(which) }
}

pub fn from_task(task: v1::Task) -> Option<Task> {
    Some(match task.which? {
        Which::Step(index) => Task::Step(index as usize),
        Which::Converges(index) => Task::Converges(index as usize),
        Which::Holds(index) => Task::Holds(index as usize),
        Which::Reconciles(index) => Task::Reconciles(index as usize),
    })
}

/// The message for an event about the subject or a command.
pub fn to_subject_event(event: &Event) -> Option<v1::SubjectEvent> {
    let how =
        |exit: &Exit| v1::Exit { how: exit.code.map(How::Code).or(exit.signal.map(How::Signal)) };
    let event = match event {
        Event::SubjectStarted { output, .. } => {
            subject_event::Event::Started(v1::SubjectStarted { reports_output: *output })
        }
        Event::SubjectOutput { line, .. } => subject_event::Event::Output(line.clone()),
        Event::SubjectStopping { .. } => subject_event::Event::Stopping(true),
        Event::SubjectExited { exit, .. } => subject_event::Event::Exited(how(exit)),
        Event::Command { task: which, exit, output, .. } => {
            subject_event::Event::Command(v1::CommandResult {
                task: Some(task(*which)),
                exit: Some(how(exit)),
                output: output.clone(),
            })
        }
        Event::Work { stage, .. } => subject_event::Event::Work(work::to_message(stage)),
        _ => return None,
    };
    Some(v1::SubjectEvent { event: Some(event), time: None })
}

pub fn subject_event(
    run: RunId,
    event: v1::SubjectEvent,
    began: SystemTime,
    redact: impl Fn(&str) -> String,
) -> Option<Event> {
    let exit = |exit: v1::Exit| {
        Some(match exit.how? {
            How::Code(code) => Exit { code: Some(code), signal: None },
            How::Signal(signal) => Exit { code: None, signal: Some(signal) },
        })
    };
    let time = event.time;
    let event = match event.event? {
        subject_event::Event::Started(started) => {
            Event::SubjectStarted { run, output: started.reports_output }
        }
        subject_event::Event::Output(line) => Event::SubjectOutput { run, line: redact(&line) },
        subject_event::Event::Stopping(stopping) => {
            stopping.then_some(Event::SubjectStopping { run })?
        }
        subject_event::Event::Exited(how) => Event::SubjectExited { run, exit: exit(how)? },
        subject_event::Event::Work(message) => {
            Event::Work { run, stage: work::from_message(message, &redact)? }
        }
        subject_event::Event::Command(result) => Event::Command {
            run,
            task: from_task(result.task?)?,
            exit: exit(result.exit?)?,
            output: redact(&result.output),
        },
    };
    let Some(time) = time.filter(|_| !matches!(event, Event::Command { .. } | Event::Work { .. }))
    else {
        return Some(event);
    };
    let since = SystemTime::try_from(time).ok()?.duration_since(began).unwrap_or_default();
    Some(Event::Late {
        happened_micros: u64::try_from(since.as_micros()).ok()?,
        what: Box::new(event),
    })
}
