//! A private folder for keys and kubeconfigs.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use brownout_base::Error;
use tempfile::TempDir;
use tokio::process::Child;

use super::watchdog;
use crate::files::write_whole;

/// The second try catches what a dying process wrote during the first.
const REMOVE: &str = "read -r _; rm -rf -- \"$1\" || { sleep 1; rm -rf -- \"$1\"; }";

pub struct Scratch {
    folder: TempDir,
    _watchdog: Child,
}

impl Scratch {
    pub fn new() -> Result<Self, Error> {
        Self::make(tempfile::Builder::new().prefix("brownout-"))
    }

    /// For one that another process must be able to find.
    pub fn named(name: &str) -> Result<Self, Error> {
        Self::make(tempfile::Builder::new().prefix(name).rand_bytes(0))
    }

    fn make(builder: &mut tempfile::Builder<'_, '_>) -> Result<Self, Error> {
        let folder =
            builder.permissions(PermissionsExt::from_mode(0o700)).tempdir().map_err(failed)?;
        Ok(Self { _watchdog: watchdog(REMOVE, folder.path().as_os_str()).map_err(failed)?, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// What to tell a user whose server failed, if the cause may be that its disk is full.
    pub fn advice_if_full(&self) -> Option<&'static str> {
        // etcd sets this much aside for each file of its log.
        const NEEDED_BYTES: u64 = 64 << 20;
        let disk = rustix::fs::statvfs(self.path()).ok()?;
        (disk.f_bavail.saturating_mul(disk.f_frsize) < NEEDED_BYTES).then_some(
            "the temporary folder is full; make room, or point TMPDIR at a folder with 200 MB free",
        )
    }

    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf, Error> {
        let path = self.path().join(name);
        write_whole(&path, text, false).map(|()| path).map_err(failed)
    }
}

fn failed(error: std::io::Error) -> Error {
    Error::environment(
        format!("cannot use a temporary folder: {error}"),
        "point TMPDIR at a folder with room that you can write to",
    )
}
