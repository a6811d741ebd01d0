//! The host's processes, and how one that is no child of Brownout's ends.

mod holders;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

pub use holders::{Holders, holds_socket};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use rustix::time::{ClockId, clock_gettime};

pub use super::socket_table::SocketTable;
use crate::socket::watch_readable;

/// `USER_HZ` is 100 on every architecture that Kubernetes runs on.
const TICK: Duration = Duration::from_millis(10);

/// In the order of their ids.
pub fn all() -> Vec<u32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// A part of /proc/PID/stat.
pub struct Stat {
    pub parent: u32,
    /// Since the host started, rounded up.
    pub started: Duration,
    /// While it waits for its parent.
    exit: Option<ExitStatus>,
}

impl Stat {
    pub fn of(pid: u32) -> Option<Self> {
        let text = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let text = String::from_utf8_lossy(&text);
        let fields: Vec<_> = text.rsplit_once(')')?.1.split_whitespace().collect();
        // proc(5) numbers them from 1, and the first two are before the parenthesis.
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        let status = number(52).filter(|_| fields[0] == "Z");
        Some(Self {
            parent: number(4)? as u32,
            started: TICK.mul_f64((number(22)? + 1) as f64),
            exit: status.map(|status| ExitStatus::from_raw(status as i32)),
        })
    }

    pub fn age(&self) -> Duration {
        Duration::try_from(clock_gettime(ClockId::Boottime))
            .unwrap_or_default()
            .saturating_sub(self.started)
    }
}

/// A process that can be waited for.
pub struct Watched {
    pid: u32,
    handle: OwnedFd,
}

/// The first version of the kernel's `struct pidfd_info`.
#[repr(C)]
#[derive(Default)]
struct PidfdInfo {
    mask: u64,
    cgroup: u64,
    ids: [u32; 11],
    exit_code: i32,
}

impl Watched {
    pub fn open(pid: u32) -> io::Result<Self> {
        let id = Pid::from_raw(pid as i32).ok_or(io::ErrorKind::InvalidInput)?;
        Ok(Self { pid, handle: pidfd_open(id, PidfdFlags::empty())? })
    }

    /// Before Linux 6.15, the status is lost if its parent takes it first.
    pub async fn exit(self) -> io::Result<Option<ExitStatus>> {
        const GET_INFO: u32 = 0xc040_ff0b;
        const INFO_EXIT: u64 = 1 << 3;
        let handle = watch_readable(std::sync::Arc::new(self.handle.into()))?;
        drop(handle.readable().await?);
        let kept_by_kernel = || {
            let mut info = PidfdInfo { mask: INFO_EXIT, ..PidfdInfo::default() };
            #[expect(unsafe_code, reason = "no library wraps this request yet")]
            // SAFETY: the request encodes the size of `PidfdInfo`, and the kernel writes no more than that.
            let result = unsafe { libc::ioctl(handle.as_raw_fd(), GET_INFO as _, &raw mut info) };
            (result == 0 && info.mask & INFO_EXIT != 0)
                .then(|| ExitStatus::from_raw(info.exit_code))
        };
        Ok(Stat::of(self.pid).and_then(|stat| stat.exit).or_else(kept_by_kernel))
    }
}
