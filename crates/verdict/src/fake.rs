//! Judges the records that a test has built.

use brownout_journal::Record;
use brownout_journal::fake::RUN;

use crate::checks::Standing;
use crate::outcome::Outcome;
use crate::verdicts::Verdicts;

pub fn outcome(records: Vec<Record>) -> Outcome {
    let mut verdicts = Verdicts::default();
    records.iter().for_each(|record| _ = verdicts.observe(record));
    verdicts.judge(RUN).expect("the run was armed").outcome()
}

/// Of the first expectation.
pub fn standing(records: Vec<Record>) -> Standing {
    outcome(records).expectations.remove(0).standing
}
