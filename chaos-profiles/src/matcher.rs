//! Matchers: which traffic a rule, trigger or expectation is about.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Address, ClientRange, Globs, OneOrMany, ReplicaName};

/// Clauses of which any may hold.
pub type Matcher = OneOrMany<Clause>;

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Ok,
    Failed,
    Injected,
}

/// What a request does to a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Read,
    Create,
    Update,
    Delete,
}

macro_rules! clause {
    ($($(#[$doc:meta])* $variant:ident $name:literal $field:ident: $type:ty,)*) => {
        /// Conditions that must all hold.
        #[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct Clause {
            $($(#[$doc])* #[serde(rename = $name, skip_serializing_if = "Option::is_none")] pub $field: Option<$type>,)*
        }

        /// A key of a [`Clause`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Key { $($variant,)* }

        impl Key {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }

        impl Clause {
            /// Whether `holds` does for each key that is set.
            #[inline]
            pub fn all(&self, holds: impl Fn(Key) -> bool) -> bool {
                $((self.$field.is_none() || holds(Key::$variant)) &&)* true
            }

            /// The keys that are set.
            pub fn keys(&self) -> impl Iterator<Item = Key> + use<> {
                [$(self.$field.is_some().then_some(Key::$variant),)*].into_iter().flatten()
            }
        }
    };
}

clause! {
    /// The caller's address, or a CIDR range.
    Client "client" client: OneOrMany<ClientRange>,
    /// The endpoint, by its upstream address. The port and the IPv6 zone are optional.
    Upstream "upstream" upstream: OneOrMany<Address>,
    /// Under capture: the caller's systemd unit, its NAMESPACE/POD/CONTAINER or CONTAINER, or its executable.
    Program "program" program: Globs,
    /// With several replicas: leader, standby, or a number. A rule takes the roles as they are when its window opens.
    Replica "replica" replica: OneOrMany<ReplicaName>,
    /// The HTTP method, or the name of an RPC or an AWS operation, such as Range or RunInstances.
    Method "method" method: Globs,
    /// The gRPC service, such as csi.v1.Controller.
    Service "service" service: Globs,
    /// What a request to an `http` or `grpc` target does, to go by its method and name.
    Effect "effect" effect: OneOrMany<Effect>,
    /// The URL path, without the query.
    Path "path" path: Globs,
    /// Query parameters, by name.
    Query "query" query: BTreeMap<String, Globs>,
    /// Request headers, by name in any letter case.
    Header "header" header: BTreeMap<String, Globs>,
    /// The User-Agent header.
    UserAgent "userAgent" user_agent: Globs,
    /// The Kubernetes verb. `list` also matches a watch that sends initial events.
    Verb "verb" verb: Globs,
    /// The API group. The core group is "".
    Group "group" group: Globs,
    /// The plural resource name, such as pods.
    Resource "resource" resource: Globs,
    /// The subresource, such as status.
    Subresource "subresource" subresource: Globs,
    /// The namespace.
    Namespace "namespace" namespace: Globs,
    /// The object's name, or the DNS name.
    Name "name" name: Globs,
    /// For watchDrop, watchDelay and watchSplit: the name of an event's object.
    Object "object" object: Globs,
    /// An etcd key, also inside a Txn.
    EtcdKey "key" key: Globs,
    /// The DNS record type, such as A or SRV.
    Type "type" record_type: Globs,
    /// The DNS transport: udp or tcp.
    Transport "transport" transport: Globs,
    /// The stage in which the request began.
    Stage "stage" stage: Globs,
    /// In triggers and expectations: how it ended. `failed` includes `injected`.
    Outcome "outcome" outcome: OneOrMany<Outcome>,
    /// In triggers and expectations: the HTTP status, gRPC code or DNS response code.
    Code "code" code: Globs,
    /// In `trigger` and `before`: the target to look at.
    Target "target" target: String,
    /// In `trigger`: start at this rule's first hit.
    Rule "rule" rule: String,
}

impl Clause {
    /// Whether the clause can be decided only once the response is known.
    pub fn needs_response(&self) -> bool {
        self.outcome.is_some() || self.code.is_some()
    }
}
