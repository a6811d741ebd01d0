//! An open watch, event by event, in any framing.

use std::cell::LazyCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use brownout_engine::{Hit, Offer, RequestHead, RuleChanges, delay};
use brownout_profiles::Fault;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use http_body::Frame;

use tokio::time::Instant;

use crate::faults::{documents, hang, hide_api, patch, stale_api, watch_drop, watch_expire};
use crate::framing::{Framed, Framer, Framing, MAX_MESSAGE_BYTES, WEBSOCKET_GOODBYE};
use crate::http::body::{Filter, Frames, Piece};
use crate::http::exchange::Exchange;
use crate::kubernetes::events::Encoding;

/// What `watchDelay` may have on its way in one watch. Past it, the server waits.
const DELAYED_BYTES: usize = 4 << 20;

pub(super) struct Watch {
    exchange: Arc<Exchange>,
    /// `None` once it has ended.
    source: Option<Frames>,
    framer: Framer,
    in_protobuf: bool,
    changes: RuleChanges,
    queue: VecDeque<Queued>,
    queued_bytes: usize,
    reported_unreadable: bool,
}

struct Queued {
    piece: Piece,
    since: Instant,
    delays: Vec<Hit>,
}

impl Filter for Watch {
    async fn next(&mut self) -> Option<Piece> {
        while self.source.is_some() || !self.queue.is_empty() {
            match self.decide() {
                Some(hit) if matches!(hit.fault(), Fault::WatchStall(_)) => {
                    // The server is not read meanwhile, so flow control bounds what piles up.
                    if let Err(error) = hang::hold(&hit, &self.exchange).await {
                        return Some(Err(error));
                    }
                    continue;
                }
                Some(hit) => self.end(&hit),
                None => {}
            }
            let source = self.source.as_mut().filter(|_| self.queued_bytes < DELAYED_BYTES);
            let front = self.queue.front_mut();
            tokio::select! {
                biased;
                () = self.changes.next(), if source.is_some() || front.is_some() => {}
                Some(()) = OptionFuture::from(front.map(Queued::wait)) => return self.pop(),
                Some(piece) = OptionFuture::from(source.map(StreamExt::next)) => self.take(piece),
                else => break,
            }
        }
        None
    }
}

impl Queued {
    async fn wait(&mut self) {
        let lateness = |hit: &Hit| {
            if let Fault::WatchDelay(late) = hit.fault() { late.delay.0 } else { Duration::ZERO }
        };
        delay(&self.delays, self.since, lateness).await;
    }
}

impl Watch {
    pub fn new(
        exchange: Arc<Exchange>,
        source: Frames,
        framing: Framing,
        in_protobuf: bool,
    ) -> Self {
        let changes = exchange.flow.target().changes();
        let framer = Framer::new(framing);
        Self {
            exchange,
            source: Some(source),
            framer,
            in_protobuf,
            changes,
            queue: VecDeque::new(),
            queued_bytes: 0,
            reported_unreadable: false,
        }
    }

    /// The fault that acts on the watch as a whole, if one has come.
    fn decide(&mut self) -> Option<Hit> {
        self.source.as_ref()?;
        let flow = self.exchange.flow.clone();
        let readable = self.framer.framing() != Framing::Opaque;
        let needs_events = |fault: &Fault| {
            matches!(fault, Fault::WatchExpire(_) | Fault::WatchDrop(_) | Fault::Patch(_))
        };
        if !readable
            && flow.is_facing(needs_events)
            && !std::mem::replace(&mut self.reported_unreadable, true)
        {
            let limit = MAX_MESSAGE_BYTES >> 20;
            flow.target().gap(format!("a fault could not reach {}: it is not JSON or protobuf, or has an event over {limit} MiB", flow.call()));
        }
        // `patch` needs JSON. After a clean end the client watches again, and that watch is negotiated.
        if self.in_protobuf && flow.is_facing(|fault| matches!(fault, Fault::Patch(_))) {
            self.close();
            return None;
        }
        let mut hits = flow.decide(|Offer { fault, was_open }| match fault {
            Fault::WatchExpire(_) => readable,
            Fault::WatchClose(_) | Fault::WatchStall(_) => true,
            Fault::HideApi(api) => was_open && hide_api::covers(api, flow.call()),
            Fault::StaleApi(api) => was_open && stale_api::covers(api, flow.call()),
            _ => false,
        });
        hits.pop()
    }

