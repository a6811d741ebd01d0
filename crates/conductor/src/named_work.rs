//! Work that a test suite gives by itself, through the control service, and only names.
//!
//! What it leads to in a profile with no faults is recorded, and later work on that target must lead to the same.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use brownout_cluster::{ApiError, Client, Fields};
use brownout_end_state::{Mirror, Place, Scope, StageState, adds_only_bookkeeping, trouble_of};
use brownout_journal::{Compared, Deed, Event, RunSetup, Weakness, WorkStage};
use brownout_profiles::Protocol;
use brownout_server::{NamedWork, Server};
use brownout_verdict::Judge;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;
use tokio::time::Instant;

use crate::activity::Activity;
use crate::observer::{Observer, Recording};
use crate::run::LocalRun;
use crate::traffic::LocalTraffic;

/// So long without a call is rest.
const QUIET: Duration = Duration::from_secs(1);
/// For work that looks unfinished, and for a subject that other work keeps from resting.
const LONGEST_WAIT: Duration = Duration::from_secs(8);
/// A name that is shorter could be part of anything.
const SHORTEST_NAME: usize = 6;

/// The clients' name for the profile that tries a new kind of work.
const REHEARSAL: &str = "rehearsal";

/// By target.
type Lessons = RefCell<BTreeMap<Arc<str>, Lesson>>;

#[derive(Clone)]
struct Lesson {
    state: StageState,
    weakness: Option<Weakness>,
}

struct Piece {
    run: LocalRun,
    expectation: usize,
    name: String,
    /// Where in the journal it was given.
    cursor: u64,
}

/// `reader` gives a client that leads past a target, if there is one. It writes nothing.
pub async fn compare_named_work(
    server: &Arc<Server>,
    reader: impl AsyncFn(&str) -> Option<Client>,
) -> Infallible {
    let (lessons, mut pieces) = (Lessons::default(), FuturesUnordered::new());
    let mut named = server.take_named_work();
    loop {
        tokio::select! {
            Some(NamedWork { run, expectation, name, cursor }) = named.recv() => {
                let run = LocalRun { server: server.clone(), id: run };
                pieces.push(Piece { run, expectation, name, cursor }.attend(&lessons, &reader));
            }
            Some(()) = pieces.next() => {}
            else => std::future::pending().await,
        }
    }
}

impl Piece {
    async fn attend(self, lessons: &Lessons, reader: &impl AsyncFn(&str) -> Option<Client>) {
        if !self.compare(lessons, reader).await.is_ok_and(|is_compared| is_compared) {
            self.tell(WorkStage::Weak { weakness: Weakness::NotCompared });
        }
    }

    /// Returns whether it could be done.
    async fn compare(
        &self,
        lessons: &Lessons,
        reader: &impl AsyncFn(&str) -> Option<Client>,
    ) -> Result<bool, ApiError> {
        let Ok(setup) = self.run.judge(|judge| judge.setup().clone()) else { return Ok(false) };
        let is_name = self.name.chars().all(|it| it.is_ascii_alphanumeric() || ".-".contains(it));
        let clusters =
            Vec::from_iter(setup.targets.iter().filter(|it| it.protocol == Protocol::Kubernetes));
        let ([cluster], true) = (&clusters[..], is_name && self.name.len() >= SHORTEST_NAME) else {
            return Ok(false);
        };
        let Some(client) = reader(&cluster.name).await else { return Ok(false) };
        let mut observer = self.observer(client, &setup, &cluster.name);
        let known = lessons.borrow().get(&cluster.name).cloned();
        let is_calm = setup.profile.faults.is_empty() && setup.profile.steps.is_empty();
        let lesson = match known {
            _ if is_calm && (known.is_none() || setup.profile.name == REHEARSAL) => {
                let Some(lesson) = self.learn(&mut observer).await? else { return Ok(false) };
                lessons.borrow_mut().insert(cluster.name.clone(), lesson.clone());
                lesson
            }
            Some(lesson) => lesson,
            None => return Ok(false),
        };
        lesson.weakness.into_iter().for_each(|weakness| self.tell(WorkStage::Weak { weakness }));
        self.await_state(&mut observer, &lesson.state).await.map(|()| true)
    }

