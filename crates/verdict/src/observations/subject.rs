//! The subject's lives.

use std::time::Duration;

use brownout_journal::{Call, Event, Exit, Kind, ReplicaChange};
use brownout_profiles::Protocol;

use super::run::RunState;

#[derive(Default)]
pub struct Subject {
    pub starts: u32,
    pub output_recorded: bool,
    /// It is being stopped on purpose.
    pub stopping: bool,
    /// Its last exit that nobody asked for, until it starts again.
    pub exit: Option<(Duration, Exit)>,
    /// Anything of its has reached a target.
    pub has_called: bool,
    /// It has had a success on a protocol whose writes cannot be told from its reads.
    pub may_have_written: bool,
    /// In its present life, it has opened a watch or written something.
    pub is_under_way: bool,
    /// It was under way when a fault last hit.
    pub was_hit_under_way: bool,
    /// Why it was found unable to work before any fault.
    pub unfit: Option<String>,
    /// How it fared when it was started again with no faults.
    pub second_start: Option<SecondStart>,
}

pub struct SecondStart {
    /// With none, it kept running.
    pub exit: Option<Exit>,
    pub telling_line: Option<String>,
}

impl Subject {
    pub(crate) fn observe(&mut self, event: &Event, run: &RunState) {
        match event {
            Event::Hit { .. } if run.is_own_hit(event) => {
                self.was_hit_under_way = self.is_under_way
            }
            Event::SubjectStarted { output, .. } => {
                self.output_recorded = *output && (self.starts == 0 || self.output_recorded);
                self.starts += 1;
                self.exit = None;
                self.is_under_way = false;
            }
            Event::SubjectStopping { .. } => self.stopping = true,
            Event::SubjectExited { exit, .. } if !self.stopping => {
                self.exit = Some((run.now, *exit))
            }
            // With nothing done to it yet, the replicas cannot run side by side.
            Event::Replica { change: ReplicaChange::Exited { exit }, .. }
                if run.last_hitter().is_none() && !run.steps_have_begun(run.now) =>
            {
                self.exit = Some((run.now, *exit))
            }
            Event::Unfit { reason, .. } => _ = self.unfit.get_or_insert_with(|| reason.clone()),
            _ => {}
        }
    }

    /// Takes a call of its that got through.
    pub(crate) fn succeed(&mut self, call: &Call) {
        self.may_have_written |= !matches!(call.protocol, Protocol::Kubernetes | Protocol::Dns);
        self.is_under_way |= call.writes_work() || call.kind == Kind::Watch;
    }

    pub fn is_running(&self) -> bool {
        self.starts > 0 && self.exit.is_none()
    }

    /// The exit in this event, unless it was asked for.
    pub fn exit_in(&self, event: &Event) -> Option<Exit> {
        let Event::SubjectExited { exit, .. } = event else { return None };
        (!self.stopping).then_some(*exit)
    }
}
