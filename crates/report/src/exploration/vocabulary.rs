//! Calls and objects in a maintainer's words: kinds in place of resources, and what each write changed.

use std::collections::BTreeMap;

use brownout_journal::{Call, Edit, Kind};
use brownout_profiles::Protocol;
use serde::{Deserialize, Serialize};

const EDITS_NAMED: usize = 4;

/// It is stored: add to it, never rename.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vocabulary {
    /// By `PLURAL.GROUP`.
    pub kinds: BTreeMap<String, String>,
    /// Empty where there is no work.
    pub kind_of_work: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// For a title, which is about any such object.
    Brief,
    Full,
}

impl Vocabulary {
    /// The kind of a resource that no clean run wrote to is not known.
    pub(super) fn one(&self, resource: &str) -> String {
        match self.kinds.get(resource) {
            Some(kind) => with_article(kind),
            None => format!("one of the {}", self.many(resource)),
        }
    }

    pub(super) fn many(&self, resource: &str) -> String {
        let plural = resource.split('.').next().unwrap_or_default();
        // A plural is its kind in lower case, with another ending.
        let kind = self.kinds.get(resource).map_or("", String::as_str);
        let shared = kind
            .chars()
            .zip(plural.chars())
            .take_while(|(one, other)| one.eq_ignore_ascii_case(other))
            .count();
        kind.chars().take(shared).chain(plural.chars().skip(shared)).collect()
    }

    /// With no article.
    pub(super) fn kind<'a>(&'a self, resource: &'a str) -> &'a str {
        self.kinds.get(resource).map_or(resource, String::as_str)
    }

    /// What follows "it", such as "removes the finalizer".
    pub fn deed(&self, call: &Call, edits: &[Edit], detail: Detail) -> String {
        let Some(plural) = &call.resource else {
            return match (call.protocol, call.kind) {
                (_, Kind::Query) => {
                    format!("looks up {}", call.name.as_deref().unwrap_or_default())
                }
                (_, Kind::Dial | Kind::Connection) => format!("connects to {}", call.target),
                (Protocol::Kubernetes, _) => {
                    format!("asks the API server for {}", call.path.as_deref().unwrap_or_default())
                }
                _ => format!("calls {call} on {}", call.target),
            };
        };
        let group = call.group.as_deref().filter(|group| !group.is_empty());
        let resource = group.map_or(plural.clone(), |group| format!("{plural}.{group}"));
        let is_work = self.kind(&resource) == self.kind_of_work;
        let name =
            call.name.clone().or(call.generate_name.as_ref().map(|prefix| format!("{prefix}*")));
        let object = match name.filter(|_| detail == Detail::Full) {
            Some(name) => format!("the {} {name}", self.kind(&resource)),
            None if is_work => format!("the {}", self.kind_of_work),
            None => self.one(&resource),
        };
        let part = call
            .subresource
            .as_ref()
            .map_or(object.clone(), |part| format!("the {part} of {object}"));
        match (call.verb.as_deref().unwrap_or_default(), edits) {
            ("create", _) => format!("creates {part}"),
            ("delete", _) => format!("deletes {part}"),
            ("deletecollection", _) => format!("deletes its {}", self.many(&resource)),
            ("list", _) => format!("lists {}", self.many(&resource)),
            ("watch", _) => format!("watches {}", self.many(&resource)),
            ("update" | "patch", []) => format!("updates {part}"),
            ("update" | "patch", _) if detail == Detail::Full => {
                format!("updates {object}: {}", all_of(edits))
            }
            ("update" | "patch", [Edit::AddsFinalizer { .. }, ..]) if is_work => {
                "adds the finalizer".into()
            }
            ("update" | "patch", [Edit::RemovesFinalizer { .. }, ..]) if is_work => {
                "removes the finalizer".into()
            }
            ("update" | "patch", [only]) => format!("{} of {object}", edit(only, detail)),
            ("update" | "patch", _) => format!("updates {part}"),
            _ => format!("reads {part}"),
        }
    }
}

pub(super) fn with_article(kind: &str) -> String {
    format!("{} {kind}", if kind.starts_with(['A', 'E', 'I', 'O']) { "an" } else { "a" })
}

fn all_of(edits: &[Edit]) -> String {
    let named = edits.iter().take(EDITS_NAMED).map(|it| edit(it, Detail::Full));
    let more = (edits.len() > EDITS_NAMED).then(|| "and more".into());
    Vec::from_iter(named.chain(more)).join(", ")
}

fn edit(edit: &Edit, detail: Detail) -> String {
    match (edit, detail) {
        (Edit::AddsFinalizer { name }, _) => format!("adds the finalizer {name}"),
        (Edit::RemovesFinalizer { name }, _) => format!("removes the finalizer {name}"),
        (Edit::Sets { field, value: Some(value) }, Detail::Full) => {
            format!("sets {field} to {value}")
        }
        (Edit::Sets { field, .. }, _) => format!("sets {field}"),
        (Edit::Removes { field }, _) => format!("removes {field}"),
    }
}
