//! What is wrong with a value that a user wrote, and what to write instead.

use serde::de::{self, Unexpected};

/// A longer word is no misspelling, and would be slow to compare.
const COMPARED_CHARS: usize = 63;

/// The caller knows where the value stood, and adds that.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}; {fix}")]
pub struct Mistake {
    pub cause: String,
    pub fix: String,
}

impl Mistake {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }

    /// For a library's error, which comes with no advice.
    pub fn without_fix(cause: impl std::fmt::Display) -> Self {
        Self::new(cause.to_string(), "check the value")
    }

    /// Of serde's errors, only `invalid_value` keeps two texts apart.
    pub(crate) fn into_serde<E: de::Error>(self) -> E {
        E::invalid_value(Unexpected::Other(&self.cause), &self.fix.as_str())
    }
}

impl From<Mistake> for String {
    fn from(mistake: Mistake) -> Self {
        mistake.to_string()
    }
}

/// Advice for a misspelled `word`: the nearest choice, or else all of them.
pub fn suggest(word: &str, choices: &[impl AsRef<str>]) -> String {
    let word: String = word.chars().take(COMPARED_CHARS).flat_map(char::to_lowercase).collect();
    let scored = choices.iter().map(|choice| {
        (strsim::jaro_winkler(&word, &choice.as_ref().to_lowercase()), choice.as_ref())
    });
    match scored.filter(|(score, _)| *score > 0.82).max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, nearest)) => format!("did you mean `{nearest}`?"),
        None if choices.is_empty() => "none is defined".into(),
        None => format!(
            "choose from: {}",
            choices.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", ")
        ),
    }
}
