//! What a call is for, and what its reply amounts to.

use brownout_profiles::{Outcome, Protocol};

use crate::{Call, Kind, Reply};

/// What a call is for. All but `Work` can go on while a subject's real work is stuck.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Work,
    /// A dial or a connection that only carries requests. On `tcp` they are the work.
    Transport,
    Lease,
    /// A Kubernetes Event, which is sent on a best-effort basis.
    Event,
    /// What the server offers, and who its members are.
    Discovery,
    Health,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyClass {
    /// The real server did what was asked.
    Accepted,
    /// The real server answered "no such thing" or "someone was first".
    Declined,
    /// A real failure that trying again could cure.
    Transient,
    /// The real server would say the same again.
    Rejected,
    /// The client stopped waiting.
    GivenUp,
    Injected,
}

impl Call {
    pub fn role(&self) -> Role {
        let is_health =
            matches!(self.path.as_deref(), Some("/health" | "/healthz" | "/livez" | "/readyz"));
        match (self.protocol, self.resource.as_deref()) {
            (Protocol::Tcp, _) => Role::Work,
            _ if self.is_route() => Role::Transport,
            _ if is_health => Role::Health,
            (Protocol::Kubernetes, None) => Role::Discovery,
            (Protocol::Kubernetes, Some("leases")) => Role::Lease,
            (Protocol::Kubernetes, Some("events")) => Role::Event,
            (Protocol::Etcd, _) => self.etcd_role(),
            _ => Role::Work,
        }
    }

    fn etcd_role(&self) -> Role {
        let is_health_key = |key: &String| key == "health" || key.ends_with("/health");
        match self.method.as_deref().unwrap_or_default() {
            method if method.starts_with("Lease") => Role::Lease,
            "Status" | "MemberList" => Role::Discovery,
            "Alarm" => Role::Health,
            _ if self.keys.iter().any(is_health_key) => Role::Health,
            _ => Role::Work,
        }
    }

    /// Whether this is a dial or a connection, with no request in it.
    pub fn is_route(&self) -> bool {
        matches!(self.kind, Kind::Dial | Kind::Connection)
    }

    /// Whether it is about a Kubernetes Lease. Those of etcd elect nobody.
    pub fn is_election(&self) -> bool {
        self.protocol == Protocol::Kubernetes && self.role() == Role::Lease
    }

    /// A question that is sent as a create, and stores nothing.
    pub fn is_review(&self) -> bool {
        self.resource.as_ref().is_some_and(|it| it.ends_with("reviews"))
            && matches!(
                self.group.as_deref(),
                Some("authentication.k8s.io" | "authorization.k8s.io")
            )
    }

    /// Whether it asks a Kubernetes API server to store or remove something.
    pub fn is_write(&self) -> bool {
        let verbs = ["create", "update", "patch", "delete", "deletecollection"];
        self.verb.as_deref().is_some_and(|verb| verbs.contains(&verb))
            && !self.dry_run
            && !self.is_review()
    }

    /// Whether it is a write that is part of the client's job.
    pub fn writes_work(&self) -> bool {
        self.is_write() && self.role() == Role::Work
    }
}

impl Reply {
    pub fn class(&self) -> ReplyClass {
        match (self.outcome, self.code.as_deref()) {
            (Outcome::Ok, _) => ReplyClass::Accepted,
            (_, None) if self.by_client => ReplyClass::GivenUp,
            (Outcome::Injected, _) => ReplyClass::Injected,
            _ if self.declined => ReplyClass::Declined,
            (_, Some("404" | "409" | "NXDOMAIN")) => ReplyClass::Declined,
            // 14 is gRPC's UNAVAILABLE.
            (_, None | Some("429" | "500" | "502" | "503" | "504" | "14" | "SERVFAIL")) => {
                ReplyClass::Transient
            }
            _ => ReplyClass::Rejected,
        }
    }

    pub fn is_accepted(&self) -> bool {
        self.class() == ReplyClass::Accepted
    }

    /// Whether the real server dealt with the call.
    pub fn got_through(&self) -> bool {
        matches!(self.class(), ReplyClass::Accepted | ReplyClass::Declined)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{RuleRef, fake};

    #[test]
    fn a_call_has_one_role() {
        let path = |path: &str| Call {
            path: Some(path.into()),
            ..Call::on_loopback(Kind::Request, "api", Protocol::Kubernetes)
        };
        let etcd = |method: &str, key: &str| Call {
            method: Some(method.into()),
            keys: vec![key.into()],
            ..Call::on_loopback(Kind::Request, "etcd", Protocol::Etcd)
        };
        for (call, role) in [
            (fake::call("create pods"), Role::Work),
            (fake::call("update leases"), Role::Lease),
            (fake::call("create events"), Role::Event),
            (path("/apis"), Role::Discovery),
            (path("/readyz"), Role::Health),
            (etcd("Put", "/registry/pods/a"), Role::Work),
            (etcd("Range", "/registry/health"), Role::Health),
            (etcd("LeaseGrant", ""), Role::Lease),
            (Call::on_loopback(Kind::Connection, "api", Protocol::Http), Role::Transport),
            (Call::on_loopback(Kind::Connection, "db", Protocol::Tcp), Role::Work),
        ] {
            assert_eq!(call.role(), role, "{call}");
        }
    }

    #[test]
    fn a_reply_has_one_class() {
        let injected = Reply::injected(RuleRef { run: 1, rule: "a".into() });
        for (reply, class) in [
            (Reply::closed_by_client(), ReplyClass::Accepted),
            (Reply::answer(false, 404), ReplyClass::Declined),
            (Reply::answer(false, 503), ReplyClass::Transient),
            (Reply::failed("reset"), ReplyClass::Transient),
            (Reply::answer(false, 403), ReplyClass::Rejected),
            (Reply { by_client: true, ..Reply::failed("gone") }, ReplyClass::GivenUp),
            (injected.with_code(404), ReplyClass::Injected),
        ] {
            assert_eq!(reply.class(), class, "{reply}");
        }
    }
}
