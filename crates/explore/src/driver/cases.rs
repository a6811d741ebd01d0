//! Makes the runs that the agenda asks for, several at a time, and tells of each decision.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use brownout_base::{Error, count};
use brownout_conductor::{Update, Updates};
use brownout_end_state::{Baseline, Place};
use brownout_host::files;
use brownout_spec::RunSpec;
use brownout_verdict::Verdict;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio_util::sync::CancellationToken;

use super::folder::Folder;
use super::worker::Worker;
use crate::ExploreSpec;
use crate::judge::{self, Agenda, Attempt, Cause, NextRun, Outcome, Ran, Scene};
use crate::merge::{Exploration, Kin, case_report};
use crate::plan::{Family, Manner, Profiles, smaller_profiles};

const SAVE_EVERY: Duration = Duration::from_secs(5);
/// Past this many in a row, it is not a case that is at fault.
const MAX_ERRORS: usize = 12;

pub(super) struct Campaign<'a> {
    pub spec: &'a ExploreSpec,
    pub profiles: &'a Profiles,
    pub exploration: &'a mut Exploration,
    pub stop: &'a CancellationToken,
    pub updates: &'a Updates,
    /// When no further case begins.
    pub deadline: Option<Instant>,
    /// Those that idle workers have made, by the index of their case.
    pub early_replays: HashMap<usize, Ran>,
}

struct Progress {
    began: Instant,
    saved: Instant,
    total: usize,
    jobs: usize,
    announced: HashSet<Kin>,
}

impl<'a> Campaign<'a> {
    pub async fn try_all(&mut self, idle: &mut Vec<Worker<'a>>) -> Result<(), Error> {
        let mut agenda = self.agenda()?;
        let mut progress = Progress {
            began: Instant::now(),
            saved: Instant::now(),
            total: agenda.undecided(),
            jobs: idle.len(),
            announced: self.exploration.groups().into_iter().map(|group| group.kin).collect(),
        };
        self.updates.note(format!(
            "trying {}, {} at a time",
            count(progress.total, "case", "cases"),
            idle.len()
        ));
        let mut running = FuturesUnordered::new();
        let (mut errors, mut replaying) = (Vec::new(), HashSet::new());
        let mut families = self.exploration.entries.iter().map(|entry| entry.case.fault.family);
        let (hands_over, mut was_renamed) = (families.any(|it| it == Family::HandOver), false);
        loop {
            let may_begin = self.deadline.is_none_or(|deadline| Instant::now() < deadline);
            while !self.stop.is_cancelled() && errors.len() < MAX_ERRORS && !idle.is_empty() {
                // One worker stays free for what the running cases may ask for.
                let has_spare = idle.len() > 1 && !running.is_empty();
                let next =
                    agenda.next_run(may_begin).or_else(|| has_spare.then(|| agenda.spare_run())?);
                let Some((next, worker)) = next.and_then(|it| Some((it, idle.pop()?))) else {
                    break;
                };
                if let NextRun::Replay(index) = next {
                    replaying.insert(index);
                }
                // A field that names the leader is no difference, so every other clean run has another name.
                let is_renamed = next == NextRun::CleanCheck && hands_over && {
                    was_renamed = !was_renamed;
                    was_renamed
                };
                running.push(self.start(next, is_renamed, worker));
            }
            let Some((worker, next, ran)) = running.next().await else { break };
            idle.push(worker);
            if self.stop.is_cancelled() {
                continue;
            }
            if let NextRun::Replay(index) = next {
                let ran = ran.ok().filter(|_| replaying.remove(&index));
                self.early_replays.extend(ran.map(|ran| (index, ran)));
                continue;
            }
            let unsteady = agenda.baseline.unsteady.len();
            self.hand_in(&mut agenda, next, &ran);
            match ran {
                Ok(_) => errors.clear(),
                Err(error) => errors.push(error),
            }
            if agenda.baseline.unsteady.len() > unsteady {
                self.exploration.notes.extend(agenda.baseline.unsteady.iter().map(unsteady_note));
                files::write_stored(&self.profiles.end_states, &agenda.baseline)?;
                // They compare what the saved profiles no longer will.
                replaying.clear();
                self.early_replays.clear();
            }
            let mut left = agenda.undecided();
            let decisions = agenda.take_decisions();
            left += decisions.len();
            for (index, outcome) in decisions {
                left -= 1;
                self.decide(index, outcome, left, &mut progress)?;
            }
        }
        if errors.len() >= MAX_ERRORS { errors.pop().map_or(Ok(()), Err) } else { Ok(()) }
    }

