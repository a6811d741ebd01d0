//! Which protocol carries which fault and matcher. It drives both the checks and the reference page.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

use crate::Key;
use crate::faults::TABLE;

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
}

use Protocol::{Dns, Etcd, Http, Kubernetes, Tcp};

pub(crate) const ALL: &[Protocol] = &[Tcp, Http, Kubernetes, Etcd, Dns];
pub(crate) const WITH_HTTP: &[Protocol] = &[Http, Kubernetes, Etcd];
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
    pub effect: &'static str,
}

impl Protocol {
    pub const ALL: &[Protocol] = ALL;

    pub fn name(self) -> &'static str {
        match self {
            Tcp => "tcp",
            Http => "http",
            Kubernetes => "kubernetes",
            Etcd => "etcd",
            Dns => "dns",
        }
    }

    /// The keys that describe this protocol's traffic.
    pub(crate) fn keys(self) -> &'static [Key] {
        use Key::*;
        match self {
            Tcp => &[Client, Upstream],
            Http => &[Client, Upstream, Method, Path, Query, Header, UserAgent],
            Kubernetes => &[
                Client,
                Upstream,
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
                Stage,
            ],
            Etcd => &[Client, Upstream, Method, EtcdKey],
            Dns => &[Client, Upstream, Name, Type, Transport],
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

/// The Markdown tables of faults and matchers that the reference page holds.
pub fn reference_tables() -> String {
    let schema = crate::json_schema();
    let mut text = String::from(
        "| Fault | Options | Protocols | Matches | The client sees |\n|---|---|---|---|---|\n",
    );
    for row in TABLE {
        let protocols = if row.protocols == ALL {
            "all".into()
        } else {
            quoted(row.protocols.iter().map(|p| p.name()))
        };
        let reach = match row.reach {
            Reach::Endpoint => "endpoints",
            Reach::Connection => "connections",
            Reach::Request => "requests",
        };
        let options = quoted(crate::schema::fault_options(&schema, row.name));
        let _ = writeln!(
            text,
            "| `{}` | {options} | {protocols} | {reach} | {} |",
            row.name, row.effect
        );
    }
    text += "\n| What is matched | Keys |\n|---|---|\n";
    let by_reach = [
        ("endpoints".to_owned(), &[Key::Upstream][..]),
        ("endpoints, under capture".to_owned(), Reach::Endpoint.keys(Tcp)),
        ("connections".to_owned(), Tcp.keys()),
    ];
    let by_protocol =
        ALL[1..].iter().map(|protocol| (format!("`{protocol}` requests"), protocol.keys()));
    for (what, keys) in by_reach.into_iter().chain(by_protocol) {
        let _ = writeln!(text, "| {what} | {} |", quoted(keys.iter().map(|key| key.name())));
    }
    text
}
