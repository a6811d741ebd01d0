//! Whether a Go program has nothing to do, and until when.
//!
//! An idle runtime has one thread in `epoll_pwait`, whose timeout is the time to its next timer.

use std::time::Duration;

pub use system::cpu_time;

use super::{of_thread, state_of, threads};

// On x86-64.
const NANOSLEEP: &str = "35";
const FUTEX: &str = "202";
/// What a wait with a timeout becomes once its process was stopped, as it is to move its clock.
const RESTART_SYSCALL: &str = "219";
const EPOLL_WAIT: &str = "232";
const EPOLL_PWAIT: &str = "281";
const FUTEX_WAIT_PRIVATE: &str = "0x80";
/// The runtime rounds its timeout down.
const ROUNDING: Duration = Duration::from_millis(1);

pub struct Idle {
    pid: u32,
    cpu_time: Duration,
    /// The thread that waits for the next timer, and how long that was when it began.
    timer: Option<(u32, Duration)>,
}

impl Idle {
    /// There is none while a thread runs, or is in any other system call, such as a wait for a child.
    pub fn of(pid: u32) -> Option<Self> {
        let cpu_time = system::cpu_time(pid)?;
        let calls = threads(pid).map(|thread| (thread, of_thread(pid, thread, "syscall")));
        Self::in_calls(pid, cpu_time, calls)
    }

    fn in_calls(
        pid: u32,
        cpu_time: Duration,
        calls: impl Iterator<Item = (u32, String)>,
    ) -> Option<Self> {
        let mut idle = Self { pid, cpu_time, timer: None };
        let mut polls = false;
        for (thread, call) in calls {
            match Vec::from_iter(call.split(' '))[..] {
                [FUTEX | NANOSLEEP | EPOLL_WAIT, ..]
                | [RESTART_SYSCALL, _, FUTEX_WAIT_PRIVATE, ..] => {}
                [EPOLL_PWAIT, _, _, _, timeout, ..] => {
                    polls = true;
                    let millis =
                        u64::from_str_radix(timeout.trim_start_matches("0x"), 16).ok()? as i32;
                    let timer = u64::try_from(millis)
                        .ok()
                        .map(|it| (thread, Duration::from_millis(it) + ROUNDING));
                    idle.timer = idle.timer.into_iter().chain(timer).min_by_key(|(_, wait)| *wait);
                }
                _ => return None,
            }
        }
        polls.then_some(idle)
    }

    pub fn until_next_timer(&self) -> Duration {
        self.timer.map_or(Duration::MAX, |(_, wait)| wait)
    }

    /// Whether no thread has run since.
    pub fn has_lasted(&self) -> bool {
        system::cpu_time(self.pid) == Some(self.cpu_time)
    }

    /// Has it look at the clock again.
    pub fn wake(&self) {
        self.timer.inspect(|(thread, _)| system::interrupt(self.pid, *thread));
    }
}

/// Whether none of the threads with such a name is running, or waiting for its turn or for a disk.
pub fn are_asleep(pid: u32, is_meant: impl Fn(&str) -> bool) -> bool {
    threads(pid)
        .filter_map(|thread| state_of(pid, thread))
        .all(|(name, state)| state == 'S' || !is_meant(&name))
}

#[cfg(target_os = "linux")]
mod system {
    use std::time::Duration;

    pub fn cpu_time(pid: u32) -> Option<Duration> {
        let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(pid as i32)).ok()?;
        clock.now().ok().map(Duration::from)
    }

    /// Go's runtime sends itself SIGURG all the time, so no program minds it.
    pub fn interrupt(pid: u32, thread: u32) {
        let [pid, thread] = [pid, thread].map(libc::c_long::from);
        #[expect(unsafe_code, reason = "no library signals one thread of another process")]
        // SAFETY: the call takes three numbers, and touches no memory.
        let _ = unsafe {
            libc::syscall(libc::SYS_tgkill, pid, thread, libc::c_long::from(libc::SIGURG))
        };
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn cpu_time(_: u32) -> Option<std::time::Duration> {
        None
    }

    pub fn interrupt(_: u32, _: u32) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With one thread whose next timer is 3 s away, and another in this call.
    fn wait_beside(call: &str) -> Option<Duration> {
        let calls = ["281 0x5 0x7ffd396474b4 0x80 0xbb7 0x0 0x0", call].map(String::from);
        Idle::in_calls(1, Duration::ZERO, (1..).zip(calls)).map(|idle| idle.until_next_timer())
    }

    #[test]
    fn a_parked_thread_is_idle_also_after_its_process_was_stopped() {
        for call in ["202 0x956540 0x80 0x0 0x17b0742dfe80", "219 0x956540 0x80 0x0 0x17b0742dfe80"]
        {
            assert_eq!(wait_beside(call), Some(Duration::from_secs(3)), "{call}");
        }
    }

    #[test]
    fn a_thread_that_runs_or_waits_for_a_child_or_a_socket_is_not() {
        let (waitid, resumed_poll) = ("247 0x3 0x7 0xc000070d50", "219 0x7ffd39647400 0x1 0x1388");
        for call in ["running", waitid, resumed_poll] {
            assert_eq!(wait_beside(call), None, "{call}");
        }
    }
}
