//! An open watch, event by event, in any framing.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use brownout_profiles::Fault;
use brownout_profiles::faults::{AfterStall, WatchStall, Watches};
use brownout_rules::{Hit, Offer, RuleChanges};
use futures_util::future::{BoxFuture, FutureExt, OptionFuture};
use http_body::Frame;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::outbox::Outbox;
use crate::faults::watch_bookmark::{self, Bookmark, QUIET};
use crate::faults::{
    documents, expire_token, hang, hidden_crds, hide_api, refused_version, stale_api, stale_read,
    watch_drop,
};
use crate::framing::{Framed, Framing, MAX_MESSAGE_BYTES, WEBSOCKET_GOODBYE};
use crate::http::body::{BoxError, Filter, Frames, Messages, Piece};
use crate::http::exchange::Exchange;
use crate::kubernetes::events::{Encoding, Summary};
use crate::kubernetes::status::error_status;
use crate::kubernetes::versions;
use crate::memory::history::Timeline;

/// What one watch may have stalled or delayed. Past it, the server waits.
const WAITING_BYTES: usize = 4 << 20;

pub(super) struct Watch {
    exchange: Arc<Exchange>,
    /// `None` once it has ended.
    source: Option<Messages>,
    /// As it was when the source last said.
    framing: Framing,
    encoding: Encoding,
    changes: RuleChanges,
    token_expiries: watch::Receiver<()>,
    /// What keeps the watch silent. The server is read meanwhile, so that its own end is not held back.
    stall: Option<Hit>,
    unread: VecDeque<Framed>,
    unread_bytes: usize,
    outbox: Outbox,
    /// The newest version that the client has named or been sent.
    reached: Option<u64>,
    /// The initial events are over, so all up to `reached` has been sent.
    is_synced: bool,
    timeline: Timeline,
    bookmark: Option<BoxFuture<'static, Result<Bookmark, BoxError>>>,
    /// On a watch of CRDs: the groups that it must not see yet, and the events for those that are back.
    hidden_groups: Vec<String>,
    added_crds: Option<BoxFuture<'static, Result<Vec<String>, BoxError>>>,
    opened: Instant,
    /// Its `timeoutSeconds`, on the fast clock.
    timeout: Option<BoxFuture<'static, ()>>,
    last_heard: Instant,
    reported_unreadable: bool,
}

impl Filter for Box<Watch> {
    async fn next(&mut self) -> Option<Piece> {
        let this = &mut **self;
        loop {
            this.decide();
            this.read_events();
            if this.source.is_none() {
                return this.outbox.next().await;
            }
            let has_room = this.unread_bytes + this.outbox.bytes() < WAITING_BYTES;
            let alarm = this.alarm(has_room).map(|due| Box::pin(sleep_until(due)));
            let release = this.stall.as_ref().map(|hit| Box::pin(hang::hold(hit, &this.exchange)));
            let message = this.source.as_mut().filter(|_| has_room).map(Messages::next);
            let has_output = !this.outbox.is_empty();
            let turn = tokio::select! {
                biased;
                () = this.changes.next() => continue,
                Ok(()) = this.token_expiries.changed() => continue,
                Some(released) = OptionFuture::from(release) => Turn::Released(released),
                piece = this.outbox.next(), if has_output => return piece,
                Some(message) = OptionFuture::from(message) => Turn::Heard(message),
                Some(bookmark) = OptionFuture::from(this.bookmark.as_mut()) => Turn::Prepared(bookmark),
                Some(events) = OptionFuture::from(this.added_crds.as_mut()) => Turn::Installed(events),
                Some(()) = OptionFuture::from(alarm) => Turn::Alarm,
                Some(()) = OptionFuture::from(this.timeout.as_mut()) => Turn::TimedOut,
            };
            match turn {
                Turn::Released(Err(error)) => return Some(Err(error)),
                Turn::Released(Ok(())) => this.resume(),
                Turn::Heard(Ok(event)) => this.hear(event),
                Turn::Heard(Err(last)) => this.follow_server_end(last),
                Turn::Prepared(bookmark) => this.send_bookmark(bookmark),
                Turn::Installed(events) => this.announce_crds(events),
                Turn::TimedOut => this.close(),
                Turn::Alarm if this.stall.is_some() => this.close(),
                Turn::Alarm => this.is_synced = true,
            }
        }
    }
}

