//! Whether the subject ever got to work, and if not, what the real server had against it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Kind, Rejection, Reply};
use brownout_profiles::Protocol;

use super::ledger::Attempt;

/// A subject that installs its own CRD or RBAC is turned down for a moment, too.
const HOPELESS_AFTER: Duration = Duration::from_secs(8);
/// controller-runtime looks for a missing CRD every 10 s.
const SECOND_LOOK: Duration = Duration::from_secs(12);
/// Outlasts the usual Lease of a predecessor.
const ELECTION: Duration = Duration::from_secs(45);
const KINDS_KEPT: usize = 256;

/// Why a subject cannot do its job, whatever the faults do.
pub(super) struct Hindrance {
    pub reason: String,
    /// A permission or a CRD is missing, which its user has to supply.
    pub is_set_up: bool,
    /// Waiting any longer would change nothing.
    pub is_hopeless: bool,
    /// It has done nothing at all, so what it failed to do says nothing about it.
    pub is_total: bool,
}

#[derive(Default)]
pub(super) struct Fitness {
    refusals: BTreeMap<CallKind, Refusal>,
    candidacy: Option<Candidacy>,
    has_led: bool,
    has_written: bool,
    watches_custom_resource: bool,
}

/// A resource with its group and namespace, then a subresource and a verb.
type CallKind = ([Option<String>; 3], [Option<String>; 2]);

/// Calls of one kind that the real server has turned down, with none accepted since.
struct Refusal {
    call: Arc<Call>,
    reply: Reply,
    cause: Cause,
    times: usize,
    first: Duration,
    last: Duration,
    /// A step may have brought it about on purpose.
    follows_step: bool,
}

/// The most telling comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    MissingPermission,
    MissingCrd,
    RejectedWrite,
}

struct Candidacy {
    call: Arc<Call>,
    reply: Reply,
    first: Duration,
    tries: usize,
}

/// What else is going on when an answer comes.
#[derive(Clone, Copy)]
pub(super) struct Circumstances {
    pub now: Duration,
    pub fault_active: bool,
    pub follows_step: bool,
}

impl Fitness {
    /// Takes an answer of the real API server.
    pub fn observe(&mut self, attempt: &Attempt, reply: &Reply, circumstances: Circumstances) {
        let call = &attempt.call;
        if call.protocol != Protocol::Kubernetes || reply.fault.is_some() || reply.code.is_none() {
            return;
        }
        if call.is_about_lease() && call.name.is_some() && call.kind == Kind::Request {
            self.follow_election(call, reply, circumstances.now);
        }
        if reply.is_accepted() {
            return self.accept(call);
        }
        let Some(cause) = cause_of(call, reply, circumstances.fault_active) else { return };
        let Circumstances { now, follows_step, .. } = circumstances;
        if self.refusals.len() < KINDS_KEPT {
            let new = || Refusal {
                call: call.clone(),
                reply: reply.clone(),
                cause,
                times: 0,
                first: now,
                last: now,
                follows_step,
            };
            let refusal = self.refusals.entry(kind_of(call)).or_insert_with(new);
            refusal.times += 1;
            refusal.last = now;
        }
    }

    /// Takes a call that the real server carried out.
    pub fn accept(&mut self, call: &Call) {
        self.has_led |= call.is_write() && call.is_about_lease();
        self.has_written |= call.is_write() && !call.is_housekeeping();
        let is_custom = |group: &String| group.contains('.') && !group.ends_with(".k8s.io");
        self.watches_custom_resource |=
            call.kind == Kind::Watch && call.group.as_ref().is_some_and(is_custom);
        if self.refusals.is_empty() {
            return;
        }
        let kind = kind_of(call);
        // An update that finds nothing is made good by a create.
        let is_cured = |other: &CallKind, refusal: &Refusal| {
            *other == kind
                || (call.is_write()
                    && other.0 == kind.0
                    && refusal.reply.code.as_deref() == Some("404"))
        };
        self.refusals.retain(|other, refusal| !is_cured(other, refusal));
    }

    fn follow_election(&mut self, call: &Arc<Call>, reply: &Reply, now: Duration) {
        let new = || Candidacy { call: call.clone(), reply: reply.clone(), first: now, tries: 0 };
        let candidacy = self.candidacy.get_or_insert_with(new);
        candidacy.tries += 1;
        if call.is_write() {
            candidacy.reply = reply.clone();
        }
    }

    /// What one life asks once, the next one asks once too.
    pub fn start_life(&mut self) {
        self.refusals.clear();
    }

    pub fn has_written(&self) -> bool {
        self.has_written
    }

    pub fn was_refused(&self) -> bool {
        !self.refusals.is_empty()
    }

    pub fn hindrance(&self, now: Duration) -> Option<Hindrance> {
        let refusals = self.refusals.values().filter(|refusal| self.is_hindered_by(refusal, now));
        let Some(refusal) = refusals.min_by_key(|refusal| (refusal.cause, refusal.first)) else {
            return self.lost_election();
        };
        let is_set_up = refusal.cause != Cause::RejectedWrite && !refusal.follows_step;
        Some(Hindrance {
            reason: refusal.describe(),
            is_set_up,
            is_hopeless: refusal.last >= refusal.first + HOPELESS_AFTER
                && (is_set_up || !self.has_written),
            is_total: !self.has_written,
        })
    }

