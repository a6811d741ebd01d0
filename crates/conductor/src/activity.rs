//! Whether the subject is busy or at rest, as the journal shows it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use brownout_cluster::{Collection, Fields};
use brownout_end_state::calls::{changes_state, is_election, is_write};
use brownout_journal::{
    Call, Event, FlowId, Kind, ReplicaChange, Role, SERVICE_PREFIX, Task, Tolerances,
};
use brownout_profiles::{Outcome, Profile};
use brownout_server::Entry;
use brownout_verdict::write_loops::{Streaks, kind_of_write};
use serde_json::Value;
use tokio::time::Instant;

use crate::absentees::Absentees;
use crate::traffic::Traffic;

/// A call that comes more often in one stage is a heartbeat or a loop, and keeps no stage going.
const NEWS_TIMES: u32 = 3;
/// For a subject that has been started to call, and to outwait its former self's Lease.
const START_TIME: Duration = Duration::from_secs(150);
/// On a busy machine, an interpreter takes seconds to its first call. No deadline runs meanwhile.
const LOADING_TIME: Duration = Duration::from_secs(30);
/// A candidate for a Lease asks for it more often than this.
const CANDIDACY: Duration = Duration::from_secs(30);

/// What makes two calls the same.
type Signature = (Option<String>, Option<String>, Option<String>, Vec<String>);

pub(crate) struct Activity {
    traffic: Arc<dyn Traffic>,
    profile: Arc<Profile>,
    indirect: Vec<String>,
    last: Instant,
    times_in_stage: HashMap<Signature, u32>,
    ever_made: HashSet<Signature>,
    in_flight: HashSet<FlowId>,
    watches: HashMap<FlowId, Signature>,
    hit_rules: HashSet<Arc<str>>,
    /// Rules whose window is open, and will close by the clock.
    timed_faults: HashSet<Arc<str>>,
    steps_done: HashSet<usize>,
    /// A step has frozen or stopped one of its replicas.
    was_disturbed: bool,
    pub absentees: Absentees,
    pub has_begun: bool,
    pub has_called: bool,
    /// Whether it wins an election in clean runs, and whether it has since it last started.
    pub has_election: bool,
    is_leader: bool,
    pub has_led: bool,
    pub lease_duration: Option<Duration>,
    /// When its Lease runs out, unless it is renewed.
    lease_ends: Option<Instant>,
    last_candidacy: Option<Instant>,
    /// Some of the work waits for the subject's webhooks or CRDs.
    pub lacks_work: bool,
    pub starts: u32,
    last_start: Instant,
    pub last_hit: Option<Instant>,
    /// When Brownout last had something of its own to do, or the subject a Lease or its own loading to wait for.
    pub last_due: Instant,
    pub has_written: bool,
    /// The server has called one of its writes invalid.
    pub has_written_invalid: bool,
    pub written: BTreeSet<Collection>,
    streaks: Streaks<String>,
    /// The kinds of write that it has repeated in a loop.
    pub loops: BTreeSet<String>,
    pub read: BTreeSet<Collection>,
    /// Each is `PLURAL.GROUP`, and NAMESPACE/NAME or the prefix of a generated name.
    written_objects: HashSet<(String, String)>,
    created: HashSet<(String, String)>,
    /// Those that it has not created itself.
    pub deleted: BTreeSet<(String, String)>,
    /// The resource and the path of what it has created by name, and whose loss costs no data. The latest is last.
    made: Vec<(String, String)>,
    watched: HashSet<String>,
    pub latest_write: String,
    /// The longest rest in this stage, and that as of the subject's last real doing.
    longest_rest: Duration,
    pub longest_pause: Duration,
    pub last_doing: Instant,
    /// The longest rest that a write ended, once it had written anything.
    pub longest_pause_at_work: Duration,
}

impl Activity {
    pub fn new(traffic: Arc<dyn Traffic>, profile: Arc<Profile>, indirect: Vec<String>) -> Self {
        let now = Instant::now();
        Self {
            has_begun: false,
            traffic,
            profile,
            indirect,
            last: now,
            times_in_stage: HashMap::new(),
            ever_made: HashSet::new(),
            in_flight: HashSet::new(),
            watches: HashMap::new(),
            hit_rules: HashSet::new(),
            timed_faults: HashSet::new(),
            steps_done: HashSet::new(),
            was_disturbed: false,
            absentees: Absentees::default(),
            has_called: false,
            has_election: false,
            is_leader: false,
            has_led: false,
            lease_duration: None,
            lease_ends: None,
            last_candidacy: None,
            lacks_work: false,
            starts: 0,
            last_start: now,
            last_hit: None,
            last_due: now,
            has_written: false,
            has_written_invalid: false,
            written: BTreeSet::new(),
            streaks: Streaks::default(),
            loops: BTreeSet::new(),
            read: BTreeSet::new(),
            written_objects: HashSet::new(),
            created: HashSet::new(),
            deleted: BTreeSet::new(),
            made: Vec::new(),
            watched: HashSet::new(),
            latest_write: String::new(),
            longest_rest: Duration::ZERO,
            longest_pause: Duration::ZERO,
            last_doing: now,
            longest_pause_at_work: Duration::ZERO,
        }
    }

