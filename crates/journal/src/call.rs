//! What a data plane saw: a dial, a connection, a request, a watch or a DNS query.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use brownout_profiles::{Address, Host, Protocol};
use serde::{Deserialize, Serialize};

use crate::{Caller, FlowId, Program};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    /// A dial that a fault turned away.
    Dial,
    #[default]
    Connection,
    Request,
    Watch,
    Query,
}

/// What a Kubernetes client asks for in place of whole objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Representation {
    Metadata,
    Table,
}

/// What a write says of a Lease. A patch may leave either part as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaseClaim {
    /// Empty when the Lease is given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<u32>,
}

/// The parts of a request that are too sensitive to journal unless a profile asks for them.
pub trait RequestHead: Send + Sync {
    fn query(&self, name: &str) -> Vec<String>;
    fn header(&self, name: &str) -> Vec<String>;
}

/// Finds the caller behind a socket that is still open.
pub trait Attribution: Send + Sync {
    fn caller(&self, kind: Kind, client: SocketAddr, server: &Address) -> Caller;
}

/// One attempt to reach a target. It holds no credentials and no bodies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    pub kind: Kind,
    pub target: Arc<str>,
    pub protocol: Protocol,
    pub upstream: Arc<Address>,
    pub client: SocketAddr,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<FlowId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<Arc<Program>>,
    /// A server's call to itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub to_itself: bool,
    /// Another replica held the Lease when it began.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_standby: bool,
    /// A connection that is older than the capture, and goes straight to its server.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncaptured: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_agent: Option<String>,
    /// The name of an RPC, or of what an AWS-style API is asked to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    /// Of an RPC to an `http` or `grpc` target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verb: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresource: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The watch stands for a list too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub initial_events: bool,
    /// It starts to read every object: a list's first page, or a watch that sends them all first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub whole_state: bool,
    /// A later page of a list.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field_selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub representation: Option<Representation>,
    /// The version that a read asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_version: Option<String>,
    /// When the server is asked to end a watch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<u64>,
    /// Of a create that leaves the name to the server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generate_name: Option<String>,
    /// A write that stores nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// A write that holds only for one version or UID of its object.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub conditional: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<LeaseClaim>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
    /// An RPC that was posted as JSON to etcd's gateway.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gateway: bool,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub record_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transport: Option<String>,
    /// The stage in which it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<Arc<str>>,
    /// Only the parameters that an armed expectation matches on.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub query: BTreeMap<String, Vec<String>>,
    /// Only the headers that an armed expectation matches on, by lower-case name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Vec<String>>,
}

impl Call {
    pub fn new(
        kind: Kind,
        target: Arc<str>,
        protocol: Protocol,
        upstream: Arc<Address>,
        client: SocketAddr,
    ) -> Self {
        Self {
            kind,
            target,
            protocol,
            upstream,
            client: SocketAddr::new(client.ip().to_canonical(), client.port()),
            connection: None,
            program: None,
            to_itself: false,
            by_standby: false,
            uncaptured: false,
            method: None,
            path: None,
            user_agent: None,
            operation: None,
            service: None,
            verb: None,
            group: None,
            resource: None,
            subresource: None,
            namespace: None,
            name: None,
            initial_events: false,
            whole_state: false,
            continues: false,
            label_selector: None,
            field_selector: None,
            representation: None,
            resource_version: None,
            timeout_seconds: None,
            generate_name: None,
            dry_run: false,
            conditional: false,
            lease: None,
            keys: Vec::new(),
            gateway: false,
            record_type: None,
            transport: None,
            stage: None,
            query: BTreeMap::new(),
            headers: BTreeMap::new(),
        }
    }

    pub fn by(self, caller: Caller) -> Self {
        Self { program: caller.program, to_itself: caller.is_server, ..self }
    }

