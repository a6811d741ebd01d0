//! What makes two calls the same, and the matcher that selects them again.

use brownout_end_state::without_ids;
use brownout_journal::{Call, Kind};
use brownout_profiles::Protocol;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Kubernetes makes random suffixes from these.
const SUFFIX_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";

/// The ids of cases and findings derive from it: add only fields that are left out when empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Signature {
    pub target: String,
    pub protocol: Protocol,
    /// The Kubernetes verb, the operation, or the method.
    pub verb: String,
    pub resource: Option<Resource>,
    /// The object's name, the path, the etcd key or the DNS name. `*` is a part that varies.
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Resource {
    pub group: String,
    pub plural: String,
    pub subresource: String,
    pub namespace: String,
    /// Of a create that leaves the name to the server.
    pub generate_name: String,
    /// A watch that stands for a list too.
    pub from_scratch: bool,
}

impl Signature {
    pub fn of(call: &Call) -> Self {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        let resource = call.resource.clone().map(|plural| Resource {
            group: text(&call.group),
            plural,
            subresource: text(&call.subresource),
            namespace: text(&call.namespace),
            generate_name: text(&call.generate_name),
            from_scratch: call.initial_events,
        });
        let name = match call.protocol {
            _ if resource.is_some() => without_random_suffix(&text(&call.name)),
            _ if call.kind == Kind::Query => text(&call.name),
            Protocol::Etcd => call.keys.first().cloned().unwrap_or_default(),
            Protocol::Http if call.service.is_none() => without_ids(&text(&call.path)),
            _ => text(&call.path),
        };
        let verb = text(&call.verb.clone().or(call.operation.clone()).or(call.method.clone()));
        let protocol = if call.service.is_some() { Protocol::Grpc } else { call.protocol };
        Self { target: call.target.to_string(), protocol, verb, resource, name }
    }

    pub fn nameless(&self) -> Self {
        Self { name: String::new(), ..self.clone() }
    }

    /// The same call on any object, in any namespace. Outside Kubernetes, the name is what tells calls apart.
    pub fn anywhere(&self) -> Self {
        let Some(resource) = self.resource.clone() else { return self.clone() };
        let resource =
            Resource { namespace: String::new(), generate_name: String::new(), ..resource };
        Self { resource: Some(resource), ..self.nameless() }
    }

    /// Discovery, or the server's version or schema.
    pub fn is_discovery(&self) -> bool {
        self.protocol == Protocol::Kubernetes && self.resource.is_none()
    }

    /// For people. `example` is one such call.
    pub fn label(&self, example: &Call) -> String {
        let mut call = Call { label_selector: None, field_selector: None, ..example.clone() };
        match self.protocol {
            Protocol::Dns => return format!("look up {}", self.name),
            _ if self.resource.is_some() => call.name = Some(self.name.clone()),
            Protocol::Etcd if !call.keys.is_empty() => call.keys = vec![self.name.clone()],
            Protocol::Etcd => {}
            _ => call.path = Some(self.name.clone()),
        }
        match self.protocol {
            _ if call.initial_events => format!("{call} from scratch"),
            Protocol::Kubernetes | Protocol::Tcp => call.to_string(),
            _ => format!("{}: {call}", self.target),
        }
    }

    /// Null where there is only one kind of call.
    pub fn matcher(&self) -> Value {
        let mut matcher = match (&self.resource, self.protocol) {
            (Some(resource), _) => json!({
                "verb": self.verb,
                "group": literal(&resource.group),
                "resource": literal(&resource.plural),
                "subresource": literal(&resource.subresource),
                "namespace": literal(&resource.namespace),
            }),
            (_, Protocol::Tcp) => return Value::Null,
            (_, Protocol::Etcd) if self.name.is_empty() => return json!({"method": self.verb}),
            (_, Protocol::Dns) => json!({}),
            _ => json!({"method": literal(&self.verb)}),
        };
        matcher[self.name_key()] = literal(&self.name).into();
        if self.resource.as_ref().is_some_and(|resource| resource.from_scratch) {
            matcher["query"] = json!({"sendInitialEvents": "true"});
        }
        matcher
    }

    /// The clauses for what the matcher takes, and is another call. Those named `spared` are.
    pub fn exceptions(&self, spared: &[String]) -> Vec<Value> {
        let other_verb = match (&self.resource, self.verb.as_str()) {
            (Some(Resource { from_scratch: false, .. }), "watch") => {
                Some(json!({"query": {"sendInitialEvents": "true"}}))
            }
            (Some(_), "list") => Some(json!({"verb": "watch"})),
            _ => None,
        };
        let names: Vec<_> = spared.iter().map(|name| literal(name)).collect();
        let other_names = (!names.is_empty()).then(|| json!({self.name_key(): names}));
        other_verb.into_iter().chain(other_names).collect()
    }

    fn name_key(&self) -> &'static str {
        match self.protocol {
            _ if self.resource.is_some() => "name",
            Protocol::Dns => "name",
            Protocol::Etcd => "key",
            _ => "path",
        }
    }
}

/// `web-7d4b9c5f6-x2x9k` is `web-*`.
fn without_random_suffix(name: &str) -> String {
    let is_random = |word: &str| {
        matches!(word.len(), 5 | 8..=10) && word.chars().all(|c| SUFFIX_LETTERS.contains(c))
    };
    let mut stem = name;
    while let Some((rest, _)) = stem.rsplit_once('-').filter(|(_, last)| is_random(last)) {
        stem = rest;
    }
    if stem == name { name.into() } else { format!("{stem}-*") }
}

/// Keeps text from being read as a pattern or a param. A `*` matches itself too.
fn literal(text: &str) -> String {
    text.replace(['[', ']', '{', '}', '\\', '$'], "?")
}

#[test]
fn generated_suffixes_are_folded() {
    assert_eq!(
        ["web-7d4b9c5f6-x2x9k", "a-x2x9k", "kube-proxy", "x2x9k"].map(without_random_suffix),
        ["web-*", "a-*", "kube-proxy", "x2x9k"]
    );
}
