//! How records refer to each other.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// One application of a profile.
pub type RunId = u64;
/// One dial, connection, request, watch or query.
pub type FlowId = u64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleRef {
    pub run: RunId,
    pub rule: Arc<str>,
}
