//! Notices that another process has read a file.

use std::io;
use std::path::Path;

pub struct Reads(#[cfg(target_os = "linux")] std::os::fd::OwnedFd);

#[cfg(target_os = "linux")]
impl Reads {
    /// Watches the files that lie directly in `folders`.
    pub fn watch(folders: &[&Path]) -> io::Result<Self> {
        use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};
        let watcher = init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        folders
            .iter()
            .try_for_each(|folder| add_watch(&watcher, *folder, WatchFlags::ACCESS).map(drop))?;
        Ok(Self(watcher))
    }

    /// Since the last call. Listing a folder does not count.
    pub fn any(&self) -> bool {
        use rustix::fs::inotify::{ReadFlags, Reader};
        let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
        let mut events = Reader::new(&self.0, &mut buffer);
        std::iter::from_fn(|| events.next().ok().map(|event| event.events()))
            .any(|kind| !kind.contains(ReadFlags::ISDIR))
    }
}

#[cfg(not(target_os = "linux"))]
impl Reads {
    pub fn watch(_: &[&Path]) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn any(&self) -> bool {
        false
    }
}
