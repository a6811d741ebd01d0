//! `run --jobs`: several profiles at once, each session on a local cluster of its own.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::time::Duration;

use brownout_base::Error;
use brownout_conductor::{Conductor, Outcome, Plan, Purpose, SuiteOutcome, Update, Updates};
use brownout_host::load::cores;
use brownout_project::profiles::Found;
use brownout_project::services::{Backend, Service};
use brownout_report::{Report, RunReport};
use brownout_spec::{Isolate, RunSpec, Setting};
use brownout_verdict::longest_useful_run;
use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use tokio::sync::{Semaphore, SetOnce};
use tokio_util::sync::CancellationToken;

use crate::session::Session;

const JOBS_FOR_EACH_CORE: usize = 4;
const MAX_USUAL_JOBS: usize = 16;

/// By default, as many as suit the machine where subjects cannot collide, and otherwise one.
pub(crate) fn jobs(spec: &RunSpec, runs: usize, updates: &Updates) -> Result<usize, Error> {
    let setting = &spec.setting;
    let obstacles = [
        (
            !setting.local_cluster,
            "needs --local-cluster, since runs would disturb each other on one cluster",
        ),
        (
            !setting.publish.is_empty(),
            "cannot be used with --publish, whose ports only one run can have",
        ),
        (
            spec.journal.is_some(),
            "cannot be used with --journal, which holds one run after another",
        ),
        (
            setting.services.iter().any(Service::is_shared_state),
            "cannot be used with a service that has an `upstream` and a `setup` or a `state`, which runs would share",
        ),
    ];
    let obstacle = obstacles.into_iter().find(|(applies, _)| *applies);
    let is_private = setting.stand_in.is_some()
        && cfg!(target_os = "linux")
        && setting.isolate != Isolate::Never;
    let jobs = match (spec.jobs, obstacle) {
        (Some(2..), Some((_, why))) => {
            return Err(Error::invalid(format!("--jobs {why}"), "leave one of them out"));
        }
        (Some(jobs), _) => jobs,
        (None, None) if is_private && runs > 1 => match shared_server(setting)? {
            None => (JOBS_FOR_EACH_CORE * cores()).min(MAX_USUAL_JOBS),
            Some(name) => {
                updates.note(format_args!(
                    "the profiles run one at a time, since they share `{name}`; pass --jobs if their subjects cannot disturb each other there"
                ));
                1
            }
        },
        (None, _) => 1,
    };
    Ok(jobs.min(runs))
}

/// The name of a target or service of the user's at which the subjects of several runs would meet.
fn shared_server(setting: &Setting) -> Result<Option<String>, Error> {
    let target = setting.targets.plan()?.into_iter().find(|it| !it.suits_runs_at_once());
    let service = setting.services.iter().find(|it| matches!(it.backend, Backend::Upstream { .. }));
    Ok(target.map(|it| it.shape().name).or(service.map(|it| it.name.clone())))
}

struct Board<'a> {
    profiles: &'a [Found],
    timeout: Option<Duration>,
    updates: Updates,
    /// Their indexes, with the longest last.
    waiting: Vec<usize>,
    all_begun: CancellationToken,
    starved: Vec<usize>,
    reports: Vec<Option<RunReport>>,
    error: Option<Error>,
}

impl<'a> Board<'a> {
    fn new(profiles: &'a [Found], timeout: Option<Duration>, updates: Updates) -> Self {
        let mut waiting = Vec::from_iter(0..profiles.len());
        waiting.sort_by_key(|index| {
            (longest_useful_run(profiles[*index].loaded.profile()), Reverse(*index))
        });
        let (all_begun, starved, error) = Default::default();
        let reports = vec![None; profiles.len()];
        Self { profiles, timeout, updates, waiting, all_begun, starved, reports, error }
    }

    fn take_next(&mut self) -> Option<usize> {
        let next = self.waiting.pop();
        if self.waiting.is_empty() {
            self.all_begun.cancel();
        }
        next
    }

