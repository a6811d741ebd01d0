//! Makes the runs that the agenda asks for, several at a time, and tells of each decision.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use brownout_base::{Error, count};
use brownout_conductor::{Update, Updates};
use brownout_end_state::Place;
use brownout_host::files;
use brownout_spec::RunSpec;
use brownout_verdict::Verdict;
use tokio_util::sync::CancellationToken;

use super::dispatcher::Dispatcher;
use super::folder::Folder;
use super::pool::{Finished, Pool};
use super::worker::Worker;
use crate::ExploreSpec;
use crate::judge::{self, Cause, NextRun, Outcome, Ran, Scene};
use crate::merge::{Exploration, Kin, case_report};
use crate::plan::{Manner, Profiles, smaller_profiles};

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
    pub early_replays: HashMap<usize, (Manner, Ran)>,
}

struct Progress {
    began: Instant,
    saved: Instant,
    total: usize,
    jobs: usize,
    announced: HashSet<Kin>,
}

impl Campaign<'_> {
    pub async fn try_all(&mut self, pool: &mut Pool<'_>) -> Result<(), Error> {
        let baseline = files::read_stored(&self.profiles.end_states, "a file of end states")?;
        let mut dispatcher =
            Dispatcher::new(self.exploration, baseline, self.profiles, self.deadline);
        let mut progress = Progress {
            began: Instant::now(),
            saved: Instant::now(),
            total: dispatcher.agenda.undecided(),
            jobs: pool.size(),
            announced: self.exploration.groups().into_iter().map(|group| group.kin).collect(),
        };
        self.updates.note(format!(
            "trying {}, {} at a time",
            count(progress.total, "case", "cases"),
            pool.size()
        ));
        let (mut errors, mut replaying) = (Vec::new(), HashSet::new());
        loop {
            let Some(Finished { purpose, ran, .. }) = pool.take_finished() else {
                let goes_on = !self.stop.is_cancelled() && errors.len() < MAX_ERRORS;
                match goes_on.then(|| dispatcher.dispatch(pool)).flatten() {
                    Some(NextRun::Replay(index, _)) => _ = replaying.insert(index),
                    Some(_) => {}
                    None if pool.is_done() => break,
                    None => pool.await_change().await,
                }
                continue;
            };
            if self.stop.is_cancelled() {
                continue;
            }
            if let NextRun::Replay(index, manner) = purpose {
                let ran = ran.ok().filter(|_| replaying.remove(&index));
                self.early_replays.extend(ran.map(|ran| (index, (manner, ran))));
                continue;
            }
            let is_unsteady = dispatcher.hand_in(purpose, &ran);
            match ran {
                Ok(_) => errors.clear(),
                Err(error) => errors.push(error),
            }
            let agenda = &mut dispatcher.agenda;
            if is_unsteady {
                self.exploration.notes.extend(agenda.baseline.unsteady.iter().map(unsteady_note));
                files::write_stored(&self.profiles.end_states, &agenda.baseline)?;
                // They compare what the saved profiles no longer will.
                replaying.clear();
                self.early_replays.clear();
                pool.withdraw_offers();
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
