//! A child together with everything that it starts.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use brownout_journal::Exit;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use super::{Lines, watchdog};

/// The watchdog leads the group, so the child is covered from its first instruction. A child
/// that starts a group of its own, as `timeout` does, is covered once the watchdog has read its id.
const KILL_GROUPS: &str = "read -r child; read -r _; kill -s KILL -- \"-$child\"; kill -s KILL 0";

/// Dropping it kills the group.
pub struct Group {
    child: Child,
    groups: Vec<Pid>,
    _watchdog: Child,
}

impl Group {
    /// Standard output and standard error share one pipe, which keeps their order.
    pub async fn spawn(mut command: Command) -> io::Result<(Self, Lines)> {
        let pid = |child: &Child| {
            child.id().and_then(|id| Pid::from_raw(id as i32)).ok_or(io::ErrorKind::NotFound)
        };
        let mut watchdog = watchdog(KILL_GROUPS, "".as_ref())?;
        let leader = pid(&watchdog)?;
        let (reader, writer) = io::pipe()?;
        let child = command
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(leader.as_raw_pid())
            .spawn()?;
        let own_group = pid(&child)?;
        if let Some(pipe) = &mut watchdog.stdin {
            pipe.write_all(format!("{}\n", own_group.as_raw_pid()).as_bytes()).await?;
        }
        Ok((
            Self { child, groups: vec![own_group, leader], _watchdog: watchdog },
            Lines::new(reader)?,
        ))
    }

    /// The child's, until it has been waited for.
    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// Stops all but the watchdog, or lets them go on.
    pub fn freeze(&self, is_frozen: bool) {
        let signal = if is_frozen { Signal::STOP } else { Signal::CONT };
        self.groups.iter().for_each(|group| _ = kill_process_group(*group, signal));
        self.groups.last().inspect(|watchdog| _ = kill_process(**watchdog, Signal::CONT));
    }

    /// Waits for the child, and then kills what it left behind.
    pub async fn wait(&mut self) -> Exit {
        let status = self.child.wait().await.ok();
        self.kill();
        Exit {
            code: status.and_then(|status| status.code()),
            signal: status.and_then(|status| status.signal()),
        }
    }

    /// SIGTERM, and SIGKILL after `grace`.
    pub async fn stop(&mut self, grace: Duration) -> Exit {
        self.groups.iter().for_each(|group| _ = kill_process_group(*group, Signal::TERM));
        if tokio::time::timeout(grace, self.child.wait()).await.is_err() {
            self.kill();
        }
        self.wait().await
    }

    /// SIGKILL.
    pub async fn crash(&mut self) -> Exit {
        self.kill();
        self.wait().await
    }

    /// Only once, because the ids may be in use again later.
    fn kill(&mut self) {
        self.groups.drain(..).for_each(|group| _ = kill_process_group(group, Signal::KILL));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}
