//! Talks to one long-lived `nft --interactive`, through the guard.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use rustix::thread::{CapabilitySet, capabilities};

use super::rules::SILENCE;

/// `nft` says nothing on success, and buffers its standard output. Its complaint about this line
/// shows that it is done with the one before.
const SENTINEL: &str = "brownout_is_waiting";
const REPLY_TIME: Duration = Duration::from_secs(5);
const FOLDERS: [&str; 3] = ["/usr/sbin", "/sbin", "/usr/local/sbin"];

/// How to start the guard, and `nft`.
#[derive(Clone, Debug)]
pub struct Launcher {
    /// Arguments that make this executable call [`super::guard`] with those that follow.
    pub guard: &'static [&'static str],
    /// `nft` runs with this as its root: in a container, the host's own.
    pub root: PathBuf,
}

impl Launcher {
    /// Its path below `root`.
    pub fn find_nft(&self) -> Option<PathBuf> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path).chain(FOLDERS.map(PathBuf::from));
        // A link may be absolute, and mean something only under that root.
        let exists = |path: &PathBuf| {
            path.strip_prefix("/").is_ok_and(|path| {
                self.root.join(path).symlink_metadata().is_ok_and(|found| found.len() > 0)
            })
        };
        folders.map(|folder| folder.join("nft")).find(exists)
    }
}

pub fn has_privilege() -> bool {
    capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::NET_ADMIN))
}

/// Dropping it removes its table.
pub(super) struct Nft {
    guard: Child,
    complaints: Receiver<String>,
    last_heard: Instant,
}

impl Nft {
    pub fn start(launcher: &Launcher, listeners: &[u16]) -> io::Result<Self> {
        let nft = launcher
            .find_nft()
            .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "there is no `nft`"))?;
        let (reader, writer) = io::pipe()?;
        let mut guard = Command::new("/proc/self/exe");
        guard
            .arg0("brownout")
            .args(launcher.guard)
            .arg(&launcher.root)
            .arg(nft)
            .args(listeners.iter().map(u16::to_string));
        // In a group of its own, Ctrl-C and Ctrl-Z do not reach it.
        let guard = guard
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(writer)
            .process_group(0)
            .spawn()?;
        let (sender, complaints) = channel();
        let lines = BufReader::new(reader).split(b'\n').map_while(Result::ok);
        std::thread::Builder::new().spawn(move || {
            lines.for_each(|line| _ = sender.send(String::from_utf8_lossy(&line).into_owned()))
        })?;
        Ok(Self { guard, complaints, last_heard: Instant::now() })
    }

    /// The commands form one transaction.
    pub fn run(&mut self, commands: &[String]) -> io::Result<()> {
        let input =
            self.guard.stdin.as_mut().ok_or_else(|| io::Error::other("`nft` has stopped"))?;
        if self.last_heard.elapsed() > SILENCE {
            return Err(io::Error::other(format!(
                "Brownout stood still for over {} s, so its guard removed the rules",
                SILENCE.as_secs()
            )));
        }
        // If it has died, its last words say more than the broken pipe.
        let _ = input.write_all(format!("{}\n{SENTINEL}\n", commands.join("; ")).as_bytes());
        let mut errors = Vec::new();
        loop {
            match self.complaints.recv_timeout(REPLY_TIME) {
                Ok(line) if line == SENTINEL => break,
                Ok(line) => {
                    errors.extend(line.split_once("Error: ").map(|(_, error)| error.to_owned()))
                }
                Err(silence) => {
                    self.guard.stdin = None;
                    return Err(io::Error::other(
                        errors.pop().unwrap_or_else(|| format!("`nft` has stopped: {silence}")),
                    ));
                }
            }
        }
        self.last_heard = Instant::now();
        errors.pop();
        errors
            .into_iter()
            .next()
            .map_or(Ok(()), |error| Err(io::Error::other(format!("nft: {error}"))))
    }
}

impl Drop for Nft {
    fn drop(&mut self) {
        self.guard.stdin = None;
        let deadline = Instant::now() + REPLY_TIME;
        while matches!(self.guard.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        if matches!(self.guard.try_wait(), Ok(None)) {
            // `nft` is in the guard's group.
            let _ = rustix::process::kill_process_group(
                rustix::process::Pid::from_child(&self.guard),
                rustix::process::Signal::KILL,
            );
            let _ = self.guard.wait();
        }
    }
}
