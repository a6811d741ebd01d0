//! Whether the subject ever got to work, and if not, what the real server had against it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Kind, Rejection, Reply, Role};
use brownout_profiles::Protocol;

use super::run::RunState;

const KINDS_KEPT: usize = 256;
/// The groups with a dot in their name that kube-apiserver serves itself. Many CRDs end in `.k8s.io` too.
const BUILT_IN_GROUPS: [&str; 18] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
    "storagemigration",
];

/// Why a subject cannot do its job, whatever the faults do.
#[derive(Clone, Debug, PartialEq)]
pub struct Hindrance {
    pub obstacle: Obstacle,
    /// A permission or a CRD is missing, which its user has to supply.
    pub is_set_up: bool,
    /// It has done nothing at all, so what it failed to do says nothing about it.
    pub is_total: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Refused(Refusal),
    /// It never won its Lease. The reply is the server's last word on that.
    LostElection(Arc<Call>, Reply),
}

#[derive(Default)]
pub struct Fitness {
    refusals: BTreeMap<CallKind, Refusal>,
    candidacy: Option<Candidacy>,
    has_led: bool,
    has_written: bool,
    watches_custom_resource: bool,
}

/// A resource with its group and namespace, then a subresource and a verb.
type CallKind = ([Option<String>; 3], [Option<String>; 2]);

/// Calls of one kind that the real server has turned down, with none accepted since.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub call: Arc<Call>,
    pub reply: Reply,
    pub cause: RefusalCause,
    pub times: usize,
    pub first: Duration,
    pub last: Duration,
    /// A step may have brought it about on purpose.
    follows_step: bool,
}

/// The most telling comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RefusalCause {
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

impl Fitness {
    /// Takes an answer of the real API server.
    pub(crate) fn observe(&mut self, call: &Arc<Call>, reply: &Reply, run: &RunState) {
        if call.protocol != Protocol::Kubernetes || reply.fault.is_some() || reply.code.is_none() {
            return;
        }
        if call.is_election() && call.name.is_some() && call.kind == Kind::Request {
            self.follow_election(call, reply, run.now);
        }
        if reply.is_accepted() {
            return self.accept(call);
        }
        let Some(cause) = cause_of(call, reply, run.any_fault_active()) else { return };
        if self.refusals.len() < KINDS_KEPT {
            let new = || Refusal {
                call: call.clone(),
                reply: reply.clone(),
                cause,
                times: 0,
                first: run.now,
                last: run.now,
                follows_step: run.steps_have_begun(run.now),
            };
            let refusal = self.refusals.entry(kind_of(call)).or_insert_with(new);
            refusal.times += 1;
            refusal.last = run.now;
        }
    }

