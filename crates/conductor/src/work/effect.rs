//! What the subject has done about one object of its work.

use std::collections::BTreeSet;

use brownout_cluster::{ApiError, Fields};
use brownout_end_state::{Trouble, adds_only_bookkeeping, trouble_of};
use serde_json::Value;

use super::moves::{Move, tag_of};
use super::supplier::Supplier;

/// What the subject does, with no faults, about one object of the work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reaction {
    pub kind: String,
    pub name: String,
    pub effect: Effect,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It made or changed so many objects. The work itself is one, if it gave that a status.
    Done {
        objects: usize,
    },
    /// It takes no second object of the kind, but follows a change or makes again what is deleted.
    Upkeep,
    /// A finalizer or a framework's annotation, and no more.
    OnlyBookkeeping,
    /// `quote` is the status's own words. It made so many other objects all the same.
    ErrorCondition {
        quote: String,
        objects: usize,
    },
    None,
}

/// In the order in which work usually goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    Ignored,
    Noted,
    Failed,
    UnderWay,
    Done,
}

#[derive(Default)]
pub(super) struct Reading {
    is_noted: bool,
    is_changed: bool,
    /// Its status speaks of an earlier spec.
    is_behind: bool,
    pub trouble: Option<Trouble>,
    /// The names of the other objects that the subject wrote for it.
    pub outputs: BTreeSet<String>,
}

impl Reading {
    pub fn progress(&self) -> Progress {
        match &self.trouble {
            Some(Trouble { is_error: true, .. }) => Progress::Failed,
            Some(_) => Progress::UnderWay,
            None if self.is_behind => Progress::UnderWay,
            None if self.is_changed || !self.outputs.is_empty() => Progress::Done,
            None if self.is_noted => Progress::Noted,
            None => Progress::Ignored,
        }
    }

    pub fn effect(&self) -> Effect {
        match self.progress() {
            Progress::Ignored => Effect::None,
            Progress::Noted => Effect::OnlyBookkeeping,
            _ => Effect::Done { objects: self.outputs.len() + usize::from(self.is_changed) },
        }
    }
}

impl Supplier<'_> {
    /// `object` is as a [`Move`] names it.
    pub(super) async fn read(&self, object: &Value) -> Result<Reading, ApiError> {
        let (snapshot, activity) = (self.observer.mirror.snapshot(), &self.observer.activity);
        let scope = self.observer.mirror.scope();
        let tag = tag_of(object).map(|tag| scope.marked(&tag.into()));
        let tag = tag.as_ref().and_then(Value::as_str);
        let Some((resource, live)) = self.find(object).await? else {
            return Ok(Reading::default());
        };
        let is_output = |(resource, other): &(String, &Value)| {
            let text = other.to_string();
            // A sample's own name may be any word.
            let names_it =
                tag.map_or_else(|| has_word(other.name(), live.name()), |it| text.contains(it));
            !self.born.contains_key(other.uid())
                && other.uid() != live.uid()
                && activity.has_written_to(resource, other)
                && (names_it || text.contains(live.uid()))
        };
        let is_noted = activity.has_written_to(&resource, &live);
        let born = self.born.get(live.uid()).unwrap_or(object);
        let observed = live.pointer("/status/observedGeneration").filter(|it| it.is_number());
        Ok(Reading {
            is_noted,
            is_changed: is_noted && !adds_only_bookkeeping(born, &live),
            is_behind: is_noted && observed.is_some_and(|it| *it != live["metadata"]["generation"]),
            trouble: trouble_of(&live).filter(|_| is_noted),
            outputs: snapshot
                .originals()
                .filter(is_output)
                .map(|(_, it)| it.name().into())
                .collect(),
        })
    }

    pub(super) async fn progress_of(&self, made: &Move) -> Result<Progress, ApiError> {
        let is_there = async || self.find(made.object()).await.map(|found| found.map(|it| it.1));
        Ok(match made {
            Move::Delete(_) => match is_there().await? {
                Some(live) if !live.items("/metadata/finalizers").is_empty() => Progress::UnderWay,
                _ => Progress::Done,
            },
            Move::Undo(_) => is_there().await?.map_or(Progress::Ignored, |_| Progress::Done),
            Move::Change { .. } if !self.observer.activity.has_written => Progress::Ignored,
            _ => self.read(made.object()).await?.progress(),
        })
    }

    /// Its resource, and the object as the server has it.
    pub(super) async fn find(&self, object: &Value) -> Result<Option<(String, Value)>, ApiError> {
        let (client, object) = (self.ledger.client(), self.observer.mirror.scope().marked(object));
        let collection = match client.collection_of(&object).await {
            Err(ApiError::UnknownKind { .. }) => return Ok(None),
            collection => collection?,
        };
        let live = client.get(&collection.object(object.name())).await?;
        Ok(live.map(|live| (collection.resource(), live)))
    }
}

/// Whether `word` stands in `name` between dashes or dots.
fn has_word(name: &str, word: &str) -> bool {
    let bounded = |text: &str| format!("-{}-", text.replace('.', "-"));
    bounded(name).contains(&bounded(word))
}
