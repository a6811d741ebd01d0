//! Keeps work on large documents off the threads that carry traffic.

use tokio::sync::Semaphore;

/// Up to here, the work takes less time than handing it over.
const SMALL_BYTES: usize = 64 << 10;
static WORKERS: Semaphore = Semaphore::const_new(2);

/// Does `work` on a document of that many bytes.
pub(crate) async fn run<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Option<T> + Send + 'static,
) -> Option<T> {
    if bytes <= SMALL_BYTES {
        return work();
    }
    let turn = WORKERS.acquire().await.ok()?;
    let done = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work()
    });
    done.await.ok().flatten()
}
