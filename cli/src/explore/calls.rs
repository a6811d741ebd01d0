//! The distinct calls in a clean run's journal, each with the matcher that selects it again.

use std::collections::{BTreeSet, HashMap};
use std::io::BufRead;
use std::path::Path;

use brownout_engine::{Call, Event, Kind, Record};
use brownout_profiles::Protocol;
use brownout_server::Error;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Kubernetes makes random suffixes from these.
const SUFFIX_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Known {
    pub label: String,
    pub target: String,
    pub protocol: Protocol,
    /// The Kubernetes verb, or the method.
    pub verb: String,
    pub matcher: Value,
    pub except: Value,
    /// The path that lists the objects of its resource.
    pub collection: Option<String>,
    /// A lookup asks for A and AAAA at once, and either is enough.
    pub record_types: BTreeSet<String>,
}

impl Known {
    /// A Lease is rewritten all the time, and is no work of the subject's.
    pub fn is_write(&self) -> bool {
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
        WRITES.contains(&self.verb.as_str()) && self.matcher["resource"] != "leases"
    }

    fn new(call: &Call) -> Option<Self> {
        let text = |field: &Option<String>| literal(field.as_deref().unwrap_or_default());
        let call = Call {
            name: call
                .name
                .as_deref()
                .map(|name| if call.kind == Kind::Query { name.into() } else { folded(name) }),
            ..call.clone()
        };
        let (mut label, verb) =
            (call.to_string(), call.verb.clone().or(call.method.clone()).unwrap_or_default());
        let (initial, mut except) = (json!({"sendInitialEvents": "true"}), Value::Null);
        let matcher = match (call.protocol, call.resource.as_deref()) {
            // They are sent on a best-effort basis.
            (_, Some("events")) => return None,
            (_, Some(_)) => {
                let mut matcher = json!({"verb": verb, "group": text(&call.group), "resource": text(&call.resource), "subresource": text(&call.subresource), "namespace": text(&call.namespace), "name": text(&call.name)});
                match verb.as_str() {
                    "watch" if call.initial_events => {
                        (matcher["query"], label) = (initial, label + " from scratch")
                    }
                    "watch" => except = json!({"query": initial}),
                    "list" => except = json!({"verb": "watch"}),
                    _ => {}
                }
                matcher
            }
            (Protocol::Dns, _) => {
                label = format!("look up {}", call.name.as_ref()?);
                json!({"name": text(&call.name)})
            }
            (Protocol::Tcp, _) => Value::Null,
            (Protocol::Etcd, _) if !call.keys.is_empty() => {
                json!({"method": verb, "key": literal(&call.keys[0])})
            }
            (Protocol::Etcd, _) => json!({"method": verb}),
            _ => json!({"method": text(&call.method), "path": text(&call.path)}),
        };
        if !matches!(call.protocol, Protocol::Kubernetes | Protocol::Tcp | Protocol::Dns) {
            label = format!("{}: {label}", call.target);
        }
        let (target, record_types) =
            (call.target.to_string(), call.record_type.iter().cloned().collect());
        Some(Self {
            label,
            target,
            protocol: call.protocol,
            verb,
            matcher,
            except,
            collection: collection(&call),
            record_types,
        })
    }
}

/// In the order that they were first made. Only those that got through count.
pub(super) fn read(journal: &Path) -> Result<Vec<Known>, Error> {
    let lines =
        std::io::BufReader::new(brownout_host::files::open(journal)?).lines().map_while(Result::ok);
    let (mut calls, mut open, mut places, mut indirect) =
        (Vec::<Known>::new(), HashMap::new(), HashMap::new(), Vec::new());
    let records = lines.filter_map(|line| serde_json::from_str::<Record>(&line).ok());
    // What comes before is a local cluster starting.
    for record in records.skip_while(|record| !matches!(record.event, Event::Armed { .. })) {
        match record.event {
            Event::Armed { setup, .. } => indirect.extend(
                setup
                    .targets
                    .iter()
                    .filter(|target| target.indirect && target.protocol != Protocol::Dns)
                    .map(|target| target.name.clone()),
            ),
            Event::Ended { .. } => break,
            Event::Request { id, call } => _ = open.insert(id, call),
            Event::Response { id, reply, .. } if reply.got_through() => {
                let Some(known) = open
                    .remove(&id)
                    .filter(|call| call.is_work() && !indirect.contains(&call.target))
                    .and_then(|call| Known::new(&call))
                else {
                    continue;
                };
                let place = *places
                    .entry((known.target.clone(), known.label.clone()))
                    .or_insert(calls.len());
                match calls.get_mut(place) {
                    Some(earlier) => earlier.record_types.extend(known.record_types),
                    None => calls.push(known),
                }
            }
            _ => {}
        }
    }
    Ok(calls)
}

/// `web-7d4b9c5f6-x2x9k` is `web-*`.
fn folded(name: &str) -> String {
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

fn collection(call: &Call) -> Option<String> {
    let (resource, steps): (_, Vec<_>) =
        (call.resource.as_ref()?, call.path.as_ref()?.split('/').collect());
    let base = steps.get(..if steps.get(1) == Some(&"api") { 3 } else { 4 })?.join("/");
    let scope = call
        .namespace
        .as_ref()
        .filter(|_| resource != "namespaces")
        .map(|namespace| format!("/namespaces/{namespace}"));
    Some(format!("{base}{}/{resource}", scope.unwrap_or_default()))
}

#[test]
fn generated_suffixes_are_folded() {
    assert_eq!(
        ["web-7d4b9c5f6-x2x9k", "a-x2x9k", "kube-proxy", "x2x9k"].map(folded),
        ["web-*", "a-*", "kube-proxy", "x2x9k"]
    );
}
