//! One run of a program on this machine.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::local::ETCD;
use brownout_cluster::{LocalCluster, Patience};
use brownout_conductor::{Ending, Ground, LocalRun, Plan, Purpose, Stop, Trial, Update, Updates};
use brownout_host::process::Scratch;
use brownout_journal::{EndReason, Event, RunId};
use brownout_report::{RunReport, egress_notes};
use brownout_services::Running;
use brownout_verdict::{Judge, Verdict};
use futures_util::future::OptionFuture;
use tokio::sync::{Mutex, watch};
use tokio::time::{sleep, timeout};

use crate::feed::Feed;
use crate::process::{Launch, Process, Sign};
use crate::sandbox::Isolation;
use crate::testbed::Testbed;

const FEED_EVERY: Duration = Duration::from_millis(20);
/// Between starts of a subject that is needed for its finalizers.
const RESTART_PAUSE: Duration = Duration::from_secs(1);
/// Without faults, the subject gets half as long again as it lived under them, and this much more.
const CONTROL_MARGIN: Duration = Duration::from_secs(3);
const LAST_WORDS: usize = 40;

pub struct ProcessTrial<'a> {
    testbed: &'a Testbed,
    cluster: Mutex<&'a mut Option<LocalCluster>>,
    services: Option<&'a Running>,
    plan: &'a Plan,
    last_run: &'a Cell<RunId>,
    ground: Ground,
    launch: Arc<Launch>,
    process: RefCell<Option<Process>>,
    has_time_zero: Arc<AtomicBool>,
    feed: RefCell<Feed>,
    /// It has the kubeconfig of the profile's commands.
    _files: Scratch,
}

impl<'a> ProcessTrial<'a> {
    pub(crate) async fn new(
        testbed: &'a Testbed,
        cluster: &'a mut Option<LocalCluster>,
        services: Option<&'a Running>,
        plan: &'a Plan,
        last_run: &'a Cell<RunId>,
    ) -> Result<Self, Error> {
        let files = Scratch::new()?;
        let updates = if plan.purpose == Purpose::Rehearsal {
            Updates::default()
        } else {
            testbed.updates.clone()
        };
        Ok(Self {
            launch: testbed.launch(cluster.as_ref(), services).await?,
            ground: testbed
                .ground(cluster.as_ref(), services, plan.found.loaded.profile(), &files)
                .await?,
            feed: Feed::new(&testbed.server, updates, !testbed.spec.quiet).into(),
            testbed,
            cluster: cluster.into(),
            services,
            plan,
            last_run,
            process: RefCell::default(),
            has_time_zero: Arc::default(),
            _files: files,
        })
    }

    /// From a user's own cluster. If some of it stays, no run follows, since it would meet that.
    async fn remove_work(&self) -> Result<(), Error> {
        let Some(ledger) = &self.ground.ledger else { return Ok(()) };
        let Testbed { spec, stop, updates, .. } = self.testbed;
        let on_wait = |leftover: &_| updates.send(Update::AwaitingRemoval(leftover));
        let patience =
            Patience { timeout: spec.setting.cleanup_timeout(), stop, on_wait: &on_wait };
        ledger.remove_all(&patience).await.inspect_err(|_| stop.cancel())
    }

    /// After the run, for the finalizers of its work. One that has failed may be alive and do nothing, so it starts afresh.
    async fn keep_running(&self, run: &LocalRun) -> Infallible {
        sleep(RESTART_PAUSE).await;
        let mut is_suspect = run.report().is_ok_and(|report| report.verdict == Verdict::Fail);
        loop {
            if std::mem::take(&mut is_suspect)
                || self.process.borrow().as_ref().is_none_or(Process::has_exited)
            {
                // If it does not start, the work that is left says so.
                let _ = self.start(run, Some(Stop::Gracefully)).await;
            }
            sleep(RESTART_PAUSE).await;
        }
    }

    /// After an early death: the subject once more, to learn whether it was the faults that killed it.
    async fn run_control(self, run: &LocalRun) -> Result<(), Error> {
        let (testbed, cluster) = (self.testbed, self.cluster.into_inner());
        let Some(lifetime) = run.judge(Judge::suspicious_death)? else { return Ok(()) };
        testbed.updates.note(
            "the subject died before any request succeeded; starting it once more, with no faults",
        );
        // An API server stays unwell for a while after its etcd is back.
        if self.plan.found.loaded.profile().target_names().contains(&ETCD)
            && !testbed.renew(cluster).await?
        {
            return Ok(());
        }
        let (signs, mut seen) = watch::channel((None, Vec::new()));
        let report = move |sign| match sign {
            Sign::Line(line) if line.trim().is_empty() => {}
            Sign::Line(line) => signs.send_modify(|(_, lines)| {
                lines.push(line);
                lines.drain(..lines.len().saturating_sub(LAST_WORDS));
            }),
            Sign::Unhealthy(_) => {}
            Sign::Exit(exit) => signs.send_modify(|(seen, _)| *seen = Some(exit)),
        };
        let launch = testbed.launch(cluster.as_ref(), self.services).await?;
        let process = Process::start(&launch, run.server.clone(), report).await?;
        let exit = timeout(
            lifetime + lifetime / 2 + CONTROL_MARGIN,
            seen.wait_for(|(exit, _)| exit.is_some()),
        );
        if testbed.stop.run_until_cancelled(exit).await.is_some() {
            let (exit, last_words) = seen.borrow().clone();
            run.server.engine().record(Event::Control { run: run.id, exit, last_words });
        }
        process.stop(Stop::Gracefully).await;
        Ok(())
    }
}

