//! How much the machine can run at once, and how much wants to run.

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Only Linux tells.
pub fn runnable_threads() -> Option<usize> {
    let load = std::fs::read_to_string("/proc/loadavg").ok()?;
    load.split(' ').nth(3)?.split('/').next()?.parse().ok()
}
