//! A [`Link`] as a byte stream for TLS, HTTP or DNS to run on.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};

use brownout_profiles::faults::Direction;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{Link, Pacer};

pub struct Wire {
    link: Arc<Link>,
    reads: Pacer,
    writes: Pacer,
    closing: Option<Fuse<BoxFuture<'static, ()>>>,
}

impl Wire {
    pub fn new(link: Arc<Link>) -> Self {
        Self {
            link,
            reads: Pacer::new(Direction::Upstream),
            writes: Pacer::new(Direction::Downstream),
            closing: None,
        }
    }
}

fn would_block<T>(result: &io::Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.reads.poll_ready(cx));
        loop {
            ready!(self.link.socket().poll_read_ready(cx))?;
            let hits = self.link.shapers();
            let allowed = self.reads.allowance(&hits, buffer.remaining());
            let room = buffer.initialize_unfilled_to(allowed);
            if let Some(read) = brownout_net::read_ready(self.link.socket(), room)? {
                buffer.advance(read);
                self.reads.moved(hits, read);
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl AsyncWrite for Wire {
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
        self.link.backed_up.store(true, Ordering::Relaxed);
        ready!(self.writes.poll_ready(cx));
        loop {
            ready!(self.link.socket().poll_write_ready(cx))?;
            let hits = self.link.shapers();
            let written =
                match slices.iter().find(|slice| !slice.is_empty()).filter(|_| !hits.is_empty()) {
                    Some(first) => self
                        .link
                        .socket()
                        .try_write(&first[..self.writes.allowance(&hits, first.len())]),
                    None => self.link.socket().try_write_vectored(slices),
                };
            if !would_block(&written) {
                self.link.backed_up.store(false, Ordering::Relaxed);
                return Poll::Ready(written.inspect(|written| self.writes.moved(hits, *written)));
            }
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let link = self.link.clone();
        let closing = self
            .closing
            .get_or_insert_with(|| async move { link.close_write().await }.boxed().fuse());
        if !futures_util::future::FusedFuture::is_terminated(closing) {
            ready!(closing.poll_unpin(cx));
        }
        Poll::Ready(Ok(()))
    }
}
