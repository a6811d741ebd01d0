//! Globs that are quick to miss. Each request is tried against every rule, and nearly all globs are a word or a prefix.

use globset::{GlobBuilder, GlobSetBuilder};

#[derive(Debug)]
pub(crate) struct GlobSet {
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
    pub fn new(texts: &[String]) -> Result<Self, String> {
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
                        format!("{error}; put \\ before a literal [ ] {{ }} * or ?")
                    })?);
                    Rest::Pattern
                }
            };
            starts.push((start.to_owned(), rest));
        }
        let patterns =
            patterns.build().map_err(|_| "these globs are too intricate; shorten them with *")?;
        Ok(Self { starts, patterns })
    }

    pub fn starts(&self) -> impl Iterator<Item = &str> {
        self.starts.iter().map(|(start, _)| start.as_str())
    }

    #[inline]
    pub fn matches(&self, value: &str) -> bool {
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
