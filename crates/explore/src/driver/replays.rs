//! Makes sure that each finding's profile fails, as it will be handed to the user.

use brownout_base::Error;
use brownout_verdict::Verdict;
use futures_util::future::join_all;
use serde_json::Value;

use super::cases::Campaign;
use super::worker::Worker;
use crate::judge::Outcome;
use crate::merge::case_report;
use crate::plan::Manner;

/// Of many cases that fail by chance, one would soon replay by chance. So each miss asks for one more, up to this.
const MOST_REPLAYS: usize = 3;

impl Campaign<'_> {
    /// A case that does not replay is flaky, and the next with its cause takes its place.
    pub async fn replay_findings(&mut self, workers: &mut [Worker<'_>]) -> Result<(), Error> {
        let timeout = self.profiles.timeout(Manner::Patient);
        let mut missed = Vec::new();
        while !self.stop.is_cancelled() {
            self.write_findings()?;
            let due = self.exploration.groups().into_iter().filter_map(|group| {
                let failure = self.exploration.entries[group.cases[0]].failure()?;
                (!failure.has_replayed).then(|| (failure.profile.clone(), group))
            });
            // The last workers have their clusters already.
            let round = due.zip(workers.iter_mut().rev());
            let round = round.map(async |((profile, group), worker): ((Value, _), _)| {
                let misses = missed.iter().filter(|kin| **kin == group.kin).count();
                for _ in 0..MOST_REPLAYS.min(1 + misses) {
                    if worker.run(&profile, timeout).await?.report.verdict != Verdict::Fail {
                        return Ok((group, false));
                    }
                }
                Ok::<_, Error>((group, true))
            });
            let results = join_all(round).await;
            if results.is_empty() || self.stop.is_cancelled() {
                break;
            }
            for result in results {
                let (group, has_replayed) = result?;
                let entry = &mut self.exploration.entries[group.cases[0]];
                let Outcome::Found(failure) = &mut entry.outcome else { continue };
                failure.has_replayed = has_replayed;
                if !has_replayed {
                    entry.outcome = Outcome::Flaky { detail: failure.report.summary.clone() };
                    let title = case_report(entry).title();
                    self.updates
                        .note(format!("{title} did not fail when replayed, so it is flaky"));
                    missed.push(group.kin);
                }
            }
        }
        Ok(())
    }
}
