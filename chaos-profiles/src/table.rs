//! Which protocol carries which fault and matcher. It drives both the checks and the reference page.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Key;

/// What a target speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[default]
    Tcp,
    Http,
    Kubernetes,
    Etcd,
    Dns,
    Grpc,
}

use Protocol::{Dns, Etcd, Grpc, Http, Kubernetes, Tcp};

pub(crate) const ALL: &[Protocol] = &[Tcp, Http, Grpc, Kubernetes, Etcd, Dns];
pub(crate) const WITH_HTTP: &[Protocol] = &[Http, Grpc, Kubernetes, Etcd];
pub(crate) const APIS: &[Protocol] = &[Http, Grpc, Kubernetes];
pub(crate) const WITH_GRPC: &[Protocol] = &[Http, Grpc, Etcd];
pub(crate) const HTTP: &[Protocol] = &[Http, Kubernetes];
pub(crate) const KUBERNETES: &[Protocol] = &[Kubernetes];
pub(crate) const ETCD: &[Protocol] = &[Etcd];
pub(crate) const DNS: &[Protocol] = &[Dns];

/// What a fault acts on, which decides the matchers it can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Endpoint,
    Connection,
    Request,
}

#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub name: &'static str,
    pub protocols: &'static [Protocol],
    pub reach: Reach,
}

impl Protocol {
    pub const ALL: &[Protocol] = ALL;

    pub fn name(self) -> &'static str {
        match self {
            Tcp => "tcp",
            Http => "http",
            Grpc => "grpc",
            Kubernetes => "kubernetes",
            Etcd => "etcd",
            Dns => "dns",
        }
    }

    /// Whether it carries the requests of an API that Brownout has no knowledge of.
    pub fn is_any_api(self) -> bool {
        matches!(self, Http | Grpc)
    }

    /// The keys that describe this protocol's traffic.
    pub(crate) fn keys(self) -> &'static [Key] {
        use Key::*;
        match self {
            Tcp => &[Client, Upstream, Program, Replica],
            Http => &[
                Client, Upstream, Program, Replica, Method, Path, Query, Header, UserAgent, Effect,
                Stage,
            ],
            Grpc => &[
                Client, Upstream, Program, Replica, Service, Method, Path, Header, UserAgent,
                Effect, Stage,
            ],
            Kubernetes => &[
                Client,
                Upstream,
                Program,
                Replica,
                Method,
                Path,
                Query,
                Header,
                UserAgent,
                Verb,
                Group,
                Resource,
                Subresource,
                Namespace,
                Name,
                Object,
                Stage,
            ],
            Etcd => &[Client, Upstream, Program, Replica, Method, EtcdKey],
            Dns => &[Client, Upstream, Program, Name, Type, Transport],
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Reach {
    pub fn keys(self, protocol: Protocol) -> &'static [Key] {
        match self {
            Self::Endpoint | Self::Connection => Tcp.keys(),
            Self::Request => protocol.keys(),
        }
    }
}

pub(crate) fn quoted<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
}