    fn observer(&self, client: Client, setup: &RunSetup, cluster: &str) -> Observer {
        let server = &self.run.server;
        let others = server.targets().into_iter().map(|it| it.name).filter(|name| name != cluster);
        let traffic = Arc::new(LocalTraffic::after(server, self.cursor));
        let mut activity = Activity::new(traffic, setup.profile.clone().into(), others.collect());
        activity.has_begun = true;
        Observer::new(Mirror::within(client, Scope::of_marked(&self.name)), activity)
    }

    /// There is none if the subject leaves nothing behind that mentions the work.
    async fn learn(&self, observer: &mut Observer) -> Result<Option<Lesson>, ApiError> {
        let mut recording = Recording::begin(observer).await?;
        let mut first_reaction = None;
        while !self.has_ended() {
            let has_changed = observer.look().await;
            let is_news = observer.follow_written().await?;
            if has_changed || is_news {
                recording.update(observer, is_news).await?;
            }
            let objects = Vec::from_iter(observer.mirror.snapshot().originals().map(|(_, it)| it));
            if !objects.is_empty() || observer.activity.latest_write.contains(&self.name) {
                first_reaction.get_or_insert_with(Instant::now);
            }
            let Some(since) = first_reaction else { continue };
            let weakness = weakness_of(&objects);
            let is_finished = observer.activity.idle() >= QUIET && weakness.is_none();
            if is_finished || since.elapsed() >= LONGEST_WAIT {
                return Ok(
                    (!objects.is_empty()).then_some(Lesson { state: recording.state, weakness })
                );
            }
        }
        Ok(None)
    }

    async fn await_state(
        &self,
        observer: &mut Observer,
        state: &StageState,
    ) -> Result<(), ApiError> {
        for collection in state.collections() {
            observer.mirror.follow(collection).await?;
        }
        let (expectation, mut told) = (self.expectation, Vec::new());
        while !self.has_ended() {
            let snapshot = observer.mirror.snapshot();
            let differences = state.plain_differences(snapshot);
            if differences.is_empty() {
                let (objects, afterwards) = (snapshot.originals().count(), [Deed::Created].into());
                let compared = Compared { objects, afterwards, ..Compared::default() };
                self.tell(WorkStage::Done { expectation, compared });
                break;
            }
            let places = Vec::from_iter(differences.iter().map(Place::from));
            if std::mem::replace(&mut told, places) != told {
                let scope = observer.mirror.scope();
                let differences = differences.iter().map(|it| scope.shown(it)).collect();
                self.tell(WorkStage::Differs { expectation, differences });
            }
            while !observer.look().await && !self.has_ended() {}
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.run.judge(Judge::has_ended).unwrap_or(true)
    }

    fn tell(&self, stage: WorkStage) {
        self.run.server.engine().record(Event::Work { run: self.run.id, stage });
    }
}

/// Of all that mentions one piece of work.
fn weakness_of(objects: &[&Value]) -> Option<Weakness> {
    let is_all = objects.len() == 1;
    let troubled = objects.iter().find_map(|object| {
        let condition = trouble_of(object)?.quote;
        Some(Weakness::ErrorCondition {
            object: format!("its {}", object.kind()),
            condition,
            is_all,
        })
    });
    let is_only_claimed = |object: &&Value| {
        let mut bare = (*object).clone();
        bare.as_object_mut().map(|fields| fields.remove("status"));
        !object.items("/metadata/finalizers").is_empty() && adds_only_bookkeeping(&bare, object)
    };
    troubled
        .or((is_all && objects.iter().all(is_only_claimed)).then_some(Weakness::OnlyBookkeeping))
}
