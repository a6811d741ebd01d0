//! Small value types.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};

use crate::Mistake;

const MAX_DURATION: Duration = Duration::from_secs(7 * 24 * 3600);
const MAX_NAME_BYTES: usize = 63;

/// Gives serde and JSON Schema support to a type that is written as text.
macro_rules! written_as_text {
    ($type:ty, $schema:tt) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?
                    .parse()
                    .map_err($crate::Mistake::into_serde)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(crate) use written_as_text;

/// Reads a duration such as `250ms`, `1.5s` or `1m30s`.
pub fn parse_duration(text: &str) -> Result<Duration, Mistake> {
    let text = text.trim();
    let wrong = |cause: &str, fix: &str| Err(Mistake::new(format!("`{text}` {cause}"), fix));
    if text.parse::<f64>().is_ok_and(f64::is_finite) {
        let fix = format!("write `{text}s` for seconds or `{text}ms` for milliseconds");
        return wrong("has no unit", &fix);
    }
    let padded = if text.starts_with('.') { format!("0{text}") } else { text.to_owned() };
    match humantime::parse_duration(&padded) {
        Ok(duration) if duration <= MAX_DURATION => Ok(duration),
        Ok(_) => wrong("is longer than the limit of 7 days", "use ms, s, m (minutes) or h"),
        Err(_) => wrong("is not a duration", "write it like 250ms, 1.5s or 1m30s"),
    }
}

/// A duration with a unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimeSpan(pub Duration);

impl TimeSpan {
    pub(crate) const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for TimeSpan {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        parse_duration(text).map(Self)
    }
}

impl fmt::Display for TimeSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&humantime::format_duration(self.0).to_string().replace(' ', ""))
    }
}

written_as_text!(TimeSpan, {"type": "string", "pattern": "^ *([0-9]*\\.?[0-9]+ *[a-zµ]+ *)+$", "examples": ["250ms", "1.5s", "1m30s"]});

/// A regular expression.
#[derive(Clone, Debug)]
pub struct Pattern(pub regex::Regex);

impl FromStr for Pattern {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        regex::RegexBuilder::new(text).size_limit(1 << 20).build().map(Self).map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            let cause = format!("not a valid regular expression: {cause}");
            Mistake::new(cause, "put \\ before a literal ( ) [ ] or *")
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str())
    }
}

written_as_text!(Pattern, {"type": "string", "format": "regex"});

/// A list that is not empty, and may be written as its only item.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OneOrMany<T>(pub(crate) Vec<T>);

impl<T> TryFrom<Vec<T>> for OneOrMany<T> {
    type Error = Mistake;

    fn try_from(items: Vec<T>) -> Result<Self, Mistake> {
        if items.is_empty() {
            return Err(Mistake::new("the list is empty", "add an item, or remove the key"));
        }
        Ok(Self(items))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::try_from(Vec::deserialize(deserializer)?).map_err(Mistake::into_serde)
    }
}

impl<T> Deref for OneOrMany<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'a, T> IntoIterator for &'a OneOrMany<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl<T: JsonSchema> JsonSchema for OneOrMany<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("OneOrMany{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let one = generator.subschema_for::<T>();
        json_schema!({"anyOf": [one, {"type": "array", "items": one, "minItems": 1}]})
    }
}

/// Whether `name` can name a target or a rule: letters, digits, `-` and `_`, at most 63 of them.
pub fn is_valid_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
}
