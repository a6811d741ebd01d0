//! What a subject's call means for the end state.

use brownout_journal::Call;

const WRITES: [&str; 12] = [
    "create",
    "update",
    "patch",
    "delete",
    "deletecollection",
    "POST",
    "PUT",
    "PATCH",
    "DELETE",
    "Put",
    "Txn",
    "DeleteRange",
];

/// Leader election, with a Lease or with the ConfigMap of older clients.
pub fn is_election(call: &Call) -> bool {
    call.resource.as_deref() == Some("leases")
        || call.user_agent.as_deref().is_some_and(|agent| agent.ends_with("/leader-election"))
}

/// Whatever it is for.
pub fn is_write(call: &Call) -> bool {
    call.verb.as_deref().or(call.method.as_deref()).is_some_and(|verb| WRITES.contains(&verb))
}

/// A write that is part of the subject's job. Events are best-effort, and reviews are never stored.
pub fn changes_state(call: &Call) -> bool {
    let resource = call.resource.as_deref().unwrap_or_default();
    let is_review = resource.ends_with("reviews")
        && matches!(call.group.as_deref(), Some("authentication.k8s.io" | "authorization.k8s.io"));
    is_write(call) && !is_election(call) && resource != "events" && !is_review
}

/// Built-in controllers make and delete these as a matter of course, so they hold no data.
pub fn is_replaceable(resource: &str) -> bool {
    matches!(resource, "pods" | "replicasets.apps" | "controllerrevisions.apps")
}
