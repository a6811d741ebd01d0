//! conda-forge's builds, through the user's client for it, which checks their sums and shows the progress.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use brownout_base::Error;
use brownout_host::process::find_program;

use super::Version;

pub(super) fn client() -> Option<PathBuf> {
    ["micromamba", "mamba", "conda"].into_iter().find_map(find_program)
}

/// It has no current etcd, so that is left out.
pub(super) fn fetch(version: Version, prefix: &Path) -> Result<(), Error> {
    let packages = ["kubernetes-server", "kubernetes-client"].map(|it| format!("{it}={version}"));
    install(&packages, prefix)
}

pub(super) fn install(packages: &[String], prefix: &Path) -> Result<(), Error> {
    let client = client().ok_or_else(|| {
        Error::environment(
            "there is no micromamba, mamba or conda on PATH",
            "install one, or use --from releases",
        )
    })?;
    let status = Command::new(&client)
        .args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(packages)
        // Its downloads would otherwise stay, and double the size.
        .env("CONDA_PKGS_DIRS", prefix.with_file_name("packages"))
        .stdin(Stdio::null())
        .stdout(std::io::stderr())
        .status();
    if status.is_ok_and(|status| status.success()) {
        return Ok(());
    }
    Err(Error::environment(
        format!("{} could not install {}", client.display(), packages.join(" and ")),
        "choose a version that conda-forge has, or use --from releases",
    ))
}
