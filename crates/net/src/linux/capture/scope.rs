//! Whose traffic a capture takes.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// `nft` looks paths up under this.
const MOUNT: &str = "/sys/fs/cgroup";

#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub uid: Option<u32>,
    pub cgroup: Option<Cgroup>,
    /// Other hosts' dials to this one too.
    pub incoming: bool,
}

impl Scope {
    /// What an outgoing packet must satisfy, unless none can.
    pub(super) fn condition(&self) -> Option<String> {
        let uid = self.uid.map(|uid| format!("meta skuid {uid} ")).unwrap_or_default();
        let Some(Cgroup { path, level, inode }) = &self.cgroup else { return Some(uid) };
        inode.map(|_| format!("{uid}socket cgroupv2 level {level} \"{path}\""))
    }
}

/// A cgroup of version 2, with those below it. It need not exist yet.
#[derive(Clone, Debug)]
pub struct Cgroup {
    /// From the mount point.
    path: String,
    level: usize,
    inode: Option<u64>,
}

impl Cgroup {
    /// Takes a path as `/proc/PID/cgroup` shows it, or the folder itself. The root is no limit at all.
    pub fn new(name: &str) -> io::Result<Option<Self>> {
        let hierarchy = Self::hierarchy()?;
        let inside = Path::new(name)
            .strip_prefix(Path::new(MOUNT).join(hierarchy))
            .ok()
            .and_then(Path::to_str)
            .unwrap_or(name);
        let steps: Vec<_> = inside.split('/').filter(|step| !step.is_empty()).collect();
        if steps.iter().any(|step| {
            matches!(*step, "." | "..") || step.bytes().any(|b| b == b'"' || !b.is_ascii_graphic())
        }) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "it has a quote, a space, `.`, `..` or a character outside ASCII",
            ));
        }
        let mut cgroup = Self {
            path: format!("{hierarchy}{}", steps.join("/")),
            level: steps.len(),
            inode: None,
        };
        if !steps.is_empty() && !cgroup.folder().parent().is_some_and(Path::is_dir) {
            return Err(io::Error::new(
                io::ErrorKind::NotFound,
                "neither it nor its parent exists",
            ));
        }
        cgroup.refresh();
        Ok((!steps.is_empty()).then_some(cgroup))
    }

    /// Any one below the root, for a trial.
    pub fn example() -> io::Result<Option<Self>> {
        let child = Path::new(MOUNT)
            .join(Self::hierarchy()?)
            .read_dir()?
            .flatten()
            .find(|entry| entry.path().is_dir());
        child.map_or(Ok(None), |child| Self::new(&child.file_name().to_string_lossy()))
    }

    /// Where version 2 lies below the mount point.
    fn hierarchy() -> io::Result<&'static str> {
        let is_version_2 =
            |folder: &&str| Path::new(MOUNT).join(folder).join("cgroup.controllers").exists();
        ["", "unified/"].into_iter().find(is_version_2).ok_or_else(|| {
            io::Error::new(
                io::ErrorKind::Unsupported,
                format!("{MOUNT} has no cgroup of version 2"),
            )
        })
    }

    pub fn exists(&self) -> bool {
        self.inode.is_some()
    }

    fn folder(&self) -> PathBuf {
        Path::new(MOUNT).join(&self.path)
    }

    pub(super) fn is_stale(&self) -> bool {
        inode(&self.folder()) != self.inode
    }

    /// Returns whether it has changed.
    pub(super) fn refresh(&mut self) -> bool {
        let found = inode(&self.folder());
        std::mem::replace(&mut self.inode, found) != found
    }

    /// A cgroup's id is the inode of its folder.
    pub(super) fn ids(&self) -> HashSet<u64> {
        let mut ids = HashSet::new();
        let mut folders = vec![self.folder()];
        while let Some(folder) = folders.pop() {
            ids.extend(inode(&folder));
            folders.extend(
                folder
                    .read_dir()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.path())
                    .filter(|path| path.is_dir()),
            );
        }
        ids
    }
}

fn inode(folder: &Path) -> Option<u64> {
    folder.metadata().ok().map(|found| found.ino())
}
