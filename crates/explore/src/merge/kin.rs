//! Which causes are one mistake, met on several objects or in several calls.

use std::collections::HashSet;

use serde::Serialize;

use super::{Entry, Exploration};
use crate::judge::{Cause, Outcome, Trigger};
use crate::learn::Signature;
use crate::plan::{Aim, life};

/// The id of a finding with several causes derives from it. Never rename.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Kin {
    /// A cause without the names of objects and namespaces.
    Anywhere(Box<Cause>),
    ExitInCleanUp,
    ExitOnAnyError,
}

/// What the cases together say of the subject's exits.
pub(super) struct Exits {
    /// Calls that end it somewhere other than in the clean-up.
    outside_clean_up: HashSet<Signature>,
    /// The calls of stages in which it survives no error at all.
    unguarded: HashSet<Signature>,
}

impl Exits {
    pub fn of(exploration: &Exploration) -> Self {
        let calls = || {
            exploration.entries.iter().filter_map(|entry| match &entry.case.aim {
                Aim::Call { call, stage, .. } => Some((entry, call.anywhere(), stage.as_str())),
                _ => None,
            })
        };
        let exits =
            |entry: &Entry| entry.failure().is_some_and(|it| matches!(it.cause, Cause::Exit(_)));
        // An outage also hits calls other than its own.
        let outside_clean_up = calls()
            .filter(|(entry, _, stage)| {
                exits(entry) && !entry.case.is_outage() && *stage != life::DELETE
            })
            .map(|(_, call, _)| call)
            .collect();
        let unguarded_in = |stage: &str| {
            let errors = calls().filter(|(entry, _, theirs)| {
                *theirs == stage
                    && entry.case.fault.code == Some(500)
                    && !matches!(entry.outcome, Outcome::Unreached)
            });
            let fatal: Option<HashSet<_>> =
                errors.map(|(entry, call, _)| exits(entry).then_some(call)).collect();
            fatal.filter(|calls| calls.len() > 1).unwrap_or_default()
        };
        // At start-up, each call has error handling of its own.
        let later = exploration.life.iter().skip(1).filter(|stage| stage.name != life::DELETE);
        let mut unguarded: HashSet<_> = later.flat_map(|it| unguarded_in(&it.name)).collect();
        if !unguarded.is_empty() {
            unguarded.extend(unguarded_in(life::DELETE));
        }
        Self { outside_clean_up, unguarded }
    }

    pub fn kin_of(&self, cause: &Cause) -> Kin {
        match cause.anywhere() {
            Cause::Exit(Trigger::Call(call)) if self.unguarded.contains(&call) => {
                Kin::ExitOnAnyError
            }
            Cause::Exit(Trigger::Call(call)) if !self.outside_clean_up.contains(&call) => {
                Kin::ExitInCleanUp
            }
            cause => Kin::Anywhere(cause.into()),
        }
    }
}
