//! The clients' own copy of a kubeconfig's `tokenFile`, which `expireToken` may replace. The original is only read.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_proxy::Memory;
use tempfile::{NamedTempFile, TempPath};

const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct TokenFile {
    pub original: PathBuf,
    /// Where the copy goes. By default, the temporary folder.
    pub folder: Option<PathBuf>,
}

/// Dropping it removes the file.
pub(super) struct TokenCopy {
    original: PathBuf,
    path: TempPath,
    copied: String,
    memory: Arc<Memory>,
}

impl TokenCopy {
    pub fn make(
        TokenFile { original, folder }: TokenFile,
        memory: Arc<Memory>,
    ) -> Result<Self, Error> {
        let folder = folder.unwrap_or_else(std::env::temp_dir);
        let failed = |error: io::Error| {
            Error::environment(
                format!(
                    "cannot copy the kubeconfig's `tokenFile` into {}: {error}",
                    folder.display()
                ),
                "check that the folder can be written to, and has room",
            )
        };
        let file = NamedTempFile::with_prefix_in("brownout-token-", &folder).map_err(failed)?;
        memory.set_token_file(file.path().to_owned());
        let mut copy =
            Self { original, path: file.into_temp_path(), copied: String::new(), memory };
        copy.refresh().map_err(failed)?;
        Ok(copy)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn refresh(&mut self) -> io::Result<()> {
        let token = std::fs::read_to_string(&self.original)?;
        // An empty file is one that is being written.
        if token != self.copied && !token.is_empty() {
            self.memory.write_token(&token)?;
            self.copied = token;
        }
        Ok(())
    }

    /// Follows the original's rotations.
    pub async fn keep_fresh(mut self) {
        let mut is_failing = false;
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let failure = self.refresh().err();
            if let Some(error) = failure.as_ref().filter(|_| !is_failing) {
                tracing::warn!("cannot copy the token in {}: {error}", self.original.display());
            }
            is_failing = failure.is_some();
        }
    }
}
