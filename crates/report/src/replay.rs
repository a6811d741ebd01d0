//! Judges a journal file again.

use std::path::Path;

use brownout_base::Error;
use brownout_journal::{ClockUse, read_journal};
use brownout_verdict::{Judge, Verdicts};

use crate::stored::{Report, RunReport};

/// A run whose end is not in the file is INCONCLUSIVE.
pub fn replay(path: &Path) -> Result<Report, Error> {
    let mut verdicts = Verdicts::default();
    read_journal(path, |record| _ = verdicts.observe(&record))?;
    let judges = verdicts.judges().map(|(_, judge)| judge);
    let is_listed = |it: &&Judge| {
        !it.setup().is_control && !it.observations().clock.contains(&ClockUse::Superseded)
    };
    let judges: Vec<_> = judges.filter(is_listed).collect();
    let report = |judge: &&Judge| match judge.has_ended() {
        true => RunReport::of(judge),
        false => RunReport::of(judge).cut_off(),
    };
    let runs_after = judges.last().map_or(0, |judge| judge.setup().runs_after);
    let planned = judges.len().saturating_add(runs_after);
    Ok(Report::new(judges.iter().map(report).collect()).of_planned(planned))
}
