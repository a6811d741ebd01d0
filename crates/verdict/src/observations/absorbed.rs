//! Notices when client-go's own retries hid a fault from the program above it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brownout_journal::{Call, Kind, Reply, RuleRef};
use brownout_profiles::Fault;
use brownout_profiles::faults::ResetReason;

use super::run::RunState;
use crate::flows::{Moment, Turn};

/// client-go sends one request at most 11 times.
const REQUEST_RETRIES: usize = 10;
/// Go's HTTP/2 transport replays a refused stream this often.
const TRANSPORT_RETRIES: usize = 7;

#[derive(Default)]
pub struct Absorbed {
    /// Failures in a row of each attempt, and the rule behind them.
    streaks: BTreeMap<u64, (Arc<str>, usize)>,
    absorbed: BTreeMap<Arc<str>, usize>,
    /// Rules with a failure that did reach the caller.
    felt: BTreeSet<Arc<str>>,
}

impl Absorbed {
    pub(crate) fn observe(&mut self, Moment { event, traffic, .. }: Moment<'_>, run: &RunState) {
        let Some((attempt, turn)) = traffic else { return };
        if turn == Turn::Succeeded {
            if let Some((rule, failures)) = self.streaks.remove(&attempt.key) {
                *self.absorbed.entry(rule).or_default() += failures;
            }
            return;
        }
        let has_failed = turn == Turn::Failed && attempt.call.kind != Kind::Connection;
        let Some(reply) = event.reply().filter(|_| has_failed) else { return };
        let is_unfelt = |cause: &&RuleRef| cause.run == run.id && !self.felt.contains(&cause.rule);
        let Some(cause) = reply.fault.as_ref().filter(is_unfelt) else { return };
        let Some((rule, _)) = run.rule(&cause.rule) else { return };
        let (_, failures) =
            self.streaks.entry(attempt.key).or_insert_with(|| (cause.rule.clone(), 0));
        *failures += 1;
        if attempt.established || *failures > unaided_retries(&rule.inject, &attempt.call, reply) {
            self.felt.insert(cause.rule.clone());
            self.streaks.remove(&attempt.key);
        }
    }

    /// The rules whose every failure was absorbed, each with how many there were.
    pub fn rules(&self, run: &RunState) -> impl Iterator<Item = (&Arc<str>, &usize)> {
        self.absorbed.iter().filter(|(rule, _)| {
            let is_unseen = run.rule(rule).is_some_and(|(_, state)| state.blind);
            let is_unanswered = self.streaks.values().any(|(cause, _)| cause == *rule);
            !self.felt.contains(*rule) && !is_unanswered && !is_unseen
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
