//! Where the local cluster's programs are, and their versions.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use brownout_base::Error;
use brownout_host::process::find_program;
use brownout_journal::ServerVersion;
use tokio::process::Command;
use tokio::sync::Mutex;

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

    /// Whether the API server must go without WatchList, which its version has on by default.
    pub(crate) async fn lose_watch_list(&self) -> bool {
        Release::of(&self.etcd).await.is_outdated_etcd()
            && Release::of(&self.apiserver).await.has_watch_list()
    }

    pub async fn versions(&self) -> Vec<ServerVersion> {
        let all = [(ETCD, &self.etcd), (APISERVER, &self.apiserver)].into_iter();
        let mut versions = Vec::new();
        for (name, path) in
            all.chain(self.controller_manager.iter().map(|it| (CONTROLLER_MANAGER, it)))
        {
            let release = Release::of(path).await;
            let mut feature_gates = BTreeMap::new();
            if name == APISERVER {
                let is_on = release.has_watch_list() && !self.lose_watch_list().await;
                feature_gates.insert("WatchList".into(), is_on);
            }
            versions.push(ServerVersion {
                program: name.into(),
                version: release.to_string(),
                feature_gates,
            });
        }
        versions
    }
}

/// A program's version. It is empty for one that does not run, which its start will explain.
#[derive(Clone, PartialEq, PartialOrd)]
pub struct Release(pub(crate) Vec<u32>);

impl Release {
    /// `printed` is what `--version` gave.
    pub fn read(printed: &[u8]) -> Self {
        let printed = String::from_utf8_lossy(printed);
        Self(printed.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).take(3).collect())
    }

    /// Each program is asked once, since parallel runs would each pay for its start.
    pub(crate) async fn of(program: &Path) -> Self {
        static KNOWN: Mutex<BTreeMap<PathBuf, Release>> = Mutex::const_new(BTreeMap::new());
        let mut known = KNOWN.lock().await;
        if let Some(release) = known.get(program) {
            return release.clone();
        }
        let output = Command::new(program).arg("--version").kill_on_drop(true).output().await;
        let release = Self::read(&output.map(|output| output.stdout).unwrap_or_default());
        known.entry(program.into()).or_insert(release).clone()
    }

    /// With WatchList on, a watch that names no version waits for etcd to report its progress.
    /// An old etcd cannot, so the watch would fail with a 504 until its resource is written to.
    pub fn is_outdated_etcd(&self) -> bool {
        matches!(self.0[..], [3, 0..4, _] | [3, 4, 0..31] | [3, 5, 0..13])
    }

    /// Kubernetes 1.33 turned it off again.
    fn has_watch_list(&self) -> bool {
        matches!(self.0[..], [1, 32 | 34.., _])
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(u32::to_string)).join("."))
    }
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

#[test]
fn watch_lists_need_a_current_etcd_and_a_server_that_has_them_on() {
    let etcd = |version| Release::read(format!("etcd Version: {version}\nGit SHA: 1").as_bytes());
    let outdated = ["3.4.16", "3.4.31", "3.5.12", "3.7.4"].map(|it| etcd(it).is_outdated_etcd());
    assert_eq!(outdated, [true, false, true, false]);
    let server = |minor| Release::read(format!("Kubernetes v1.{minor}.3").as_bytes());
    assert_eq!([31, 32, 33, 35].map(|it| server(it).has_watch_list()), [false, true, false, true]);
}