    /// No further run begins.
    fn abandon(&mut self, error: Option<Error>) {
        self.waiting.clear();
        self.starved.clear();
        self.error = self.error.take().or(error);
    }

    fn announce(&self, index: usize, what: &str) {
        let done = self.reports.iter().flatten().count();
        let name = &self.profiles[index].loaded.profile().name;
        self.updates.note(format_args!("[{done}/{}] {name}: {what}", self.profiles.len()));
    }

    fn begin(&self, index: usize, what: &str) -> Plan {
        self.announce(index, what);
        let purpose = Purpose::Listed { runs_after: self.profiles.len() - index - 1 };
        Plan {
            found: self.profiles[index].clone(),
            purpose,
            timeout: self.timeout,
            is_fast: false,
            is_renamed: false,
        }
    }

    fn finish(&mut self, index: usize, Outcome { report, error, .. }: Outcome) {
        if error.is_some() || report.as_ref().is_none_or(|report| report.subject_broken) {
            self.abandon(error);
        }
        report.iter().for_each(|report| self.updates.send(Update::Verdict(report)));
        self.reports[index] = report;
    }
}

/// The verdicts are in the order of the profiles. `first` shows the rehearsal, which all share.
pub(crate) async fn run_all(
    first: &mut Conductor<Session>,
    others: &mut [Conductor<Session>],
    profiles: &[Found],
    timeout: Option<Duration>,
) -> SuiteOutcome {
    let board = RefCell::new(Board::new(profiles, timeout, first.options.updates.clone()));
    let (cluster_starts, learned) = (Semaphore::new(0), SetOnce::new());
    let all_begun = board.borrow().all_begun.clone();
    let leader = async {
        first.subject.warm_up().await?;
        // The other half of the cores is for the runs, which many starts at once would starve.
        cluster_starts.add_permits(cores().div_ceil(2));
        if !first.rehearse_all(profiles).await? {
            return Ok(false);
        }
        let _ = learned.set(first.learned.clone());
        first.options.updates = Updates::default();
        first.subject.testbed.updates = Updates::default();
        work(first, &board).await;
        Ok::<_, Error>(true)
    };
    // Each joins when its cluster is up, unless no profile is left for it by then.
    let helpers = others.iter_mut().map(async |other| {
        let ready = async {
            let turn = cluster_starts.acquire().await;
            other.subject.warm_up().await?;
            drop(turn);
            other.learned.clone_from(learned.wait().await);
            Ok(())
        };
        match all_begun.run_until_cancelled(ready).await {
            Some(Ok(())) => work(other, &board).await,
            Some(Err(error)) => board.borrow_mut().abandon(Some(error)),
            None => {}
        }
    });
    match join(leader.inspect(|_| all_begun.cancel()), join_all(helpers)).await.0 {
        Ok(true) => {}
        Ok(false) => return first.run_in_turn(profiles, timeout).await,
        Err(error) => return SuiteOutcome { report: Report::new(Vec::new()), error: Some(error) },
    }
    let mut board = board.into_inner();
    while let Some(index) = board.starved.pop().filter(|_| board.error.is_none()) {
        let outcome = first.run(&board.begin(index, "running again, alone")).await;
        board.finish(index, outcome);
    }
    let report = Report::new(board.reports.into_iter().flatten().collect());
    SuiteOutcome { report: report.of_planned(profiles.len()), error: board.error }
}

async fn work(conductor: &mut Conductor<Session>, board: &RefCell<Board<'_>>) {
    loop {
        let Some(index) = board.borrow_mut().take_next() else { return };
        let plan = board.borrow().begin(index, "running");
        let outcome = conductor.run(&plan).await;
        let board = &mut *board.borrow_mut();
        if outcome.was_starved && outcome.report.is_some() && outcome.error.is_none() {
            board.announce(index, "the machine was starved, so its verdict is not trusted");
            board.starved.push(index);
        } else {
            board.finish(index, outcome);
        }
    }
}
