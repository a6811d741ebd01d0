//! Globs that are quick to miss. Each request is tried against every rule, and nearly all globs are a word or a prefix.

use globset::{GlobBuilder, GlobSetBuilder};

#[derive(Clone, Debug)]
pub(crate) struct GlobSet(Vec<(String, Rest)>);

/// What follows a glob's literal start.
#[derive(Clone, Debug)]
enum Rest {
    Nothing,
    Anything,
    Whole(Box<globset::GlobSet>),
}

impl GlobSet {
    pub fn new(any_case: bool, texts: impl Iterator<Item = String>) -> Result<Self, String> {
        let compile = |text: String| {
            let (start, rest) = text
                .split_at(text.find(['*', '?', '[', ']', '{', '}', '\\']).unwrap_or(text.len()));
            let whole = || {
                GlobBuilder::new(&text)
                    .backslash_escape(true)
                    .case_insensitive(any_case)
                    .build()
                    .and_then(|glob| GlobSetBuilder::new().add(glob).build())
            };
            let rest = match rest {
                "" => Rest::Nothing,
                "*" => Rest::Anything,
                _ => Rest::Whole(Box::new(whole().map_err(|error| {
                    format!("{error}; put \\ before a literal [ ] {{ }} * or ?")
                })?)),
            };
            Ok((start.to_owned(), rest))
        };
        texts.map(compile).collect::<Result<_, _>>().map(Self)
    }

    #[inline]
    pub fn matches(&self, value: &str, same: impl Fn(&str, &str) -> bool) -> bool {
        self.0.iter().any(|(start, rest)| match rest {
            Rest::Nothing => same(start, value),
            _ if !value.get(..start.len()).is_some_and(|head| same(start, head)) => false,
            Rest::Anything => true,
            Rest::Whole(glob) => glob.is_match(value),
        })
    }
}
