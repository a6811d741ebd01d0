//! Makes sure that each finding's profile fails, as it will be handed to the user.

use brownout_base::Error;
use brownout_verdict::Verdict;
use futures_util::future::join_all;

use super::cases::Campaign;
use super::worker::Worker;
use crate::judge::{Attempt, Failure, Outcome, Ran, attempt};
use crate::merge::{Kin, case_report};
use crate::plan::Manner;

/// Of many cases that fail by chance, one would soon replay by chance. So each miss asks for one more, up to this.
const MOST_REPLAYS: usize = 3;

impl Campaign<'_> {
    /// A case that does not replay is flaky, and the next with its cause takes its place.
    pub async fn replay_findings(&mut self, workers: &mut [Worker<'_>]) -> Result<(), Error> {
        let mut missed = self.take_early_replays();
        while !self.stop.is_cancelled() {
            self.write_findings()?;
            let entries = &self.exploration.entries;
            let due = self.exploration.groups().into_iter().filter_map(|group| {
                let has_replayed = entries[group.cases[0]].failure()?.has_replayed;
                let failure = entries[group.plainest].failure().filter(|_| !has_replayed)?;
                let case = &entries[group.plainest].case;
                let manner = failure.replay_manner();
                let profile = match manner {
                    Manner::Patient => failure.profile.clone(),
                    _ => self.profiles.case(case, manner),
                };
                Some((profile, self.profiles.timeout(case, manner), group))
            });
            // The last workers have their clusters already.
            let round = due.zip(workers.iter_mut().rev());
            let round = round.map(async |((profile, timeout, group), worker)| {
                let misses = missed.iter().filter(|kin| **kin == group.kin).count();
                let mut ran = worker.run(&profile, timeout).await?;
                for _ in 1..MOST_REPLAYS.min(1 + misses) {
                    if ran.report.verdict != Verdict::Fail {
                        break;
                    }
                    ran = worker.run(&profile, timeout).await?;
                }
                Ok::<_, Error>((group, ran))
            });
            let results = join_all(round).await;
            if results.is_empty() || self.stop.is_cancelled() {
                break;
            }
            for result in results {
                let (group, ran) = result?;
                if !self.take_replay(group.plainest, &ran) {
                    missed.push(group.kin);
                }
            }
        }
        Ok(())
    }

    /// Gives the findings that they have missed.
    fn take_early_replays(&mut self) -> Vec<Kin> {
        let mut missed = Vec::new();
        for group in self.exploration.groups() {
            // The profile of a crash has been shrunk since.
            let failure = self.exploration.entries[group.plainest].failure();
            let will_do = |manner| {
                let is_enough =
                    |it: &Failure| manner == Manner::Patient || manner == it.replay_manner();
                failure.is_some_and(|it| it.cause.may_heal() && is_enough(it))
            };
            if let Some((manner, ran)) = self.early_replays.remove(&group.plainest)
                && will_do(manner)
                && !self.take_replay(group.plainest, &ran)
            {
                missed.push(group.kin);
            }
        }
        missed
    }

    /// Returns false if it shows the case to be flaky.
    fn take_replay(&mut self, index: usize, ran: &Ran) -> bool {
        let entry = &mut self.exploration.entries[index];
        let Outcome::Found(failure) = &mut entry.outcome else { return true };
        // An unproven case has only had a first try, which gives up early.
        match attempt(&entry.case, Manner::Patient, self.profiles, ran) {
            Attempt::Passed { slowly: true } if !failure.is_proven => {
                entry.outcome = Outcome::Passed;
            }
            Attempt::Failed(proof) if !failure.is_proven && proof.cause == failure.cause => {
                **failure = Failure { has_replayed: true, ..*proof };
            }
            _ if ran.report.verdict == Verdict::Fail => failure.has_replayed = true,
            _ => {
                entry.outcome = Outcome::Flaky { detail: failure.report.summary.clone() };
                let title = case_report(entry).title();
                self.updates.note(format!("{title} did not fail when replayed, so it is flaky"));
                return false;
            }
        }
        true
    }
}
