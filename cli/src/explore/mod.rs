//! `brownout explore`: learns a subject's calls, and faults each in turn.

mod calls;
mod cases;
mod learn;
mod matrix;
mod record;
mod runner;
mod trial;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use brownout_engine::verdict::{Verdict, count, printable};
use brownout_profiles::{LoadedProfile, Profile};
use brownout_server::Error;
use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::Status;
use crate::args::Explore;
use brownout_host::{files, profiles, signals};
use brownout_profiles::document::to_yaml;
use brownout_report::terminal;
pub use cases::Family;
pub use record::Exploration;
use record::{Entry, Outcome};
use runner::Runner;
use trial::Trials;

const MAX_JOBS: usize = 12;

impl Explore {
    /// Most of a case is waiting. Without a cluster each, cases would meet each other's objects.
    fn jobs(&self) -> usize {
        let usual =
            || (6 * std::thread::available_parallelism().map_or(1, usize::from)).min(MAX_JOBS);
        self.jobs.map_or_else(
            || {
                if self.setting.local_cluster && self.setting.publish.is_empty() {
                    usual()
                } else {
                    1
                }
            },
            usize::from,
        )
    }

    fn base(&self) -> Result<Profile, Error> {
        let mut found = profiles::load_together(self.profile.as_slice(), &self.tuning.params())?;
        match (found.pop(), found.is_empty()) {
            (None, _) => {
                let plain =
                    LoadedProfile::read("explore", &b"expect: [survives]"[..], &BTreeMap::new())?;
                Ok(Profile { expect: None, ..plain.profile().clone() })
            }
            (Some(found), true) if found.loaded.profile().faults.is_empty() => {
                Ok(found.loaded.profile().clone())
            }
            _ => Err(Error::invalid(
                "--profile supplies `steps` and `expect`, and `explore` the faults",
                "give one profile, with no `faults`",
            )),
        }
    }
}

pub async fn explore(args: Explore, traffic: tokio::runtime::Handle) -> Result<Status, Error> {
    let (start, base, setting) = (Instant::now(), args.base()?, &args.setting);
    let files = args.reports.files()?;
    if !setting.local_cluster
        && setting.targets.kubeconfig.is_none()
        && setting.targets.target.is_empty()
        && setting.targets.config.is_none()
    {
        return Err(Error::invalid(
            "there is nothing for the subject to call",
            "pass --local-cluster, --kubeconfig FILE or --target SPEC",
        ));
    }
    if args.jobs() > 1 && (setting.targets.kubeconfig.is_some() || args.reset.is_some()) {
        return Err(Error::invalid(
            "with one cluster, parallel cases would disturb each other",
            "leave out --jobs, or use --local-cluster",
        ));
    }
    let unwritable = |error| {
        Error::invalid(
            format!("--out {}: {error}", args.out.display()),
            "name a folder that you can write to",
        )
    };
    let end_state =
        std::path::absolute(Exploration::file(&args.out, "end-state.json")).map_err(unwritable)?;
    end_state.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(unwritable)?;
    let (runner, stop) = (Runner::new(&args, traffic)?, signals::stop_requests()?);
    let Some(exploration) = stop.run_until_cancelled(open(&runner, &base, &end_state)).await else {
        return Ok(Status::Inconclusive);
    };
    let mut exploration = exploration?;
    exploration.notes.iter().for_each(terminal::note);

    let busy = Duration::try_from_secs_f64(exploration.busy_seconds)
        .unwrap_or_default()
        .min(Duration::from_secs(3600));
    let trials = Trials {
        runner: &runner,
        base: &base,
        end_state: exploration.has_end_state.then_some(&end_state),
        busy,
    };
    let tried = stop.run_until_cancelled(try_all(&trials, &mut exploration, start)).await;
    terminal::clear_progress();
    write_findings(&runner, &mut exploration)?;
    terminal::print(exploration.to_text());
    if exploration.entries.iter().any(|entry| matches!(entry.outcome, Outcome::Untried)) {
        terminal::note("the same command goes on with the untried cases");
    }
    let status = exploration.write_reports(&files);
    tried.unwrap_or(Ok(())).and(status)
}

