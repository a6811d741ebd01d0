//! One Watch stream carries many watches. Each is a flow of its own, so that rules can single it
//! out by key and `recovers` can tell whether it came back. The first is the stream's own flow.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};

use brownout_base::lock;
use brownout_journal::{Call, Kind, Reply};
use brownout_profiles::Fault;
use brownout_profiles::faults::{Direction, EtcdError, Hang, HangAt};
use brownout_rules::{Flow, Offer, RuleChanges, delay};
use http_body::Frame;
use prost::Message;
use tokio::time::Instant;

use crate::etcd::messages::{ResponseHeader, WatchResponse, watched_key};
use crate::faults::{self, grpc_status, hang};
use crate::framing::{Framed, Framing};
use crate::http::body::{Filter, Frames, Messages, Outgoing, Piece};
use crate::http::exchange::Exchange;

/// A Watch stream whose requests are being followed.
#[derive(Clone)]
pub(crate) struct Watches {
    exchange: Arc<Exchange>,
    /// Watches that have been asked for. etcd confirms them in order.
    requested: Arc<Mutex<VecDeque<Arc<Flow>>>>,
}

impl Watches {
    pub fn follow_requests(exchange: &Arc<Exchange>, body: &mut Outgoing) -> Self {
        let watches = Self { exchange: exchange.clone(), requested: Arc::default() };
        body.filter(|frames| {
            Requests {
                watches: watches.clone(),
                messages: Messages::new(frames, Framing::Grpc),
                seen_first: false,
            }
            .into_frames()
        });
        watches
    }

    pub fn follow_responses(self, frames: Frames) -> Frames {
        let changes = self.exchange.flow.target().changes();
        let open = BTreeMap::new();
        let compacted = BTreeSet::new();
        Responses {
            watches: self,
            messages: Messages::new(frames, Framing::Grpc),
            changes,
            open,
            compacted,
            header: None,
            undecided: Vec::new(),
        }
        .into_frames()
    }
}

struct Requests {
    watches: Watches,
    messages: Messages,
    seen_first: bool,
}

impl Filter for Requests {
    async fn next(&mut self) -> Option<Piece> {
        let message = match self.messages.next().await {
            Ok(message) => message,
            Err(last) => return last,
        };
        let Some(key) = message.payload().and_then(watched_key) else {
            return Some(Ok(Frame::data(message.wire)));
        };
        let exchange = &self.watches.exchange;
        let mut flow = exchange.flow.clone();
        if std::mem::replace(&mut self.seen_first, true) {
            let call = Call { kind: Kind::Watch, keys: vec![key], ..flow.call().clone() };
            flow = Arc::new(exchange.session.link.flow().open_inner(call, None));
            let hits = flow.decide(|offer| {
                matches!(offer.fault, Fault::Latency(_) | Fault::Hang(Hang { at: HangAt::Request }))
            });
            delay(&hits, Instant::now(), |hit| {
                hit.latency(Direction::Upstream, 0) + hit.latency(Direction::Downstream, 0)
            })
            .await;
            if let Some(hit) = hits.iter().find(|hit| hit.fault().holds_traffic())
                && let Err(error) = hang::hold(hit, exchange).await
            {
                return Some(Err(error));
            }
        }
        lock(&self.watches.requested).push_back(flow);
        Some(Ok(Frame::data(message.wire)))
    }
}

struct Responses {
    watches: Watches,
    messages: Messages,
    changes: RuleChanges,
    open: BTreeMap<i64, Arc<Flow>>,
    /// Watches that the client believes are over. It cancels them upstream by itself.
    compacted: BTreeSet<i64>,
    header: Option<ResponseHeader>,
    /// Open watches that the present rules have not been offered yet.
    undecided: Vec<i64>,
}

impl Filter for Responses {
    async fn next(&mut self) -> Option<Piece> {
        loop {
            while let Some(id) = self.undecided.pop() {
                if let Some(piece) = self.decide(id).await {
                    return Some(piece);
                }
            }
            let message = tokio::select! {
                biased;
                () = self.changes.next() => {
                    self.undecided = self.open.keys().rev().copied().collect();
                    continue;
                }
                message = self.messages.next() => message,
            };
            match message {
                Ok(message) if self.note(&message) => return Some(Ok(Frame::data(message.wire))),
                Ok(_) => {}
                Err(last) => return last,
            }
        }
    }
}

impl Responses {
    /// Returns whether the client should get the message.
    fn note(&mut self, message: &Framed) -> bool {
        let Some(response) =
            message.payload().and_then(|payload| WatchResponse::decode(payload).ok())
        else {
            return true;
        };
        let id = response.watch_id;
        self.header = response.header.or(self.header);
        if let Some(flow) =
            response.created.then(|| lock(&self.watches.requested).pop_front()).flatten()
        {
            if !Arc::ptr_eq(&flow, &self.watches.exchange.flow) && !response.canceled {
                flow.opened(Reply::OK);
            }
            self.compacted.remove(&id);
            self.open.insert(id, flow);
            self.undecided.push(id);
        }
        if !response.canceled {
            return !self.compacted.contains(&id);
        }
        if let Some(flow) = self.open.remove(&id) {
            let refused = response.created || response.compact_revision != 0;
            flow.end(if refused {
                Reply::failed("canceled by etcd")
            } else {
                Reply::closed_by_client().with_detail("canceled")
            });
        }
        !self.compacted.remove(&id)
    }

    /// Compaction is a message that ends one watch. Every other fault ends the whole stream.
    async fn decide(&mut self, id: i64) -> Option<Piece> {
        let flow = self.open.get(&id)?.clone();
        let Some(hit) = flow
            .decide(|Offer { fault, .. }| matches!(fault, Fault::EtcdError(EtcdError::Compacted)))
            .pop()
        else {
            return faults::interrupt(&flow, &self.watches.exchange).await;
        };
        let (code, message) = grpc_status::code_and_message(hit.fault());
        flow.end(hit.reply().with_code(code).with_detail(message));
        self.open.remove(&id);
        self.compacted.insert(id);
        let compact_revision = self.header.map_or(1, |header| header.revision.max(1));
        let cancel = WatchResponse {
            header: self.header,
            watch_id: id,
            created: false,
            canceled: true,
            compact_revision,
        };
        Some(Ok(Frame::data(Framing::Grpc.frame(&cancel.encode_to_vec()))))
    }
}

/// The watches share the fate of their stream.
impl Drop for Responses {
    fn drop(&mut self) {
        if let Some(fate) = self.watches.exchange.fate.get() {
            self.open
                .values()
                .chain(lock(&self.watches.requested).iter())
                .for_each(|flow| flow.end(fate.clone()));
        }
    }
}
