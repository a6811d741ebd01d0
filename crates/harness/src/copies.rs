//! The subject's processes in one run, and what the journal is told of their lives.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::stand_in::Probed;
use brownout_conductor::{ArmedRun, LocalRun, Replicas, Stop};
use brownout_journal::{Event, ReplicaChange, RunId};
use brownout_net::Network;
use brownout_profiles::Pattern;
use futures_util::future::{OptionFuture, join_all};

use crate::process::{Launch, Process, Sign};

pub(crate) struct Copies {
    /// There is at least one.
    all: Vec<Replica>,
    /// The line of output that is time zero.
    cue: Option<Pattern>,
    has_time_zero: Arc<AtomicBool>,
}

struct Replica {
    launch: Arc<Launch>,
    process: RefCell<Option<Process>>,
    /// Its exit has been asked for.
    is_stopping: Arc<AtomicBool>,
}

pub(crate) struct CopiesInRun<'a> {
    copies: &'a Copies,
    run: &'a LocalRun,
}

impl Replica {
    fn has_exited(&self) -> bool {
        self.process.borrow().as_ref().is_some_and(Process::has_exited)
    }

    async fn stop(&self, how: Stop) {
        self.is_stopping.store(true, SeqCst);
        OptionFuture::from(self.process.take().map(|process| process.stop(how))).await;
    }
}

impl Copies {
    pub fn new(launches: Vec<Arc<Launch>>, cue: Option<Pattern>) -> Self {
        let replica =
            |launch| Replica { launch, process: RefCell::default(), is_stopping: Arc::default() };
        Self {
            all: launches.into_iter().map(replica).collect(),
            cue,
            has_time_zero: Arc::default(),
        }
    }

    pub fn in_run<'a>(&'a self, run: &'a LocalRun) -> CopiesInRun<'a> {
        CopiesInRun { copies: self, run }
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.all.iter().filter_map(|it| it.process.borrow().as_ref()?.pid())
    }

    pub fn first_network(&self) -> &Network {
        self.all[0].launch.network()
    }

    /// Unless it has come, or a line of output is to bring it.
    pub fn mark_time_zero(&self, run: &LocalRun) {
        if self.cue.is_none() && !self.has_time_zero.swap(true, SeqCst) {
            run.server.engine().start(run.id, Duration::ZERO, None);
        }
    }

    pub async fn stop(&self, how: Stop) {
        join_all(self.all.iter().map(|replica| replica.stop(how))).await;
    }

    pub fn any_is_gone(&self) -> bool {
        self.all.iter().any(|it| it.process.borrow().is_none() || it.has_exited())
    }
}

impl CopiesInRun<'_> {
    fn numbered(&self, number: u8) -> &Replica {
        &self.copies.all[usize::from(number) - 1]
    }
}

impl Replicas for CopiesInRun<'_> {
    fn run(&self) -> RunId {
        self.run.id
    }

    async fn record(&self, event: Event) -> Result<(), Error> {
        self.run.record(event).await
    }

    async fn start(&self, number: u8) -> Result<(), Error> {
        let (Self { copies, run }, replica) = (self, self.numbered(number));
        let (engine, run_id) = (run.server.engine().clone(), run.id);
        let (cue, has_time_zero) = (copies.cue.clone(), copies.has_time_zero.clone());
        let (is_one_of_several, is_stopping) = (copies.all.len() > 1, replica.is_stopping.clone());
        is_stopping.store(false, SeqCst);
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

    async fn stop(&self, number: u8, how: Stop) -> Result<(), Error> {
        self.numbered(number).stop(how).await;
        Ok(())
    }

    async fn freeze(&self, number: u8, is_frozen: bool) -> Result<(), Error> {
        self.numbered(number).process.borrow().iter().for_each(|it| it.freeze(is_frozen));
        Ok(())
    }

    fn has_exited(&self, number: u8) -> bool {
        self.numbered(number).has_exited()
    }

    async fn leader(&self) -> Result<Option<u8>, Error> {
        Ok(self.run.server.engine().leader())
    }

    async fn is_calm(&self) -> Result<bool, Error> {
        self.run.is_calm()
    }
}
