//! A systemd unit as the subject: `systemctl` tells of its restarts, and `journalctl` gives its output.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, UNIX_EPOCH};

use brownout_base::Error;
use brownout_host::process::Group;
use brownout_journal::{Event, Exit, RunId};
use brownout_server::Server;
use tokio::process::Command;
use tokio::time::{Instant, timeout_at};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// journald tells its readers of new lines at most four times a second.
const JOURNAL_LAG: Duration = Duration::from_millis(750);
const PROPERTIES: &str = "Id,LoadState,Slice,ControlGroup,StandardOutput,StandardError,ExecMainStartTimestampMonotonic,MainPID,ExecMainCode,ExecMainStatus";

pub(super) struct Unit {
    name: String,
    pub cgroup: String,
    logs_to_journal: bool,
}

/// One start of the unit's main process.
#[derive(Clone, PartialEq)]
struct Life {
    started: String,
    exit: Option<Exit>,
}

async fn show(name: &str) -> Result<HashMap<String, String>, Error> {
    let failed = |cause: &str| {
        Error::environment(
            format!("--unit {name}: `systemctl show` failed: {}", cause.trim()),
            "use --unit only on a host that runs systemd",
        )
    };
    let shown = Command::new("systemctl")
        .args(["show", "--property", PROPERTIES, "--", name])
        .kill_on_drop(true)
        .output()
        .await
        .map_err(|error| failed(&error.to_string()))?;
    if !shown.status.success() {
        return Err(failed(&String::from_utf8_lossy(&shown.stderr)));
    }
    Ok(String::from_utf8_lossy(&shown.stdout)
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(key, value)| (key.into(), value.into()))
        .collect())
}

impl Unit {
    pub async fn find(name: &str) -> Result<Self, Error> {
        let shown = show(name).await?;
        let value = |key: &str| shown.get(key).map_or("", String::as_str);
        if value("LoadState") != "loaded" || !value("Id").ends_with(".service") {
            return Err(Error::invalid(
                format!("--unit {name}: there is no such service"),
                "`systemctl list-units --type service --all` lists them",
            ));
        }
        let cgroup = match value("ControlGroup") {
            "" => format!("{}/{}", slice_path(value("Slice")), value("Id")),
            known => known.into(),
        };
        let logs_to_journal = value("StandardOutput").starts_with("journal")
            && ["inherit", "journal", "journal+console"].contains(&value("StandardError"));
        Ok(Self { name: value("Id").into(), cgroup, logs_to_journal })
    }

    async fn life(&self) -> Result<Life, Error> {
        let shown = show(&self.name).await?;
        let number =
            |key: &str| shown.get(key).and_then(|value| value.parse::<i32>().ok()).unwrap_or(0);
        let exit = match number("ExecMainCode") {
            _ if number("MainPID") != 0 => None,
            0 => Some(Exit::default()),
            1 => Some(Exit { code: Some(number("ExecMainStatus")), signal: None }),
            _ => Some(Exit { code: None, signal: Some(number("ExecMainStatus")) }),
        };
        Ok(Life {
            started: shown.get("ExecMainStartTimestampMonotonic").cloned().unwrap_or_default(),
            exit,
        })
    }

    /// Reports the unit to every profile that is armed, now or later. It returns only on failure.
    pub async fn attend(&self, server: &Server) -> Error {
        match self.follow(server).await {
            Ok(never) => match never {},
            Err(error) => {
                server.engine().record(Event::Gap {
                    target: None,
                    reason: format!("the unit {} could not be followed", self.name),
                });
                error
            }
        }
    }

    async fn follow(&self, server: &Server) -> Result<std::convert::Infallible, Error> {
        let no_output = |cause: &dyn std::fmt::Display| {
            Error::environment(
                format!("--unit {}: `journalctl` {cause}", self.name),
                "check that it can read the system's journal",
            )
        };
        // By time, so that what is written while journalctl starts is not lost.
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut journalctl = Command::new("journalctl");
        journalctl
            .args(["--follow", "--no-tail", "--output=cat", "--all", "--quiet"])
            .arg(format!("--since=@{}.{:06}", now.as_secs(), now.subsec_micros()))
            .arg(format!("_SYSTEMD_UNIT={}", self.name));
        let (_group, mut lines) = Group::spawn(journalctl)
            .await
            .map_err(|error| no_output(&format!("cannot start: {error}")))?;
        let mut told = HashSet::<RunId>::new();
        let mut before = self.life().await?;
        loop {
            let life = self.life().await?;
            // Read after the look, so that a process's last words come before its exit.
            let wait = if life == before { LOOK_EVERY } else { JOURNAL_LAG };
            let mut output = Vec::new();
            let next_look = Instant::now() + wait;
            while Instant::now() < next_look
                && let Ok(line) = timeout_at(next_look, lines.next()).await
            {
                output.push(server.redact(&line.ok_or_else(|| no_output(&"has stopped"))?));
            }
            let was_running = before.exit.is_none();
            let is_new = life.started != before.started;
            for run in server.open_runs() {
                let started = Event::SubjectStarted { run, output: self.logs_to_journal };
                let is_news = (was_running || is_new) && told.insert(run);
                let has_started = if was_running { is_news } else { is_new };
                let mut events = Vec::from_iter(has_started.then(|| started.clone()));
                events.extend(
                    output
                        .iter()
                        .filter(|_| told.contains(&run))
                        .map(|line| Event::SubjectOutput { run, line: line.clone() }),
                );
                // A restart between two looks hides the exit code.
                if is_new && was_running {
                    events.extend([Event::SubjectExited { run, exit: Exit::default() }, started]);
                }
                events.extend(
                    life.exit
                        .filter(|_| is_new || was_running)
                        .map(|exit| Event::SubjectExited { run, exit }),
                );
                events.into_iter().for_each(|event| server.engine().record(event));
            }
            before = life;
        }
    }
}

/// `a-b.slice` lies in `a.slice`.
fn slice_path(slice: &str) -> String {
    let name = slice.trim_end_matches(".slice");
    let ends =
        name.match_indices('-').map(|(at, _)| at).chain([name.len()]).filter(|_| name != "-");
    ends.map(|end| format!("/{}.slice", &name[..end])).collect()
}
