//! Checks that types cannot express. Nothing is applied until all of them hold.

mod clauses;
mod expectations;
mod rules;
mod stages;
mod targets;

pub use targets::{Certificates, TargetShape};

use crate::document::{Document, DocumentError};
use crate::{Anchor, Profile, suggest};

const MAX_RULES: usize = 256;
const MAX_OTHER_ITEMS: usize = 64;

pub(crate) struct Flaw {
    path: String,
    cause: String,
    hint: String,
    /// Another protocol might have no such flaw.
    of_protocol: bool,
}

type Checked = Result<(), Flaw>;

impl Flaw {
    fn new(path: &str, cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { path: path.to_owned(), cause: cause.into(), hint: hint.into(), of_protocol: false }
    }

    fn of_protocol(self) -> Self {
        Self { of_protocol: true, ..self }
    }

    pub fn in_document(self, document: &Document) -> DocumentError {
        document.error_at(&self.path, self.cause, self.hint)
    }
}

fn forbid(wrong: bool, path: &str, cause: impl Into<String>, hint: impl Into<String>) -> Checked {
    if wrong { Err(Flaw::new(path, cause, hint)) } else { Ok(()) }
}

pub(crate) fn size(profile: &Profile) -> Checked {
    let expectations = profile.expect.as_ref().map_or(0, |all| all.len());
    for (key, count, limit) in [
        ("faults", profile.faults.len(), MAX_RULES),
        ("steps", profile.steps.len(), MAX_OTHER_ITEMS),
        ("stages", profile.stages.len(), MAX_OTHER_ITEMS),
        ("expect", expectations, MAX_OTHER_ITEMS),
    ] {
        forbid(
            count > limit,
            key,
            format!("`{key}` has {count} items, and the limit is {limit}"),
            "split the profile",
        )?;
    }
    let empty = profile.faults.is_empty()
        && profile.steps.is_empty()
        && expectations == 0
        && profile.settle.is_none();
    forbid(
        empty,
        "faults",
        "the profile has no faults, steps or expectations",
        "add a rule under `faults`",
    )
}

/// What holds whatever the targets turn out to be.
pub(crate) fn alone(profile: &Profile) -> Checked {
    (0..profile.faults.len()).try_for_each(|index| rules::check(profile, index))?;
    for (index, step) in profile.steps.iter().enumerate() {
        let path = format!("steps/{index}");
        forbid(
            [step.run.is_some(), step.restart, step.crash, step.freeze.is_some()]
                .iter()
                .filter(|is| **is)
                .count()
                != 1,
            &path,
            "a step does one thing",
            "give it one of `run: COMMAND`, `restart: true`, `crash: true` and `freeze: DURATION`",
        )?;
        forbid(
            step.run.is_some() && step.replica.is_some(),
            &format!("{path}/replica"),
            "a command runs in no replica",
            "leave `replica` out",
        )?;
        anchor(profile, &step.from, &format!("{path}/from"))?;
    }
    expectations::check(profile)?;
    stages::check(profile)?;
    targets::check(profile, None)
}

pub(crate) fn against(profile: &Profile, shapes: &[TargetShape]) -> Checked {
    targets::check(profile, Some(shapes))
}

fn anchor(profile: &Profile, anchor: &Anchor, path: &str) -> Checked {
    anchor.rule().map_or(Ok(()), |name| rule_exists(profile, name, path))
}

fn rule_exists(profile: &Profile, name: &str, path: &str) -> Checked {
    exists("rule", name, &Vec::from_iter(profile.faults.iter().map(|rule| &*rule.name)), path)
}

fn exists(what: &str, name: &str, names: &[&str], path: &str) -> Checked {
    if names.contains(&name) {
        return Ok(());
    }
    Err(Flaw::new(path, format!("no {what} is named `{name}`"), suggest(name, names)))
}
