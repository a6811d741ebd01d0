//! What a target keeps from one request to the next, for faults that have lasting effects.
//!
//! An effect holds the hit that caused it, and lapses when that run is cleared.

pub(crate) mod answers;
mod effects;
pub(crate) mod history;
pub(crate) mod refused_versions;
mod tokens;

use std::io;
use std::path::PathBuf;

use answers::Answers;
use brownout_journal::Call;
pub use effects::Effects;
use history::History;
use refused_versions::RefusedVersions;
use tokens::Tokens;

/// Of each kind. Their keys come from callers, so they must be bounded.
const MAX_ENTRIES: usize = 1024;

/// All endpoints of a target share one.
#[derive(Default)]
pub struct Memory {
    pub(crate) refused_versions: RefusedVersions,
    pub(crate) history: History,
    pub(crate) tokens: Tokens,
    pub(crate) answers: Answers,
    pub effects: std::sync::Arc<Effects>,
}

impl Memory {
    /// Names the file that the subject reads its bearer token from. `expireToken` replaces it.
    pub fn set_token_file(&self, path: PathBuf) {
        self.tokens.set_file(path);
    }

    /// Replaces that file in one step.
    pub fn write_token(&self, token: &str) -> io::Result<()> {
        self.tokens.write(token)
    }
}

/// What has one watch cache in an API server, and so one range of versions.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Resource {
    group: String,
    plural: String,
}

impl Resource {
    fn of(call: &Call) -> Self {
        Self {
            group: call.group.clone().unwrap_or_default(),
            plural: call.resource.clone().unwrap_or_default(),
        }
    }
}

/// Adds an entry, at the cost of the oldest if there is no room.
fn remember<T>(entries: &mut Vec<T>, entry: T) {
    if entries.len() >= MAX_ENTRIES {
        entries.remove(0);
    }
    entries.push(entry);
}
