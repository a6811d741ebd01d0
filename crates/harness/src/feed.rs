//! Shows a run as it goes: a line for each turn of events, and on a terminal a live progress line.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use brownout_base::{lock, printable};
use brownout_journal::{Event, RunId, Task, WorkStage};
use brownout_profiles::Profile;
use brownout_report::terminal;
use brownout_server::Server;
use brownout_verdict::{Judge, Progress};
use console::style;

const REDRAW_EVERY: Duration = Duration::from_millis(100);
const BATCH: usize = 16_384;

/// Whether a run is shown as it goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Narration {
    #[default]
    Terminal,
    Silent,
}

impl Narration {
    pub(crate) fn note(self, text: impl std::fmt::Display) {
        if self == Self::Terminal {
            terminal::note(text);
        }
    }
}

pub(crate) struct Feed {
    narration: Narration,
    server: Arc<Server>,
    echo: bool,
    cursor: u64,
    /// Time zero, or until then the start.
    origin: Duration,
    requests: u64,
    failed: u64,
    drawn: Option<Instant>,
}

impl Feed {
    pub fn new(server: &Arc<Server>, narration: Narration, echo: bool) -> Self {
        let cursor = server.engine().cursor();
        let origin = server.engine().now();
        Self {
            narration,
            server: server.clone(),
            echo,
            cursor,
            origin,
            requests: 0,
            failed: 0,
            drawn: None,
        }
    }

    pub fn announce(&self, profile: &Profile, seed: u64) {
        self.narration
            .note(format!("{} (seed {seed})", style(printable(&profile.name)).for_stderr().bold()));
    }

    pub fn update(&mut self, run: RunId, progress: &Progress) {
        if self.narration == Narration::Silent {
            return;
        }
        let printed = self.print_events();
        if !printed && self.drawn.is_some_and(|drawn| drawn.elapsed() < REDRAW_EVERY) {
            return;
        }
        self.drawn = Some(Instant::now());
        let active = self
            .server
            .journal()
            .verdicts(|verdicts| verdicts.judge(run).map(active_faults))
            .unwrap_or_default();
        let elapsed = progress.elapsed.as_secs_f64();
        let waiting_for = brownout_report::waiting_for(progress).unwrap_or("nothing".into());
        terminal::progress(&format!(
            "{elapsed:6.1} s  {active}{} calls, {} failed; waiting for {waiting_for}",
            self.requests, self.failed
        ));
    }

    pub fn finish(&mut self) {
        self.print_events();
        self.narration.note("");
    }

    fn print_events(&mut self) -> bool {
        let (_, entries) = self.server.journal().read(self.cursor, BATCH);
        let mut printed = false;
        for entry in entries {
            self.cursor = entry.record.seq;
            let line = match &entry.record.event {
                // What follows is the clean-up, not the run.
                Event::Ended { .. } => break,
                Event::Started { .. } => {
                    self.origin = entry.record.at();
                    continue;
                }
                Event::Response { reply, .. }
                    if entry
                        .call
                        .as_ref()
                        .is_some_and(|call| call.role() != brownout_journal::Role::Transport) =>
                {
                    self.requests += 1;
                    self.failed += u64::from(!reply.got_through());
                    continue;
                }
                Event::SubjectOutput { .. } if self.echo => {
                    style(entry.summary()).for_stderr().dim().to_string()
                }
                Event::FaultStarted { .. }
                | Event::FaultSpent { .. }
                | Event::FaultEnded { .. }
                | Event::SubjectStarted { .. }
                | Event::SubjectStopping { .. }
                | Event::SubjectExited { .. }
                | Event::LivenessFailed { .. }
                | Event::Work {
                    stage: WorkStage::Given { .. } | WorkStage::ActedOn { .. }, ..
                }
                | Event::Command { task: Task::Step(_), .. }
                | Event::Upstream { .. }
                | Event::Gap { .. } => entry.summary(),
                _ => continue,
            };
            self.narration.note(format!(
                "{:6.1} s  {line}",
                entry.record.at().saturating_sub(self.origin).as_secs_f64()
            ));
            printed = true;
        }
        printed
    }
}

/// What is said while work keeps a clean-up waiting.
pub fn waiting_for(leftover: &brownout_cluster::Leftover) -> String {
    printable(&format!("waiting for the removal of {leftover}; a second Ctrl-C leaves it"))
}

fn active_faults(judge: &Judge) -> String {
    let active = judge.rules().filter(|(_, active, _)| *active);
    active
        .map(|(rule, _, hits)| {
            hits.map_or_else(
                || format!("[{}] ", rule.name),
                |hits| format!("[{}: {hits}] ", rule.name),
            )
        })
        .collect()
}

/// Says only once what every run of a session would say again.
#[derive(Default)]
pub(crate) struct Notices {
    narration: Narration,
    given: Mutex<BTreeSet<String>>,
}

impl Notices {
    pub fn new(narration: Narration) -> Self {
        Self { narration, given: Mutex::default() }
    }

    pub fn once(&self, text: &str) {
        if lock(&self.given).insert(text.into()) {
            self.narration.note(printable(text));
        }
    }
}