    pub fn begin_stage(&mut self) {
        self.catch_up();
        self.times_in_stage.clear();
        self.has_written = false;
        self.last_hit = None;
        self.last = Instant::now();
        self.longest_rest = Duration::ZERO;
        self.note_doing();
    }

    pub fn note(&mut self) {
        if self.has_called {
            self.longest_rest = self.longest_rest.max(self.last.elapsed());
        }
        self.last = Instant::now();
    }

    /// Activity that is progress, unlike a poll or a watch that is renewed.
    pub fn note_doing(&mut self) {
        self.note();
        self.longest_pause = self.longest_rest;
        self.last_doing = self.last;
    }

    pub fn catch_up(&mut self) {
        for entry in self.traffic.new_entries() {
            self.absentees.observe(&entry.record.event, entry.call.as_deref());
            match entry.call.as_deref() {
                Some(call) if self.indirect.iter().any(|name| **name == *call.target) => {}
                Some(call) => self.take_traffic(&entry, call),
                None => self.take_event(&entry.record.event),
            }
        }
        let is_loading = !self.has_called && self.last_start.elapsed() < LOADING_TIME;
        if self.awaits_brownout() || self.awaits_lease() || is_loading {
            self.last_due = Instant::now();
        }
        if self.awaits_brownout() || !self.in_flight.is_empty() {
            self.last = Instant::now();
        }
    }

    fn take_event(&mut self, event: &Event) {
        match event {
            Event::Started { .. } => self.has_begun = true,
            Event::SubjectStarted { .. } => {
                self.starts += 1;
                self.last_start = Instant::now();
                self.has_called = false;
                self.is_leader = false;
                self.watches.clear();
                self.times_in_stage.clear();
            }
            Event::Command { task: Task::Step(index), .. } => _ = self.steps_done.insert(*index),
            Event::FaultStarted { rule } => {
                let index = self.profile.rule_index(&rule.rule);
                if index.is_some_and(|index| self.profile.faults[index].length.is_some()) {
                    self.timed_faults.insert(rule.rule.clone());
                }
            }
            Event::Replica { change: ReplicaChange::Frozen | ReplicaChange::Stopping, .. } => {
                self.was_disturbed = true
            }
            Event::FaultEnded { rule, .. } => _ = self.timed_faults.remove(&rule.rule),
            _ => return,
        }
        self.note();
    }

    fn take_traffic(&mut self, entry: &Entry, call: &Call) {
        let verb =
            || call.verb.as_ref().or(call.operation.as_ref()).or(call.method.as_ref()).cloned();
        let signature = || (verb(), call.path.clone(), call.name.clone(), call.keys.clone());
        match &entry.record.event {
            Event::Request { id, .. } if call.role() != Role::Transport => {
                let times = self.times_in_stage.entry(signature()).or_default();
                *times += 1;
                let is_news = *times <= NEWS_TIMES && !is_election(call);
                if is_news && changes_state(call) && !self.written.is_empty() {
                    self.longest_pause_at_work = self.longest_pause_at_work.max(self.idle());
                }
                if self.ever_made.insert(signature()) || (is_news && changes_state(call)) {
                    self.note_doing();
                } else if is_news {
                    self.note();
                }
                if is_news && call.kind != Kind::Connection {
                    self.in_flight.insert(*id);
                }
                if is_election(call) && call.name.is_some() {
                    self.last_candidacy = Some(Instant::now());
                }
                self.has_called = true;
                self.has_written |= changes_state(call);
            }
            Event::Hit { id, rule, held, .. } => {
                if self.hit_rules.insert(rule.rule.clone()) {
                    self.last_hit = Some(Instant::now());
                    self.note();
                }
                if held.is_some() {
                    self.in_flight.remove(id);
                }
            }
            Event::Response { id, reply, open } => {
                self.in_flight.remove(id);
                if reply.outcome != Outcome::Ok {
                    self.has_written_invalid |=
                        call.writes_work() && reply.code.as_deref() == Some("422");
                    return;
                }
                if *open && call.kind == Kind::Watch {
                    self.watches.insert(*id, signature());
                    self.watched.extend(Collection::of_call(call).map(|it| it.resource()));
                }
                if is_election(call) && is_write(call) && !self.is_leader {
                    self.is_leader = true;
                    (self.has_election, self.has_led) = (true, true);
                    self.note();
                }
                if let Some(seconds) = call.lease.as_ref().and_then(|claim| claim.seconds) {
                    let duration = Duration::from_secs(seconds.into());
                    self.lease_duration = self.lease_duration.max(Some(duration));
                    self.lease_ends = Some(Instant::now() + duration);
                }
                if call.writes_work() && !is_election(call) {
                    self.take_write(call);
                }
                self.follow_loop(call, entry.record.at());
                let touched = if changes_state(call) { &mut self.written } else { &mut self.read };
                touched.extend(Collection::of_call(call));
            }
            Event::Closed { id, .. } => _ = self.watches.remove(id),
            _ => {}
        }
    }

