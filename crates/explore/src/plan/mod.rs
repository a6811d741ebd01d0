//! From the calls of clean runs to cases, and from a case to its profile.

mod case;
mod hand_over;
pub(crate) mod life;
mod order;
mod profile;
mod rules;
mod sampling;
mod services;

use std::collections::BTreeSet;

use brownout_end_state::Baseline;
use brownout_profiles::{Protocol, Stage, StageAction};
use brownout_report::exploration::{NotTried, Reason};
pub use case::Family;
pub(crate) use case::{Aim, Case, Fault};
pub(crate) use profile::{IDLE, Manner, Profiles, smaller_profiles};
use sampling::Sampling;

use crate::learn::KnownCall;

/// Of one stage, each of which is a past to start from.
const MAX_DELETIONS: usize = 3;
const THROTTLED: Fault = status(429);

const fn status(code: u16) -> Fault {
    Fault { family: Family::Status, code: Some(code) }
}

/// Which faults to try.
pub(crate) struct Choice {
    pub families: Vec<Family>,
    /// Some calls may be spared some faults.
    pub samples: bool,
    /// The services whose reads are never stale.
    pub consistent: Vec<String>,
}

/// `life` is empty where end states are not compared.
pub(crate) fn cases(
    calls: &[KnownCall],
    life: &[Stage],
    baseline: &Baseline,
    choice: &Choice,
) -> Vec<Case> {
    let sampling = Sampling::new(calls, choice);
    let mut cases = Vec::new();
    if !sampling.spares_stale_reads() {
        cases = stale_reads(calls, life, baseline);
    }
    cases.extend(missed_events(calls, life, baseline));
    cases.extend(services::cases(calls, life, choice, &sampling));
    for call in calls.iter().filter(|call| !sampling.is_surplus(call)) {
        cases.extend(on_call(call, &sampling, life.len() > 1));
    }
    cases.extend(hand_over::cases(calls));
    cases.extend(absent_fields(calls, baseline));
    cases.extend(unusual_events(calls));
    cases.extend(expired_token(calls, life.len() > 1));
    cases.retain(|case| choice.families.contains(&case.fault.family));
    order::order(cases, calls)
}

/// What `cases` leaves out of the calls that could be tried.
pub(crate) fn left_out(calls: &[KnownCall], cases: &[Case], choice: &Choice) -> Vec<NotTried> {
    let sampling = Sampling::new(calls, choice);
    let mut left_out = Vec::from_iter(sampling.spares_stale_reads().then(|| NotTried {
        call: "a start on a stale cache".into(),
        reason: Reason::ReadsConsistently,
    }));
    for known in calls {
        let is_aimed_at =
            |case: &Case| matches!(&case.aim, Aim::Call { call, .. } if *call == known.signature);
        let (tried, faults) = (sampling.most_occurrences(known), faults_tried_everywhere(known));
        let is_spared = |occurrence| sampling.pick(known, occurrence, &faults) != faults;
        let reasons = match cases.iter().any(is_aimed_at) {
            false if sampling.is_surplus(known) => vec![Some(Reason::MoreDiscovery)],
            false if !is_spared(1) => vec![Some(Reason::NoFaultSuits)],
            _ => vec![
                (!sampling.is_sampled(known)).then_some(Reason::NotSampled),
                (1..=known.times.min(tried)).any(is_spared).then_some(Reason::Repeat),
                (known.times > tried).then_some(Reason::LaterOccurrences { tried }),
            ],
        };
        let not_tried = |reason| NotTried { call: known.label.clone(), reason };
        left_out.extend(reasons.into_iter().flatten().map(not_tried));
    }
    left_out
}