    /// A call between two loopback addresses, for tests.
    pub fn on_loopback(kind: Kind, target: &str, protocol: Protocol) -> Self {
        let upstream =
            Address { host: Host::Ip(Ipv4Addr::LOCALHOST.into()), zone: None, port: Some(1) };
        Self::new(
            kind,
            target.into(),
            protocol,
            Arc::new(upstream),
            (Ipv4Addr::LOCALHOST, 2).into(),
        )
    }

    /// Whether a Kubernetes API server could answer it with 409, whatever other clients do.
    pub fn could_conflict(&self) -> bool {
        // Reviews and subresources store nothing under a new name, and the server retries a generated one.
        let claims_name = self.name.is_some() && self.subresource.is_none();
        self.conditional || (claims_name && self.verb.as_deref() == Some("create"))
    }

    fn sender(&self) -> (IpAddr, Option<&str>) {
        (self.client.ip(), self.program.as_ref().map(|program| &*program.name))
    }

    /// The same for every dial and connection from one client to one endpoint.
    pub fn route_key(&self) -> u64 {
        hash((&self.target, self.sender(), &self.upstream))
    }

    /// The same for an attempt and its repeats.
    pub fn attempt_key(&self) -> u64 {
        if self.is_route() {
            return self.route_key();
        }
        // Informers answer a failed list with a watch that lists, and a failed watch with a list.
        let verb = self
            .verb
            .as_deref()
            .or(self.method.as_deref())
            .map(|verb| if verb == "watch" { "list" } else { verb });
        let path = self.path.as_ref().filter(|_| self.resource.is_none());
        let object = (&self.group, &self.resource, &self.subresource, &self.namespace, &self.name);
        let selection = (&self.label_selector, &self.field_selector, self.representation);
        hash((
            &self.target,
            self.sender(),
            &self.user_agent,
            (verb, &self.operation),
            path,
            object,
            selection,
            &self.generate_name,
            self.dry_run,
            &self.keys,
            &self.record_type,
        ))
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn text(field: &Option<String>) -> &str {
            field.as_deref().unwrap_or_default()
        }
        let part = |before: &str, field: &Option<String>, after: &str| match text(field) {
            "" => String::new(),
            value => format!("{before}{value}{after}"),
        };
        match (self.kind, &self.resource) {
            (Kind::Dial, _) => write!(f, "dial {}", self.target),
            (Kind::Connection, _) if self.uncaptured => {
                write!(f, "uncaptured connection to {}", self.target)
            }
            (Kind::Connection, _) => write!(f, "connection to {}", self.target),
            (Kind::Query, _) if self.name.is_none() => f.write_str("malformed query"),
            (Kind::Query, _) => write!(f, "{} {}", text(&self.record_type), text(&self.name)),
            (_, Some(resource)) => {
                write!(
                    f,
                    "{} {resource}{}{}",
                    text(&self.verb),
                    part(".", &self.group, ""),
                    part("/", &self.subresource, "")
                )?;
                match text(&self.name) {
                    "" if self.generate_name.is_some() => {
                        write!(
                            f,
                            " {}{}*",
                            part("", &self.namespace, "/"),
                            text(&self.generate_name)
                        )
                    }
                    "" => {
                        f.write_str(&part(" in ", &self.namespace, ""))?;
                        f.write_str(&part(" with ", &self.label_selector, ""))?;
                        f.write_str(&part(" where ", &self.field_selector, ""))
                    }
                    name if resource == "namespaces" => write!(f, " {name}"),
                    name => write!(f, " {}{name}", part("", &self.namespace, "/")),
                }
            }
            _ if self.protocol == Protocol::Etcd && !self.keys.is_empty() => {
                write!(f, "{} {}", text(&self.method), self.keys[0])
            }
            _ if self.operation.is_some() => {
                write!(f, "{}{}", part("", &self.service, "/"), text(&self.operation))?;
                let is_telling = self.service.is_none() && text(&self.path) != "/";
                if is_telling { write!(f, " {}", text(&self.path)) } else { Ok(()) }
            }
            _ => write!(f, "{} {}", text(&self.method), text(&self.path)),
        }
    }
}
