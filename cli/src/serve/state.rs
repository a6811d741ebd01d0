//! What a server remembers across its own restart. The file is a stored format: add to it, never rename.

use std::path::{Path, PathBuf};

use brownout_server::Error;
use serde::{Deserialize, Serialize};

use crate::files;

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    version: u32,
    /// The arguments of the server that wrote it. Another command starts afresh.
    command: Vec<String>,
    /// In seconds since 1970.
    pub capture_ends: Option<u64>,

    #[serde(skip)]
    path: PathBuf,
}

impl State {
    pub fn load(path: &Path) -> Result<Self, Error> {
        let command: Vec<_> =
            std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
        let fresh = Self { version: VERSION, command, path: path.to_owned(), ..Self::default() };
        let Ok(size) = path.metadata().map(|found| found.len()) else { return Ok(fresh) };
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::invalid(
                format!("{} is not a state file of this Brownout: {cause}", path.display()),
                "remove it, or name another with --state",
            )
        };
        if size > MAX_BYTES {
            return Err(unusable(&"it is too large"));
        }
        match serde_json::from_slice::<Self>(&files::read("--state", path)?)
            .map_err(|error| unusable(&error))?
        {
            Self { version, .. } if version != VERSION => {
                Err(unusable(&format!("it has version {version}")))
            }
            stored if stored.command == fresh.command => Ok(Self { path: fresh.path, ..stored }),
            _ => Ok(fresh),
        }
    }

    pub fn save(&self) -> Result<(), Error> {
        let written = serde_json::to_string(self)
            .map_err(Into::into)
            .and_then(|json| files::write_whole(&self.path, &json, false));
        written.map_err(|error| {
            Error::environment(
                format!("cannot write {}: {error}", self.path.display()),
                "name a file that you can write with --state",
            )
        })
    }

    pub fn forget(&self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