impl Trial for ProcessTrial<'_> {
    type Run = LocalRun;

    fn ground(&self) -> &Ground {
        &self.ground
    }

    async fn arm(&self) -> Result<LocalRun, Error> {
        self.testbed.prepared.isolation.iter().for_each(|isolation| isolation.begin_run());
        let (run, seed) = self.testbed.arm(self.plan)?;
        if self.plan.purpose != Purpose::Rehearsal {
            self.last_run.set(run.id);
        }
        self.feed.borrow().announce(&self.plan.found.loaded.profile().name, seed);
        Ok(run)
    }

    async fn start(&self, run: &LocalRun, stop: Option<Stop>) -> Result<(), Error> {
        let (engine, run_id) = (run.server.engine().clone(), run.id);
        if let Some(how) = stop {
            engine.record(Event::SubjectStopping { run: run_id });
            OptionFuture::from(self.process.take().map(|process| process.stop(how))).await;
        }
        let has_time_zero = self.has_time_zero.clone();
        let cue = self.testbed.spec.setting.start_when.clone();
        if cue.is_none() && !has_time_zero.swap(true, Ordering::SeqCst) {
            engine.start(run_id, Duration::ZERO, None);
        }
        engine.record(Event::SubjectStarted { run: run_id, output: true });
        let report = move |sign| match sign {
            Sign::Exit(exit) => engine.record(Event::SubjectExited { run: run_id, exit }),
            Sign::Unhealthy(detail) => engine.record(Event::LivenessFailed { run: run_id, detail }),
            Sign::Line(line) => {
                let is_cue = cue.as_ref().is_some_and(|cue| cue.0.is_match(&line))
                    && !has_time_zero.swap(true, Ordering::SeqCst);
                engine.record(Event::SubjectOutput { run: run_id, line });
                if is_cue {
                    engine.start(run_id, Duration::ZERO, None);
                }
            }
        };
        let process = Process::start(&self.launch, run.server.clone(), report).await?;
        self.process.replace(Some(process));
        Ok(())
    }

    async fn watch(&self, run: &LocalRun) -> Error {
        let mut cluster = self.cluster.lock().await;
        let mut death =
            std::pin::pin!(OptionFuture::from(cluster.as_mut().map(LocalCluster::death)));
        let mut failure = std::pin::pin!(OptionFuture::from(self.services.map(Running::failure)));
        loop {
            self.feed.borrow_mut().update(run);
            self.testbed.prepared.isolation.iter().for_each(Isolation::note_barred);
            tokio::select! {
                Some(error) = &mut death => return error,
                Some(error) = &mut failure => return error,
                () = sleep(FEED_EVERY) => {}
            }
        }
    }

    async fn end(
        self,
        run: Option<LocalRun>,
        ending: Ending,
    ) -> (Option<RunReport>, Result<(), Error>) {
        let Some(run) = run else { return (None, self.remove_work().await) };
        let reason =
            if let Ending::Ended(reason) = ending { reason } else { EndReason::Interrupted };
        self.testbed.end(&run, reason);
        self.feed.borrow_mut().finish();
        if let Some(report) = run.report().ok().filter(|_| self.plan.purpose == Purpose::Rehearsal)
        {
            egress_notes(&report.egress)
                .iter()
                .for_each(|note| self.testbed.updates.note_once(note));
        }
        let mut result = tokio::select! {
            biased;
            removed = self.remove_work() => removed,
            // A job is meant to run once.
            never = self.keep_running(&run), if !self.testbed.spec.setting.job => match never {},
        };
        OptionFuture::from(self.process.take().map(|process| process.stop(Stop::Gracefully))).await;
        let is_judged = self.plan.purpose != Purpose::Rehearsal && reason != EndReason::Interrupted;
        if is_judged && result.is_ok() && !self.testbed.spec.no_control {
            result = self.run_control(&run).await;
            // Without its control run, a FAIL may be the subject's own doing.
            if result.is_err() {
                return (None, result);
            }
        }
        (run.report().ok(), result)
    }
}