    /// Takes a call that the real server carried out.
    pub(crate) fn accept(&mut self, call: &Call) {
        self.has_led |= call.is_write() && call.is_election();
        self.has_written |= call.writes_work();
        self.watches_custom_resource |=
            call.kind == Kind::Watch && call.group.as_deref().is_some_and(is_custom);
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
    pub(crate) fn start_life(&mut self) {
        self.refusals.clear();
    }

    pub fn has_written(&self) -> bool {
        self.has_written
    }

    pub fn was_refused(&self) -> bool {
        !self.refusals.is_empty()
    }

    pub(crate) fn hindrance(&self, run: &RunState) -> Option<Hindrance> {
        let refusals = self.refusals.values().filter(|refusal| self.is_hindered_by(refusal, run));
        let (obstacle, is_set_up) = match refusals.min_by_key(|it| (it.cause, it.first)) {
            Some(refusal) => {
                let is_set_up =
                    refusal.cause != RefusalCause::RejectedWrite && !refusal.follows_step;
                (Obstacle::Refused(refusal.clone()), is_set_up)
            }
            None => {
                let Candidacy { call, reply, .. } = self.contested_election(run)?;
                (Obstacle::LostElection(call.clone(), reply.clone()), false)
            }
        };
        Some(Hindrance { obstacle, is_set_up, is_total: !self.has_written })
    }

    fn is_hindered_by(&self, refusal: &Refusal, run: &RunState) -> bool {
        let is_only_write = refusal.call.is_write() && !self.has_written;
        match refusal.cause {
            RefusalCause::MissingPermission => is_only_write || refusal.is_repeated(run),
            // Operators look for the CRDs of optional add-ons, too.
            RefusalCause::MissingCrd if !refusal.call.is_write() => {
                refusal.is_repeated(run) && self.is_idle()
            }
            _ => is_only_write || (refusal.is_repeated(run) && refusal.goes_on(run)),
        }
    }

    fn is_idle(&self) -> bool {
        !self.has_written && !self.watches_custom_resource
    }

    fn contested_election(&self, run: &RunState) -> Option<&Candidacy> {
        let candidacy = self.candidacy.as_ref().filter(|_| !self.has_led && !self.has_written);
        candidacy.filter(|it| it.tries >= run.tolerances().election_tries)
    }

    /// Since when it has been trying in vain to win its Lease.
    pub(crate) fn candidate_since(&self, run: &RunState) -> Option<Duration> {
        Some(self.contested_election(run)?.first)
    }

    /// Whether it has done nothing yet, and may be about to repeat a call that was turned down.
    pub(crate) fn may_ask_again(&self, run: &RunState) -> bool {
        let is_fresh = |it: &Refusal| run.now < it.first + run.tolerances().second_look.0;
        self.is_idle() && self.refusals.values().any(is_fresh)
    }

    /// The likeliest cause of an early exit, if the server gave one.
    pub(crate) fn last_refusal(&self) -> Option<&Refusal> {
        self.refusals.values().max_by_key(|it| (std::cmp::Reverse(it.cause), it.last))
    }

    /// Those that are repeated, and leave the subject able to work.
    pub fn harmless_refusals(&self, run: &RunState) -> impl Iterator<Item = &Refusal> {
        self.refusals.values().filter(|it| it.is_repeated(run) && !self.is_hindered_by(it, run))
    }
}

impl Refusal {
    /// More than the burst that one attempt at start-up can be.
    fn is_repeated(&self, run: &RunState) -> bool {
        let limits = run.tolerances();
        let are_many = self.times >= limits.many_refusals;
        let burst = if are_many { limits.many_refusals_burst } else { limits.few_refusals_burst };
        self.last >= self.first + burst.0
    }

    /// A back-off that doubles waits as long again as it has lasted.
    fn goes_on(&self, run: &RunState) -> bool {
        run.now <= self.last + (self.last - self.first) * 2 + run.tolerances().second_look.0
    }
}

fn is_custom(group: &str) -> bool {
    group.contains('.')
        && !group.strip_suffix(".k8s.io").is_some_and(|it| BUILT_IN_GROUPS.contains(&it))
}

fn kind_of(call: &Call) -> CallKind {
    let resource = call.resource.as_ref().or(call.path.as_ref()).cloned();
    (
        [resource, call.group.clone(), call.namespace.clone()],
        [call.subresource.clone(), call.verb.clone()],
    )
}

fn cause_of(call: &Call, reply: &Reply, fault_active: bool) -> Option<RefusalCause> {
    let code = reply.code.as_deref()?;
    let is_removal = call.verb.as_deref().is_some_and(|verb| verb.starts_with("delete"));
    if call.resource.is_none() {
        let group_version = call.path.as_deref()?.strip_prefix("/apis/")?.trim_end_matches('/');
        return (code == "404" && group_version.contains('/')).then_some(RefusalCause::MissingCrd);
    }
    match reply.rejection {
        // Events are sent on a best-effort basis, and what is not there needs no removal.
        _ if call.role() == Role::Event || call.dry_run || (is_removal && code == "404") => None,
        Some(Rejection::MissingPermission) => Some(RefusalCause::MissingPermission),
        Some(Rejection::UnknownResource) => Some(RefusalCause::MissingCrd),
        _ if !call.is_write() => None,
        Some(Rejection::MissingNamespace) => Some(RefusalCause::RejectedWrite),
        None => (!fault_active && matches!(code, "400" | "403" | "404" | "422"))
            .then_some(RefusalCause::RejectedWrite),
    }
}

#[test]
fn a_crd_may_be_in_a_group_of_the_kubernetes_project() {
    assert!(
        ["gateway.networking.k8s.io", "snapshot.storage.k8s.io", "a.example"]
            .into_iter()
            .all(is_custom)
    );
    assert!(
        !["", "apps", "networking.k8s.io", "rbac.authorization.k8s.io"].into_iter().any(is_custom)
    );
}
