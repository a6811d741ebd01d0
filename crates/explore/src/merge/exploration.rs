//! An exploration as it stands. It is stored: add to it, never rename.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use brownout_profiles::Stage;
use brownout_report::exploration::{Deed, NotTried, Vocabulary};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::judge::{Failure, Outcome};
use crate::plan::{Case, Profiles};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Exploration {
    pub origin: Origin,
    /// Empty where end states are not compared.
    pub life: Vec<Stage>,
    /// In clean runs. After a fault, it may still delete something.
    #[serde(default)]
    pub only_reads: bool,
    /// The longest that a stage keeps a clean run busy.
    pub busy: Duration,
    pub clean_deeds: Vec<Deed>,
    #[serde(default)]
    pub vocabulary: Vocabulary,
    /// Those of `rests` and `steady` that clean runs meet.
    #[serde(default)]
    pub habits: Vec<String>,
    pub not_tried: BTreeSet<NotTried>,
    pub notes: BTreeSet<String>,
    /// In the order that they are tried.
    pub entries: Vec<Entry>,
    /// The findings of the exploration that this one replaces. Each profile stays until its case is decided again, or all are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_findings: Vec<Case>,
}

/// What an exploration was made of.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Origin {
    /// By name. They are the same for all of its shards.
    pub options: BTreeMap<String, Value>,
    pub shard: (u64, u64),
    /// Digests of the files that the subject's command names, and of the rendered manifests.
    pub program: String,
    pub manifests: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub case: Case,
    pub outcome: Outcome,
}

impl Entry {
    pub fn failure(&self) -> Option<&Failure> {
        if let Outcome::Found(failure) = &self.outcome { Some(failure) } else { None }
    }

    /// Of two for one case, the one that says more, or worse, is the greater. Its text breaks a tie.
    fn weight(&self) -> (u8, String) {
        let rank = match &self.outcome {
            Outcome::OtherShard | Outcome::Untried => 0,
            Outcome::Unreached => 1,
            Outcome::Passed => 2,
            Outcome::Inconclusive { .. } => 3,
            Outcome::Flaky { .. } => 4,
            Outcome::Found(failure) => 5 + u8::from(failure.is_proven),
        };
        (rank, json!(self).to_string())
    }
}

impl Origin {
    /// The first option that is not the same, but for which of the shards it is.
    pub fn differing_option<'a>(&'a self, other: &'a Self) -> Option<&'a str> {
        let mut names = self.options.keys().chain(other.options.keys());
        let name = names.find(|name| self.options.get(*name) != other.options.get(*name));
        name.map(String::as_str)
            .or((self.shard.1 != other.shard.1).then_some("the number of shards"))
    }
}

impl Exploration {
    /// Passes on what its clean runs have shown.
    pub fn teach(&self, profiles: &mut Profiles) {
        profiles.life.clone_from(&self.life);
        profiles.only_reads = self.only_reads;
        profiles.busy = self.busy;
        profiles.habits.clone_from(&self.habits);
        profiles.vocabulary.clone_from(&self.vocabulary);
    }

    pub fn is_finished(&self) -> bool {
        !self.entries.iter().any(|entry| matches!(entry.outcome, Outcome::Untried))
    }

    /// Their order does not matter. A case that none of them has tried is untried.
    pub fn merge(mut shards: Vec<Self>) -> Self {
        shards.sort_by_cached_key(|shard| (shard.origin.shard, json!(shard).to_string()));
        let mut merged = Self::default();
        let mut entries = Vec::<Entry>::new();
        let mut places = BTreeMap::new();
        for mut shard in shards.into_iter().rev() {
            for mut entry in std::mem::take(&mut shard.entries) {
                if matches!(entry.outcome, Outcome::OtherShard) {
                    entry.outcome = Outcome::Untried;
                }
                let place = *places.entry(entry.case.id.clone()).or_insert(entries.len());
                match entries.get_mut(place) {
                    Some(known) if known.weight() < entry.weight() => *known = entry,
                    Some(_) => {}
                    None => entries.push(entry),
                }
            }
            shard.notes.append(&mut merged.notes);
            shard.not_tried.append(&mut merged.not_tried);
            merged = shard;
        }
        Self { entries, ..merged }
    }
}
