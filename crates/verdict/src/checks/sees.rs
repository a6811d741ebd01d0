//! `sees`: a request appears in time, and with `atMost` not too often.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Event, FlowId};
use brownout_profiles::expectations;

use super::State::{Fail, Open, Pass, Unknown};
use super::{Check, Common, Focus, Phase, Standing};
use crate::flows::Moment;
use crate::hint::Hint;
use crate::observations::{Observations, RunState};
use crate::seconds::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    AwaitsRequest,
    AwaitsEndOfCount,
    Appeared(Arc<Call>, Seconds),
    WithinLimit {
        seen: usize,
        limit: u32,
    },
    OneTooMany {
        call: Arc<Call>,
        at: Seconds,
        limit: u32,
    },
    NoneBetween(Seconds, Seconds),
    /// The target is a local cluster's etcd.
    ClientUnknown,
}

#[derive(Default)]
struct Sees {
    focus: Focus,
    at_most: Option<u32>,
    /// Flows up to this one began before the start, and cannot satisfy it.
    last_earlier_flow: FlowId,
    matches: BTreeSet<FlowId>,
    has_unknown_client: bool,
}

pub(super) fn check(options: &expectations::Sees, focus: Focus) -> Box<dyn Check> {
    Box::new(Sees { focus, at_most: options.at_most, ..Sees::default() })
}

impl Sees {
    fn start(&self, run: &RunState) -> Option<Duration> {
        self.focus.start(run, run.first_hit())
    }
}

impl Check for Sees {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let Some(start) = self.start(&seen.run) else {
            if let Event::Request { id, .. } = moment.event {
                self.last_earlier_flow = *id;
            }
            return None;
        };
        let attempt = self.focus.sighting(self.focus.matcher.as_ref()?, moment);
        let attempt = attempt.filter(|it| it.id > self.last_earlier_flow && it.began >= start)?;
        // On a local cluster's etcd, nothing tells the subject's calls from the API server's.
        let is_about_client = self.focus.matcher.iter().flatten().any(|it| it.client.is_some());
        if is_about_client && !seen.run.is_direct(&attempt.call.target) {
            self.has_unknown_client = true;
            return None;
        }
        let (call, at) = (attempt.call.clone(), seen.run.clock());
        let Some(limit) = self.at_most else {
            return Some(Pass.because(Reason::Appeared(call, at)));
        };
        self.matches.insert(attempt.id);
        (self.matches.len() > limit as usize)
            .then(|| Fail.because(Reason::OneTooMany { call, at, limit }))
    }

    fn standing(&self, seen: &Observations, phase: Phase) -> Standing {
        let run = &seen.run;
        let is_over =
            phase == Phase::Overdue || (phase == Phase::Ended && seen.subject_gone().is_some());
        match (self.start(run), self.matches.len()) {
            (None, _) if run.faults_over().is_some() => Unknown.because(Common::StartNeverCame),
            (_, 0) if is_over && self.has_unknown_client => Unknown.because(Reason::ClientUnknown),
            (Some(start), 0) if is_over => Fail
                .because(Reason::NoneBetween(run.clock_at(start.min(run.now)), run.clock()))
                .with_hint(Hint::for_stall(seen).filter(|_| seen.subject.exit.is_none())),
            (_, 0) => Open.because(Reason::AwaitsRequest),
            _ if self.focus.sets_within && !is_over => Open.because(Reason::AwaitsEndOfCount),
            (_, seen) => {
                Pass.because(Reason::WithinLimit { seen, limit: self.at_most.unwrap_or(0) })
            }
        }
    }

    fn deadline(&self, seen: &Observations) -> Option<Duration> {
        let start = self.start(&seen.run)?;
        let back_off_ends = seen.failed_calls.back_off_ends().filter(|_| self.matches.is_empty());
        let counted_from = match self.focus.sets_within {
            true => start,
            false => start.max(seen.run.finite_rules_over.filter(|_| self.matches.is_empty())?),
        };
        Some(self.focus.deadline(counted_from, back_off_ends))
    }
}
