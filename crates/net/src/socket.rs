//! Things to do to one socket.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{SockRef, Socket};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::net::TcpStream;

/// Makes the close of `stream` a TCP RST.
pub fn reset_on_close(stream: &TcpStream) {
    // It fails only on a socket that is dead already.
    let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
}

/// Has the kernel drop every packet that arrives for `socket`, so that the peer gets not even an ACK.
///
/// It demands a TTL of 255, which ordinary senders never use. Unlike a socket filter, that needs no privilege.
#[cfg(target_os = "linux")]
pub fn set_silent(socket: &impl AsFd, silent: bool) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    let least_ttl: libc::c_int = if silent { 255 } else { 0 };
    let set = |level, option| {
        let value = (&raw const least_ttl).cast();
        let size = size_of_val(&least_ttl) as libc::socklen_t;
        #[expect(unsafe_code, reason = "neither socket2 nor rustix wraps these options")]
        // SAFETY: the descriptor is borrowed for the call, and `value` points at a live c_int of `size` bytes.
        let result =
            unsafe { libc::setsockopt(socket.as_fd().as_raw_fd(), level, option, value, size) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    if SockRef::from(socket).local_addr()?.is_ipv6() {
        set(libc::IPPROTO_IPV6, libc::IPV6_MINHOPCOUNT)?;
    }
    set(libc::IPPROTO_IP, libc::IP_MINTTL)
}

#[cfg(not(target_os = "linux"))]
pub fn set_silent(_: &impl AsFd, silent: bool) -> io::Result<()> {
    if silent {
        Err(io::Error::new(io::ErrorKind::Unsupported, "dropping packets needs Linux"))
    } else {
        Ok(())
    }
}

/// Waits until the peer has closed or reset its side, without taking bytes from `stream`.
pub async fn peer_closed(stream: &TcpStream) {
    // A descriptor of its own, because clearing readiness on the shared one would starve its reader.
    if let Ok(watcher) =
        stream.as_fd().try_clone_to_owned().and_then(|fd| watch_readable(Arc::new(fd.into())))
    {
        while let Ok(mut event) = watcher.readable().await {
            if event.ready().is_read_closed() {
                return;
            }
            event.clear_ready();
        }
    }
    std::future::pending().await
}

pub(crate) fn watch_readable(socket: Arc<Socket>) -> io::Result<AsyncFd<Arc<Socket>>> {
    #[expect(unsafe_code, reason = "tokio has no safe way to register a shared descriptor")]
    // SAFETY: the `Arc` keeps the socket open for as long as the registration lives, and a `Socket` never swaps its descriptor.
    Ok(unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }?)
}

/// Lifts the soft limit on open files, since each proxied connection takes two.
pub fn raise_descriptor_limit() {
    const ENOUGH: u64 = 1 << 16;
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(ENOUGH).min(ENOUGH);
    if limit.current.is_some_and(|current| current < wanted) {
        // With the old limit, running out is reported when it happens.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}

/// Sends a FIN through a shared reference. On a dead socket there is nothing to close.
pub fn close_write(stream: &TcpStream) {
    let _ = SockRef::from(stream).shutdown(std::net::Shutdown::Write);
}

/// Whether a read would return bytes, rather than the end or nothing.
pub fn has_bytes(stream: &TcpStream) -> bool {
    rustix::io::ioctl_fionread(stream).is_ok_and(|bytes| bytes > 0)
}

/// The address that a client has dialed, before any redirect.
pub fn dialed_address(client: &TcpStream) -> Option<std::net::SocketAddr> {
    #[cfg(target_os = "linux")]
    if let Ok(original) = crate::linux::original_destination(client) {
        return Some(original);
    }
    client.local_addr().ok()
}
