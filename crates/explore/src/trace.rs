//! What exploration needs of one run's journal.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use brownout_end_state::calls::changes_state;
use brownout_journal::{
    Call, Edit, Event, Exit, FlowId, Record, Reply, Revision, Role, Sighting, StageResult,
};
use brownout_profiles::{Outcome, Protocol};
use brownout_report::exploration::{Deed, DeedKind, Detail, Vocabulary};

use crate::log::Log;

const MAX_EXCHANGES: usize = 100_000;
const MAX_DEEDS: usize = 300;

#[derive(Default)]
pub(crate) struct Trace {
    pub exchanges: Vec<Exchange>,
    pub stages: Vec<EndedStage>,
    pub first_hit: Option<Duration>,
    /// A reset goes on to hit watches that are older.
    first_hit_exchange: Option<usize>,
    /// An exit that nobody asked for.
    pub exit: Option<Exit>,
    /// When the subject was started again, and in which stage.
    restarts: Vec<(Duration, String)>,
    pub log: Log,
    /// A condition of healthy work has turned bad.
    pub has_flipped: bool,
    revisions: Vec<Revision>,
    phase: Phase,
    /// The latest to begin.
    pub stage: String,
    has_started: bool,
    is_stopping: bool,
    indirect: Vec<Arc<str>>,
    places: HashMap<FlowId, usize>,
}

#[derive(Default, PartialEq)]
enum Phase {
    /// A local cluster is starting.
    #[default]
    Unarmed,
    BeforeTimeZero,
    Running,
    Ended,
}

/// A call of the subject's, and what came of it.
pub(crate) struct Exchange {
    pub call: Arc<Call>,
    pub at: Duration,
    pub reply: Option<Reply>,
    pub precedes_time_zero: bool,
    pub is_hit: bool,
    /// What a write returned.
    version: Option<u64>,
}

pub(crate) struct EndedStage {
    pub at: Duration,
    pub result: StageResult,
    /// The longest that the subject rested while the cluster was still wrong.
    pub lull: Duration,
}

impl Exchange {
    pub fn succeeded(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| reply.outcome == Outcome::Ok)
    }
}

impl Trace {
    pub fn observe(&mut self, record: &Record) {
        let at = record.at();
        match &record.event {
            Event::Armed { setup, .. } if self.phase == Phase::Unarmed => {
                self.phase = Phase::BeforeTimeZero;
                // Whoever else is behind a private network's resolver, its lookups are the subject's.
                let others =
                    setup.targets.iter().filter(|it| it.indirect && it.protocol != Protocol::Dns);
                self.indirect = others.map(|target| target.name.clone()).collect();
            }
            _ if matches!(self.phase, Phase::Unarmed | Phase::Ended) => {}
            Event::Started { .. } => self.phase = Phase::Running,
            Event::Ended { .. } => self.phase = Phase::Ended,
            Event::Request { id, call } => self.take_request(*id, call, at),
            Event::Hit { id, .. } => {
                self.first_hit.get_or_insert(at);
                self.first_hit_exchange = self.first_hit_exchange.or(self.places.get(id).copied());
                self.update(*id, |exchange| exchange.is_hit = true);
            }
            Event::Response { id, reply, .. } => {
                self.update(*id, |it| it.reply = Some(reply.clone()))
            }
            Event::Stored { id, version } => self.update(*id, |it| it.version = Some(*version)),
            Event::Revised { revision, .. } if self.revisions.len() < MAX_EXCHANGES => {
                self.revisions.push(revision.clone())
            }
            Event::SubjectOutput { line, .. } if self.first_hit.is_some() => self.log.add(line),
            Event::Seen { what: Sighting::Unhealthy { .. }, .. } => self.has_flipped = true,
            Event::SubjectStarted { .. } => {
                self.restarts.extend(self.has_started.then(|| (at, self.stage.clone())));
                self.has_started = true;
                self.is_stopping = false;
            }
            Event::SubjectStopping { .. } => self.is_stopping = true,
            Event::SubjectExited { exit, .. } if !self.is_stopping => self.exit = Some(*exit),
            Event::StageStarted { stage, .. } => self.stage.clone_from(stage),
            Event::StageEnded { result, lull_seconds, .. } => self.stages.push(EndedStage {
                at,
                result: result.clone(),
                lull: Duration::try_from_secs_f64(*lull_seconds).unwrap_or_default(),
            }),
            _ => {}
        }
    }

