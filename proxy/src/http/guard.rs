//! The outermost layer of every response body: it records the end, and carries out the faults
//! that strike in mid-stream.

use std::sync::Arc;

use brownout_engine::{Reply, RuleChanges};
use futures_util::StreamExt;
use http_body::Frame;

use super::body::{Filter, Frames, Piece, data_length};
use super::exchange::Exchange;
use super::head::grpc_outcome;
use super::session::Order;
use crate::Ending;
use crate::faults::{self, cut};

pub(super) struct Guard {
    exchange: Arc<Exchange>,
    frames: Frames,
    outcome: Reply,
    length: Option<u64>,
    sent: u64,
    /// For a response that stays open, which later rules must reach.
    changes: Option<RuleChanges>,
    cut: Option<Reply>,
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
        let changes = stays_open.then(|| exchange.flow.gate().changes());
        Box::new(Self {
            exchange,
            frames,
            outcome,
            length,
            sent: 0,
            changes,
            cut: None,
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

    fn pass(&mut self, mut frame: Frame<bytes::Bytes>) -> Frame<bytes::Bytes> {
        if let Some(data) = frame.data_mut()
            && let Some((kept, reply)) = cut::decide(&self.exchange.flow, self.sent, data.len())
        {
            data.truncate(kept);
            self.exchange.end(reply.clone());
            self.cut = Some(reply);
        }
        self.sent += data_length(&frame);
        // hyper asks for nothing after trailers, or after the last byte of a known length.
        if frame.is_trailers() || self.length == Some(self.sent) {
            self.exchange.end(
                frame.trailers_ref().and_then(grpc_outcome).unwrap_or_else(|| self.outcome.clone()),
            );
        }
        frame
    }
}

impl Filter for Box<Guard> {
    async fn next(&mut self) -> Option<Piece> {
        if let Some(reply) = self.cut.take() {
            return Box::pin(self.exchange.session.abort(Order::FlushThen(Ending::Close(reply))))
                .await;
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
            Ok(Some(Ok(frame))) => Some(Ok(self.pass(frame))),
            // A filter that ends the response on purpose has recorded why.
            Ok(Some(Err(error))) if self.exchange.fate.get().is_some() => Some(Err(error)),
            Ok(Some(Err(error))) => Some(Err(Box::pin(self.exchange.upstream_failed(error)).await)),
            Ok(None) => {
                self.exchange.end(self.outcome.clone());
                None
            }
            Err(last) => {
                self.finished = true;
                Some(last)
            }
        }
    }
}
