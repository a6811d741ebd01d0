//! Bodies as streams of frames, which faults can be layered on.

use std::io::Read;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use flate2::read::GzDecoder;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyStream;
use hyper::body::Incoming;

use crate::framing::{Framed, Framer, Framing};

/// How much of a request's body is read to describe it, or to keep its connection usable.
pub(crate) const MAX_INSPECTED_BYTES: usize = 4 << 20;

/// An error resets the stream.
pub(crate) type Answer = Result<http::Response<Outgoing>, BoxError>;
pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Piece = Result<Frame<Bytes>, BoxError>;
pub(crate) type Frames = BoxStream<'static, Piece>;

#[derive(Default)]
pub(crate) struct Outgoing {
    /// `None` for a message that ends with its headers.
    pub frames: Option<Frames>,
    /// What is left, where the length is known.
    pub length: Option<u64>,
}

impl From<Incoming> for Outgoing {
    fn from(body: Incoming) -> Self {
        let length = body.size_hint().exact();
        Self {
            frames: (!body.is_end_stream()).then(|| BodyStream::new(body).err_into().boxed()),
            length,
        }
    }
}

impl From<Bytes> for Outgoing {
    fn from(bytes: Bytes) -> Self {
        Self {
            length: Some(bytes.len() as u64),
            frames: (!bytes.is_empty()).then(|| stream::iter([Ok(Frame::data(bytes))]).boxed()),
        }
    }
}

impl Outgoing {
    /// Reads until `enough` or the end, and puts it all back. Returns what was read, and whether that is all.
    pub async fn peek(&mut self, enough: impl Fn(&[u8]) -> bool) -> (Bytes, bool) {
        let Some(frames) = self.frames.take() else { return (Bytes::new(), true) };
        let mut frames = frames.fuse();
        let mut read = BytesMut::new();
        let mut last = None;
        let mut whole = false;
        while last.is_none() && !whole && !enough(&read) {
            match frames.next().await {
                Some(Ok(frame)) if frame.is_data() => {
                    read.extend_from_slice(frame.data_ref().map_or(&[], |data| data))
                }
                None => whole = true,
                other => last = other,
            }
        }
        let read = read.freeze();
        let start = (!read.is_empty()).then(|| Ok(Frame::data(read.clone())));
        let put_back = stream::iter(start.into_iter().chain(last));
        self.frames = Some(if whole { put_back.boxed() } else { put_back.chain(frames).boxed() });
        (read, whole)
    }

    /// Leaves the frames as they are. `done` gets the body and its trailers, if it ends within `limit` bytes.
    pub fn tap(
        &mut self,
        limit: usize,
        done: impl FnOnce(Bytes, Option<&HeaderMap>) + Send + 'static,
    ) {
        let Some(mut frames) = self.frames.take() else { return done(Bytes::new(), None) };
        let (length, mut read, mut done) = (self.length, BytesMut::new(), Some(done));
        let tapped = stream::poll_fn(move |cx| {
            let piece = ready!(frames.poll_next_unpin(cx));
            let frame = piece.as_ref().and_then(|piece| piece.as_ref().ok());
            if let Some(data) = frame.and_then(Frame::data_ref).filter(|_| done.is_some()) {
                read.extend_from_slice(data);
            }
            let trailers = frame.and_then(Frame::trailers_ref);
            let is_whole =
                piece.is_none() || trailers.is_some() || length == Some(read.len() as u64);
            if let Some(done) = done.take_if(|_| is_whole || read.len() > limit) {
                let body = std::mem::take(&mut read).freeze();
                if body.len() <= limit {
                    done(body, trailers);
                }
            }
            Poll::Ready(piece)
        });
        self.frames = Some(tapped.fuse().boxed());
    }

    /// Passes the frames through something that may change their length.
    pub fn filter(&mut self, filter: impl FnOnce(Frames) -> Frames) {
        *self = Self { frames: self.frames.take().map(filter), length: None };
    }

    /// Lets the last bytes carry the end of an HTTP/2 stream, which spares both sides an empty frame.
    fn look_for_end(&mut self, cx: &mut Context<'_>) {
        let is_spent =
            |frames: &mut Frames| self.length == Some(0) || frames.size_hint().1 == Some(0);
        let Some(mut frames) = self.frames.take_if(is_spent) else { return };
        self.frames = match frames.poll_next_unpin(cx) {
            Poll::Ready(None) => None,
            Poll::Ready(Some(trailers)) => Some(stream::iter([trailers]).chain(frames).boxed()),
            Poll::Pending => Some(frames),
        };
    }
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Piece>> {
        let Some(frames) = &mut self.frames else { return Poll::Ready(None) };
        let piece = ready!(frames.poll_next_unpin(cx));
        match &piece {
            Some(Ok(frame)) => {
                self.length = self.length.map(|left| left.saturating_sub(data_length(frame)));
                self.look_for_end(cx);
            }
            Some(Err(_)) => {}
            None => self.frames = None,
        }
        Poll::Ready(piece)
    }

