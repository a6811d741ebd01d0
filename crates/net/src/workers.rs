//! One thread for each core, each with a runtime of its own. A connection and all of its tasks stay
//! on one, so they never wait for each other's locks, and their writes gather.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::runtime::{Builder, Handle};

const MAX_WORKERS: usize = 16;

static WORKERS: OnceLock<Vec<Handle>> = OnceLock::new();

/// Gives the first, for listeners. They last as long as the process.
pub fn start_workers() -> io::Result<Handle> {
    let start = |_| {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .name("traffic".into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(handle)
    };
    let count = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
    let workers = (0..count).map(start).collect::<io::Result<_>>()?;
    Ok(WORKERS.get_or_init(|| workers)[0].clone())
}

/// Each in turn. Where none were started, it is the current runtime.
pub fn next_worker() -> Handle {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    WORKERS.get().map_or_else(Handle::current, |workers| {
        workers[TURN.fetch_add(1, Ordering::Relaxed) % workers.len()].clone()
    })
}