    fn agenda(&self) -> Result<Agenda, Error> {
        let entries = &self.exploration.entries;
        let untried = entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| matches!(entry.outcome, Outcome::Untried));
        let baseline: Baseline =
            files::read_stored(&self.profiles.end_states, "a file of end states")?;
        let mut agenda =
            Agenda::new(untried.map(|(index, entry)| (index, entry.case.clone())), baseline);
        for entry in entries {
            entry.failure().inspect(|found| agenda.confirm(&found.cause, entry.case.is_outage()));
        }
        Ok(agenda)
    }

    fn start(
        &self,
        next: NextRun,
        is_renamed: bool,
        mut worker: Worker<'a>,
    ) -> impl Future<Output = (Worker<'a>, NextRun, Result<Ran, Error>)> + use<'a> {
        let of_case = |index: usize, manner| {
            let case = &self.exploration.entries[index].case;
            (self.profiles.case(case, manner), self.profiles.timeout(case, manner))
        };
        let (profile, timeout) = match next {
            NextRun::CleanCheck => (self.profiles.clean_check(), None),
            NextRun::Try(index, manner) => of_case(index, manner),
            NextRun::Replay(index) => of_case(index, Manner::Patient),
        };
        async move {
            let ran = worker.run_named(&profile, timeout, is_renamed).await;
            (worker, next, ran)
        }
    }

    fn hand_in(&self, agenda: &mut Agenda, next: NextRun, ran: &Result<Ran, Error>) {
        match (next, ran) {
            (NextRun::Replay(_), _) => {}
            (NextRun::Try(index, manner), Ok(ran)) => {
                let case = &self.exploration.entries[index].case;
                agenda.finish_try(index, manner, judge::attempt(case, manner, self.profiles, ran))
            }
            (NextRun::Try(index, manner), Err(error)) => agenda.finish_try(
                index,
                manner,
                Attempt::Unknown(format!("it could not be run: {error}")),
            ),
            (NextRun::CleanCheck, Ok(ran)) if ran.report.verdict == Verdict::Pass => {
                agenda.finish_clean_check(Some(&[]))
            }
            (NextRun::CleanCheck, ran) => {
                let differences = ran.as_ref().ok().and_then(Ran::differences);
                agenda.finish_clean_check(differences.map(|(differences, _)| differences))
            }
        }
    }

    fn decide(
        &mut self,
        index: usize,
        outcome: Outcome,
        left: usize,
        progress: &mut Progress,
    ) -> Result<(), Error> {
        self.exploration.entries[index].outcome = outcome;
        let case = case_report(&self.exploration.entries[index]);
        let done = progress.total.saturating_sub(left);
        let time_left =
            progress.began.elapsed().mul_f64(left as f64 / done.max(progress.jobs) as f64);
        self.updates.send(Update::CaseDecided {
            done,
            total: progress.total,
            time_left,
            case: &case,
        });
        let group =
            self.exploration.groups().into_iter().find(|group| group.cases.contains(&index));
        if let Some(group) = group.filter(|group| progress.announced.insert(group.kin.clone())) {
            self.write_findings()?;
            let finding = self.exploration.finding(&group, &self.spec.policy);
            finding.iter().for_each(|finding| self.updates.send(Update::Found(finding)));
        } else if progress.saved.elapsed() >= SAVE_EVERY {
            progress.saved = Instant::now();
            self.write_findings()?;
        }
        Ok(())
    }

    pub fn write_findings(&mut self) -> Result<(), Error> {
        let run = RunSpec { setting: self.spec.setting.clone(), ..RunSpec::default() };
        Folder(&self.spec.out).write_findings(self.exploration, &self.profiles.end_states, &run)
    }

    /// Takes from each crash's profile what it does not need. With fewer steps, an end state would differ anyway.
    pub async fn shrink_crashes(&mut self, worker: &mut Worker<'_>) {
        for group in self.exploration.groups() {
            let entry = &mut self.exploration.entries[group.cases[0]];
            let Outcome::Found(failure) = &mut entry.outcome else { continue };
            if failure.has_replayed
                || !matches!(failure.cause, Cause::Panic { .. } | Cause::Exit(_))
            {
                continue;
            }
            'smaller: loop {
                for profile in smaller_profiles(&failure.profile) {
                    let Ok(ran) = worker
                        .run(&profile, self.profiles.timeout(&entry.case, Manner::Brief))
                        .await
                    else {
                        return;
                    };
                    if ran.report.verdict == Verdict::Fail
                        && judge::cause(&entry.case, &ran) == failure.cause
                    {
                        failure.profile = profile;
                        failure.deeds = ran.trace.deeds(&self.profiles.vocabulary);
                        failure.scene = Some(Scene::of(&ran.trace, &self.profiles.vocabulary));
                        failure.report = ran.report;
                        continue 'smaller;
                    }
                }
                break;
            }
        }
    }
}

fn unsteady_note(Place { resource, object, path }: &Place) -> String {
    let field = if path.is_empty() { String::new() } else { format!("{path} of ") };
    format!("{field}{resource} {object} is not compared, since runs with no fault differ there.")
}