    fn is_hindered_by(&self, refusal: &Refusal, now: Duration) -> bool {
        let is_only_write = refusal.call.is_write() && !self.has_written;
        match refusal.cause {
            Cause::MissingPermission => is_only_write || refusal.is_repeated(),
            // Operators look for the CRDs of optional add-ons, too.
            Cause::MissingCrd if !refusal.call.is_write() => {
                refusal.is_repeated() && !self.has_written && !self.watches_custom_resource
            }
            _ => is_only_write || (refusal.is_repeated() && refusal.goes_on(now)),
        }
    }

    fn lost_election(&self) -> Option<Hindrance> {
        let Candidacy { call, reply, .. } = self.contested_election()?;
        let part = |part: &Option<String>| part.clone().unwrap_or_default();
        let why = match reply.is_accepted() {
            true => "another holds it".into(),
            false => format!("the server says {reply}"),
        };
        let lease = format!("{}/{}", part(&call.namespace), part(&call.name));
        Some(Hindrance {
            reason: format!("it never won the Lease {lease}: {why}"),
            is_set_up: false,
            is_hopeless: false,
            is_total: true,
        })
    }

    fn contested_election(&self) -> Option<&Candidacy> {
        self.candidacy.as_ref().filter(|it| it.tries >= 2 && !self.has_led && !self.has_written)
    }

    /// What would show whether a subject that has done nothing yet can work at all.
    pub fn awaited(&self, now: Duration) -> Option<&'static str> {
        if self.contested_election().is_some_and(|candidacy| now < candidacy.first + ELECTION) {
            return Some("the subject to win its Lease");
        }
        let is_idle = !self.has_written && !self.watches_custom_resource;
        let is_fresh = |refusal: &Refusal| now < refusal.first + SECOND_LOOK;
        (is_idle && self.refusals.values().any(is_fresh))
            .then_some("the subject to repeat a call that the server turned down")
    }

    /// The likeliest cause of an early exit, if the server gave one.
    pub fn last_refusal(&self) -> Option<String> {
        let refusals = self.refusals.values();
        refusals.max_by_key(|it| (std::cmp::Reverse(it.cause), it.last)).map(Refusal::describe)
    }

    /// For refusals that are repeated and leave the subject able to work.
    pub fn notes(&self, now: Duration) -> impl Iterator<Item = String> {
        let harmless = self
            .refusals
            .values()
            .filter(move |refusal| refusal.is_repeated() && !self.is_hindered_by(refusal, now));
        harmless.take(3).map(|Refusal { call, reply, times, .. }| {
            format!("The real server turned down {call} {times} times: {reply}")
        })
    }
}

impl Refusal {
    /// More than the burst that one attempt at start-up can be.
    fn is_repeated(&self) -> bool {
        let least = Duration::from_secs(if self.times >= 3 { 1 } else { 5 });
        self.last >= self.first + least
    }

    /// A back-off that doubles waits as long again as it has lasted.
    fn goes_on(&self, now: Duration) -> bool {
        now <= self.last + (self.last - self.first) * 2 + SECOND_LOOK
    }

    fn describe(&self) -> String {
        let Self { call, reply, .. } = self;
        let joined = |first: &Option<String>, joint: &str, second: &Option<String>| {
            let parts = [first, second].into_iter().flatten().filter(|part| !part.is_empty());
            parts.cloned().collect::<Vec<_>>().join(joint)
        };
        let resource =
            joined(&Some(joined(&call.resource, ".", &call.group)), "/", &call.subresource);
        match self.cause {
            Cause::MissingPermission => {
                let verb = call.verb.as_deref().unwrap_or_default();
                format!("it lacks the permission `{verb}` on `{resource}`: the server says {reply}")
            }
            Cause::MissingCrd => {
                let api = call.path.as_deref().unwrap_or_default().trim_start_matches("/apis/");
                let missing = if call.resource.is_some() { &resource } else { api };
                format!("the cluster has no CRD for `{missing}`: the server says {reply}")
            }
            Cause::RejectedWrite => format!("the server keeps rejecting {call}: {reply}"),
        }
    }
}

fn kind_of(call: &Call) -> CallKind {
    let resource = call.resource.as_ref().or(call.path.as_ref()).cloned();
    (
        [resource, call.group.clone(), call.namespace.clone()],
        [call.subresource.clone(), call.verb.clone()],
    )
}

fn cause_of(call: &Call, reply: &Reply, fault_active: bool) -> Option<Cause> {
    let code = reply.code.as_deref()?;
    let is_removal = call.verb.as_deref().is_some_and(|verb| verb.starts_with("delete"));
    let Some(resource) = &call.resource else {
        let group_version = call.path.as_deref()?.strip_prefix("/apis/")?.trim_end_matches('/');
        return (code == "404" && group_version.contains('/')).then_some(Cause::MissingCrd);
    };
    match reply.rejection {
        // Events are sent on a best-effort basis, and what is not there needs no removal.
        _ if resource == "events" || call.dry_run || (is_removal && code == "404") => None,
        Some(Rejection::MissingPermission) => Some(Cause::MissingPermission),
        Some(Rejection::UnknownResource) => Some(Cause::MissingCrd),
        _ if !call.is_write() => None,
        Some(Rejection::MissingNamespace) => Some(Cause::RejectedWrite),
        None => (!fault_active && matches!(code, "400" | "403" | "404" | "422"))
            .then_some(Cause::RejectedWrite),
    }
}