    fn end(&mut self, hit: &Hit) {
        self.queue.clear();
        self.queued_bytes = 0;
        if let Fault::WatchExpire(_) = hit.fault() {
            let asked = self
                .exchange
                .head
                .query("resourceVersion")
                .first()
                .and_then(|version| version.parse().ok());
            self.push_bytes(
                self.framer
                    .framing()
                    .frame(&watch_expire::event(asked.unwrap_or(0), self.in_protobuf)),
                Vec::new(),
            );
            self.exchange.end(hit.reply().with_code(410).with_detail("Expired"));
        } else {
            self.exchange.end(hit.reply().with_detail("watch closed"));
        }
        self.close();
    }

    fn close(&mut self) {
        self.source = None;
        if self.framer.framing() == Framing::WebSocket {
            self.push_bytes(WEBSOCKET_GOODBYE, Vec::new());
        }
    }

    fn take(&mut self, piece: Option<Piece>) {
        if let Some(data) = piece.as_ref().and_then(|piece| piece.as_ref().ok()?.data_ref()) {
            self.framer.push(data);
            while let Some(event) = self.framer.next() {
                self.take_event(event);
            }
            return;
        }
        self.source = None;
        if let Some(rest) = self.framer.rest() {
            self.push_bytes(rest.wire, Vec::new());
        }
        self.queue.extend(piece.map(|piece| Queued {
            piece,
            since: Instant::now(),
            delays: Vec::new(),
        }));
    }

    fn take_event(&mut self, event: Framed) {
        let flow = &self.exchange.flow;
        let payload = event.payload();
        if let Some(payload) = payload.filter(|_| self.framer.framing() == Framing::WebSocket) {
            self.in_protobuf = !payload.starts_with(b"{");
        }
        let encoding = if self.in_protobuf { Encoding::Protobuf } else { Encoding::Json };
        // A server that cannot send initial events declines with a 500, and clients list instead.
        let error = payload.and_then(|payload| encoding.error_in(payload));
        if let Some(status) =
            error.filter(|status| status.code != 500 || !flow.call().initial_events)
        {
            self.exchange.end(status.reply());
        }
        let event_type = LazyCell::new(|| {
            payload.and_then(|payload| encoding.summary(payload)).unwrap_or_default().event_type
        });
        let hits = flow.decide_part(|fault| match fault {
            Fault::WatchDrop(options) => watch_drop::takes(options, &event_type),
            other => matches!(other, Fault::WatchDelay(_)),
        });
        if hits.iter().any(|hit| hit.fault().is_final()) {
            return;
        }
        let change = |fault: &Fault, event: &mut _| matches!(fault, Fault::Patch(options) if patch::edit_event(options, event));
        let to_patch = payload.filter(|_| flow.is_facing(|fault| matches!(fault, Fault::Patch(_))));
        let patched = to_patch.and_then(|json| documents::rewritten(flow, json, change));
        self.push_bytes(
            patched.map_or_else(|| event.wire.clone(), |json| self.framer.framing().frame(&json)),
            hits,
        );
    }

    fn push_bytes(&mut self, bytes: Bytes, delays: Vec<Hit>) {
        self.queued_bytes += bytes.len();
        self.queue.push_back(Queued {
            piece: Ok(Frame::data(bytes)),
            since: Instant::now(),
            delays,
        });
    }

    fn pop(&mut self) -> Option<Piece> {
        let piece = self.queue.pop_front()?.piece;
        self.queued_bytes -= piece.as_ref().ok().and_then(Frame::data_ref).map_or(0, Bytes::len);
        Some(piece)
    }
}
