//! Gives one program a root folder of its own: the host's files, with volumes where a container would have them.
//!
//! A mount needs a place to mount on, and nothing may be made on the host. So each folder that lacks
//! one is rebuilt in memory, from bind mounts of all that it holds.

use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use nix::sched::{CloneFlags, unshare};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind_recursive, mount_change};

use super::while_doing;

pub struct Root {
    /// An empty folder, to build it in.
    pub folder: PathBuf,
    pub hostname: String,
    /// Each source, and the absolute place where the program finds it.
    pub mounts: Vec<(PathBuf, PathBuf)>,
    /// Absolute paths that the program needs even if a volume covers them, as one on /tmp may.
    pub kept: Vec<PathBuf>,
}

impl Root {
    pub(super) fn enter(&self) -> io::Result<()> {
        unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWUTS)
            .map_err(while_doing("make a mount namespace"))?;
        rustix::system::sethostname(self.hostname.as_bytes())
            .map_err(while_doing("set the host name"))?;
        // Container runtimes do the same. Few programs need it, so it may fail.
        let _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
        mount("tmpfs", &self.folder, "tmpfs", MountFlags::empty(), c"mode=755")
            // Otherwise it would be bound into itself.
            .and_then(|()| mount_change(&self.folder, MountPropagationFlags::UNBINDABLE))
            .map_err(while_doing("mount a root folder"))?;
        let mut mounts: Vec<_> =
            self.mounts.iter().map(|(source, place)| (source.clone(), resolved(place))).collect();
        let places: Vec<_> = mounts.iter().map(|(_, place)| place.clone()).collect();
        mounts.extend(self.uncovered(&places).map(|path| (path.clone(), path)));
        mounts.sort_by(|(_, one), (_, other)| one.cmp(other));
        mounts.dedup();
        self.mirror(Path::new("/"), &places)?;
        for (source, place) in &mounts {
            self.bind(source, place).map_err(while_doing(format!("mount {}", place.display())))?;
        }
        rustix::process::chroot(&self.folder).map_err(while_doing("change the root folder"))
    }

    /// What must show through the volumes: for each kept path, the entry of the covered folder that leads to it.
    fn uncovered(&self, places: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
        let kept = self.kept.iter().filter_map(|path| path.canonicalize().ok());
        let entries = kept.filter_map(move |path| {
            let is_covered =
                |entry: &&Path| places.iter().any(|place| entry.parent() == Some(place));
            path.ancestors().find(is_covered).map(Path::to_owned)
        });
        entries.filter(move |entry| !places.iter().any(|place| place.starts_with(entry)))
    }

    fn mirror(&self, folder: &Path, places: &[PathBuf]) -> io::Result<()> {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            let Ok(metadata) = entry.metadata() else { continue };
            if places.contains(&path) || self.folder.canonicalize().is_ok_and(|own| own == path) {
                continue;
            }
            if let Ok(target) = path.read_link() {
                std::os::unix::fs::symlink(target, self.inside(&path))?;
            } else if places.iter().any(|place| place.starts_with(&path) && !place.exists()) {
                fs::create_dir(self.inside(&path))?;
                self.mirror(&path, places)?;
                let writable = metadata.permissions().mode() | 0o700;
                fs::set_permissions(self.inside(&path), fs::Permissions::from_mode(writable))?;
            } else if let Err(error) = self.bind(&path, &path) {
                // It may have gone since the folder was read, or be closed to this user.
                if !matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
                ) {
                    return Err(while_doing(format!("mount {}", path.display()))(error));
                }
            }
        }
        Ok(())
    }

    fn bind(&self, source: &Path, place: &Path) -> io::Result<()> {
        let place = self.inside(place);
        if source.is_dir() {
            fs::create_dir_all(&place)?;
        } else if !place.exists() {
            fs::create_dir_all(place.parent().unwrap_or(&self.folder))?;
            fs::File::create(&place)?;
        }
        Ok(mount_bind_recursive(source, place)?)
    }

    fn inside(&self, path: &Path) -> PathBuf {
        self.folder.join(path.strip_prefix("/").unwrap_or(path))
    }
}

/// Follows links as far as the path exists: /var/run is usually one to /run.
fn resolved(place: &Path) -> PathBuf {
    let real = |known: &Path| {
        let rest = place.strip_prefix(known).ok()?.components();
        let mut real = known.canonicalize().ok()?;
        real.extend(rest.filter(|step| matches!(step, Component::Normal(_))));
        Some(real)
    };
    place.ancestors().find_map(real).unwrap_or_else(|| place.into())
}
