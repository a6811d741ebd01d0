//! Which events a reader wants.

use std::sync::Arc;

use brownout_base::Error;
use brownout_journal::RunId;
use brownout_profiles::Clause;
use brownout_proto::v1::{self, EventKind};
use serde_json::{Map, Value};
use tonic::Status;

use super::convert;
use super::service::Service;
use crate::Entry;

pub(super) struct Filter {
    kinds: Vec<EventKind>,
    target: String,
    rule: String,
    /// A run, and the targets whose traffic belongs to it.
    run: Option<(RunId, Vec<Arc<str>>)>,
    clause: Option<Clause>,
}

impl Filter {
    pub fn new(service: &Service, filter: v1::EventFilter) -> Result<Self, Status> {
        if !filter.target.is_empty() {
            service.server.require_target(&filter.target)?;
        }
        let kinds: Vec<_> = filter.kinds().filter(|kind| *kind != EventKind::Unspecified).collect();
        if kinds.len() != filter.kinds.len() {
            return Err(Error::invalid(
                "the filter has an unknown kind",
                "use values of brownout.v1.EventKind",
            )
            .into());
        }
        let watched = |id| {
            service.judge(id, |judge| {
                (id, judge.setup().targets.iter().map(|target| target.name.clone()).collect())
            })
        };
        let run = (filter.id != 0).then(|| watched(filter.id)).transpose()?;
        Ok(Self {
            kinds,
            run,
            clause: filter.r#match.map(clause).transpose()?,
            target: filter.target,
            rule: filter.rule,
        })
    }

    pub fn or_only_responses(mut self) -> Self {
        if self.kinds.is_empty() {
            self.kinds.push(EventKind::Response);
        }
        self
    }

    pub fn passes(&self, entry: &Entry) -> bool {
        let event = &entry.record.event;
        let target = convert::target_of(entry);
        let in_run = |(id, targets): &(RunId, Vec<Arc<str>>)| {
            event.run().map_or_else(
                || targets.iter().any(|known| Some(&**known) == target),
                |run| run == *id,
            )
        };
        (self.kinds.is_empty() || self.kinds.contains(&convert::kind(event)))
            && (self.target.is_empty() || target == Some(&self.target))
            && (self.rule.is_empty() || event.rule().is_some_and(|rule| *rule.rule == self.rule))
            && self.run.as_ref().is_none_or(in_run)
            && self.clause.as_ref().is_none_or(|clause| {
                entry.call.as_ref().is_some_and(|call| call.satisfies(clause, event.reply()))
            })
    }
}

/// Goes through the profile language's own reader, so that both mean the same.
fn clause(wanted: v1::Match) -> Result<Clause, Error> {
    let outcomes = wanted.outcome.iter().map(|outcome| {
        v1::Outcome::try_from(*outcome).unwrap_or_default().as_str_name()["OUTCOME_".len()..]
            .to_lowercase()
    });
    let fields = [
        ("outcome", outcomes.collect()),
        ("client", wanted.client),
        ("upstream", wanted.upstream),
        ("method", wanted.method),
        ("path", wanted.path),
        ("userAgent", wanted.user_agent),
        ("verb", wanted.verb),
        ("group", wanted.group),
        ("resource", wanted.resource),
        ("subresource", wanted.subresource),
        ("namespace", wanted.namespace),
        ("name", wanted.name),
        ("key", wanted.key),
        ("type", wanted.r#type),
        ("transport", wanted.transport),
        ("code", wanted.code),
    ];
    let set: Map<_, _> = fields
        .into_iter()
        .filter(|(_, values)| !values.is_empty())
        .map(|(key, values)| (key.to_owned(), values.into()))
        .collect();
    brownout_profiles::document::from_json(&Value::Object(set))
        .map_err(|error| Error::in_setting("match", &error))
}
