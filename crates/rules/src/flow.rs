//! One connection, request, watch or query: asks for its faults and records its fate.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use brownout_base::lock;
use brownout_journal::matching::Traffic;
use brownout_journal::{Call, Event, FlowId, Kind, Reply, RequestHead};
use brownout_profiles::faults::Direction;
use brownout_profiles::{Address, Fault};
use tokio::time::Instant;

use crate::rule_index::RuleIndex;
use crate::window::{Snapshot, Window};
use crate::{Hit, Past, TargetHandle, delay};

/// A fault that matches a flow, for the data plane to take or leave.
pub struct Offer<'a> {
    pub fault: &'a Fault,
    /// The flow was there before the fault's window opened.
    pub was_open: bool,
    /// For a `staleRead` whose moment has come.
    pub past: Option<Past>,
}

/// Dropping a flow that has not ended records why: its connection's fate, or the client giving up.
pub struct Flow {
    target: TargetHandle,
    id: FlowId,
    call: Arc<Call>,
    head: Option<Arc<dyn RequestHead>>,
    progress: Mutex<Progress>,
    connection: Option<Arc<Flow>>,
    /// The version of the rules of which none is aimed at this flow, or else `u64::MAX`.
    missed_by: AtomicU64,
}

#[derive(Default)]
struct Progress {
    offered: Vec<u64>,
    /// When its response began, as an id, if the flow goes on after that.
    open_since: Option<u64>,
    ended: Option<Reply>,
    /// The fault that kept the client waiting.
    delayed_by: Option<Hit>,
}

impl TargetHandle {
    /// The start of a description, for the data plane to fill in.
    pub fn call(&self, kind: Kind, upstream: Arc<Address>, client: SocketAddr) -> Call {
        let caller = self.attribution().map(|it| it.caller(kind, client, &upstream));
        Call::new(kind, self.name().clone(), self.protocol(), upstream, client)
            .by(caller.unwrap_or_default())
    }

    pub fn open(&self, call: Call) -> Flow {
        self.begin(call, None, None)
    }

    fn begin(
        &self,
        mut call: Call,
        head: Option<Arc<dyn RequestHead>>,
        connection: Option<Arc<Flow>>,
    ) -> Flow {
        let rules = self.rules();
        call.stage = rules.stage.clone();
        call.by_standby = rules.leader.is_some_and(|leader| leader != call.replica());
        let awaits_moments = head.is_some() && rules.awaits_moments;
        if let Some(head) = &head {
            call.query =
                rules.journaled_query.iter().map(|name| (name.clone(), head.query(name))).collect();
            call.headers = rules
                .journaled_headers
                .iter()
                .map(|name| (name.clone(), head.header(name)))
                .collect();
        }
        let call = if call.is_route() { Arc::new(call) } else { self.latest_calls().share(call) };
        let mut state = self.engine().state();
        state.start_primed(|_, run| run.watches(self.name()));
        if let Some(head) = head.as_deref().filter(|_| awaits_moments) {
            state.mark_moments(Traffic { head, ..Traffic::recorded(&call, None) });
        }
        let id = state.next_id();
        state.record(Event::Request { id, call: call.clone() });
        let progress = Mutex::default();
        let missed_by = AtomicU64::new(u64::MAX);
        Flow { target: self.clone(), id, call, head, progress, connection, missed_by }
    }
}

impl Flow {
    pub fn target(&self) -> &TargetHandle {
        &self.target
    }

    pub fn call(&self) -> &Call {
        &self.call
    }

    /// The start of a description of something that this connection carries.
    pub fn inner_call(&self, kind: Kind) -> Call {
        let Call { target, protocol, upstream, client, .. } = &*self.call;
        Call {
            connection: Some(self.id),
            program: self.call.program.clone(),
            to_itself: self.call.to_itself,
            ..Call::new(kind, target.clone(), *protocol, upstream.clone(), *client)
        }
    }

