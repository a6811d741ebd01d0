//! Globs that are quick to miss. Each request is tried against every rule, and nearly all globs are a word or a prefix.

use std::borrow::Cow;
use std::sync::Arc;

use globset::{GlobBuilder, GlobSetBuilder};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Mistake, OneOrMany};

const MAX_GLOBS: usize = 256;
const MAX_GLOB_BYTES: usize = 512;

/// Globs of which any may match. `*` crosses `/` and `.`.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Globs {
    texts: OneOrMany<String>,
    #[serde(skip)]
    exact: Arc<GlobSet>,
    #[serde(skip)]
    folded: Arc<GlobSet>,
}

impl Globs {
    pub fn matches(&self, value: &str) -> bool {
        self.exact.matches(value)
    }

    /// Matches in any letter case, with or without a final dot.
    pub fn matches_folded(&self, value: &str) -> bool {
        self.folded.matches(&fold(value))
    }

    /// Whatever matches begins with one of these, apart from its letter case.
    pub fn starts(&self) -> impl Iterator<Item = &str> {
        self.folded.starts()
    }

    /// The entry that looks like an attempt to write `value`.
    pub fn misspelling_of(&self, value: &str) -> Option<&str> {
        let value = value.to_lowercase();
        self.literals().find(|text| strsim::jaro_winkler(&text.to_lowercase(), &value) > 0.9)
    }

    /// The entries that hold no wildcard.
    pub(crate) fn literals(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(String::as_str).filter(|text| !text.contains(['*', '?', '[', '{']))
    }
}

fn fold(text: &str) -> Cow<'_, str> {
    let text = text.strip_suffix('.').unwrap_or(text);
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    }
}

impl TryFrom<OneOrMany<String>> for Globs {
    type Error = Mistake;

    fn try_from(texts: OneOrMany<String>) -> Result<Self, Mistake> {
        if texts.len() > MAX_GLOBS || texts.iter().any(|text| text.len() > MAX_GLOB_BYTES) {
            let cause = format!("a key takes at most {MAX_GLOBS} globs of {MAX_GLOB_BYTES} bytes");
            return Err(Mistake::new(cause, "shorten it with *"));
        }
        let exact = Arc::new(GlobSet::new(&texts)?);
        let folded: Vec<_> = texts.iter().map(|text| fold(text).into_owned()).collect();
        let folded =
            if *folded == *texts { exact.clone() } else { Arc::new(GlobSet::new(&folded)?) };
        Ok(Self { texts, exact, folded })
    }
}

impl<'de> Deserialize<'de> for Globs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::try_from(OneOrMany::deserialize(deserializer)?).map_err(Mistake::into_serde)
    }
}

impl JsonSchema for Globs {
    fn schema_name() -> Cow<'static, str> {
        "Globs".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let glob = json_schema!({"type": ["string", "number", "boolean"]});
        json_schema!({"anyOf": [glob, {"type": "array", "items": glob, "minItems": 1, "maxItems": MAX_GLOBS}]})
    }
}

#[derive(Debug)]
struct GlobSet {
    starts: Vec<(String, Rest)>,
    /// The globs whose rest is a pattern. They share one automaton, since each takes kilobytes.
    patterns: globset::GlobSet,
}

/// What follows a glob's literal start.
#[derive(Debug)]
enum Rest {
    Nothing,
    Anything,
    Pattern,
}

impl GlobSet {
    fn new(texts: &[String]) -> Result<Self, Mistake> {
        let mut starts = Vec::new();
        let mut patterns = GlobSetBuilder::new();
        for text in texts {
            let (start, rest) = text
                .split_at(text.find(['*', '?', '[', ']', '{', '}', '\\']).unwrap_or(text.len()));
            let rest = match rest {
                "" => Rest::Nothing,
                "*" => Rest::Anything,
                _ => {
                    let glob = GlobBuilder::new(text).backslash_escape(true).build();
                    patterns.add(glob.map_err(|error| {
                        Mistake::new(error.to_string(), "put \\ before a literal [ ] { } * or ?")
                    })?);
                    Rest::Pattern
                }
            };
            starts.push((start.to_owned(), rest));
        }
        let patterns = patterns
            .build()
            .map_err(|_| Mistake::new("these globs are too intricate", "shorten them with *"))?;
        Ok(Self { starts, patterns })
    }

    fn starts(&self) -> impl Iterator<Item = &str> {
        self.starts.iter().map(|(start, _)| start.as_str())
    }

    #[inline]
    fn matches(&self, value: &str) -> bool {
        let mut may_match = false;
        for (start, rest) in &self.starts {
            match rest {
                Rest::Nothing if value == start => return true,
                Rest::Anything if value.starts_with(start) => return true,
                Rest::Pattern => may_match = may_match || value.starts_with(start),
                _ => {}
            }
        }
        may_match && self.patterns.is_match(value)
    }
}