    fn take_request(&mut self, id: FlowId, call: &Arc<Call>, at: Duration) {
        if call.role() != Role::Transport
            && !self.indirect.contains(&call.target)
            && self.exchanges.len() < MAX_EXCHANGES
        {
            self.places.insert(id, self.exchanges.len());
            self.exchanges.push(Exchange {
                call: call.clone(),
                at,
                reply: None,
                precedes_time_zero: self.phase == Phase::BeforeTimeZero,
                is_hit: false,
                version: None,
            });
        }
    }

    fn update(&mut self, id: FlowId, change: impl FnOnce(&mut Exchange)) {
        if let Some(place) = self.places.get(&id) {
            change(&mut self.exchanges[*place]);
        }
    }

    /// The calls that began after the first hit.
    pub fn after_fault(&self) -> impl Iterator<Item = &Exchange> {
        self.exchanges
            .iter()
            .filter(|it| !it.is_hit && self.first_hit.is_some_and(|hit| it.at > hit))
    }

    /// What a write changed. One that changed nothing returns the version that another has made.
    fn edits_of(&self, write: &Exchange) -> &[Edit] {
        let is_of_status = write.call.subresource.as_deref() == Some("status");
        let alike = || {
            self.exchanges.iter().filter(|it| {
                it.version == write.version && it.call.subresource == write.call.subresource
            })
        };
        let is_its_own = |revision: &&Revision| {
            let maker = if revision.is_last { alike().next_back() } else { alike().next() };
            maker.is_some_and(|maker| std::ptr::eq(maker, write))
                && revision.edits.iter().any(|edit| edit.is_of_status() == is_of_status)
        };
        let of_version = self.revisions.iter().filter(|it| Some(it.version) == write.version);
        of_version.rev().find(is_its_own).map_or(&[], |revision| &revision.edits)
    }

    /// The first call that a fault hit, for a title.
    pub fn deed_at_fault(&self, words: &Vocabulary) -> Option<String> {
        let hit = &self.exchanges[self.first_hit_exchange?];
        Some(words.deed(&hit.call, self.edits_of(hit), Detail::Brief))
    }

    /// Its writes, the calls that a fault hit, and its restarts, in order.
    pub fn deeds(&self, words: &Vocabulary) -> Vec<Deed> {
        let calls = self
            .exchanges
            .iter()
            .filter(|it| it.is_hit || changes_state(&it.call))
            .take(MAX_DEEDS)
            .map(|it| {
                let kind = match it {
                    Exchange { is_hit: true, .. } => DeedKind::Hit,
                    _ if it.succeeded() => DeedKind::Done,
                    _ => DeedKind::Refused,
                };
                let code =
                    it.reply.as_ref().map(|reply| reply.code.clone().unwrap_or("cut off".into()));
                let stage = it.call.stage.as_deref().unwrap_or_default().into();
                let words = Some(words.deed(&it.call, self.edits_of(it), Detail::Full));
                (it.at, Deed { stage, call: it.call.to_string(), answer: code, kind, words })
            });
        let restarts = self.restarts.iter().map(|(at, stage)| {
            (
                *at,
                Deed {
                    stage: stage.clone(),
                    call: String::new(),
                    answer: None,
                    kind: DeedKind::Restart,
                    words: None,
                },
            )
        });
        let mut deeds: Vec<_> = calls.chain(restarts).collect();
        deeds.sort_by_key(|(at, _)| *at);
        deeds.into_iter().map(|(_, deed)| deed).take(MAX_DEEDS).collect()
    }
}
