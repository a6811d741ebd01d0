//! The process that holds a socket. The kernel does not say, so it is looked for in /proc/PID/fd.

use std::collections::VecDeque;
use std::ffi::{CStr, CString};
use std::iter::successors;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::fs::{Dir, Mode, OFlags, readlinkat_raw};

const RECENT_PROCESSES: usize = 16;
const RECENT_DESCRIPTORS: usize = 128;
/// A descriptor that was tried in vain this often in a row is forgotten.
const MAX_MISSES: usize = RECENT_DESCRIPTORS;

/// A new socket takes its process's lowest free descriptor, which is mostly one that an earlier socket had.
/// So those are tried first, then the processes that have just had a socket, and then all others.
#[derive(Default)]
pub struct Holders {
    /// Sockets mostly close in the order in which they opened, so the one found longest ago is first.
    descriptors: VecDeque<Descriptor>,
    processes: VecDeque<Arc<Process>>,
}

impl Holders {
    pub fn find(&mut self, inode: u32) -> Option<u32> {
        let found = self.take_reused(inode).or_else(|| self.search(inode))?;
        let pid = found.process.pid;
        self.descriptors.retain(|it| it.misses < MAX_MISSES);
        if self.descriptors.len() == RECENT_DESCRIPTORS {
            self.descriptors.pop_front();
        }
        self.descriptors.push_back(found);
        Some(pid)
    }

    /// What it passes is remembered, since sockets come in bursts.
    fn take_reused(&mut self, inode: u32) -> Option<Descriptor> {
        let descriptors = &mut self.descriptors;
        let place = descriptors
            .iter_mut()
            .position(|it| it.last_socket == Some(inode) && it.is_socket(inode))
            .or_else(|| descriptors.iter_mut().position(|it| it.is_socket(inode)))?;
        descriptors.remove(place)
    }

    fn search(&mut self, inode: u32) -> Option<Descriptor> {
        let held = self.processes.iter().find_map(|it| it.descriptor_of(inode)).or_else(|| {
            let newest_first = super::all().into_iter().rev();
            let others = newest_first.filter(|pid| *pid != std::process::id());
            others.filter_map(Process::open).find_map(|it| it.descriptor_of(inode))
        });
        let found = successors(held, |heir| parents_descriptor(heir.process.pid, inode)).last()?;
        let pid = found.process.pid;
        self.processes.retain(|process| process.pid != pid);
        self.processes.push_front(found.process.clone());
        self.processes.truncate(RECENT_PROCESSES);
        // Commands come and go, and each would leave a descriptor that is never used again.
        self.descriptors
            .retain(|it| self.processes.iter().any(|recent| Arc::ptr_eq(recent, &it.process)));
        Some(found)
    }
}

/// A child holds its parent's sockets, at least until it runs a program of its own.
fn parents_descriptor(child: u32, inode: u32) -> Option<Descriptor> {
    let parent = Some(super::Stat::of(child)?.parent).filter(|pid| *pid != std::process::id())?;
    Process::open(parent)?.descriptor_of(inode)
}

pub fn holds_socket(pid: u32, inode: u32) -> bool {
    Process::open(pid).is_some_and(|process| process.descriptor_of(inode).is_some())
}

struct Process {
    pid: u32,
    /// It stays this process's folder, even if the id is used again.
    folder: OwnedFd,
}

impl Process {
    fn open(pid: u32) -> Option<Arc<Self>> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = rustix::fs::open(format!("/proc/{pid}/fd"), flags, Mode::empty()).ok()?;
        Some(Arc::new(Self { pid, folder }))
    }

    fn descriptor_of(self: &Arc<Self>, inode: u32) -> Option<Descriptor> {
        let entries: Vec<_> = Dir::read_from(&self.folder).ok()?.map_while(Result::ok).collect();
        let mut highest_first = entries.iter().rev().map(|entry| entry.file_name());
        let number = highest_first.find(|number| self.socket_at(number) == Some(inode))?;
        Some(Descriptor {
            process: self.clone(),
            number: number.into(),
            last_socket: Some(inode),
            misses: 0,
        })
    }

    fn socket_at(&self, number: &CStr) -> Option<u32> {
        let mut link = [0; 32];
        let length = readlinkat_raw(&self.folder, number, &mut link[..]).ok()?;
        let link = str::from_utf8(&link[..length]).ok()?;
        link.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
    }
}