    fn follow_loop(&mut self, call: &Call, at: Duration) {
        let Some(kind) = kind_of_write(call) else { return };
        let (streak, limits) = (self.streaks.extend(call.to_string(), at), Tolerances::default());
        // A loop that is just under the limit in one run is just over it in the next.
        if streak.length() >= limits.hot_loop.0 && streak.rate() > limits.max_write_rate / 2.0 {
            self.loops.insert(kind);
        }
    }

    fn take_write(&mut self, call: &Call) {
        let Some(collection) = Collection::of_call(call) else { return };
        let Some(name) = call.name.as_ref().or(call.generate_name.as_ref()) else { return };
        let namespace = call.namespace.as_deref().filter(|_| collection.resource() != "namespaces");
        let object = (collection.resource(), name_in(namespace.unwrap_or_default(), name));
        let is_own = |(resource, made): &(String, String)| {
            *resource == object.0 && object.1.starts_with(made)
        };
        match (call.verb.as_deref(), &call.subresource) {
            (Some("create"), None) => {
                let holds_data = matches!(&*object.0, "persistentvolumeclaims" | "namespaces");
                if call.name.is_some() && call.namespace.is_some() && !holds_data {
                    self.made.retain(|(resource, _)| *resource != object.0);
                    self.made.push((object.0.clone(), collection.object(name)));
                }
                self.created.insert(object.clone());
            }
            (Some("delete"), _) if !self.created.iter().any(is_own) => {
                _ = self.deleted.insert(object.clone())
            }
            _ => {}
        }
        self.written_objects.insert(object);
        self.latest_write = call.to_string();
    }

    /// The path of the latest thing of each resource that it has made. Those that it watches come first.
    pub fn latest_made(&self) -> Vec<String> {
        let mut made = Vec::from_iter(self.made.iter().rev());
        made.sort_by_key(|(resource, _)| !self.watched.contains(resource));
        made.into_iter().map(|(_, path)| path.clone()).collect()
    }

    /// Nobody else writes to a service, so all that is in one counts.
    pub fn has_written_to(&self, resource: &str, object: &Value) -> bool {
        resource.starts_with(SERVICE_PREFIX)
            || [object.name(), object.text("/metadata/generateName")].into_iter().any(|name| {
                self.written_objects.contains(&(resource.into(), name_in(object.namespace(), name)))
            })
    }

    /// A rule has hit, or has opened a window in which it may have unseen.
    pub fn has_met_fault(&self) -> bool {
        !self.hit_rules.is_empty() || !self.timed_faults.is_empty() || self.was_disturbed
    }

    pub fn has_lost_lease(&self) -> bool {
        self.lease_ends.is_some_and(|end| end < Instant::now())
    }

    /// Time zero, a step, the end of an outage or the return of a replica is still to come.
    fn awaits_brownout(&self) -> bool {
        let is_due = |(index, step): (usize, &brownout_profiles::Step)| {
            !self.steps_done.contains(&index)
                && step.from.rule().is_none_or(|rule| self.hit_rules.contains(rule))
        };
        !self.has_begun
            || !self.timed_faults.is_empty()
            || self.absentees.are_awaited()
            || self.profile.steps.iter().enumerate().any(is_due)
    }

    pub fn idle(&self) -> Duration {
        self.last.elapsed()
    }

    /// It has yet to make its first call, to win its Lease, or to let its work in.
    pub fn is_starting(&self) -> bool {
        self.lacks_work
            || self.awaits_lease()
            || (!self.has_called && self.last_start.elapsed() < START_TIME)
    }

    fn awaits_lease(&self) -> bool {
        let is_candidate = self.last_candidacy.is_some_and(|asked| asked.elapsed() < CANDIDACY);
        self.has_election
            && !self.is_leader
            && is_candidate
            && self.last_start.elapsed() < START_TIME
    }

    pub fn open_watches(&self) -> usize {
        self.watches.values().collect::<HashSet<_>>().len()
    }

    /// A rule of this stage has yet to make its hit.
    pub fn awaits_hit(&self, stage: &str) -> bool {
        self.profile.faults.iter().any(|rule| {
            rule.during.as_ref().is_some_and(|during| during.iter().any(|name| name == stage))
                && rule.times.is_some()
                && !self.hit_rules.contains(rule.name.as_str())
        })
    }
}

fn name_in(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.into() } else { format!("{namespace}/{name}") }
}
