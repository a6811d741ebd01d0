//! What became of a run's work. It is part of the journal: add to it, never rename.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Difference;

/// It is in the name of each copy of the work, and stands for a run's own mark in all that is compared.
pub const MARK: &str = "newwork";

/// An `expectation` is a `reconciles`, by its index in the profile's expectations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "stage", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum WorkStage {
    /// This run can give work.
    Available,
    /// Why the server does not take the work that the run starts with. With none, it has taken it.
    Placing { obstacle: Option<String> },
    /// The rehearsal did so little that a run which matches it shows little.
    Weak { weakness: Weakness },
    /// Kinds of write that the subject repeats without end in the rehearsal too.
    LoopsAnyway { kinds: BTreeSet<String> },
    /// Work that is given before or during the faults, for which no time runs yet.
    GivenEarly {
        what: String,
        #[serde(default)]
        objects: usize,
    },
    /// Named work is compared in this run, so a write to it does not suffice. [`Weakness::NotCompared`] takes that back.
    Comparing,
    /// Each one starts `within` anew.
    Given {
        expectation: usize,
        what: String,
        /// A write to an object with this in its name is acting. Otherwise the giver says what is.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        name: Option<String>,
    },
    /// The work is not done yet. The gravest difference comes first.
    Differs { expectation: usize, differences: Vec<Difference> },
    /// All the work has led to what it does with no faults.
    Done {
        expectation: usize,
        #[serde(flatten)]
        compared: Compared,
    },
    /// For work that is not compared.
    ActedOn { expectation: usize, call: String },
    /// No work could be given.
    Refused { expectation: usize, reason: String },
    /// Brownout could not do its own part, which says nothing of the subject.
    Abandoned { expectation: usize, reason: String },
    /// Whether the subject did the same work with no faults. It may come after the run's end.
    Control { expectation: usize, reacted: bool },
}

/// What a PASS on work rests on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Compared {
    pub objects: usize,
    /// What was done to the work before the subject had recovered.
    pub in_flight: BTreeSet<Deed>,
    pub afterwards: BTreeSet<Deed>,
}

/// What Brownout does to give work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Deed {
    Created,
    Changed,
    Deleted,
    /// Something that the subject had made was removed.
    Undone,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Weakness {
    /// The subject only adds a finalizer, or a note of its framework's.
    OnlyBookkeeping,
    /// The work ends in an error, or never gets ready.
    ErrorCondition {
        object: String,
        condition: String,
        /// The subject does nothing else.
        is_all: bool,
    },
    /// There was no rehearsal to compare with.
    NotCompared,
}

impl Weakness {
    /// Whether the subject did no real work even with no faults.
    pub fn is_total(&self) -> bool {
        matches!(self, Self::OnlyBookkeeping | Self::ErrorCondition { is_all: true, .. })
    }
}
