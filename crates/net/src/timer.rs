//! A wait that is exact to well under a millisecond, which is the grain of tokio's own timers.

use std::time::Instant;

/// It takes a descriptor, so it is for the last moments of a wait. It may return early.
pub async fn sleep_finely(until: Instant) {
    #[cfg(target_os = "linux")]
    let _ = on_timerfd(until).await;
    #[cfg(not(target_os = "linux"))]
    let _ = until;
}

#[cfg(target_os = "linux")]
async fn on_timerfd(until: Instant) -> std::io::Result<()> {
    use rustix::time::{
        Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
        timerfd_settime,
    };
    let timer =
        timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
    let Some(Ok(it_value)) = until
        .checked_duration_since(Instant::now())
        .filter(|left| !left.is_zero())
        .map(Timespec::try_from)
    else {
        return Ok(());
    };
    timerfd_settime(
        &timer,
        TimerfdTimerFlags::empty(),
        &Itimerspec { it_value, it_interval: Timespec::default() },
    )?;
    crate::socket::watch_readable(std::sync::Arc::new(timer.into()))?.readable().await.map(drop)
}
