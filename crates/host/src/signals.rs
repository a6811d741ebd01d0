//! Requests to stop.

use brownout_base::Error;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Is cancelled by SIGINT, SIGTERM or SIGHUP.
pub fn stop_requests() -> Result<CancellationToken, Error> {
    on([SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()])
}

fn on<const N: usize>(kinds: [SignalKind; N]) -> Result<CancellationToken, Error> {
    let stop = CancellationToken::new();
    for kind in kinds {
        let mut signals = signal(kind).map_err(crate::process::cannot_start)?;
        let stop = stop.clone();
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}

/// Is cancelled by SIGINT alone, which comes from a person rather than a supervisor.
pub fn interruptions() -> Result<CancellationToken, Error> {
    on([SignalKind::interrupt()])
}

pub fn stop_when_stdin_closes(stop: CancellationToken) {
    // A thread of its own, because a blocked read would keep the runtime from shutting down.
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        stop.cancel();
    });
}

/// Waits for a request to stop that comes after `stop` has been cancelled.
pub async fn insistence(stop: &CancellationToken) {
    stop.cancelled().await;
    match stop_requests() {
        Ok(again) => again.cancelled().await,
        Err(_) => std::future::pending().await,
    }
}
