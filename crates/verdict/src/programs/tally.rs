//! What is known of all the processes of one name, whether or not they are judged.

use brownout_journal::{Call, Exit};

use crate::flows::{Moment, Turn};
use crate::observations::{Recorder, RunState};
use crate::outcome::ProgramCounts;

#[derive(Default)]
pub(super) struct ProgramTally {
    pub recorder: Recorder,
    pub counts: ProgramCounts,
}

impl ProgramTally {
    pub fn observe(&mut self, moment: Moment<'_>, run: &RunState) {
        self.recorder.observe(moment, run);
        self.counts.hits += usize::from(run.is_own_hit(moment.event));
        self.counts.failed_calls += usize::from(matches!(moment.traffic, Some((_, Turn::Failed))));
    }

    pub fn start_life(&mut self, call: &Call, run: &RunState) {
        if call.program.is_some() {
            self.counts.processes += 1;
            self.recorder.start_life(run);
        }
    }

    pub fn end_life(&mut self, failure: Option<Exit>, run: &RunState) {
        self.recorder.end_life(failure, run);
        self.counts.failed_exits += usize::from(failure.is_some());
        self.counts.last_failed_exit = failure.or(self.counts.last_failed_exit);
    }
}
