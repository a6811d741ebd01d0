//! `run --jobs`: several profiles at once, each session on a local cluster of its own.

use std::cell::RefCell;
use std::cmp::Reverse;

use brownout_base::{Error, printable};
use brownout_project::profiles::Found;
use brownout_report::{RunReport, terminal};
use brownout_verdict::longest_useful_run;
use futures_util::future::{join, join_all};

use crate::starvation::while_watching_load;
use crate::{RunSpec, Session};

const JOBS_FOR_EACH_CORE: usize = 4;
const MAX_USUAL_JOBS: usize = 16;

/// By default, as many as suit the machine where subjects cannot collide, and otherwise one.
pub(crate) fn jobs(spec: &RunSpec) -> Result<usize, Error> {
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
    ];
    let obstacle = obstacles.into_iter().find(|(applies, _)| *applies);
    let is_private = setting.stand_in.is_some()
        && cfg!(target_os = "linux")
        && setting.isolate != crate::Isolate::Never
        && setting.targets.endpoints.is_empty();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let jobs = match (spec.jobs, obstacle) {
        (Some(2..), Some((_, why))) => {
            return Err(Error::invalid(format!("--jobs {why}"), "leave one of them out"));
        }
        (Some(jobs), _) => jobs,
        (None, None) if is_private => (JOBS_FOR_EACH_CORE * cores).min(MAX_USUAL_JOBS),
        (None, _) => 1,
    };
    Ok(jobs.min(spec.profiles.len()))
}

struct Board<'a> {
    profiles: &'a [Found],
    /// Their indexes, with the longest last.
    waiting: Vec<usize>,
    starved: Vec<usize>,
    reports: Vec<Option<RunReport>>,
}

impl Board<'_> {
    fn announce(&self, index: usize, what: &str) {
        let done = self.reports.iter().flatten().count();
        let name = printable(&self.profiles[index].loaded.profile().name);
        terminal::note(format!("[{done}/{}] {name}: {what}", self.profiles.len()));
    }

    fn finish(&mut self, index: usize, report: Option<RunReport>) {
        if report.as_ref().is_none_or(|report| report.subject_broken) {
            self.waiting.clear();
            self.starved.clear();
        }
        report.iter().for_each(terminal::verdict);
        self.reports[index] = report;
    }
}

/// Leaves the verdicts in `runs` in the order of the profiles. `first` shows the rehearsal, which all share.
pub(crate) async fn run_all(
    first: &mut Session,
    others: &mut [Session],
    runs: &mut Vec<RunReport>,
) -> Result<(), Error> {
    let profiles = first.profiles().to_vec();
    // A cluster's start would starve the runs that have begun.
    let (is_fit, started) =
        join(first.rehearse_all(), join_all(others.iter_mut().map(Session::start_cluster))).await;
    if !is_fit? {
        return first.run_in_turn(runs).await;
    }
    started.into_iter().collect::<Result<(), _>>()?;
    others.iter_mut().for_each(|other| other.learn_from(first));
    first.fall_silent();

    let mut waiting = Vec::from_iter(0..profiles.len());
    waiting.sort_by_key(|index| {
        (longest_useful_run(profiles[*index].loaded.profile()), Reverse(*index))
    });
    let reports = vec![None; profiles.len()];
    let board = RefCell::new(Board { profiles: &profiles, waiting, starved: Vec::new(), reports });
    let sessions = [&mut *first].into_iter().chain(others);
    let worked = join_all(sessions.map(|session| work(session, &board))).await;
    let mut board = board.into_inner();
    let mut result = worked.into_iter().collect::<Result<(), _>>();
    while let Some(index) = board.starved.pop().filter(|_| result.is_ok()) {
        board.announce(index, "running again, alone");
        result = first.run_profile(index).await.map(|report| board.finish(index, report));
    }
    runs.extend(board.reports.into_iter().flatten());
    result
}

async fn work(session: &mut Session, board: &RefCell<Board<'_>>) -> Result<(), Error> {
    loop {
        let Some(index) = board.borrow_mut().waiting.pop() else { return Ok(()) };
        board.borrow().announce(index, "running");
        let (report, was_starved) = while_watching_load(session.run_profile(index)).await;
        let board = &mut *board.borrow_mut();
        match report.inspect_err(|_| board.waiting.clear())? {
            Some(_) if was_starved => {
                board.announce(index, "the machine was starved, so its verdict is not trusted");
                board.starved.push(index);
            }
            report => board.finish(index, report),
        }
    }
}
