//! Gathers what HTTP/2 writes in one turn into one write.
//!
//! h2 flushes after nearly every frame, and each flush would be a TLS record and a system call. Here a
//! flush only wakes the task. h2 begins each turn by reading, and that is when the bytes leave.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Io;

const ENOUGH_BYTES: usize = 64 << 10;

pub(super) struct Gathered {
    io: Box<dyn Io>,
    /// An idle connection keeps no buffer.
    waiting: Vec<u8>,
    /// How much the last turn gathered. To grow the buffer would copy it.
    last_length: usize,
    sent: usize,
    is_unflushed: bool,
    has_woken: bool,
}

impl Gathered {
    pub fn new(io: Box<dyn Io>) -> Self {
        Self {
            io,
            waiting: Vec::new(),
            last_length: 0,
            sent: 0,
            is_unflushed: false,
            has_woken: false,
        }
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.sent < self.waiting.len() {
            match ready!(Pin::new(&mut self.io).poll_write(cx, &self.waiting[self.sent..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.sent += written,
            }
        }
        if self.sent > 0 {
            self.last_length = std::mem::take(&mut self.sent);
            self.waiting = Vec::new();
        }
        if self.is_unflushed {
            ready!(Pin::new(&mut self.io).poll_flush(cx))?;
        }
        self.is_unflushed = false;
        self.has_woken = false;
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Gathered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // A peer that does not read must still be heard, and what it said before it died comes before that error.
        let sent = self.poll_send(cx);
        match (Pin::new(&mut self.io).poll_read(cx, buffer), sent) {
            (Poll::Pending, Poll::Ready(Err(error))) => Poll::Ready(Err(error)),
            (read, _) => read,
        }
    }
}

impl AsyncWrite for Gathered {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.waiting.len() >= ENOUGH_BYTES {
            ready!(self.poll_send(cx))?;
        }
        let length = slices.iter().map(|slice| slice.len()).sum();
        let room =
            if self.waiting.is_empty() { (2 * self.last_length).min(ENOUGH_BYTES) } else { 0 };
        self.waiting.reserve(room.max(length));
        slices.iter().for_each(|slice| self.waiting.extend_from_slice(slice));
        self.is_unflushed = true;
        Poll::Ready(Ok(length))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.is_unflushed && !std::mem::replace(&mut self.has_woken, true) {
            cx.waker().wake_by_ref();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
