//! The outermost layer of every response body: it records the end, and carries out the faults
//! that strike in mid-stream.

use std::sync::Arc;

use brownout_journal::Reply;
use brownout_rules::RuleChanges;
use bytes::Bytes;
use futures_util::StreamExt;
use http_body::Frame;

use crate::connection::Ending;
use crate::faults::{self, cut};
use crate::http::body::{Filter, Frames, Piece};
use crate::http::exchange::Exchange;
use crate::http::head::grpc_outcome;
use crate::http::order::Order;

pub(super) struct Guard {
    exchange: Arc<Exchange>,
    frames: Frames,
    outcome: Reply,
    length: Option<u64>,
    sent: u64,
    /// For a response that stays open, which later rules must reach.
    changes: Option<RuleChanges>,
    cut: Option<Reply>,
    /// The end of a reply, which waits until the rest has gone out.
    last_byte: Option<Bytes>,
    finished: bool,
}

impl Guard {
    pub fn new(
        exchange: Arc<Exchange>,
        frames: Frames,
        outcome: Reply,
        length: Option<u64>,
        stays_open: bool,
    ) -> Box<Self> {
        let changes = stays_open.then(|| exchange.flow.target().changes());
        Box::new(Self {
            exchange,
            frames,
            outcome,
            length,
            sent: 0,
            changes,
            cut: None,
            last_byte: None,
            finished: false,
        })
    }

    async fn pull(&mut self) -> Result<Option<Piece>, Piece> {
        let Some(changes) = &mut self.changes else { return Ok(self.frames.next().await) };
        loop {
            if let Some(last) = faults::interrupt(&self.exchange.flow, &self.exchange).await {
                return Err(last);
            }
            tokio::select! {
                biased;
                () = changes.next() => {}
                piece = self.frames.next() => return Ok(piece),
            }
        }
    }

    fn pass_data(&mut self, mut data: Bytes) -> Bytes {
        if let Some((kept, reply)) = cut::decide(&self.exchange.flow, self.sent, data.len()) {
            data.truncate(kept);
            self.exchange.end(reply.clone());
            self.cut = Some(reply);
        }
        self.sent += data.len() as u64;
        // With a known length, the last byte is the end.
        if self.length == Some(self.sent) {
            if !data.is_empty() && self.exchange.session.link.is_impaired() {
                self.last_byte = Some(data.split_off(data.len() - 1));
            } else {
                self.exchange.end(self.outcome.clone());
            }
        }
        data
    }

    /// A reply counts once only its end is left to send. That end comes after the record,
    /// because the client may exit as soon as it has it.
    async fn conclude(&mut self, outcome: Reply) {
        let session = &self.exchange.session;
        if self.exchange.fate.get().is_none() && session.link.is_impaired() {
            Box::pin(session.drained()).await;
        }
        self.exchange.end(outcome);
    }
}

impl Filter for Box<Guard> {
    async fn next(&mut self) -> Option<Piece> {
        if let Some(reply) = self.cut.take() {
            return Box::pin(self.exchange.session.abort(Order::FlushThen(Ending::Close(reply))))
                .await;
        }
        if let Some(last_byte) = self.last_byte.take() {
            self.conclude(self.outcome.clone()).await;
            return Some(Ok(Frame::data(last_byte)));
        }
        if self.finished {
            return None;
        }
        let pulled = if self.changes.is_some() {
            Box::pin(self.pull()).await
        } else {
            Ok(self.frames.next().await)
        };
        match pulled {
            Ok(Some(Ok(frame))) => {
                if let Some(trailers) = frame.trailers_ref() {
                    self.conclude(grpc_outcome(trailers).unwrap_or_else(|| self.outcome.clone()))
                        .await;
                }
                Some(Ok(frame.map_data(|data| self.pass_data(data))))
            }
            // A filter that ends the response on purpose has recorded why.
            Ok(Some(Err(error))) if self.exchange.fate.get().is_some() => Some(Err(error)),
            Ok(Some(Err(error))) => Some(Err(Box::pin(self.exchange.upstream_failed(error)).await)),
            Ok(None) => {
                self.conclude(self.outcome.clone()).await;
                None
            }
            Err(last) => {
                self.finished = true;
                Some(last)
            }
        }
    }
}