enum Turn {
    Released(Result<(), BoxError>),
    Heard(Result<Framed, Option<Piece>>),
    Prepared(Result<Bookmark, BoxError>),
    Installed(Result<Vec<String>, BoxError>),
    Alarm,
    TimedOut,
}

impl Watch {
    /// `refusal` is an earlier hit against the version that it starts from.
    pub fn new(
        exchange: Arc<Exchange>,
        source: Frames,
        framing: Framing,
        encoding: Encoding,
        refusal: Option<Hit>,
    ) -> Box<Self> {
        let call = exchange.flow.call();
        let timeout = call.timeout_seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs);
        let timeout = timeout.and_then(|length| exchange.flow.target().fast_timer(length));
        let mut watch = Box::new(Self {
            source: Some(Messages::new(source, framing)),
            framing,
            encoding,
            changes: exchange.flow.target().changes(),
            token_expiries: exchange.memory().tokens.expiries(),
            stall: stale_read::lag(&exchange),
            unread: VecDeque::new(),
            unread_bytes: 0,
            outbox: Outbox::default(),
            reached: None,
            is_synced: !call.whole_state,
            timeline: exchange.memory().history.timeline(call),
            bookmark: None,
            hidden_groups: Vec::new(),
            added_crds: None,
            opened: Instant::now(),
            timeout: timeout.map(FutureExt::boxed),
            last_heard: Instant::now(),
            reported_unreadable: false,
            exchange: exchange.clone(),
        });
        match refusal {
            Some(hit) => watch.send_error(&hit),
            // Which version it will reach is not known yet, but the server is no longer behind.
            None if call.whole_state => {
                exchange.memory().refused_versions.handed_out(call, u64::MAX)
            }
            None => watch.advance(versions::wanted(call, &exchange.head).version()),
        }
        watch
    }

    /// Carries out the faults that act on the watch as a whole, if any have come.
    fn decide(&mut self) {
        if self.source.is_none() {
            return;
        }
        if let Some(hit) = expire_token::expiry(&self.exchange) {
            return self.end(&hit);
        }
        let flow = self.exchange.flow.clone();
        let is_readable = self.framing != Framing::Opaque;
        if !is_readable {
            self.report_unreadable();
        }
        // `patch` needs JSON. After a clean end the client watches again, and that watch is negotiated.
        if self.encoding == Encoding::Protobuf
            && flow.is_facing(|fault| matches!(fault, Fault::Patch(_)))
        {
            return self.close();
        }
        if is_readable && self.encoding == Encoding::Json && self.added_crds.is_none() {
            self.follow_hidden_groups();
        }
        let hits = flow.decide(|Offer { fault, was_open, .. }| match fault {
            Fault::WatchExpire(expire) => {
                is_readable && (was_open || expire.watches != Some(Watches::Established))
            }
            Fault::WatchError(_) => is_readable,
            Fault::WatchClose(_) => true,
            Fault::WatchStall(_) => self.stall.is_none() && (is_readable || !expires(fault)),
            Fault::WatchBookmark(_) => {
                is_readable
                    && self.is_synced
                    && self.stall.is_none()
                    && self.bookmark.is_none()
                    && watch_bookmark::is_allowed(&self.exchange)
            }
            Fault::HideApi(api) => was_open && hide_api::covers(api, flow.call()),
            Fault::StaleApi(api) => was_open && stale_api::covers(api, flow.call()),
            _ => false,
        });
        for hit in hits {
            match hit.fault() {
                Fault::WatchBookmark(_) => self.prepare_bookmark(),
                Fault::WatchStall(_) => {
                    // Now, in case the client is between two watches when the stall ends.
                    if expires(hit.fault()) {
                        self.remember_error(&hit);
                    }
                    self.stall = Some(hit);
                }
                Fault::WatchExpire(_) | Fault::WatchError(_) => self.fail(&hit),
                _ => self.end(&hit),
            }
        }
    }

    fn report_unreadable(&mut self) {
        let flow = &self.exchange.flow;
        let needs_events = |fault: &Fault| {
            expires(fault)
                || matches!(
                    fault,
                    Fault::WatchExpire(_)
                        | Fault::WatchError(_)
                        | Fault::WatchDrop(_)
                        | Fault::WatchBookmark(_)
                        | Fault::Patch(_)
                )
        };
        if flow.is_facing(needs_events) && !std::mem::replace(&mut self.reported_unreadable, true) {
            let limit = MAX_MESSAGE_BYTES >> 20;
            flow.target().gap(format!("a fault could not reach {}: it is not JSON or protobuf, or has an event over {limit} MiB", flow.call()));
        }
    }

    /// When something is due that the server will not announce.
    fn alarm(&self, has_room: bool) -> Option<Instant> {
        let flow = &self.exchange.flow;
        if self.stall.is_some() {
            // The server's own end is stuck behind the events that it could not send.
            let timeout =
                flow.call().timeout_seconds.filter(|seconds| *seconds > 0 && !has_room)?;
            return self.opened.checked_add(Duration::from_secs(timeout));
        }
        // Only a WatchList marks the end of its initial events.
        let awaits_quiet = !self.is_synced
            && has_room
            && !flow.call().initial_events
            && flow.is_facing(|fault| matches!(fault, Fault::WatchBookmark(_)));
        awaits_quiet.then(|| self.last_heard + QUIET)
    }

    fn resume(&mut self) {
        if let Some(hit) = self.stall.take().filter(|hit| expires(hit.fault())) {
            self.fail(&hit);
        }
    }

    fn remember_error(&self, hit: &Hit) {
        refused_version::remember(
            &refused_version::error_of(hit.fault()),
            self.reached,
            hit,
            &self.exchange,
        );
    }

    fn fail(&mut self, hit: &Hit) {
        self.remember_error(hit);
        self.send_error(hit);
    }

    fn send_error(&mut self, hit: &Hit) {
        let status = error_status(&refused_version::error_of(hit.fault()), &self.exchange);
        self.exchange.end(refused_version::outcome(&status, hit));
        self.outbox.clear();
        if self.framing != Framing::Opaque {
            self.outbox.push_bytes(self.framing.frame(&self.encoding.error(&status)));
        }
        self.close();
    }

    fn end(&mut self, hit: &Hit) {
        self.exchange.end(hit.reply().with_detail("watch closed"));
        self.outbox.clear();
        self.close();
    }

    /// Stalled events are dropped. The client asks for them again with its next watch.
    fn close(&mut self) {
        self.source = None;
        self.unread.clear();
        if self.framing == Framing::WebSocket {
            self.outbox.push_bytes(WEBSOCKET_GOODBYE);
        }
    }

    fn follow_server_end(&mut self, last: Option<Piece>) {
        if self.stall.is_some() {
            self.close();
        }
        self.source = None;
        if let Some(last) = last {
            self.outbox.push(last, Vec::new());
        }
    }

    fn follow_hidden_groups(&mut self) {
        let hidden = hidden_crds::groups(&self.exchange.flow);
        let mut back = std::mem::replace(&mut self.hidden_groups, hidden);
        back.retain(|group| !self.hidden_groups.contains(group));
        if !back.is_empty() {
            let exchange = self.exchange.clone();
            self.added_crds =
                Some(Box::pin(async move { hidden_crds::added(&exchange, &back).await }));
        }
    }

    fn announce_crds(&mut self, events: Result<Vec<String>, BoxError>) {
        self.added_crds = None;
        match events {
            Ok(events) => events
                .iter()
                .for_each(|event| self.outbox.push_bytes(self.framing.frame(event.as_bytes()))),
            Err(error) => self.exchange.flow.target().gap(format!(
                "the end of `hideApi` could not be announced to a watch of CRDs: {error}"
            )),
        }
    }

    fn prepare_bookmark(&mut self) {
        let exchange = self.exchange.clone();
        let needs_version = self.reached.is_none();
        self.bookmark =
            Some(Box::pin(async move { watch_bookmark::prepare(&exchange, needs_version).await }));
    }

    fn send_bookmark(&mut self, prepared: Result<Bookmark, BoxError>) {
        self.bookmark = None;
        match prepared {
            Ok(Bookmark { kind, version }) => {
                self.advance(self.reached.or(version));
                let event = self.encoding.bookmark(kind, self.reached.unwrap_or_default());
                self.outbox.push_bytes(self.framing.frame(&event));
            }
            Err(error) => {
                let flow = &self.exchange.flow;
                flow.target().gap(format!(
                    "`watchBookmark` could not be carried out on {}: {error}",
                    flow.call()
                ));
            }
        }
    }

    fn hear(&mut self, event: Framed) {
        self.framing = self.source.as_ref().map_or(self.framing, Messages::framing);
        if let Some(payload) = event.payload().filter(|_| self.framing == Framing::WebSocket) {
            self.encoding =
                if payload.starts_with(b"{") { Encoding::Json } else { Encoding::Protobuf };
        }
        if !self.is_synced {
            self.last_heard = Instant::now();
        }
        self.unread_bytes += event.wire.len();
        self.unread.push_back(event);
    }

    fn read_events(&mut self) {
        while let Some(event) = self.unread.pop_front_if(|_| self.stall.is_none()) {
            self.unread_bytes -= event.wire.len();
            self.pass_on(event);
        }
    }

    fn pass_on(&mut self, event: Framed) {
        let payload = event.payload();
        let summary =
            payload.and_then(|payload| self.encoding.summary(payload)).unwrap_or_default();
        self.note(&summary);
        if self.hidden_groups.iter().any(|group| hidden_crds::is_in(summary.name(), group)) {
            return;
        }
        let flow = &self.exchange.flow;
        // A server that cannot send initial events declines with a 500, and clients list instead.
        let error = payload.and_then(|payload| self.encoding.error_in(payload));
        if let Some(status) =
            error.filter(|status| status.code != 500 || !flow.call().initial_events)
        {
            self.exchange.end(status.reply());
        }
        let hits = flow.decide_part(Some(summary.name()), |fault| match fault {
            Fault::WatchDrop(options) => watch_drop::takes(options, &summary.event_type),
            Fault::WatchSplit(split) => {
                self.framing != Framing::WebSocket && event.wire.len() > split.size as usize
            }
            other => matches!(other, Fault::WatchDelay(_)),
        });
        if hits.iter().any(|hit| hit.fault().is_final()) {
            return;
        }
        let to_patch = payload.filter(|_| flow.is_facing(|fault| matches!(fault, Fault::Patch(_))));
        let patched = to_patch.and_then(|json| documents::rewritten_event(flow, json));
        let wire = patched.map_or_else(|| event.wire.clone(), |json| self.framing.frame(&json));
        self.outbox.push(Ok(Frame::data(wire)), hits);
    }

    fn note(&mut self, event: &Summary) {
        // An ERROR's metadata is a list's, and means nothing.
        let Some(version) = event.version().filter(|_| event.event_type != "ERROR") else { return };
        if event.event_type == "BOOKMARK" && self.exchange.flow.call().whole_state {
            self.is_synced = true;
            self.exchange.memory().refused_versions.handed_out(self.exchange.flow.call(), version);
        }
        self.advance(Some(version));
    }

    fn advance(&mut self, version: Option<u64>) {
        self.reached = self.reached.max(version);
        let flow = &self.exchange.flow;
        if let Some(version) =
            self.reached.filter(|_| self.is_synced || !flow.call().initial_events)
        {
            self.timeline.note(flow.target().now(), version);
        }
    }
}

fn expires(fault: &Fault) -> bool {
    matches!(fault, Fault::WatchStall(WatchStall { then: AfterStall::Expire }))
}
