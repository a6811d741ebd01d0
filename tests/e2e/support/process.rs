//! Programs that a test runs. None outlives it, even if the test is killed.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Instant;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::{PATIENCE, assert_has};

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0, "").stdout
    }

    #[track_caller]
    pub fn exits(self, code: i32, said: &str) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.text());
        assert_has(self.text(), said);
        self
    }

    #[track_caller]
    pub fn fails(self, said: &str) {
        assert_ne!(self.code, Some(0), "{}", self.text());
        assert_has(self.text(), said);
    }
}

pub trait Run {
    fn feed(&mut self, input: impl AsRef<[u8]>) -> Ran;

    fn run(&mut self) -> Ran {
        self.feed("")
    }

    fn start(&mut self) -> Running;
}

/// Kills a process group once its standard input closes.
fn watchdog() -> Child {
    Command::new("sh")
        .args(["-c", "read -r _; kill -s KILL 0"])
        .stdin(Stdio::piped())
        .process_group(0)
        .spawn()
        .unwrap()
}

fn spawn(command: &mut Command, watchdog: &Child) -> Child {
    let spawned = command.stdin(Stdio::piped()).process_group(watchdog.id() as i32).spawn();
    spawned.unwrap_or_else(|error| {
        panic!(
            "cannot start {:?}: {error}; scripts/test installs what the tests need",
            command.get_program()
        )
    })
}

impl Run for Command {
    fn feed(&mut self, input: impl AsRef<[u8]>) -> Ran {
        let mut watchdog = watchdog();
        let mut child = spawn(self.stdout(Stdio::piped()).stderr(Stdio::piped()), &watchdog);
        let mut stdin = child.stdin.take().unwrap();
        let input = input.as_ref().to_vec();
        std::thread::spawn(move || stdin.write_all(&input));
        let (finished, output) = channel();
        std::thread::spawn(move || finished.send(child.wait_with_output().unwrap()));
        let output = output.recv_timeout(PATIENCE * 3);
        watchdog.wait().unwrap();
        let output = output.unwrap_or_else(|_| panic!("{self:?} did not finish"));
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    fn start(&mut self) -> Running {
        let watchdog = watchdog();
        let (reader, writer) = std::io::pipe().unwrap();
        let child = spawn(self.stdout(writer.try_clone().unwrap()).stderr(writer), &watchdog);
        self.stdout(Stdio::null()).stderr(Stdio::null());
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            BufReader::new(reader)
                .split(b'\n')
                .map_while(Result::ok)
                .for_each(|line| _ = sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Running { child, watchdog, lines, seen: Vec::new() }
    }
}

pub struct Running {
    pub child: Child,
    watchdog: Child,
    lines: Receiver<String>,
    /// Every line that has been read.
    pub seen: Vec<String>,
}

impl Running {
    /// Reads on to the next line that has `wanted`, if one comes.
    pub fn find(&mut self, wanted: &str) -> Option<String> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let patience = deadline.saturating_duration_since(Instant::now());
            let line = self.lines.recv_timeout(patience).ok()?;
            self.seen.push(line.clone());
            if line.contains(wanted) {
                return Some(line);
            }
        }
    }

    #[track_caller]
    pub fn expect(&mut self, wanted: &str) -> String {
        let Some(line) = self.find(wanted) else {
            let last = &self.seen[self.seen.len().saturating_sub(40)..];
            panic!("no line has `{wanted}`:\n{}", last.join("\n"));
        };
        line
    }

    /// All that it has printed so far.
    pub fn output(&mut self) -> String {
        self.seen.extend(self.lines.try_iter());
        self.seen.join("\n")
    }

    /// It stays a zombie, and so can still be signalled.
    pub fn has_exited(&self) -> bool {
        let how = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&self.child)), how).unwrap().is_some()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn finish(&mut self) -> Ran {
        super::until("the program exits", || self.child.try_wait().unwrap().is_some());
        self.watchdog.wait().unwrap();
        self.seen.extend(self.lines.iter());
        Ran {
            code: self.child.wait().unwrap().code(),
            stdout: self.seen.join("\n"),
            stderr: String::new(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.watchdog.wait(), self.child.wait());
    }
}
