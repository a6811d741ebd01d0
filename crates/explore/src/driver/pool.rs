//! The workers, and the runs that they are making.

use std::collections::BTreeMap;
use std::time::Duration;

use brownout_base::Error;
use futures_util::future::{LocalBoxFuture, join_all};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::pacer::Pacer;
use super::worker::Worker;
use crate::judge::{NextRun, Ran};

/// All that makes one run differ from another.
#[derive(Clone, PartialEq)]
pub(super) struct Order {
    pub profile: Value,
    pub timeout: Option<Duration>,
    /// The subject has the second replica's name.
    pub is_renamed: bool,
}

pub(super) struct Finished {
    pub purpose: NextRun,
    pub order: Order,
    pub ran: Result<Ran, Error>,
}

enum Claim {
    For(NextRun),
    /// It was begun ahead of the plan, and goes to the first who gives the same order.
    Open,
    /// What it compares with has been replaced.
    Void,
}

struct Run {
    order: Order,
    claim: Claim,
    ran: Option<Result<Ran, Error>>,
    /// That of its worker.
    stop: CancellationToken,
}

/// A run's number, its worker, and what came of it.
type Returned<'a> = (usize, Worker<'a>, Result<Ran, Error>);

pub(super) struct Pool<'a> {
    /// The last is the next to get a run, and the likeliest to have a cluster.
    pub idle: Vec<Worker<'a>>,
    busy: FuturesUnordered<LocalBoxFuture<'a, Returned<'a>>>,
    ended: Vec<Worker<'a>>,
    /// By number, in the order that they began.
    runs: BTreeMap<usize, Run>,
    numbered: usize,
    pacer: Pacer,
}

impl<'a> Pool<'a> {
    pub fn new(idle: Vec<Worker<'a>>) -> Self {
        let (busy, ended, runs, numbered, pacer) = Default::default();
        Self { idle, busy, ended, runs, numbered, pacer }
    }

    pub fn size(&self) -> usize {
        self.idle.len() + self.busy.len()
    }

    /// The purposes of the runs that somebody waits for.
    pub fn awaited(&self) -> impl Iterator<Item = NextRun> {
        self.runs.values().filter_map(Run::purpose)
    }

    /// Whether a worker is idle, and the machine can take one more run.
    pub fn has_room(&self) -> bool {
        !self.idle.is_empty() && self.pacer.has_room(self.busy.len())
    }

    /// It needs room, unless the run has been begun ahead.
    pub fn start(&mut self, purpose: NextRun, order: Order) {
        if let Some(run) = self.runs.values_mut().find(|run| run.is_offered() && run.order == order)
        {
            run.claim = Claim::For(purpose);
        } else if let Some(mut worker) = self.idle.pop() {
            let (claim, stop) = (Claim::For(purpose), worker.stop.clone());
            let number = self.add(Run { order: order.clone(), claim, ran: None, stop });
            let run = async move {
                let ran = worker.run_named(&order.profile, order.timeout, order.is_renamed).await;
                (number, worker, ran)
            };
            self.busy.push(run.boxed_local());
            self.pacer.note_start();
        }
    }

    fn add(&mut self, run: Run) -> usize {
        self.numbered += 1;
        self.runs.insert(self.numbered, run);
        self.numbered
    }

    /// A run that somebody waits for, and that is over.
    pub fn take_finished(&mut self) -> Option<Finished> {
        let is_due = |_: &usize, run: &mut Run| run.purpose().is_some() && run.ran.is_some();
        let (_, run) = self.runs.extract_if(.., is_due).next()?;
        Some(Finished { purpose: run.purpose()?, order: run.order, ran: run.ran? })
    }

    /// Whether nothing is awaited, although there is room.
    pub fn is_done(&self) -> bool {
        self.has_room() && self.awaited().next().is_none()
    }

    /// Waits until a run is over, or the machine has room again.
    pub async fn await_change(&mut self) {
        let running = self.busy.len();
        tokio::select! {
            Some((number, worker, ran)) = self.busy.next() => {
                self.idle.push(worker);
                self.runs.entry(number).and_modify(|run| run.ran = Some(ran));
            }
            () = self.pacer.await_room(running), if !self.pacer.has_room(running) => {}
            else => {}
        }
    }

    /// Offers the runs under way, and these earlier ones, to whoever orders the same.
    pub fn offer_all(&mut self, earlier: Vec<(Order, Ran)>) {
        self.runs.values_mut().for_each(|run| run.claim = Claim::Open);
        for (order, ran) in earlier {
            let stop = CancellationToken::new();
            self.add(Run { order, claim: Claim::Open, ran: Some(Ok(ran)), stop });
        }
    }

    /// The orders of the runs that were begun ahead, and that nobody has claimed.
    pub fn offers(&self) -> impl Iterator<Item = &Order> {
        self.runs.values().filter(|run| run.is_offered()).map(|run| &run.order)
    }

    pub fn withdraw_offers(&mut self) {
        let open = self.runs.values_mut().filter(|run| run.is_offered());
        open.for_each(|run| run.claim = Claim::Void);
    }

    /// Ends the runs under way, and their workers with them.
    pub async fn end_runs(&mut self) {
        self.runs.values().filter(|run| run.ran.is_none()).for_each(|run| run.stop.cancel());
        let stopped: Vec<_> = self.busy.by_ref().collect().await;
        self.ended.extend(stopped.into_iter().map(|(_, worker, _)| worker));
    }

    /// Fails if work was left in the user's cluster.
    pub async fn close(mut self) -> Result<(), Error> {
        self.end_runs().await;
        let workers = self.idle.into_iter().chain(self.ended);
        join_all(workers.map(Worker::close)).await.into_iter().collect()
    }
}

impl Run {
    fn is_offered(&self) -> bool {
        matches!(self.claim, Claim::Open)
    }

    fn purpose(&self) -> Option<NextRun> {
        if let Claim::For(purpose) = self.claim { Some(purpose) } else { None }
    }
}
