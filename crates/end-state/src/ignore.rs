//! Places that the user wants left out of the comparison.

use std::fmt;
use std::str::FromStr;

use brownout_journal::Difference;
use serde::{Deserialize, Serialize};

/// `RESOURCE`, `/POINTER` or `RESOURCE/POINTER`, with all that lies inside. `*` stands for one step.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct IgnoredPath {
    resource: String,
    pointer: String,
}

impl IgnoredPath {
    pub fn covers(&self, difference: &Difference) -> bool {
        let plural =
            difference.service().or(difference.resource.split('.').next()).unwrap_or_default();
        let mut steps = difference.path.split('/');
        ["", plural, &difference.resource].contains(&self.resource.as_str())
            && self
                .pointer
                .split('/')
                .all(|ours| steps.next().is_some_and(|it| [it, "*"].contains(&ours)))
    }
}

impl FromStr for IgnoredPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (resource, pointer) = text.split_at(text.find('/').unwrap_or(text.len()));
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-_".contains(c);
        if text.is_empty() || pointer.ends_with('/') || !resource.chars().all(is_plain) {
            return Err(
                "write it like /status/retries, secrets or deployments.apps/spec/replicas".into()
            );
        }
        Ok(Self { resource: resource.into(), pointer: pointer.into() })
    }
}

impl TryFrom<String> for IgnoredPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<IgnoredPath> for String {
    fn from(path: IgnoredPath) -> Self {
        path.to_string()
    }
}

impl fmt::Display for IgnoredPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.resource, self.pointer)
    }
}
