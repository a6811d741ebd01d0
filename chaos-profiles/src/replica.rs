//! Which of a subject's replicas a matcher or a step means.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Matcher, Rule};

pub const MAX_REPLICAS: u8 = 8;

/// `leader`, `standby`, or a number from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(extend("type" = ["string", "integer"]))]
pub enum ReplicaName {
    Leader,
    Standby,
    Number(u8),
}

impl TryFrom<String> for ReplicaName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match (text.to_ascii_lowercase().as_str(), text.parse()) {
            ("leader", _) => Ok(Self::Leader),
            ("standby", _) => Ok(Self::Standby),
            (_, Ok(number @ 1..=MAX_REPLICAS)) => Ok(Self::Number(number)),
            _ => Err(format!(
                "`{text}` names no replica; write leader, standby, or a number from 1 to {MAX_REPLICAS}"
            )),
        }
    }
}

impl fmt::Display for ReplicaName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Leader => f.write_str("leader"),
            Self::Standby => f.write_str("standby"),
            Self::Number(number) => number.fmt(f),
        }
    }
}

impl From<ReplicaName> for String {
    fn from(name: ReplicaName) -> Self {
        name.to_string()
    }
}

impl ReplicaName {
    pub fn means(self, number: u8, is_leader: bool) -> bool {
        match self {
            Self::Leader => is_leader,
            Self::Standby => !is_leader,
            Self::Number(own) => own == number,
        }
    }
}

impl Rule {
    /// With numbers in place of roles, if it has any. A partition stays where it is when the Lease moves on.
    pub fn pinned(&self, leader: u8) -> Option<Self> {
        let mut clauses = self.matcher.iter().chain(&self.except).flatten();
        let pin = |matcher: &Matcher| {
            let mut matcher = matcher.clone();
            for names in matcher.0.iter_mut().filter_map(|clause| clause.replica.as_mut()) {
                let is_meant =
                    |number: &u8| names.iter().any(|it| it.means(*number, *number == leader));
                names.0 = (1..=MAX_REPLICAS).filter(is_meant).map(ReplicaName::Number).collect();
            }
            matcher
        };
        clauses.any(|clause| clause.replica.is_some()).then(|| Self {
            matcher: self.matcher.as_ref().map(pin),
            except: self.except.as_ref().map(pin),
            ..self.clone()
        })
    }
}