/// Resumes the exploration in `--out`, or begins one.
async fn open(runner: &Runner<'_>, base: &Profile, end_state: &Path) -> Result<Exploration, Error> {
    let args = runner.args;
    let started_with = json!({"options": runner.spec.command_line("", &runner.spec.params)[3..], "profile": base, "faults": args.faults, "shard": args.shard, "within": args.within.as_secs_f64()});
    if Exploration::file(&args.out, "cases.json").exists() {
        let earlier = Exploration::load(&args.out)?;
        if earlier.started_with != started_with {
            return Err(Error::invalid(
                format!("{} holds an exploration with other options", args.out.display()),
                "remove it, or name another folder with --out",
            ));
        }
        terminal::note(format!(
            "resuming the exploration in {}; remove that folder if the subject has changed",
            args.out.display()
        ));
        return Ok(earlier);
    }
    let lessons = learn::learn(runner, base, end_state).await?;
    let (shard, shards) = args.shard;
    let entry = |case: cases::Case| Entry {
        outcome: if case.hash() % shards == shard { Outcome::Untried } else { Outcome::OtherShard },
        case,
    };
    let why = if args.setting.local_cluster || args.reset.is_some() {
        "the subject wrote no Kubernetes object"
    } else {
        "there is no --reset to bring back a clean state"
    };
    let notes = Vec::from_iter(
        (!lessons.has_end_state).then(|| format!("End states are not compared, since {why}.")),
    );
    let exploration = Exploration {
        started_with,
        has_end_state: lessons.has_end_state,
        busy_seconds: lessons.busy_seconds,
        notes,
        entries: lessons.cases.into_iter().map(entry).collect(),
    };
    exploration.save(&args.out).map(|()| exploration)
}

async fn try_all(
    trials: &Trials<'_>,
    exploration: &mut Exploration,
    start: Instant,
) -> Result<(), Error> {
    let (args, began) = (trials.runner.args, Instant::now());
    let untried = exploration
        .entries
        .iter()
        .enumerate()
        .filter(|(_, entry)| matches!(entry.outcome, Outcome::Untried));
    let cases: Vec<_> = untried.map(|(index, entry)| (index, entry.case.clone())).collect();
    terminal::note(format!(
        "trying {}, {} at a time",
        count(cases.len(), "case", "cases"),
        args.jobs()
    ));
    let affordable =
        cases.iter().take_while(|_| args.budget.is_none_or(|budget| start.elapsed() < budget));
    let mut decided = stream::iter(affordable)
        .map(async |(index, case)| (*index, trials.decide(case).await))
        .buffer_unordered(args.jobs());
    let mut done = 0;
    while let Some((index, outcome)) = decided.next().await {
        let entry = &mut exploration.entries[index];
        (entry.outcome, done) = (outcome?, done + 1);
        let left =
            began.elapsed().mul_f64((cases.len() - done) as f64 / done.max(args.jobs()) as f64);
        let left =
            args.budget.map_or(left, |budget| left.min(budget.saturating_sub(start.elapsed())));
        let word = format!("{:12}", entry.outcome.word());
        let word = if entry.outcome.verdict() == Verdict::Pass {
            word
        } else {
            console::style(word).for_stderr().bold().to_string()
        };
        terminal::note(format!(
            "[{done:>3}/{}, about {:>2} min left]  {word}  {}",
            cases.len(),
            left.as_secs().div_ceil(60),
            printable(&entry.case.title())
        ));
        exploration.save(&args.out)?;
    }
    Ok(())
}

fn write_findings(runner: &Runner<'_>, exploration: &mut Exploration) -> Result<(), Error> {
    let file = |case: &cases::Case| runner.args.out.join(format!("{}.yaml", case.name()));
    for Entry { case, outcome } in &mut exploration.entries {
        if let Outcome::Found(failure) = outcome {
            failure.report.command = Some(runner.command_for(&file(case)));
        }
    }
    for finding in exploration.findings() {
        let (path, report) = (file(finding.cases[0]), &finding.failure.report);
        let comments: String = [&report.summary]
            .into_iter()
            .chain(&report.command)
            .map(|line| format!("# {}\n", printable(line)))
            .collect();
        files::write_whole(&path, comments + &to_yaml(&finding.failure.profile), true)
            .map_err(|error| files::unwritten(&path, error))?;
        // Before a resume, another of them may have been the first.
        finding.cases[1..].iter().for_each(|case| _ = std::fs::remove_file(file(case)));
    }
    exploration.save(&runner.args.out)
}
