//! The last requests and the subject's last words, kept for the moment that something fails.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Event, FlowId, Reply};

use super::facts::Facts;
use super::ledger::{Attempt, Turn};
use super::output::{is_stack_frame, shortened};
use super::{Evidence, seconds};

const REQUESTS_KEPT: usize = 6;
const LINES_SHOWN: usize = 8;
/// The cause of an exit may be followed by a shutdown's chatter, or a usage text.
const LINES_KEPT: usize = 60;

#[derive(Default)]
pub(super) struct Trail {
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
    pub fn observe(&mut self, event: &Event, traffic: Option<&(Attempt, Turn)>, facts: &Facts) {
        match (event, traffic) {
            (Event::SubjectOutput { line, .. }, _)
                if !line.trim().is_empty() && !is_stack_frame(line) =>
            {
                push_bounded(&mut self.lines, shortened(line), LINES_KEPT);
            }
            (_, Some((attempt, turn)))
                if *turn != Turn::Other && facts.is_direct(&attempt.call.target) =>
            {
                if *turn != Turn::Failed && attempt.call.is_route() && !attempt.call.is_work() {
                    return;
                }
                let reply = event.reply().cloned();
                match self
                    .requests
                    .iter_mut()
                    .find(|entry| entry.id == attempt.id && entry.reply.is_none())
                {
                    Some(entry) => entry.reply = reply,
                    None => {
                        let entry = Entry {
                            id: attempt.id,
                            at: facts.now,
                            call: attempt.call.clone(),
                            reply,
                        };
                        push_bounded(&mut self.requests, entry, REQUESTS_KEPT);
                    }
                }
            }
            _ => {}
        }
    }

    pub fn lines(&self) -> &VecDeque<String> {
        &self.lines
    }

    pub fn evidence(&self, facts: &Facts) -> Evidence {
        let request = |entry: &Entry| {
            let reply = entry.reply.as_ref().map_or("no answer yet".into(), Reply::to_string);
            shortened(&format!("{}  {}: {reply}", seconds(facts.elapsed(entry.at)), entry.call))
        };
        let active = facts.rules().filter(|(_, state)| state.active);
        Evidence {
            at_seconds: facts.elapsed(facts.now).as_secs_f64(),
            active_faults: active.map(|(rule, _)| rule.name.clone()).collect(),
            ended_faults: facts
                .rules()
                .filter(|(_, state)| {
                    !state.active && state.started.is_some_and(|started| started <= facts.now)
                })
                .map(|(rule, _)| rule.name.clone())
                .collect(),
            last_requests: self
                .requests
                .iter()
                .filter(|entry| entry.at <= facts.now)
                .map(request)
                .collect(),
            last_words: self
                .lines
                .iter()
                .skip(self.lines.len().saturating_sub(LINES_SHOWN))
                .cloned()
                .collect(),
        }
    }
}

fn push_bounded<T>(items: &mut VecDeque<T>, item: T, limit: usize) {
    if items.len() == limit {
        items.pop_front();
    }
    items.push_back(item);
}