fn on_call(call: &KnownCall, sampling: &Sampling<'_>, has_stages: bool) -> Vec<Case> {
    let (is_new, is_sampled) = (sampling.is_new(call), sampling.is_sampled(call));
    if call.is_election && !is_new {
        return Vec::new();
    }
    let mut cases = Vec::new();
    for occurrence in 1..=call.times.min(sampling.most_occurrences(call)) {
        // The operator itself must answer a conflict.
        let is_due =
            |fault: &Fault| is_new && occurrence == 1 && (is_sampled || *fault == status(409));
        let mut faults = sampling.pick(call, occurrence, &faults_tried_everywhere(call));
        faults.extend(faults_tried_once(call).into_iter().filter(is_due));
        cases.extend(faults.into_iter().map(|fault| case_on(call, occurrence, fault, has_stages)));
    }
    cases
}

fn case_on(call: &KnownCall, occurrence: usize, fault: Fault, has_stages: bool) -> Case {
    let again = if occurrence > 1 { format!(", time {occurrence}") } else { String::new() };
    let stage = if has_stages { format!(" in `{}`", call.stage) } else { String::new() };
    let aim = Aim::Call {
        call: call.signature.clone(),
        stage: call.stage.clone(),
        occurrence,
        is_write: call.is_write,
        queries: call.queries,
        spared: call.spared.clone(),
    };
    Case::new(fault, aim, format!("{}{stage}{again}", call.label))
}

/// Those whose effect depends on what the subject was in the middle of.
fn faults_tried_everywhere(call: &KnownCall) -> Vec<Fault> {
    let mut faults = match call.signature.protocol {
        Protocol::Kubernetes | Protocol::Http | Protocol::Grpc => vec![status(500)],
        Protocol::Etcd => vec![Family::Status.into()],
        Protocol::Dns => vec![Family::Servfail.into()],
        _ => Vec::new(),
    };
    if call.is_write {
        faults.extend([Family::Crash, Family::LoseResponse].map(Fault::from));
    }
    faults
}

/// Those that a client library deals with, in the same way each time.
fn faults_tried_once(call: &KnownCall) -> Vec<Fault> {
    let protocol = call.signature.protocol;
    let faults = [
        (Family::Nxdomain.into(), protocol == Protocol::Dns),
        (Family::Refuse.into(), protocol != Protocol::Dns),
        (Family::Hang.into(), true),
        (THROTTLED, protocol == Protocol::Kubernetes || protocol.is_any_api()),
        (Family::Errors.into(), protocol.is_any_api()),
        (status(409), call.could_conflict),
        (Family::Restart.into(), call.is_write),
        (Family::WatchExpire.into(), call.signature.verb == "watch"),
        (Family::WatchError.into(), call.signature.verb == "watch"),
    ];
    faults.into_iter().filter(|(_, suits)| *suits).map(|(fault, _)| fault).collect()
}

fn absent_fields(calls: &[KnownCall], baseline: &Baseline) -> Vec<Case> {
    let mut cases = Vec::new();
    for (resource, pointers) in &baseline.optional_fields {
        let Some((plural, group)) = resource.split_once('.') else { continue };
        let reader = calls.iter().map(|call| &call.signature).find(|call| {
            call.resource.as_ref().is_some_and(|it| it.plural == plural && it.group == group)
        });
        let Some(target) = reader.map(|call| &call.target) else { continue };
        cases.extend(pointers.iter().map(|pointer| {
            let aim = Aim::Field {
                target: target.clone(),
                group: group.into(),
                plural: plural.into(),
                pointer: pointer.clone(),
            };
            let is_section = pointers.iter().any(|it| it.starts_with(&format!("{pointer}/")));
            let is_of_work = baseline.kinds.get(resource) == Some(&baseline.kind_of_work);
            // A whole section of the work's spec is likeliest to be a pointer that nobody checks.
            let rank = (
                !pointer.starts_with("/spec/"),
                !is_of_work,
                !is_section,
                pointer.matches('/').count(),
            );
            (rank, Case::new(Family::Patch, aim, format!("read {resource} without {pointer}")))
        }));
    }
    cases.sort_by_key(|(rank, _)| *rank);
    cases.into_iter().map(|(_, case)| case).collect()
}

fn watched_target(calls: &[KnownCall]) -> Option<&String> {
    calls
        .iter()
        .map(|call| &call.signature)
        .find(|call| call.verb == "watch")
        .map(|call| &call.target)
}

