//! Watches a target's subject, and reports what it does to each profile on that target.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tonic::{Code, Status};

use crate::v1::exit::How;
use crate::v1::subject_event::Event;
use crate::v1::{self};
use crate::{Control, Error};

const MAX_LINE_BYTES: u64 = 64 << 10;
/// A grandchild may keep the pipes open after the subject has exited.
const LAST_WORDS_TIME: Duration = Duration::from_millis(200);
const RUST_PANIC_EXIT: i32 = 101;

/// A running subject. Dropping it stops it, which is not held against it.
#[must_use = "the subject is stopped when this is dropped"]
pub struct Subject {
    _task: JoinSet<()>,
    running: Arc<AtomicBool>,
}

impl Drop for Subject {
    fn drop(&mut self) {
        self.running.store(false, Ordering::SeqCst);
    }
}

#[derive(Clone)]
pub(crate) struct Subjects(Arc<Mutex<State>>);

struct State {
    control: Control,
    /// The profiles that listen, each with the reason why it missed a report, if it did.
    runs: BTreeMap<u64, Option<Status>>,
    running: Arc<AtomicBool>,
    /// Its exit, where that was not asked for.
    exit: Option<Event>,
    started: Option<Event>,
}

impl State {
    async fn send(&mut self, id: u64, events: Vec<Event>) {
        let events = events
            .into_iter()
            .map(|event| v1::SubjectEvent { event: Some(event), ..Default::default() })
            .collect();
        match self.control.report_subject(v1::ReportSubjectRequest { id, events }).await {
            Ok(_) => {}
            Err(status) if matches!(status.code(), Code::FailedPrecondition | Code::NotFound) => {
                _ = self.runs.remove(&id)
            }
            Err(status) => _ = self.runs.insert(id, Some(status)),
        }
    }

    async fn broadcast(&mut self, events: Vec<Event>) {
        for id in self.runs.keys().copied().collect::<Vec<_>>() {
            self.send(id, events.clone()).await;
        }
    }
}

impl Subjects {
    pub fn new(control: Control) -> Self {
        Self(Arc::new(Mutex::new(State {
            control,
            runs: BTreeMap::new(),
            running: Arc::default(),
            exit: None,
            started: None,
        })))
    }

    /// A new profile learns of a subject that is running, or has died.
    pub async fn report_to(&self, id: u64) {
        let mut state = self.0.lock().await;
        state.runs.insert(id, None);
        if state.running.load(Ordering::SeqCst) {
            let events = state.started.iter().chain(&state.exit).cloned().collect();
            state.send(id, events).await;
        }
    }

    pub async fn tell(&self, id: u64, event: Event) {
        self.0.lock().await.send(id, vec![event]).await;
    }

    pub async fn failure(&self, id: u64) -> Option<Status> {
        self.0.lock().await.runs.get(&id).cloned().flatten()
    }

    async fn begin(&self, life: impl Future<Output = How> + Send + 'static) -> Subject {
        let mut state = self.0.lock().await;
        let started = Event::Started(v1::SubjectStarted { reports_output: true });
        let running = Arc::new(AtomicBool::new(true));
        let replaces_a_stopped_one = state.started.is_some() && state.exit.is_none();
        state
            .broadcast(
                replaces_a_stopped_one
                    .then_some(Event::Stopping(true))
                    .into_iter()
                    .chain([started.clone()])
                    .collect(),
            )
            .await;
        state.started = Some(started);
        state.exit = None;
        state.running = running.clone();
        let subjects = self.clone();
        let mut task = JoinSet::new();
        task.spawn(async move {
            let exit = Event::Exited(v1::Exit { how: Some(life.await) });
            let mut state = subjects.0.lock().await;
            state.exit = Some(exit.clone());
            state.broadcast(vec![exit]).await;
        });
        Subject { _task: task, running }
    }

    async fn say(&self, line: String) {
        self.0.lock().await.broadcast(vec![Event::Output(line)]).await;
    }

    pub async fn attach<E: std::fmt::Display + Send + 'static>(
        &self,
        task: impl Future<Output = Result<(), E>> + Send + 'static,
    ) -> Subject {
        let subjects = self.clone();
        self.begin(async move {
            let mut running = JoinSet::from_iter([task]);
            let (code, last_words) = match running.join_next().await {
                Some(Ok(Err(error))) => (1, error.to_string()),
                Some(Err(crash)) => {
                    (RUST_PANIC_EXIT, format!("thread 'subject' panicked at {crash}"))
                }
                _ => return How::Code(0),
            };
            subjects.say(last_words).await;
            How::Code(code)
        })
        .await
    }

    pub async fn run(&self, mut command: Command, kubeconfig: &str) -> Result<Subject, Error> {
        let mut file = tempfile::NamedTempFile::new()?;
        if !kubeconfig.is_empty() {
            file.write_all(kubeconfig.as_bytes())?;
            command.env("KUBECONFIG", file.path());
        }
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let subjects = self.clone();
        let life = async move {
            let _file = file;
            let mut readers = JoinSet::new();
            readers.spawn(subjects.clone().relay(child.stdout.take()));
            readers.spawn(subjects.relay(child.stderr.take()));
            let status = child.wait().await.ok();
            let _ = tokio::time::timeout(LAST_WORDS_TIME, readers.join_all()).await;
            status
                .and_then(|status| {
                    status.code().map(How::Code).or(status.signal().map(How::Signal))
                })
                .unwrap_or(How::Code(-1))
        };
        Ok(self.begin(life).await)
    }

    async fn relay(self, output: Option<impl AsyncRead + Unpin>) {
        let Some(mut output) = output.map(BufReader::new) else { return };
        let mut line = Vec::new();
        while matches!(
            (&mut output).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await,
            Ok(1..)
        ) {
            self.say(String::from_utf8_lossy(&std::mem::take(&mut line)).into_owned()).await;
        }
    }
}
