//! One run of a program on this machine.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::pin::pin;
use std::time::{Duration, Instant};

use brownout_base::Error;
use brownout_cluster::local::ETCD;
use brownout_cluster::{LocalCluster, Patience};
use brownout_conductor::{
    Ending, Ground, LocalRun, Plan, Purpose, Stop, Supervisor, Trial, Update, Updates,
};
use brownout_host::process::Scratch;
use brownout_journal::{ClockUse, EndReason, Event, RunId};
use brownout_profiles::Step;
use brownout_report::{RunReport, egress_notes};
use brownout_services::Running;
use brownout_verdict::{Judge, Verdict};
use futures_util::future::OptionFuture;
use tokio::sync::{Mutex, watch};
use tokio::time::{sleep, timeout};

use crate::clock::{self, Skipper};
use crate::copies::Copies;
use crate::feed::Feed;
use crate::process::{Process, Sign};
use crate::sandbox::Isolation;
use crate::testbed::Testbed;
use crate::vitals;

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
    replicas: Copies,
    supervisor: Supervisor,
    /// The cluster's processes that follow the fast clock.
    date_keepers: Vec<u32>,
    /// The real time, and what earlier runs had skipped.
    began: Cell<(Instant, Duration)>,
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
        let setting = &testbed.spec.setting;
        let is_listed = matches!(plan.purpose, Purpose::Listed { .. });
        let profile = plan.found.loaded.profile();
        let may_have_several = is_listed || profile.expects("failsOver");
        let count = if may_have_several { setting.replicas_for(profile) } else { 1 };
        let mut launches = Vec::new();
        // The token file that faults replace is that of the last to be launched.
        for replica in (1..=count).rev() {
            let named_as = if plan.is_renamed { 2 } else { replica };
            launches
                .insert(0, testbed.launch(cluster.as_ref(), services, replica, named_as).await?);
        }
        Ok(Self {
            replicas: Copies::new(launches, setting.start_when.clone()),
            supervisor: Supervisor::new(count, profile),
            date_keepers: cluster.iter().flat_map(LocalCluster::date_keepers).collect(),
            began: (Instant::now(), Duration::ZERO).into(),
            ground: testbed.ground(cluster.as_ref(), services, profile, &files).await?,
            feed: Feed::new(&testbed.server, updates, !testbed.spec.quiet).into(),
            testbed,
            cluster: cluster.into(),
            services,
            plan,
            last_run,
            _files: files,
        })
    }

    fn has_skipped(&self) -> bool {
        self.testbed.server.engine().skipped() > self.began.get().1
    }

    fn tell_clock(&self, run: &LocalRun) {
        let real_seconds = self.began.get().0.elapsed().as_millis() as f64 / 1000.0;
        let what = match (self.plan.is_fast, self.plan.purpose) {
            _ if self.has_skipped() => ClockUse::Fast { real_seconds },
            (true, _) => {
                ClockUse::Real { reason: "the subject never waited for time alone".into() }
            }
            (false, Purpose::Listed { .. }) => {
                let obstacle =
                    clock::obstacle(&self.testbed.spec.setting, self.plan.found.loaded.profile());
                ClockUse::Real {
                    reason: obstacle.unwrap_or("it did not pass on the fast clock").into(),
                }
            }
            _ => return,
        };
        run.server.engine().record(Event::Clock { run: run.id, what });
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
            if std::mem::take(&mut is_suspect) || self.replicas.any_is_gone() {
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
        let launch = testbed.launch(cluster.as_ref(), self.services, 1, 1).await?;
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
        self.began.set((Instant::now(), run.server.engine().skipped()));
        if self.plan.purpose != Purpose::Rehearsal {
            self.last_run.set(run.id);
        }
        self.feed.borrow().announce(&self.plan.found.loaded.profile().name, seed);
        Ok(run)
    }

    async fn start(&self, run: &LocalRun, stop: Option<Stop>) -> Result<(), Error> {
        self.replicas.mark_time_zero(run);
        self.supervisor.start(&self.replicas.in_run(run), stop).await
    }

    async fn disturb(&self, run: &LocalRun, step: &Step) -> Result<bool, Error> {
        self.supervisor.disturb(&self.replicas.in_run(run), step).await
    }

    async fn watch(&self, run: &LocalRun) -> Error {
        let mut cluster = self.cluster.lock().await;
        let mut death = pin!(OptionFuture::from(cluster.as_mut().map(LocalCluster::death)));
        let mut failure = pin!(OptionFuture::from(self.services.map(Running::failure)));
        let Testbed { prepared, updates, .. } = self.testbed;
        let profile = self.plan.found.loaded.profile();
        let skipper = self
            .plan
            .is_fast
            .then(|| Skipper::new(run, profile, &prepared.indirect, self.date_keepers.clone()));
        let mut skipping = pin!(OptionFuture::from(
            skipper.map(|it| it.run(|| self.replicas.pids().next(), updates))
        ));
        let looks_for_leaks = profile.expects("noLeaks");
        let has_vitals = looks_for_leaks || matches!(self.plan.purpose, Purpose::Listed { .. });
        let mut reading = pin!(OptionFuture::from(has_vitals.then(|| vitals::record(
            run,
            &self.replicas,
            looks_for_leaks
        ))));
        let replicas = self.replicas.in_run(run);
        let mut restarting = pin!(self.supervisor.keep_up(&replicas));
        loop {
            self.feed.borrow_mut().update(run);
            self.testbed.prepared.isolation.iter().for_each(Isolation::note_barred);
            tokio::select! {
                Some(error) = &mut death => return error,
                Some(error) = &mut failure => return error,
                Err(error) = &mut restarting => return error,
                Some(never) = &mut skipping => match never {},
                Some(never) = &mut reading => match never {},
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
        self.tell_clock(&run);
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
        self.replicas.stop(Stop::Gracefully).await;
        let is_judged = self.plan.purpose != Purpose::Rehearsal && reason != EndReason::Interrupted;
        // The run in real time that follows gets one.
        if is_judged && !self.has_skipped() && result.is_ok() && !self.testbed.spec.no_control {
            result = self.run_control(&run).await;
            // Without its control run, a FAIL may be the subject's own doing.
            if result.is_err() {
                return (None, result);
            }
        }
        (run.report().ok(), result)
    }
}
