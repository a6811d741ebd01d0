//! Reads along on an upstream HTTP/2 connection, for what hyper keeps to itself: the server's
//! limit on streams, its GOAWAY, and whether it ended with a close or a reset.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::oneshot;

use super::Io;
use super::order::{Order, Orders};
use crate::connection::Ending;

const FRAME_HEADER: usize = 9;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const MAX_CONCURRENT_STREAMS: [u8; 2] = [0, 3];
const MAX_SETTINGS_BYTES: usize = 1024;

pub(super) struct FrameTap {
    io: Box<dyn Io>,
    orders: Orders,
    stream_limit: Option<oneshot::Sender<Option<u32>>>,
    /// The current frame's header, and for the first SETTINGS its payload too.
    kept: Vec<u8>,
    to_skip: usize,
}

impl FrameTap {
    pub fn new(io: Box<dyn Io>, orders: Orders) -> (Self, oneshot::Receiver<Option<u32>>) {
        let (sender, stream_limit) = oneshot::channel();
        (
            Self { io, orders, stream_limit: Some(sender), kept: Vec::new(), to_skip: 0 },
            stream_limit,
        )
    }

    fn observe(&mut self, mut bytes: &[u8]) {
        loop {
            let skipped = self.to_skip.min(bytes.len());
            self.to_skip -= skipped;
            let Some((byte, rest)) = bytes[skipped..].split_first() else { return };
            bytes = rest;
            self.kept.push(*byte);
            let Some((&[high, middle, low, kind, ..], payload)) =
                self.kept.split_first_chunk::<FRAME_HEADER>()
            else {
                continue;
            };
            let length = u32::from_be_bytes([0, high, middle, low]) as usize;
            if kind == SETTINGS
                && self.stream_limit.is_some()
                && payload.len() < length.min(MAX_SETTINGS_BYTES)
            {
                continue;
            }
            if let Some(sender) = self.stream_limit.take() {
                let limit = payload
                    .as_chunks::<6>()
                    .0
                    .iter()
                    .find(|setting| setting.starts_with(&MAX_CONCURRENT_STREAMS));
                let _ = sender.send(
                    limit.and_then(|setting| setting.last_chunk().copied()).map(u32::from_be_bytes),
                );
            }
            if kind == GOAWAY {
                self.orders.give(Order::GoAwayAfterResponses);
            }
            self.to_skip = length - payload.len();
            self.kept.clear();
        }
    }
}

impl AsyncRead for FrameTap {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let result = ready!(Pin::new(&mut self.io).poll_read(cx, buffer));
        match (&result, &buffer.filled()[before..]) {
            (Err(error), _) if error.kind() != io::ErrorKind::UnexpectedEof => {
                self.orders.give(Order::FlushThen(Ending::upstream_failed(error)))
            }
            (_, []) => self.orders.give(Order::GoAwayAfterResponses),
            (_, bytes) => self.observe(bytes),
        }
        Poll::Ready(result)
    }
}

impl AsyncWrite for FrameTap {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
