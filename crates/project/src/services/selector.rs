//! A label selector, as kubectl's `-l` takes it, but for sets.

use std::str::FromStr;

use brownout_profiles::Mistake;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector(Vec<Term>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    key: String,
    /// With none, any will do.
    value: Option<String>,
    is_negated: bool,
}

impl Selector {
    pub fn selects(&self, labels: &Value) -> bool {
        self.0.iter().all(|Term { key, value, is_negated }| {
            let has =
                labels.get(key).is_some_and(|it| value.as_ref().is_none_or(|value| it == value));
            has != *is_negated
        })
    }
}

impl FromStr for Selector {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        let term = |text: &str| {
            let (key, value) =
                text.split_once('=').map_or((text, None), |(key, it)| (key, Some(it)));
            let bare =
                if value.is_some() { key.strip_suffix('!') } else { key.trim().strip_prefix('!') };
            let (is_negated, key) = (bare.is_some(), bare.unwrap_or(key).trim());
            let value = value.map(|it| it.trim_start_matches('=').trim());
            let is_word = |word: &str| {
                word.chars().all(|it| it.is_ascii_alphanumeric() || "-_./".contains(it))
            };
            let is_valid = !key.is_empty() && is_word(key) && value.is_none_or(is_word);
            is_valid.then(|| Term { key: key.into(), value: value.map(Into::into), is_negated })
        };
        let mut terms: Vec<_> =
            text.split(',').map(term).collect::<Option<_>>().ok_or_else(|| {
                Mistake::new(
                    format!("`{text}` is not a selector"),
                    "write it like app=database,role!=backup",
                )
            })?;
        terms.sort();
        Ok(Self(terms))
    }
}

#[test]
fn every_term_must_hold() {
    let labels = serde_json::json!({"app": "db", "role": "main"});
    let selects = |text: &str| text.parse::<Selector>().map(|it| it.selects(&labels)).ok();
    let all = ["app = db, role", "app==db,role!=main", "!backup", "app in (db)", ""];
    assert_eq!(all.map(selects), [Some(true), Some(false), Some(true), None, None]);
}
