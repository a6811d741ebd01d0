//! The last requests and the subject's last words, kept for the moment that something fails.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Event, FlowId, Reply, Role};

use super::output::{is_stack_frame, shortened, telling_line};
use super::run::{RuleState, RunState};
use crate::flows::{Moment, Turn};
use crate::seconds::Seconds;

const REQUESTS_KEPT: usize = 6;
const LINES_SHOWN: usize = 8;
/// The cause of an exit may be followed by a shutdown's chatter, or a usage text.
const LINES_KEPT: usize = 60;

/// The state of things at the moment of a failure.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub at: Seconds,
    pub active_faults: Vec<String>,
    pub ended_faults: Vec<String>,
    pub last_requests: Vec<(Seconds, Arc<Call>, Option<Reply>)>,
    pub last_words: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Trail {
    requests: VecDeque<Entry>,
    lines: VecDeque<String>,
}

struct Entry {
    id: FlowId,
    at: Duration,
    call: Arc<Call>,
    reply: Option<Reply>,
}

impl Trail {
    pub fn observe(&mut self, Moment { event, traffic, .. }: Moment<'_>, run: &RunState) {
        if let Event::SubjectOutput { line, .. } = event
            && !line.trim().is_empty()
            && !is_stack_frame(line)
        {
            push_bounded(&mut self.lines, shortened(line), LINES_KEPT);
        }
        let Some((attempt, turn)) = traffic else { return };
        let (id, call) = (attempt.id, &attempt.call);
        let is_news =
            turn == Turn::Failed || (turn != Turn::Other && call.role() != Role::Transport);
        if !is_news || !run.is_direct(&call.target) {
            return;
        }
        let reply = event.reply().cloned();
        match self.requests.iter_mut().find(|entry| entry.id == id && entry.reply.is_none()) {
            Some(entry) => entry.reply = reply,
            None => {
                let entry = Entry { id, at: run.now, call: call.clone(), reply };
                push_bounded(&mut self.requests, entry, REQUESTS_KEPT);
            }
        }
    }

    /// The line of output that says best why the subject ended.
    pub fn telling_line(&self) -> Option<String> {
        telling_line(&self.lines)
    }

    pub fn snapshot(&self, run: &RunState) -> Snapshot {
        let rules = |is_wanted: &dyn Fn(&RuleState) -> bool| {
            let wanted = run.rules().filter(|(_, state)| is_wanted(state));
            wanted.map(|(rule, _)| rule.name.clone()).collect()
        };
        let request = |it: &Entry| (run.clock_at(it.at), it.call.clone(), it.reply.clone());
        let hidden_lines = self.lines.len().saturating_sub(LINES_SHOWN);
        Snapshot {
            at: run.clock(),
            active_faults: rules(&|rule| rule.active),
            ended_faults: rules(&|rule| {
                !rule.active && rule.started.is_some_and(|at| at <= run.now)
            }),
            last_requests: self
                .requests
                .iter()
                .filter(|it| it.at <= run.now)
                .map(request)
                .collect(),
            last_words: self.lines.iter().skip(hidden_lines).cloned().collect(),
        }
    }
}

fn push_bounded<T>(items: &mut VecDeque<T>, item: T, limit: usize) {
    if items.len() == limit {
        items.pop_front();
    }
    items.push_back(item);
}
