//! Runs the commands of `steps`, `converges` and `holds`. They come only from a profile that this process was handed.

use std::collections::HashMap;
use std::time::Duration;

use brownout_base::Error;
use brownout_host::process::{Environment, Group};
use brownout_journal::{Event, Exit, Script, Task};
use brownout_profiles::Profile;
use tokio::process::Command;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use crate::environment::set_environment;
use crate::run::{ArmedRun, Due};
use crate::updates::Updates;

const LOOK_EVERY: Duration = Duration::from_millis(20);
const OUTPUT_LINES: usize = 3;
const OUTPUT_TIME: Duration = Duration::from_secs(1);

/// Dropping it kills the commands that still run.
pub struct Commands {
    profile: Profile,
    environment: Environment,
    /// Lets the commands past a capture.
    pub group: Option<u32>,
    updates: Updates,
    running: JoinSet<Finished>,
    /// When each task that has run may run again. A step never does.
    next_turn: HashMap<Task, Option<Instant>>,
}

struct Finished {
    task: Task,
    exit: Exit,
    output: String,
}

impl Commands {
    pub fn new(profile: &Profile, mut environment: Environment, updates: Updates) -> Self {
        environment
            .extend(std::env::current_exe().map(|path| ("BROWNOUT_BIN".into(), path.into())));
        environment.extend(
            profile.params.iter().map(|(name, values)| (name.clone(), values.join(" ").into())),
        );
        Self {
            profile: profile.clone(),
            environment,
            group: None,
            updates,
            running: JoinSet::new(),
            next_turn: HashMap::new(),
        }
    }

    /// Runs each command when it is due, until the run needs no more.
    pub async fn attend(&mut self, run: &impl ArmedRun) -> Result<(), Error> {
        self.attend_and(run, async |_| Ok(())).await
    }

    /// `also` does what is due beside the commands.
    pub(crate) async fn attend_and(
        &mut self,
        run: &impl ArmedRun,
        also: impl AsyncFn(&Due) -> Result<(), Error>,
    ) -> Result<(), Error> {
        while let Some(due) = run.due().await? {
            also(&due).await?;
            due.tasks.into_iter().for_each(|task| self.start(task));
            if let Ok(Finished { task, exit, output }) = timeout(LOOK_EVERY, self.next()).await {
                run.record(Event::Command { run: run.id(), task, exit, output }).await?;
            }
        }
        Ok(())
    }

    /// Starts a task that is due, unless it runs already or has just run.
    fn start(&mut self, task: Task) {
        let last_turn = self.next_turn.get(&task).copied();
        if last_turn.is_some_and(|turn| turn.is_none_or(|turn| Instant::now() < turn)) {
            return;
        }
        let Some(Script { text: script, limit, pause }) = task.script(&self.profile) else {
            return;
        };
        if last_turn.is_none() {
            let how = if pause.is_none() { "running" } else { "polling" };
            self.updates.note(format_args!("{how}: {}", script.trim_end().replace('\n', "\n  ")));
        }
        let mut shell = Command::new("/bin/sh");
        set_environment(shell.arg("-c").arg(script), &self.environment);
        if let Some(group) = self.group {
            shell.gid(group);
        }
        self.next_turn.insert(task, None);
        self.running.spawn(async move {
            let (exit, output) = run(shell, limit).await;
            Finished { task, exit, output }
        });
    }

    /// Waits for a command to finish, for ever if none runs.
    async fn next(&mut self) -> Finished {
        let Some(Ok(finished)) = self.running.join_next().await else {
            return std::future::pending().await;
        };
        if let Some(pause) = finished.task.script(&self.profile).and_then(|script| script.pause) {
            self.next_turn.insert(finished.task, Some(Instant::now() + pause));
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
