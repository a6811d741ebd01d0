//! `brownout setup`: fetches the local cluster's programs into the user's cache.
//!
//! A version's folder appears by one rename, once all of its programs are whole and have run.

mod conda;
mod module;
mod releases;
mod version;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use brownout_base::Error;
use brownout_cluster::programs;
use brownout_cluster::programs::{APISERVER, CONTROLLER_MANAGER, CURRENT, ETCD, KUBECTL, Release};
pub use releases::Progress;
pub use version::{DEFAULT_VERSION, Version};

/// The same from every source, so that no verdict depends on the source.
const ETCD_VERSION: &str = "v3.7.4";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The Kubernetes and etcd projects' own.
    Releases,
    CondaForge,
}

/// Gives the folder of the programs. With no `origin`, it is conda-forge where there is a client for it.
pub fn set_up(
    version: Version,
    origin: Option<Origin>,
    on_progress: &mut dyn FnMut(Progress<'_>),
) -> Result<PathBuf, Error> {
    let cache = programs::cache().ok_or_else(|| {
        Error::environment("there is no home folder for the cache", "set HOME or XDG_CACHE_HOME")
    })?;
    let unwritable = |error: std::io::Error| {
        Error::environment(
            format!("cannot write in {}: {error}", cache.display()),
            "make room there, or point XDG_CACHE_HOME at another folder",
        )
    };
    std::fs::create_dir_all(&cache).map_err(unwritable)?;
    let lock = std::fs::File::create(cache.join("lock")).map_err(unwritable)?;
    lock.lock().map_err(unwritable)?;
    // What a killed setup left behind is here too.
    let partial = cache.join("partial");
    let _ = std::fs::remove_dir_all(&partial);
    std::fs::create_dir(&partial).map_err(unwritable)?;

    let name = format!("kubernetes-{version}");
    let folder = cache.join(&name);
    let mut finish = || {
        if check(&folder).is_err() {
            let fetched = partial.join(&name);
            let programs = fetched.join("bin");
            match origin.or(conda::client().map(|_| Origin::CondaForge)) {
                Some(Origin::Releases) | None => {
                    releases::fetch_kubernetes(version, &programs, on_progress)?;
                    releases::fetch_etcd(&programs, on_progress)?;
                }
                Some(Origin::CondaForge) => {
                    conda::fetch(version, &fetched)?;
                    if let Err(error) = releases::fetch_etcd(&programs, on_progress) {
                        on_progress(Progress::BuildingEtcd { because: &error });
                        module::build_etcd(&programs.join(ETCD), &partial)?;
                    }
                }
            }
            check(&fetched)?;
            let _ = std::fs::remove_dir_all(&folder);
            std::fs::rename(fetched, &folder).map_err(unwritable)?;
        }
        let link = partial.join(CURRENT);
        std::os::unix::fs::symlink(&name, &link).map_err(unwritable)?;
        std::fs::rename(link, cache.join(CURRENT)).map_err(unwritable)
    };
    let finished = finish();
    let _ = std::fs::remove_dir_all(&partial);
    finished.map(|()| folder.join("bin"))
}

fn check(folder: &Path) -> Result<(), Error> {
    for name in [ETCD, APISERVER, CONTROLLER_MANAGER, KUBECTL] {
        let arguments: &[_] =
            if name == KUBECTL { &["version", "--client"] } else { &["--version"] };
        let mut command = Command::new(folder.join("bin").join(name));
        let ran = command.args(arguments).stderr(Stdio::null()).output();
        // A cache from before may hold an etcd that would turn WatchList off.
        let is_outdated = |said| name == ETCD && Release::read(said).is_outdated_etcd();
        if !ran.as_ref().is_ok_and(|ran| ran.status.success() && !is_outdated(&ran.stdout)) {
            return Err(Error::environment(
                format!(
                    "the `{name}` that was fetched is too old, or does not run on this machine"
                ),
                "try the other --from, or another version",
            ));
        }
    }
    Ok(())
}
