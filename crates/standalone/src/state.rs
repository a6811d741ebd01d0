//! What a server remembers across its own restart. The file is a stored format: add to it, never rename.

use std::path::{Path, PathBuf};

use brownout_base::Error;
use brownout_host::files;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// The arguments of the server that wrote it. Another command starts afresh.
    command: Vec<String>,
    /// In seconds since 1970.
    pub capture_ends: Option<u64>,

    #[serde(skip)]
    path: PathBuf,
}

impl State {
    pub fn load(path: &Path, identity: &[String]) -> Result<Self, Error> {
        let fresh = Self { command: identity.to_vec(), path: path.to_owned(), ..Self::default() };
        let stored =
            path.exists().then(|| files::read_stored::<Self>(path, "a state file")).transpose()?;
        Ok(Self {
            capture_ends: stored
                .filter(|stored| stored.command == fresh.command)
                .and_then(|stored| stored.capture_ends),
            ..fresh
        })
    }

    pub fn save(&self) -> Result<(), Error> {
        files::write_stored(&self.path, self)
    }

    pub fn forget(&self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
