//! The moments that steps and expectations count from.

use std::fmt;
use std::str::FromStr;

use crate::Mistake;
use crate::values::written_as_text;

/// A moment of the run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Anchor {
    #[default]
    Start,
    RuleStart(String),
    RuleHit(String),
    RuleEnd(String),
}

impl Anchor {
    pub fn rule(&self) -> Option<&str> {
        match self {
            Self::Start => None,
            Self::RuleStart(rule) | Self::RuleHit(rule) | Self::RuleEnd(rule) => Some(rule),
        }
    }
}

impl FromStr for Anchor {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        match text.rsplit_once('.') {
            None if text == "start" => Ok(Self::Start),
            Some((rule, "start")) => Ok(Self::RuleStart(rule.into())),
            Some((rule, "hit")) => Ok(Self::RuleHit(rule.into())),
            Some((rule, "end")) => Ok(Self::RuleEnd(rule.into())),
            _ => Err(Mistake::new(
                format!("`{text}` is not a moment of the run"),
                "write start, RULE.start, RULE.hit or RULE.end",
            )),
        }
    }
}

impl fmt::Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start => f.write_str("start"),
            Self::RuleStart(rule) => write!(f, "{rule}.start"),
            Self::RuleHit(rule) => write!(f, "{rule}.hit"),
            Self::RuleEnd(rule) => write!(f, "{rule}.end"),
        }
    }
}

written_as_text!(Anchor, {"type": "string", "pattern": "^(start|[A-Za-z0-9_-]+\\.(start|hit|end))$"});