    fn is_end_stream(&self) -> bool {
        self.frames.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}

/// A body as it was before its `Content-Encoding`. There is none past `limit` bytes.
pub(crate) fn decoded(headers: &HeaderMap, body: Bytes, limit: usize) -> Option<Bytes> {
    match super::head::text(headers, CONTENT_ENCODING) {
        "" | "identity" => Some(body),
        "gzip" => {
            let mut plain = Vec::new();
            GzDecoder::new(&*body).take(limit as u64 + 1).read_to_end(&mut plain).ok()?;
            (plain.len() <= limit).then(|| plain.into())
        }
        _ => None,
    }
}

/// Whether `read` is enough to show the first gRPC message, or that it is too long to look at.
pub(crate) fn has_grpc_message(read: &[u8]) -> bool {
    let length =
        read.first_chunk::<5>().map(|[_, length @ ..]| u32::from_be_bytes(*length) as usize);
    length.is_some_and(|length| read.len() - 5 >= length || length > MAX_INSPECTED_BYTES)
}

fn data_length(frame: &Frame<Bytes>) -> u64 {
    frame.data_ref().map_or(0, |data| data.len() as u64)
}

/// A source of frames, written as an async function.
pub(crate) trait Filter: Sized + Send + 'static {
    fn next(&mut self) -> impl Future<Output = Option<Piece>> + Send;

    fn into_frames(self) -> Frames {
        stream::unfold(self, |mut filter| async { Some((filter.next().await?, filter)) })
            .fuse()
            .boxed()
    }
}

/// A body, read one whole message at a time.
pub(crate) struct Messages {
    frames: Frames,
    framer: Framer,
    /// What ended the body, while the last bytes before it are handed over.
    end: Option<Option<Piece>>,
}

impl Messages {
    pub fn new(frames: Frames, framing: Framing) -> Self {
        Self { frames, framer: Framer::new(framing), end: None }
    }

    pub fn framing(&self) -> Framing {
        self.framer.framing()
    }

    /// A message, or else whatever ends the stream. Nothing is lost if the wait is given up.
    pub async fn next(&mut self) -> Result<Framed, Option<Piece>> {
        loop {
            if let Some(end) = self.end.take() {
                return Err(end);
            }
            if let Some(message) = self.framer.next() {
                return Ok(message);
            }
            let piece = self.frames.next().await;
            match piece.as_ref().and_then(|piece| piece.as_ref().ok()?.data_ref()) {
                Some(data) => self.framer.push(data),
                None => {
                    self.end = Some(piece);
                    if let Some(rest) = self.framer.rest() {
                        return Ok(rest);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    /// Its frames do not tell how many are left, as those from a peer do not.
    fn arriving(frames: Vec<Frame<Bytes>>, length: Option<u64>) -> Outgoing {
        let mut frames = frames.into_iter().map(Ok);
        Outgoing {
            frames: Some(stream::poll_fn(move |_| Poll::Ready(frames.next())).boxed()),
            length,
        }
    }

    fn data(text: &'static str) -> Frame<Bytes> {
        Frame::data(text.into())
    }

    /// Each frame, and whether the body was known to end with it.
    async fn sent(mut body: Outgoing) -> Vec<(Option<Bytes>, bool)> {
        let mut sent = Vec::new();
        while let Some(frame) = body.frame().await {
            sent.push((frame.unwrap().into_data().ok(), body.is_end_stream()));
        }
        sent
    }

    #[tokio::test]
    async fn the_last_bytes_carry_the_end_where_it_is_known() {
        let counted = arriving(vec![data("a"), data("b")], Some(2));
        assert_eq!(sent(counted).await, [(Some("a".into()), false), (Some("b".into()), true)]);

        let mut inspected = arriving(vec![data("a"), data("b")], None);
        inspected.peek(|_| false).await;
        assert_eq!(sent(inspected).await, [(Some("ab".into()), true)]);
    }

    #[tokio::test]
    async fn a_stream_is_not_read_ahead_and_trailers_are_not_lost() {
        assert_eq!(sent(arriving(vec![data("a")], None)).await, [(Some("a".into()), false)]);

        let trailed = arriving(vec![data("a"), Frame::trailers(HeaderMap::new())], Some(1));
        assert_eq!(sent(trailed).await, [(Some("a".into()), false), (None, true)]);
    }
}
