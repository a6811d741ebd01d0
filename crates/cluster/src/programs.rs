//! Where the local cluster's programs are.

use std::path::{Path, PathBuf};

use brownout_base::Error;
use brownout_host::process::find_program;
use tokio::process::Command;

pub const ETCD: &str = "etcd";
pub const APISERVER: &str = "kube-apiserver";
pub const CONTROLLER_MANAGER: &str = "kube-controller-manager";
pub const KUBECTL: &str = "kubectl";
/// In the cache: a link to the version that was set up last.
pub const CURRENT: &str = "current";

#[derive(Clone)]
pub struct Programs {
    pub etcd: PathBuf,
    pub apiserver: PathBuf,
    pub controller_manager: Option<PathBuf>,
}

impl Programs {
    pub fn find(with_controllers: bool) -> Result<Self, Error> {
        let require = |flag: &str, name: &str| {
            find(name).ok_or_else(|| {
                Error::environment(
                    format!("{flag} needs `{name}`, which is not in KUBEBUILDER_ASSETS, Brownout's cache, bin/k8s or PATH"),
                    "run `brownout setup`",
                )
            })
        };
        Ok(Self {
            etcd: require("--local-cluster", ETCD)?,
            apiserver: require("--local-cluster", APISERVER)?,
            controller_manager: with_controllers
                .then(|| require("--controllers", CONTROLLER_MANAGER))
                .transpose()?,
        })
    }

    /// With WatchList on, a watch that names no version waits for etcd to report its progress.
    /// An old etcd cannot, so the watch would fail with a 504 until its resource is written to.
    pub async fn etcd_is_too_old_for_watch_lists(&self) -> bool {
        let (etcd, apiserver) = tokio::join!(version_of(&self.etcd), version_of(&self.apiserver));
        matches!(etcd[..], [3, 4, 0..31] | [3, 5, 0..13]) && apiserver >= vec![1, 32]
    }
}

/// Empty for a program that does not run, which its start will explain.
async fn version_of(program: &Path) -> Vec<u32> {
    let output = Command::new(program).arg("--version").kill_on_drop(true).output().await;
    let printed = output.map(|output| output.stdout).unwrap_or_default();
    let numbers = String::from_utf8_lossy(&printed);
    numbers.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).take(3).collect()
}

pub fn find(name: &str) -> Option<PathBuf> {
    let in_folders = folders().into_iter().find_map(|folder| find_program(folder.join(name)));
    std::path::absolute(in_folders.or_else(|| find_program(name))?).ok()
}

/// Those that are searched before PATH, in order.
pub fn folders() -> Vec<PathBuf> {
    let given = std::env::var_os("KUBEBUILDER_ASSETS").filter(|folder| !folder.is_empty());
    let cached = cache().map(|cache| cache.join(CURRENT).join("bin"));
    given.map(PathBuf::from).into_iter().chain(cached).chain(newest_of_envtest()).collect()
}

pub fn cache() -> Option<PathBuf> {
    let given =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(given.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("brownout"))
}

/// kubebuilder's Makefile has setup-envtest fill folders such as `bin/k8s/1.34.1-linux-amd64`.
fn newest_of_envtest() -> Option<PathBuf> {
    let version = |folder: &PathBuf| -> Vec<u32> {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        name.split(['.', '-']).map_while(|number| number.parse().ok()).collect()
    };
    let folders = Path::new("bin/k8s").read_dir().ok()?.flatten().map(|entry| entry.path());
    std::path::absolute(
        folders.filter(|folder| folder.join(APISERVER).is_file()).max_by_key(version)?,
    )
    .ok()
}
