//! How a stage of the workload's life ended. It is part of the journal: add to it, never rename.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Before its name, a service stands where a resource would.
pub const SERVICE_PREFIX: &str = "service ";
const SHOWN_DIFFERENCES: usize = 3;
const SHOWN_CHARS: usize = 80;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum StageResult {
    /// The state was recorded, or passed over.
    NotCompared,
    Same,
    /// The gravest difference comes first.
    Different {
        differences: Vec<Difference>,
        /// The subject has fewer watches open than in a clean run.
        lacks_watches: bool,
    },
    /// Brownout could not do its own part, which says nothing of the subject.
    Unknown {
        reason: String,
    },
}

/// One way in which the cluster is not as clean runs leave it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// Such as `configmaps` or `statefulsets.apps`.
    pub resource: String,
    /// NAMESPACE/NAME. A generated name ends in `*`, and `*` alone is all whose names vary.
    pub object: String,
    /// A JSON Pointer, or empty for the whole object. An item of a list is `KEY=VALUE`, or `*`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    #[serde(flatten)]
    pub kind: DifferenceKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum DifferenceKind {
    /// It was there when the stage began, and was deleted, which no clean run does.
    Destroyed,
    Missing {
        expected: Value,
    },
    Extra {
        actual: Value,
    },
    Doubled {
        actual: Value,
    },
    Changed {
        expected: Value,
        actual: Value,
    },
    Count {
        expected: usize,
        actual: usize,
    },
}

impl Difference {
    /// The service that it is in, if it is not in the cluster.
    pub fn service(&self) -> Option<&str> {
        self.resource.strip_prefix(SERVICE_PREFIX)
    }

    /// Whether there is more of something than clean runs leave.
    pub fn is_surplus(&self) -> bool {
        self.is_left_over()
            || matches!(self.kind, DifferenceKind::Count { expected, actual } if actual > expected)
    }

    /// Whether it is a whole object that clean runs lack.
    pub fn is_left_over(&self) -> bool {
        self.path.is_empty() && matches!(self.kind, DifferenceKind::Extra { .. })
    }

    /// The first few, in one line.
    pub fn summary(differences: &[Self]) -> String {
        let mut parts: Vec<_> =
            differences.iter().take(SHOWN_DIFFERENCES).map(Self::to_string).collect();
        if differences.len() > SHOWN_DIFFERENCES {
            parts.push(format!("and {} more", differences.len() - SHOWN_DIFFERENCES));
        }
        format!("unlike a clean run, {}", parts.join("; "))
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource, object, path, kind } = self;
        let whole = match self.service() {
            Some(_) => format!("{object} in the {resource}"),
            None => format!("{resource} {object}"),
        };
        let is_field = !path.is_empty();
        match kind {
            DifferenceKind::Destroyed => write!(f, "{whole} was deleted"),
            DifferenceKind::Missing { expected } if path.ends_with("/*") => {
                write!(f, "{} of {whole} lacks {}", path.trim_end_matches("/*"), short(expected))
            }
            DifferenceKind::Missing { .. } if is_field => write!(f, "{path} of {whole} is missing"),
            DifferenceKind::Missing { .. } => write!(f, "{whole} is missing"),
            DifferenceKind::Extra { actual } if is_field => {
                write!(f, "{} of {whole} still has {}", path.trim_end_matches("/*"), short(actual))
            }
            DifferenceKind::Extra { .. } => write!(f, "{whole} is left over"),
            DifferenceKind::Doubled { actual } => {
                write!(f, "{} of {whole} has {} twice", path.trim_end_matches("/*"), short(actual))
            }
            DifferenceKind::Changed { expected, actual } => {
                write!(f, "{path} of {whole} is {}, not {}", short(actual), short(expected))
            }
            DifferenceKind::Count { expected, actual }
                if object == "*" && self.service().is_some() =>
            {
                write!(f, "the {resource} has {actual} entries with changing names, not {expected}")
            }
            DifferenceKind::Count { expected, actual } if object == "*" => {
                write!(f, "there are {actual} {resource} with changing names, not {expected}")
            }
            DifferenceKind::Count { expected, actual } => {
                write!(f, "there are {actual} of {whole}, not {expected}")
            }
        }
    }
}

fn short(value: &Value) -> String {
    let text = value.to_string();
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
