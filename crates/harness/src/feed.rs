//! Tells of a run as it goes: each turn of events, and how far it has come.

use std::sync::Arc;
use std::time::{Duration, Instant};

use brownout_conductor::{Activity, LocalRun, LocalTraffic, Traffic, Update, Updates};
use brownout_journal::{Event, Role, Task, WorkStage};
use brownout_server::Server;

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

pub(crate) struct Feed {
    updates: Updates,
    traffic: LocalTraffic,
    echo: bool,
    /// Time zero, or until then the start.
    origin: Duration,
    activity: Activity,
    last_progress: Option<Instant>,
}

impl Feed {
    /// With `echo`, the subject's output is told too.
    pub fn new(server: &Arc<Server>, updates: Updates, echo: bool) -> Self {
        let traffic = LocalTraffic::from_now(server);
        Self {
            updates,
            origin: traffic.now(),
            traffic,
            echo,
            activity: Activity::default(),
            last_progress: None,
        }
    }

    pub fn announce(&self, profile: &str, seed: u64) {
        self.updates.send(Update::RunBegan { profile, seed });
    }

    pub fn update(&mut self, run: &LocalRun) {
        let is_due = self.last_progress.is_none_or(|last| last.elapsed() >= PROGRESS_EVERY);
        if !self.updates.is_shown() || !(self.tell_events() || is_due) {
            return;
        }
        self.last_progress = Some(Instant::now());
        let active = run.judge(|judge| {
            let active = judge.rules().filter(|(_, is_active, _)| *is_active);
            active.map(|(rule, _, hits)| (rule.name.clone(), hits)).collect()
        });
        self.activity.active_faults = active.unwrap_or_default();
        if let Some(progress) = &run.progress() {
            self.updates.send(Update::Progressed { progress, activity: &self.activity });
        }
    }

    pub fn finish(&mut self) {
        self.tell_events();
        self.updates.send(Update::RunEnded);
    }

    /// Returns whether there was any.
    fn tell_events(&mut self) -> bool {
        let mut has_told = false;
        for entry in self.traffic.new_entries() {
            match &entry.record.event {
                // What follows is the clean-up, not the run.
                Event::Ended { .. } => break,
                Event::Started { .. } => self.origin = entry.record.at(),
                Event::Response { reply, .. }
                    if entry.call.as_ref().is_some_and(|call| call.role() != Role::Transport) =>
                {
                    self.activity.calls += 1;
                    self.activity.failed_calls += u64::from(!reply.got_through());
                }
                event
                    if is_a_turn(event)
                        || (self.echo && matches!(event, Event::SubjectOutput { .. })) =>
                {
                    let since_zero = Some(entry.record.at().saturating_sub(self.origin));
                    self.updates.send(Update::Happened { since_zero, entry: &entry });
                    has_told = true;
                }
                _ => {}
            }
        }
        has_told
    }
}

fn is_a_turn(event: &Event) -> bool {
    matches!(
        event,
        Event::FaultStarted { .. }
            | Event::FaultSpent { .. }
            | Event::FaultEnded { .. }
            | Event::SubjectStarted { .. }
            | Event::SubjectStopping { .. }
            | Event::SubjectExited { .. }
            | Event::Replica { .. }
            | Event::LivenessFailed { .. }
            | Event::Work {
                stage: WorkStage::GivenEarly { .. }
                    | WorkStage::Given { .. }
                    | WorkStage::Done { .. }
                    | WorkStage::ActedOn { .. },
                ..
            }
            | Event::Command { task: Task::Step(_), .. }
            | Event::Upstream { .. }
            | Event::Gap { .. }
    )
}
