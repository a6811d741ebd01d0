//! A watch's events on their way to the client: in order, late under `watchDelay`, and in pieces under `watchSplit`.

use std::collections::VecDeque;
use std::time::Duration;

use brownout_profiles::Fault;
use brownout_rules::{Hit, delay};
use bytes::Bytes;
use http_body::Frame;
use tokio::time::Instant;

use crate::http::body::Piece;

#[derive(Default)]
pub(super) struct Outbox {
    queue: VecDeque<Queued>,
    bytes: usize,
}

struct Queued {
    piece: Piece,
    since: Instant,
    hits: Vec<Hit>,
    has_begun: bool,
}

impl Outbox {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn push(&mut self, piece: Piece, hits: Vec<Hit>) {
        self.bytes += length(&piece);
        self.queue.push_back(Queued { piece, since: Instant::now(), hits, has_begun: false });
    }

    pub fn push_bytes(&mut self, bytes: Bytes) {
        self.push(Ok(Frame::data(bytes)), Vec::new());
    }

    /// Drops all but the rest of an event that has begun to go out.
    pub fn clear(&mut self) {
        self.queue.retain(|queued| queued.has_begun);
        self.bytes = self.queue.iter().map(|queued| length(&queued.piece)).sum();
    }

    /// `None` if it is empty. Nothing is lost if the wait is given up.
    pub async fn next(&mut self) -> Option<Piece> {
        let front = self.queue.front_mut()?;
        let lateness = |hit: &Hit| {
            if let Fault::WatchDelay(late) = hit.fault() { late.delay.0 } else { Duration::ZERO }
        };
        delay(&front.hits, front.since, lateness).await;
        let sizes = front.hits.iter().filter_map(|hit| match hit.fault() {
            Fault::WatchSplit(split) => usize::try_from(split.size).ok(),
            _ => None,
        });
        let piece = match (sizes.min(), front.piece.as_mut().ok().and_then(Frame::data_mut)) {
            (Some(size), Some(data)) if data.len() > size => {
                front.has_begun = true;
                Ok(Frame::data(data.split_to(size)))
            }
            _ => self.queue.pop_front()?.piece,
        };
        self.bytes -= length(&piece);
        Some(piece)
    }
}

fn length(piece: &Piece) -> usize {
    piece.as_ref().ok().and_then(Frame::data_ref).map_or(0, Bytes::len)
}
