//! Notices when client-go's own retries hid a fault from the program above it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brownout_base::count;
use brownout_journal::{Call, Event, Kind, Reply};
use brownout_profiles::Fault;
use brownout_profiles::faults::ResetReason;

use super::{Attempt, Facts, Turn};

/// client-go sends one request at most 11 times.
const REQUEST_RETRIES: usize = 10;
/// Go's HTTP/2 transport replays a refused stream this often.
const TRANSPORT_RETRIES: usize = 7;

#[derive(Default)]
pub(super) struct Absorbed {
    /// Failures in a row of each attempt, and the rule behind them.
    streaks: BTreeMap<u64, (Arc<str>, usize)>,
    absorbed: BTreeMap<Arc<str>, usize>,
    /// Rules with a failure that did reach the caller.
    felt: BTreeSet<Arc<str>>,
}

impl Absorbed {
    pub fn observe(&mut self, event: &Event, attempt: &Attempt, turn: Turn, facts: &Facts) {
        if turn == Turn::Succeeded {
            if let Some((rule, failures)) = self.streaks.remove(&attempt.key) {
                *self.absorbed.entry(rule).or_default() += failures;
            }
            return;
        }
        let Some(reply) =
            event.reply().filter(|_| turn == Turn::Failed && attempt.call.kind != Kind::Connection)
        else {
            return;
        };
        let Some(cause) = reply
            .fault
            .as_ref()
            .filter(|cause| cause.run == facts.run && !self.felt.contains(&cause.rule))
        else {
            return;
        };
        let Some((rule, _)) = facts.rules().find(|(rule, _)| *rule.name == *cause.rule) else {
            return;
        };
        let (_, failures) =
            self.streaks.entry(attempt.key).or_insert_with(|| (cause.rule.clone(), 0));
        *failures += 1;
        if attempt.established || *failures > unaided_retries(&rule.inject, &attempt.call, reply) {
            self.felt.insert(cause.rule.clone());
            self.streaks.remove(&attempt.key);
        }
    }

    pub fn notes(&self, facts: &Facts) -> impl Iterator<Item = String> {
        let unseen =
            |rule: &str| facts.rules().any(|(known, state)| known.name == rule && state.blind);
        let unanswered = |rule: &str| self.streaks.values().any(|(cause, _)| &**cause == rule);
        self.absorbed.iter().filter(move |(rule, _)| !self.felt.contains(*rule) && !unanswered(rule) && !unseen(rule)).map(|(rule, failures)| {
            format!(
                "`{rule}` was short enough to be absorbed by client-go, which retries this by itself ({}). \
                 The subject's own code may never have seen an error.",
                count(*failures, "failure", "failures")
            )
        })
    }
}

/// How often client-go repeats a call that failed this way before it tells its caller.
fn unaided_retries(fault: &Fault, call: &Call, reply: &Reply) -> usize {
    let is_client_go =
        call.user_agent.as_ref().is_some_and(|agent| agent.contains(") kubernetes/"));
    let transient = reply.code.as_ref().is_some_and(|code| code == "429" || code.starts_with('5'));
    match fault {
        _ if !is_client_go => 0,
        Fault::LoseResponse(lost) => unaided_retries(&lost.then, call, reply),
        Fault::Status(_) if transient && reply.retry_after_seconds.is_some() => REQUEST_RETRIES,
        Fault::ResetStream(reset) if reset.reason == ResetReason::RefusedStream => {
            TRANSPORT_RETRIES
        }
        Fault::Reset(_) | Fault::Refuse(_) | Fault::Goaway(_)
            if call.method.as_deref() == Some("GET") =>
        {
            REQUEST_RETRIES
        }
        _ => 0,
    }
}
