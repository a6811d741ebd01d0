//! What a subject's call means for the end state.

use brownout_engine::Call;

use crate::Collection;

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

impl Collection {
    /// The one that a request is about.
    pub fn of_call(call: &Call) -> Option<Self> {
        let resource = call.resource.as_deref()?;
        let api_version = match call.path.as_ref()?.split('/').collect::<Vec<_>>()[..] {
            ["", "api", version, ..] => version.to_owned(),
            ["", "apis", group, version, ..] => format!("{group}/{version}"),
            _ => return None,
        };
        let namespace = call.namespace.as_deref().filter(|_| resource != "namespaces");
        Some(Self::new(&api_version, resource, namespace.unwrap_or_default()))
    }

    /// `PLURAL.GROUP`, or in the core group `PLURAL`.
    pub fn resource(&self) -> String {
        match self.path().split('/').collect::<Vec<_>>()[..] {
            ["", "apis", group, .., plural] => format!("{plural}.{group}"),
            [.., plural] => plural.into(),
            [] => String::new(),
        }
    }

    /// Such as `/apis/apps/v1`.
    pub(super) fn api_path(&self) -> String {
        let steps = if self.path().starts_with("/apis/") { 4 } else { 3 };
        self.path().split('/').take(steps).collect::<Vec<_>>().join("/")
    }
}