    /// Opens a request or query on this connection.
    pub fn open_inner(self: &Arc<Self>, call: Call, head: Option<Arc<dyn RequestHead>>) -> Flow {
        self.target.begin(call, head, Some(self.clone()))
    }

    fn traffic<'a>(&'a self, reply: Option<&'a Reply>) -> Traffic<'a> {
        Traffic {
            call: &self.call,
            head: self.head.as_deref().unwrap_or(&*self.call),
            reply,
            object: None,
        }
    }

    /// The rules in force, unless all miss this flow. A flow asks many times, and most are healthy.
    fn rules(&self) -> Option<Arc<Snapshot>> {
        if self.target.rules_version() == self.missed_by.load(Ordering::Relaxed) {
            return None;
        }
        let rules = self.target.rules();
        let armed = rules.index.get_or_init(|| RuleIndex::new(&rules.armed)).candidates(&self.call);
        let passed = rules.passed.iter().filter(|window| self.id < window.id);
        let is_aimed_at = armed
            .chain(passed.map(|window| &window.rule))
            .any(|rule| self.traffic(None).is_aimed_at_by(rule));
        if is_aimed_at {
            return Some(rules);
        }
        self.missed_by.store(rules.version, Ordering::Relaxed);
        None
    }

    /// The new faults for this flow, of those that `applies` takes. Each window gets one chance at a flow.
    pub fn decide(&self, applies: impl Fn(Offer<'_>) -> bool) -> Vec<Hit> {
        let Some(rules) = self.rules() else { return Vec::new() };
        let mut progress = lock(&self.progress);
        if progress.ended.is_some() && !self.call.is_route() {
            return Vec::new();
        }
        // A window may open and close between two turns of a flow's task.
        let open_since = if self.call.is_route() { Some(self.id) } else { progress.open_since };
        let sat_through = |window: &&Arc<Window>| open_since.is_some_and(|id| id < window.id);
        let reaching = || rules.passed.iter().filter(sat_through).chain(&rules.windows);
        progress.offered.retain(|id| reaching().any(|window| window.id == *id));
        let fresh = reaching().filter(|window| {
            !progress.offered.contains(&window.id)
                && self.traffic(None).is_aimed_at_by(&window.rule)
                && applies(Offer {
                    fault: &window.rule.inject,
                    was_open: self.id < window.id,
                    past: window.past(),
                })
        });
        let windows: Vec<_> = fresh.cloned().collect();
        progress.offered.extend(windows.iter().map(|window| window.id));
        let hits = self.offer(windows, Fault::is_final);
        if let Some(hit) = hits
            .iter()
            .find(|hit| hit.fault().holds_traffic() || matches!(hit.fault(), Fault::Latency(_)))
        {
            progress.delayed_by = Some(hit.clone());
        }
        hits
    }

    /// The faults for one event or document of this flow. Each call is a match of its own.
    pub fn decide_part(&self, object: Option<&str>, applies: impl Fn(&Fault) -> bool) -> Vec<Hit> {
        let Some(rules) = self.rules() else { return Vec::new() };
        let traffic = Traffic { object, ..self.traffic(None) };
        let aimed = rules.windows.iter().filter(|window| traffic.is_aimed_at_by(&window.rule));
        let windows = aimed.filter(|window| applies(&window.rule.inject)).cloned().collect();
        self.offer(windows, |fault| matches!(fault, Fault::WatchDrop(_)))
    }

    fn offer(&self, windows: Vec<Arc<Window>>, is_final: fn(&Fault) -> bool) -> Vec<Hit> {
        if windows.is_empty() {
            Vec::new()
        } else {
            self.target.engine().state().offer(self.id, windows, is_final)
        }
    }

    /// Waits out what the hits add to a request or to its response, on the subject's clock.
    pub async fn await_latency(&self, hits: &[Hit], towards: Direction) {
        let (engine, share) = (self.target.engine(), |hit: &Hit| hit.latency(towards, 0));
        if hits.is_empty() || !engine.is_skipping() {
            return delay(hits, Instant::now(), share).await;
        }
        for hit in hits.iter().filter(|hit| !share(hit).is_zero()) {
            engine.delay_flow(self.id, share(hit), &hit.window.closed).await;
        }
    }

    /// Whether such a fault is aimed at this flow right now. Nothing is counted.
    pub fn is_facing(&self, wanted: impl Fn(&Fault) -> bool) -> bool {
        let Some(rules) = self.rules() else { return false };
        rules.windows.iter().any(|window| {
            wanted(&window.rule.inject) && self.traffic(None).is_aimed_at_by(&window.rule)
        })
    }

    /// Whether such a fault is aimed at this flow now or may be later. Nothing is counted.
    pub fn may_face(&self, wanted: impl Fn(&Fault) -> bool) -> bool {
        let Some(rules) = self.rules() else { return false };
        rules
            .armed
            .iter()
            .any(|rule| wanted(&rule.inject) && self.traffic(None).is_aimed_at_by(rule))
    }

    /// Whether what an earlier hit left behind concerns this flow too.
    pub fn is_in_scope_of(&self, hit: &Hit) -> bool {
        !hit.is_cleared() && self.traffic(None).is_in_scope_of(&hit.window.rule)
    }

    /// Fires the triggers that wait for this flow, before the client can see its response.
    /// Without a reply, those on `outcome` and `code` go on waiting. Returns whether any fired.
    pub fn fire_triggers(&self, reply: Option<&Reply>) -> bool {
        if !self.target.has_triggers() {
            return false;
        }
        let mut state = self.target.engine().state();
        let fired = state.fire_triggers(self.traffic(reply));
        if fired {
            state.advance();
        }
        fired
    }

    /// Records a response after which the flow goes on: a watch's headers, or a connection that works.
    pub fn opened(&self, reply: Reply) {
        let mut progress = lock(&self.progress);
        if progress.ended.is_none() {
            // Drawn first, so that a window which this response triggers comes after it.
            progress.open_since.get_or_insert_with(|| self.target.engine().state().next_id());
            self.fire_triggers(Some(&reply));
            self.target.engine().state().record(Event::Response { id: self.id, reply, open: true });
        }
    }

    /// Records the resource version that a write has returned.
    pub fn stored(&self, version: u64) {
        self.target.record(Event::Stored { id: self.id, version });
    }

    /// Records the end. Only the first call counts.
    pub fn end(&self, reply: Reply) {
        let mut progress = lock(&self.progress);
        if progress.ended.is_some() {
            return;
        }
        progress.ended = Some(reply.clone());
        if self.call.claims_lease() && reply.is_accepted() {
            self.target.engine().state().follow_leader(self.call.replica());
        }
        self.fire_triggers(Some(&reply));
        let event = match progress.open_since.is_some() || self.call.is_route() {
            true => Event::Closed { id: self.id, reply },
            false => Event::Response { id: self.id, reply, open: false },
        };
        self.target.engine().state().record(event);
    }

    fn last_reply(&self) -> Reply {
        const GAVE_UP: &str = "the client gave up";
        let (fate, connection_delayed_by) =
            self.connection.as_ref().map_or((None, None), |connection| {
                let progress = lock(&connection.progress);
                (
                    progress.ended.clone().filter(|reply| !reply.got_through()),
                    progress.delayed_by.clone(),
                )
            });
        let progress = lock(&self.progress);
        match (fate, progress.delayed_by.as_ref().or(connection_delayed_by.as_ref())) {
            (Some(fate), _) => fate,
            _ if progress.open_since.is_some() || self.call.is_route() => Reply::closed_by_client(),
            (None, Some(hit)) => Reply { by_client: true, ..hit.reply().with_detail(GAVE_UP) },
            (None, None) => Reply { by_client: true, ..Reply::failed(GAVE_UP) },
        }
    }
}

impl Drop for Flow {
    fn drop(&mut self) {
        if lock(&self.progress).ended.is_none() {
            self.end(self.last_reply());
        }
    }
}
