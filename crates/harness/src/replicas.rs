//! The subject's processes in one run, and what the journal is told of their lives.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::stand_in::Probed;
use brownout_conductor::{LocalRun, Stop};
use brownout_journal::{Event, ReplicaChange};
use brownout_net::Network;
use brownout_profiles::{Pattern, Profile, ReplicaName, Step};
use futures_util::future::{OptionFuture, join_all};
use tokio::time::sleep;

use crate::process::{Launch, Process, Sign};

const RESTART_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Replicas {
    /// There is at least one.
    all: Vec<Replica>,
    /// The line of output that is time zero.
    cue: Option<Pattern>,
    has_time_zero: Arc<AtomicBool>,
    expects_failover: bool,
}

struct Replica {
    number: u8,
    launch: Arc<Launch>,
    process: RefCell<Option<Process>>,
    /// Its exit has been asked for.
    is_stopping: Arc<AtomicBool>,
    /// A step has stopped it, and it has yet to come back.
    is_left_down: Cell<bool>,
}

impl Replica {
    fn tell(&self, run: &LocalRun, change: ReplicaChange) {
        run.server.engine().record(Event::Replica { run: run.id, replica: self.number, change });
    }

    fn has_exited(&self) -> bool {
        self.process.borrow().as_ref().is_some_and(Process::has_exited)
    }

    async fn stop(&self, how: Stop) {
        self.is_stopping.store(true, SeqCst);
        OptionFuture::from(self.process.take().map(|process| process.stop(how))).await;
    }
}

impl Replicas {
    pub fn new(launches: Vec<Arc<Launch>>, cue: Option<Pattern>, profile: &Profile) -> Self {
        let replica = |(number, launch)| Replica {
            number,
            launch,
            process: RefCell::default(),
            is_stopping: Arc::default(),
            is_left_down: Cell::default(),
        };
        Self {
            all: (1..).zip(launches).map(replica).collect(),
            cue,
            has_time_zero: Arc::default(),
            expects_failover: profile.expects("failsOver"),
        }
    }

    fn are_several(&self) -> bool {
        self.all.len() > 1
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.all.iter().filter_map(|it| it.process.borrow().as_ref()?.pid())
    }

    pub fn first_network(&self) -> &Network {
        self.all[0].launch.network()
    }

    /// All of them. A later call starts them again, after `stop` if they still run.
    pub async fn start(&self, run: &LocalRun, stop: Option<Stop>) -> Result<(), Error> {
        let engine = run.server.engine();
        if let Some(how) = stop {
            engine.record(Event::SubjectStopping { run: run.id });
            self.stop(how).await;
        }
        if self.cue.is_none() && !self.has_time_zero.swap(true, SeqCst) {
            engine.start(run.id, Duration::ZERO, None);
        }
        engine.record(Event::SubjectStarted { run: run.id, output: true });
        for replica in &self.all {
            self.start_one(replica, run).await?;
        }
        Ok(())
    }

    pub async fn stop(&self, how: Stop) {
        join_all(self.all.iter().map(|replica| replica.stop(how))).await;
    }

    async fn start_one(&self, replica: &Replica, run: &LocalRun) -> Result<(), Error> {
        let (engine, run_id, number) = (run.server.engine().clone(), run.id, replica.number);
        let (cue, has_time_zero) = (self.cue.clone(), self.has_time_zero.clone());
        let (is_one_of_several, is_stopping) = (self.are_several(), replica.is_stopping.clone());
        is_stopping.store(false, SeqCst);
        replica.is_left_down.set(false);
        if is_one_of_several {
            replica.tell(run, ReplicaChange::Started);
        }
        let report = move |sign| match sign {
            Sign::Exit(exit) if !is_one_of_several => {
                engine.record(Event::SubjectExited { run: run_id, exit })
            }
            Sign::Exit(_) if is_stopping.load(SeqCst) => {}
            Sign::Exit(exit) => engine.record(Event::Replica {
                run: run_id,
                replica: number,
                change: ReplicaChange::Exited { exit },
            }),
            Sign::Unhealthy(detail) => engine.record(Event::LivenessFailed { run: run_id, detail }),
            Sign::Line(line) => {
                let is_cue = cue.as_ref().is_some_and(|cue| cue.0.is_match(&line))
                    && !has_time_zero.swap(true, SeqCst);
                engine.record(Event::SubjectOutput { run: run_id, line });
                if is_cue {
                    engine.start(run_id, Duration::ZERO, None);
                }
            }
        };
        let process = Process::start(&replica.launch, run.server.clone(), report).await?;
        replica.process.replace(Some(process));
        Ok(())
    }

    pub fn any_is_gone(&self) -> bool {
        self.all.iter().any(|it| it.process.borrow().is_none() || it.has_exited())
    }

    /// A leader that came back at once could win its own Lease, and hide a standby that never would.
    fn awaits_successor(&self, replica: &Replica, run: &LocalRun) -> bool {
        self.expects_failover && run.server.engine().leader() == Some(replica.number)
    }

    /// One of several that has exited comes back once no fault is active, as a kubelet's back-off would see to.
    pub async fn keep_up(&self, run: &LocalRun) -> Result<Infallible, Error> {
        while self.are_several() {
            sleep(RESTART_PAUSE).await;
            let is_calm = run.judge(|judge| judge.rules().all(|(_, is_active, _)| !is_active))?;
            for replica in &self.all {
                let is_due = replica.is_left_down.get() || (is_calm && replica.has_exited());
                if is_due && !self.awaits_successor(replica, run) {
                    self.start_one(replica, run).await?;
                }
            }
        }
        std::future::pending().await
    }

    /// Returns false while there is no leader to go by.
    pub async fn disturb(&self, run: &LocalRun, step: &Step) -> Result<bool, Error> {
        let leader = if self.are_several() { run.server.engine().leader() } else { Some(1) };
        if leader.is_none()
            && matches!(step.replica, Some(ReplicaName::Leader | ReplicaName::Standby))
        {
            return Ok(false);
        }
        let is_meant = |it: &&Replica| {
            step.replica.is_none_or(|name| name.means(it.number, Some(it.number) == leader))
        };
        let meant = Vec::from_iter(self.all.iter().filter(is_meant));
        if let Some(name) = step.replica.filter(|_| meant.is_empty()) {
            return Err(Error::invalid(
                format!("a step is for the replica `{name}`, and there is none"),
                "raise --replicas",
            ));
        }
        if let Some(length) = step.freeze {
            let freeze = |is_frozen, change| {
                for replica in &meant {
                    replica.tell(run, change);
                    replica.process.borrow().iter().for_each(|process| process.freeze(is_frozen));
                }
            };
            freeze(true, ReplicaChange::Frozen);
            sleep(length.0).await;
            freeze(false, ReplicaChange::Thawed);
        } else if meant.len() == self.all.len() {
            self.start(run, Some(Stop::of(step))).await?;
        } else {
            for replica in meant {
                replica.tell(run, ReplicaChange::Stopping);
                replica.stop(Stop::of(step)).await;
                match self.awaits_successor(replica, run) {
                    true => replica.is_left_down.set(true),
                    false => self.start_one(replica, run).await?,
                }
            }
        }
        Ok(true)
    }
}