fn unusual_events(calls: &[KnownCall]) -> Vec<Case> {
    let Some(target) = watched_target(calls) else { return Vec::new() };
    let aim = Aim::Events { target: target.clone() };
    let case = |family| Case::new(family, aim.clone(), "the watches".into());
    [Family::WatchBookmark, Family::WatchSplit].map(case).into()
}

/// A token is one for all calls, so one case is enough.
fn expired_token(calls: &[KnownCall], has_stages: bool) -> Option<Case> {
    let last_watch = calls.iter().rfind(|call| call.signature.verb == "watch")?;
    Some(case_on(last_watch, 1, Family::ExpireToken.into(), has_stages))
}

fn missed_events(calls: &[KnownCall], life: &[Stage], baseline: &Baseline) -> Vec<Case> {
    let Some(target) = watched_target(calls) else { return Vec::new() };
    let can_undo = |pair: &&[Stage]| match (&pair[0].action, &pair[1].action) {
        (
            Some(StageAction::Set { field: one, .. }),
            Some(StageAction::Set { field: other, .. }),
        ) => one == other,
        (Some(StageAction::Apply { .. }), Some(StageAction::Apply { .. })) => true,
        // A finalizer would keep the old object in the way of the new one.
        (Some(StageAction::Delete {}), Some(StageAction::Create {})) => !baseline.has_finalizers,
        _ => false,
    };
    let silences = life.windows(1).skip(1).chain(life.windows(2).filter(can_undo));
    let case = |stages: &[Stage]| {
        let stages: Vec<_> = stages.iter().map(|stage| stage.name.clone()).collect();
        let label = format!("the watches through `{}`", stages.join("` and `"));
        Case::new(Family::MissedEvents, Aim::Watches { target: target.clone(), stages }, label)
    };
    silences.map(case).collect()
}

/// The pasts that do harm are those that the subject last answered with a change, above all a deletion.
fn stale_reads(calls: &[KnownCall], life: &[Stage], baseline: &Baseline) -> Vec<Case> {
    let Some(target) = watched_target(calls) else { return Vec::new() };
    let custom = baseline.optional_fields.keys().filter_map(|resource| resource.split_once('.'));
    let groups = Vec::from_iter(custom.map(|(_, group)| group.to_owned()).collect::<BTreeSet<_>>());
    let mut cases = Vec::new();
    for (index, stage) in life.iter().enumerate() {
        let writes = || {
            let of_cluster = calls.iter().filter(|call| call.signature.target == *target);
            of_cluster.filter(|call| call.is_write && call.stage == stage.name)
        };
        let deletions = writes().filter(|call| call.signature.verb.starts_with("delete"));
        let mut moments: Vec<_> = deletions.take(MAX_DELETIONS).collect();
        let first = writes().next();
        moments
            .extend(first.filter(|first| moments.iter().all(|it| it.signature != first.signature)));
        // Once the work is gone, there is nothing left to harm.
        let later =
            life[index..].iter().take(2).filter(|it| it.action != Some(StageAction::Delete {}));
        // Each resource has a cache of its own, so the work may seem to be going while its parts are current.
        let only_work =
            first.filter(|_| stage.action == Some(StageAction::Delete {}) && !groups.is_empty());
        let pasts = moments.iter().map(|moment| (*moment, Vec::new()));
        let pasts: Vec<_> = pasts.chain(only_work.map(|moment| (moment, groups.clone()))).collect();
        for after in later {
            cases.extend(pasts.iter().map(|(moment, groups)| {
                let what = if groups.is_empty() { "" } else { "with the work alone " };
                let label = format!(
                    "a start after `{}`, {what}as at {} in `{}`",
                    after.name, moment.label, stage.name
                );
                let aim = Aim::Past {
                    target: target.clone(),
                    stage: stage.name.clone(),
                    call: moment.signature.clone(),
                    after: after.name.clone(),
                    groups: groups.clone(),
                };
                Case::new(Family::StaleRead, aim, label)
            }));
        }
    }
    // A namesake's deletion is the likeliest of all.
    cases.reverse();
    cases
}
