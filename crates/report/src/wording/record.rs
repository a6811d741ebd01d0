//! A record in one line, for people.

use brownout_base::printable;
use brownout_journal::{Call, Egress, Event, Task};

/// `call` is the one that the event is about, if that is still known.
pub fn record_summary(event: &Event, call: Option<&Call>) -> String {
    let call = call.map_or("an earlier call".into(), |call| match &call.program {
        Some(program) => format!("{call} by {}", program.name),
        None => call.to_string(),
    });
    printable(&match event.timeless() {
        Event::TargetAdded { target, protocol, endpoints } => {
            let routes: Vec<_> = endpoints
                .iter()
                .map(|endpoint| format!("{} -> {}", endpoint.listen, endpoint.upstream))
                .collect();
            format!("target {target} ({protocol}): {}", routes.join(", "))
        }
        Event::TargetRemoved { target } => format!("target {target} removed"),
        Event::Upstream { target, upstream, reachable } => {
            format!("{target}: {upstream} is {}", if *reachable { "back" } else { "down" })
        }
        Event::Armed { run, setup } => {
            format!("{} armed as {run}, seed {}", setup.profile.name, setup.seed)
        }
        Event::Started { run, .. } => format!("time zero of {run}"),
        Event::FaultStarted { rule } => format!("fault `{}` started", rule.rule),
        Event::FaultSpent { rule } => format!("fault `{}` made its last hit", rule.rule),
        Event::FaultEnded { rule, last } => {
            format!("fault `{}` {}", rule.rule, if *last { "ended" } else { "paused" })
        }
        Event::Cleared { run } => format!("{run} cleared"),
        Event::Ended { run, .. } => format!("{run} judged"),
        Event::Request { .. } | Event::Late { .. } => call,
        Event::Hit { rule, .. } => format!("{call}: hit by `{}`", rule.rule),
        Event::Response { reply, .. } => format!("{call}: {reply}"),
        Event::Closed { reply, .. } => format!("{call} ended: {reply}"),
        Event::SubjectStarted { .. } => "subject started".into(),
        Event::SubjectOutput { line, .. } => format!("| {line}"),
        Event::SubjectStopping { .. } => "stopping the subject".into(),
        Event::SubjectExited { exit, .. } => format!("subject {exit}"),
        Event::ProgramExited { pid, exit } => format!("process {pid} {exit}"),
        Event::Command { task: Task::Step(index), exit, .. } => {
            format!("step {} {exit}", index + 1)
        }
        Event::Command { task: Task::Holds(_), exit, .. } => {
            format!("the command of `holds` {exit}")
        }
        Event::LivenessFailed { detail, .. } => format!("liveness probe failed: {detail}"),
        Event::Unfit { reason, .. } => format!("the subject cannot work: {reason}"),
        Event::Egress { what, .. } => match what {
            Egress::Barred { host } => format!("a dial to {host} was not let out"),
            Egress::Throughout { host } => format!("its calls to {host} kept failing"),
            Egress::Unresolved { host } => format!("{host} had no address"),
            Egress::Unconfined => "dials were not confined".into(),
        },
        Event::Work { stage, .. } => super::work::record(stage),
        Event::Command { exit, .. } => format!("the command of `converges` {exit}"),
        Event::Control { exit: Some(exit), .. } => {
            format!("with no faults, the subject {exit}")
        }
        Event::Control { exit: None, .. } => "with no faults, the subject kept running".into(),
        Event::StageStarted { stage, .. } => format!("stage `{stage}` started"),
        Event::StageEnded { stage, .. } => format!("stage `{stage}` ended"),
        Event::Stored { version, .. } => format!("a write was stored as version {version}"),
        Event::Revised { revision, .. } => {
            format!("a {} changed at version {}", revision.kind, revision.version)
        }
        Event::Replica { replica, change, .. } => super::long_runs::replica(*replica, *change),
        Event::Seen { what, .. } => super::long_runs::sighting(what),
        Event::Clock { what, .. } => super::clock(what),
        Event::Vitals { vitals, .. } => format!(
            "the subject has {} threads and {} MiB",
            vitals.threads,
            vitals.memory_bytes >> 20
        ),
        Event::Gap { reason, .. } => format!("gap: {reason}"),
    })
}
