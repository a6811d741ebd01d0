//! Runs the commands of `steps` and `converges`. They come only from a profile that this process was handed.

use std::collections::HashMap;
use std::time::Duration;

use brownout_engine::verdict::printable;
use brownout_engine::{Event, Exit, RunId, Task};
use brownout_profiles::expectations::DEFAULT_WITHIN;
use brownout_profiles::{Expectation, Profile};
use tokio::process::Command;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use crate::output;
use crate::process::Group;
use crate::targets::Environment;

const POLL_PAUSE: Duration = Duration::from_millis(250);
const OUTPUT_LINES: usize = 3;
const OUTPUT_TIME: Duration = Duration::from_secs(1);

/// Dropping it kills the commands that still run.
pub struct Commands {
    profile: Profile,
    environment: Environment,
    /// Lets the commands past a capture.
    pub group: Option<u32>,
    running: JoinSet<Finished>,
    /// When each task that has run may run again. A step never does.
    next_turn: HashMap<Task, Option<Instant>>,
}

pub struct Finished {
    task: Task,
    exit: Exit,
    output: String,
}

impl Finished {
    pub fn event(&self, run: RunId, redact: impl Fn(&str) -> String) -> Event {
        Event::Command { run, task: self.task, exit: self.exit, output: redact(&self.output) }
    }

    pub fn failure(&self) -> Option<String> {
        (!self.exit.is_success()).then(|| format!("{}: {}", self.exit, self.output))
    }
}

impl Commands {
    pub fn new(profile: &Profile, mut environment: Environment) -> Self {
        environment
            .extend(std::env::current_exe().map(|path| ("BROWNOUT_BIN".into(), path.into())));
        environment.extend(
            profile.params.iter().map(|(name, values)| (name.clone(), values.join(" ").into())),
        );
        Self {
            profile: profile.clone(),
            environment,
            group: None,
            running: JoinSet::new(),
            next_turn: HashMap::new(),
        }
    }

    /// Starts a task that is due, unless it runs already or has just run.
    pub fn start(&mut self, task: Task) {
        let last_turn = self.next_turn.get(&task).copied();
        if last_turn.is_some_and(|turn| turn.is_none_or(|turn| Instant::now() < turn)) {
            return;
        }
        let Some((script, limit)) = self.script(task) else { return };
        if last_turn.is_none() {
            let how = if matches!(task, Task::Step(_)) { "running" } else { "polling" };
            output::note(format!(
                "{how}: {}",
                script.lines().map(printable).collect::<Vec<_>>().join("\n  ")
            ));
        }
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(script).envs(self.environment.iter().cloned());
        if let Some(group) = self.group {
            shell.gid(group);
        }
        self.next_turn.insert(task, None);
        self.running.spawn(async move {
            let (exit, output) = run(shell, limit).await;
            Finished { task, exit, output }
        });
    }

    fn script(&self, task: Task) -> Option<(String, Duration)> {
        match task {
            Task::Step(index) => Some((self.profile.steps.get(index)?.run.clone()?, Duration::MAX)),
            Task::Holds(_) | Task::Reconciles(_) => None,
            Task::Converges(index) => match self.profile.expect.as_ref()?.get(index)? {
                Expectation::Converges(converges) => {
                    Some((converges.command.clone()?, converges.within.unwrap_or(DEFAULT_WITHIN).0))
                }
                _ => None,
            },
        }
    }

    /// Waits for a command to finish, for ever if none runs.
    pub async fn next(&mut self) -> Finished {
        let Some(Ok(finished)) = self.running.join_next().await else {
            return std::future::pending().await;
        };
        if let Task::Converges(_) = finished.task {
            self.next_turn.insert(finished.task, Some(Instant::now() + POLL_PAUSE));
        }
        finished
    }
}

async fn run(shell: Command, limit: Duration) -> (Exit, String) {
    const NOT_RUNNABLE: Exit = Exit { code: Some(126), signal: None };
    let (mut group, lines) = match Group::spawn(shell).await {
        Ok(spawned) => spawned,
        Err(error) => return (NOT_RUNNABLE, error.to_string()),
    };
    let mut tail = JoinSet::from_iter([lines.tail(OUTPUT_LINES)]);
    let exit = match timeout(limit, group.wait()).await {
        Ok(exit) => exit,
        Err(_) => group.stop(Duration::ZERO).await,
    };
    let lines = timeout(OUTPUT_TIME, tail.join_next()).await.ok().flatten().and_then(Result::ok);
    (exit, lines.unwrap_or_default().join(" / "))
}
