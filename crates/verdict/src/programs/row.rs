//! What is known of all the processes of one name, whether or not they are judged.

use brownout_base::count;
use brownout_journal::{Call, Event, Exit};

use crate::facts::Facts;
use crate::ledger::{Attempt, Turn};
use crate::timeline::Recorder;

#[derive(Default)]
pub(super) struct Row {
    pub recorder: Recorder,
    pub hits: usize,
    failed_calls: usize,
    processes: usize,
    failed_exits: usize,
    last_failed_exit: Option<Exit>,
}

impl Row {
    pub fn observe(&mut self, event: &Event, traffic: &(Attempt, Turn), facts: &Facts) {
        self.recorder.observe(event, Some(traffic), facts);
        self.hits += usize::from(matches!(event, Event::Hit { rule, .. } if rule.run == facts.run));
        self.failed_calls += usize::from(traffic.1 == Turn::Failed);
    }

    pub fn start_life(&mut self, call: &Call, facts: &Facts) {
        if call.program.is_some() {
            self.processes += 1;
            self.recorder.start_life(facts);
        }
    }

    pub fn end_life(&mut self, failure: Option<Exit>, facts: &Facts) {
        self.recorder.end_life(failure, facts);
        self.failed_exits += usize::from(failure.is_some());
        self.last_failed_exit = failure.or(self.last_failed_exit);
    }

    /// For one that is not judged.
    pub fn describe(&self) -> String {
        let calls = count(self.failed_calls, "call", "calls");
        let processes = count(self.processes, "process", "processes");
        match self.last_failed_exit {
            _ if self.processes == 0 => {
                format!("{calls} failed, of sockets that were gone too soon")
            }
            None => format!("{processes} came and went; {calls} failed"),
            Some(exit) => format!(
                "{processes} came and went; {calls} failed, and {} ended badly: the last {exit}",
                self.failed_exits
            ),
        }
    }
}