struct Descriptor {
    process: Arc<Process>,
    number: CString,
    last_socket: Option<u32>,
    misses: usize,
}

impl Descriptor {
    fn is_socket(&mut self, inode: u32) -> bool {
        self.last_socket = self.process.socket_at(&self.number);
        let is_it = self.last_socket == Some(inode);
        self.misses = if is_it { 0 } else { self.misses + 1 };
        is_it
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::TcpListener;
    use std::os::unix::net::UnixStream;
    use std::process::{Child, Command, Stdio};

    use super::*;

    /// For each line, it dials anew on descriptor 3, and prints the socket's inode.
    struct Dialer(Child);

    impl Dialer {
        fn start(server: &TcpListener) -> Self {
            let port = server.local_addr().unwrap().port();
            let script = format!(
                "while read; do exec 3<>/dev/tcp/127.0.0.1/{port}; stat -Lc %i /proc/$$/fd/3 3>&-; done"
            );
            let mut bash = Command::new("bash");
            bash.args(["-c", &script]).stdin(Stdio::piped()).stdout(Stdio::piped());
            Self(bash.spawn().unwrap())
        }

        fn dial(&mut self) -> u32 {
            writeln!(self.0.stdin.as_mut().unwrap()).unwrap();
            let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
            lines.next().unwrap().unwrap().parse().unwrap()
        }
    }

    impl Drop for Dialer {
        fn drop(&mut self) {
            self.0.wait().unwrap();
        }
    }

    #[test]
    fn a_descriptor_that_is_used_again_is_found_without_a_search_and_a_closed_socket_is_not() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut dialers = [Dialer::start(&server), Dialer::start(&server)];
        let mut holders = Holders::default();
        let earlier = dialers.each_mut().map(Dialer::dial);
        for (inode, dialer) in earlier.iter().zip(&dialers) {
            assert!(holders.take_reused(*inode).is_none());
            assert_eq!(holders.find(*inode), Some(dialer.0.id()));
        }

        let later = dialers.each_mut().map(Dialer::dial);
        assert_eq!(holders.find(earlier[0]), None);
        for (inode, dialer) in later.iter().zip(&dialers) {
            assert_eq!(holders.take_reused(*inode).unwrap().process.pid, dialer.0.id());
        }

        drop(dialers);
        assert_eq!(holders.find(later[1]), None);
    }

    #[test]
    fn a_descriptor_that_is_not_used_again_stops_being_tried_and_its_socket_is_still_found() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut dialers = [Dialer::start(&server), Dialer::start(&server)];
        let [quiet, busy] = dialers.each_mut().map(Dialer::dial);
        let mut holders = Holders::default();
        holders.find(quiet).unwrap();

        for _ in 0..MAX_MISSES {
            // As if it were a new socket on the same descriptor.
            holders.descriptors.iter_mut().for_each(|it| it.last_socket = None);
            assert_eq!(holders.find(busy), Some(dialers[1].0.id()));
        }

        assert!(holders.take_reused(quiet).is_none());
        assert_eq!(holders.find(quiet), Some(dialers[0].0.id()));
    }

    #[test]
    fn an_inherited_socket_belongs_to_the_parent_even_if_the_child_has_just_had_one_of_its_own() {
        let inode = |socket: &UnixStream| rustix::fs::fstat(socket).unwrap().st_ino as u32;
        let (ours, shared) = UnixStream::pair().unwrap();
        let (_peer, childs) = UnixStream::pair().unwrap();
        let (inherited, own) = (inode(&shared), inode(&childs));
        let mut parent = Command::new("sh")
            .args(["-c", "exec 3<&0; cat <&3 & exec 2>&-; echo; wait"])
            .stdin(OwnedFd::from(shared))
            .stderr(OwnedFd::from(childs))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        parent.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

        let at_first = Holders::default().find(inherited);
        let mut holders = Holders::default();
        let (child, after_the_child) = (holders.find(own), holders.find(inherited));
        drop(ours);
        parent.wait().unwrap();

        assert_ne!(child.unwrap(), parent.id());
        assert_eq!([at_first, after_the_child], [Some(parent.id()); 2]);
    }
}
