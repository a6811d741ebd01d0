//! A child as /proc shows it, and its clock. Where there is no /proc, nothing is seen and nothing is patched.

mod clock;
mod idle;
mod sockets;

use std::fs;

pub use clock::{MovedClock, is_go_program};
pub use idle::{Idle, are_asleep, cpu_time};
pub use sockets::{Ports, socket_inodes};

fn threads(pid: u32) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Empty for one that has ended.
fn of_thread(pid: u32, thread: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/task/{thread}/{file}")).unwrap_or_default()
}

/// Its name, and a letter such as R for running.
fn state_of(pid: u32, thread: u32) -> Option<(String, char)> {
    let stat = of_thread(pid, thread, "stat");
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    Some((name.into(), rest.chars().next()?))
}

pub fn children(pid: u32) -> Vec<u32> {
    let all = String::from_iter(threads(pid).map(|thread| of_thread(pid, thread, "children")));
    all.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

pub struct Size {
    pub threads: u64,
    /// Resident, and backed by no file.
    pub memory_bytes: u64,
    pub is_jvm: bool,
}

pub fn size(pid: u32) -> Option<Size> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let field = |name: &str| {
        let value = status.lines().find_map(|line| line.strip_prefix(name))?;
        value.split_whitespace().next()?.parse::<u64>().ok()
    };
    let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    Some(Size {
        threads: field("Threads:")?,
        memory_bytes: field("RssAnon:")? << 10,
        is_jvm: program.ends_with("java"),
    })
}
