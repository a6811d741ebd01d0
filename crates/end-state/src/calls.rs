//! What a subject's call means for the end state.

use brownout_journal::{Call, Role};
use brownout_profiles::Effect;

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
    call.is_election()
        || call.user_agent.as_deref().is_some_and(|agent| agent.ends_with("/leader-election"))
}

/// Whatever it is for.
pub fn is_write(call: &Call) -> bool {
    match call.effect() {
        Some(effect) => effect != Effect::Read,
        None => {
            call.verb.as_deref().or(call.method.as_deref()).is_some_and(|it| WRITES.contains(&it))
        }
    }
}

/// A write that is part of the subject's job. Events are best-effort, and reviews are never stored.
pub fn changes_state(call: &Call) -> bool {
    is_write(call) && !is_election(call) && call.role() != Role::Event && !call.is_review()
}

/// Built-in controllers make and delete these as a matter of course, so they hold no data.
pub fn is_replaceable(resource: &str) -> bool {
    matches!(resource, "pods" | "replicasets.apps" | "controllerrevisions.apps")
}
