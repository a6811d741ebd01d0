//! What goes on, for whoever shows it. No library prints.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brownout_base::{Error, lock};
use brownout_cluster::Leftover;
use brownout_report::RunReport;
use brownout_report::exploration::{CaseReport, Finding};
use brownout_server::Entry;
use brownout_verdict::Progress;

/// Its texts may hold anything that a user or a subject wrote.
pub enum Update<'a> {
    /// A step of Brownout's own, or something that it leaves out.
    Note(&'a str),
    /// What Brownout waits for at the moment.
    Waiting(&'a str),
    WaitEnded,
    /// A failure that another one will be reported in place of.
    Failure(&'a Error),
    /// A line for a program to read.
    Output(&'a str),
    /// Work keeps a clean-up waiting.
    AwaitingRemoval(&'a Leftover),

    RunBegan {
        profile: &'a str,
        seed: u64,
    },
    /// `since_zero` is unknown for the last words of a rehearsal.
    Happened {
        since_zero: Option<Duration>,
        entry: &'a Entry,
    },
    Progressed {
        progress: &'a Progress,
        activity: &'a Activity,
    },
    RunEnded,
    Verdict(&'a RunReport),

    CaseDecided {
        done: usize,
        total: usize,
        time_left: Duration,
        case: &'a CaseReport,
    },
    Found(&'a Finding),
}

#[derive(Default)]
pub struct Activity {
    /// Each active rule's name, and its hits if they can be counted.
    pub active_faults: Vec<(String, Option<u64>)>,
    pub calls: u64,
    pub failed_calls: u64,
}

/// By default, nobody listens.
#[derive(Clone, Default)]
pub struct Updates(Option<Arc<Listener>>);

struct Listener {
    show: Box<dyn Fn(Update<'_>) + Send + Sync>,
    said: Mutex<BTreeSet<String>>,
}

impl Updates {
    pub fn to(show: impl Fn(Update<'_>) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(Listener { show: Box::new(show), said: Mutex::default() })))
    }

    pub fn is_shown(&self) -> bool {
        self.0.is_some()
    }

    pub fn send(&self, update: Update<'_>) {
        if let Some(listener) = &self.0 {
            (listener.show)(update);
        }
    }

    pub fn note(&self, text: impl Display) {
        self.send(Update::Note(&text.to_string()));
    }

    /// For what every run would say again.
    pub fn note_once(&self, text: impl Display) {
        if self.0.as_ref().is_some_and(|listener| lock(&listener.said).insert(text.to_string())) {
            self.note(text);
        }
    }
}
