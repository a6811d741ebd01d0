//! Errors that give the place, the cause and the fix.

use std::fmt;
use std::sync::Arc;

use serde::de;

use super::Source;
use crate::{Mistake, suggest};

const EXCERPT_WIDTH: usize = 100;
const MAX_CAUSE_CHARS: usize = 400;

/// What is wrong with a file, ready to print.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct DocumentError(String);

impl DocumentError {
    pub fn whole_file(name: &str, cause: impl fmt::Display, hint: impl fmt::Display) -> Self {
        Self(format!("{name}: {cause}\n  help: {hint}"))
    }

    pub fn unreadable(name: &str, error: &std::io::Error) -> Self {
        Self::whole_file(
            name,
            format!("cannot read it: {error}"),
            "check the path and its permissions",
        )
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Place {
    pub line: usize,
    pub column: usize,
    /// Set when a parameter supplied the value.
    pub origin: Option<Arc<str>>,
}

/// An error on its way up through serde, which learns its place from the innermost node.
#[derive(Debug, thiserror::Error)]
#[error("{mistake}")]
pub(super) struct Problem {
    pub mistake: Mistake,
    place: Option<Place>,
}

impl Problem {
    pub fn new(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { mistake: Mistake::new(cause, hint), place: None }
    }

    pub fn at(mut self, place: &Place) -> Self {
        self.place.get_or_insert_with(|| place.clone());
        self
    }

    pub fn in_source(self, source: &Source) -> DocumentError {
        let place = self.place.unwrap_or_default();
        let Mistake { cause, fix } = self.mistake;
        let cause = printable(cause.chars().take(MAX_CAUSE_CHARS));
        let mut text =
            format!("{}:{}:{}: {cause}", source.name, place.line.max(1), place.column + 1);
        if let Some(line) =
            source.text.lines().nth(place.line.saturating_sub(1)).filter(|_| !source.format.secret)
        {
            let skipped = place.column.saturating_sub(EXCERPT_WIDTH / 2);
            let excerpt = printable(line.chars().skip(skipped).take(EXCERPT_WIDTH));
            let gutter = place.line.to_string();
            let margin = gutter.len();
            let caret = place.column - skipped + 1;
            text += &format!("\n  {gutter} | {excerpt}\n  {:margin$} | {:>caret$}", "", "^");
        }
        let mut nearby = source.text.lines().skip(place.line.saturating_sub(2)).take(3);
        if nearby.any(|line| line.contains('\u{a0}')) {
            text +=
                "\n  note: there is a no-break space here, which YAML does not take for a space";
        }
        if let Some(origin) = &place.origin {
            text += &format!("\n  note: the value comes from {}", printable(origin.chars()));
        }
        if !fix.is_empty() {
            text += &format!("\n  help: {}", printable(fix.chars().take(MAX_CAUSE_CHARS * 2)));
        }
        DocumentError(text)
    }
}

fn printable(text: impl Iterator<Item = char>) -> String {
    text.map(|c| if c.is_control() { ' ' } else { c }).collect()
}

impl de::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message.to_string(), "")
    }

    /// A [`Mistake`] arrives here.
    fn invalid_value(found: de::Unexpected<'_>, wanted: &dyn de::Expected) -> Self {
        match found {
            de::Unexpected::Other(cause) => Self::new(cause, wanted.to_string()),
            _ => Self::custom(format_args!("invalid value: {found}, expected {wanted}")),
        }
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        let hint = if expected.is_empty() {
            "this takes no options".into()
        } else {
            suggest(field, expected)
        };
        Self::new(format!("unknown key `{field}`"), hint)
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::new(format!("unknown name `{variant}`"), suggest(variant, expected))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format!("the key `{field}` is missing"), format!("add `{field}: …` here"))
    }
}
