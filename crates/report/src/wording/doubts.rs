//! Why a result is INCONCLUSIVE.

use brownout_verdict::doubts::{Broken, Death, Doubt};
use brownout_verdict::observations::{Obstacle, Outage, Refusal, RefusalCause, Server};

use super::led_by;

pub(super) fn doubt(doubt: &Doubt) -> String {
    match doubt {
        Doubt::Broken(how) => broken(how),
        Doubt::Hindered(it) => {
            let what = if it.is_total { "never got to work" } else { "cannot do all of its work" };
            format!("the subject {what}: {}", obstacle(&it.obstacle))
        }
        Doubt::WorkNotPlaced(obstacle) => obstacle.clone(),
        Doubt::ClockUnconfirmed(_) => {
            "a run with no faults does not pass on the fast clock either; try --clock real".into()
        }
        Doubt::NotEnded => "the run has not ended".into(),
        Doubt::Interrupted => "the run was interrupted".into(),
        Doubt::NoTimeZero => "time zero never came".into(),
        Doubt::StepFailed { index, exit, output } => format!("step {} {exit}: {output}", index + 1),
        Doubt::Gap(reason) => reason.clone(),
        Doubt::RuleHitNothing(rule) => {
            format!("the rule `{rule}` hit nothing, so nothing was tested")
        }
        Doubt::RuleUnfinished(rule) => format!("the rule `{rule}` had not ended when time ran out"),
        Doubt::StepNeverRan { index } => format!("step {} never ran", index + 1),
        Doubt::Outage(it) => outage(it),
        Doubt::IgnoresWorkAnyway => "nor does it with no faults".into(),
        Doubt::NoControlRun => "and no control run shows that it ever does".into(),
        Doubt::LacksServer(host) => {
            format!("it does not finish with no faults either, and nobody serves {host}")
        }
        Doubt::RecordingOutdated => {
            "no fault had hit. If you have changed what the subject makes, \
             run `brownout explore` again to record its new states"
                .into()
        }
        Doubt::ProgramFinished => "it had finished".into(),
    }
}

fn broken(how: &Broken) -> String {
    let by_itself = "the subject is broken by itself: it";
    match how {
        Broken::Unfit(reason) => reason.clone(),
        Broken::NotSetUp(it) => format!("the subject cannot work: {}", obstacle(it)),
        Broken::ExitedBeforeTimeZero(death @ Death { exit, .. }) => {
            format!("the subject {exit} before time zero, with no fault in place{}", cause(death))
        }
        Broken::ExitedBeforeAnyHit(death @ Death { exit, .. }) => {
            format!("{by_itself} {exit} before any fault hit it{}", cause(death))
        }
        Broken::ExitsWithoutFaults { exit, telling_line } => {
            format!("{by_itself} {exit} with no faults too{}", led_by(": ", telling_line.as_ref()))
        }
    }
}

fn cause(death: &Death) -> String {
    let clue = death.outage.as_ref().map(outage).or(death.refusal.as_ref().map(refusal));
    match (death.telling_line.clone(), clue) {
        (line, _) if death.exit.is_success() => {
            format!("{}; if it is meant to finish, pass --job", led_by(": ", line))
        }
        (Some(line), Some(clue)) => format!(": {line} ({clue})"),
        (line, clue) => led_by(": ", line.or(clue)),
    }
}

fn obstacle(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Refused(it) => refusal(it),
        Obstacle::LostElection(call, reply) => {
            let [namespace, name] = [&call.namespace, &call.name].map(|it| led_by("", it.as_ref()));
            let why = match reply.is_accepted() {
                true => "another holds it".into(),
                false => format!("the server says {reply}"),
            };
            format!("it never won the Lease {namespace}/{name}: {why}")
        }
    }
}

fn refusal(Refusal { call, reply, cause, .. }: &Refusal) -> String {
    let part =
        |lead, part: &Option<String>| led_by(lead, part.as_ref().filter(|it| !it.is_empty()));
    let resource = match &call.resource {
        Some(it) => format!("{it}{}{}", part(".", &call.group), part("/", &call.subresource)),
        None => part("", &call.path).trim_start_matches("/apis/").into(),
    };
    match cause {
        RefusalCause::MissingPermission => {
            let verb = part("", &call.verb);
            format!("it lacks the permission `{verb}` on `{resource}`: the server says {reply}")
        }
        RefusalCause::MissingCrd => {
            format!("the cluster has no CRD for `{resource}`: the server says {reply}")
        }
        RefusalCause::RejectedWrite => format!("the server keeps rejecting {call}: {reply}"),
    }
}

fn outage(outage: &Outage) -> String {
    match outage {
        Outage::Down(it) => format!("{} is down by itself", server(it)),
        Outage::Frozen(it) => format!("{} has stopped answering by itself", server(it)),
        Outage::JustOver(it) => format!("{} had just been down by itself", server(it)),
    }
}

pub(super) fn server(Server { upstream, target }: &Server) -> String {
    match upstream {
        Some(upstream) => format!("the upstream {upstream} of `{target}`"),
        None => format!("the real server behind `{target}`"),
    }
}
