//! The new work that the subject was given, and what it did about it.

use std::collections::BTreeMap;
use std::time::Duration;

use brownout_journal::{Event, Reply, WorkStage};

use crate::flows::Moment;

#[derive(Default)]
pub(crate) struct Work {
    /// This run can give work.
    pub is_available: bool,
    /// By the index of its `reconciles`.
    pub assignments: BTreeMap<usize, Assignment>,
}

#[derive(Default)]
pub(crate) struct Assignment {
    /// What was given, in the words of whoever gave it.
    pub given: Vec<String>,
    pub last_given: Option<Duration>,
    /// A write to an object with this in its name acts on the work.
    name: Option<String>,
    /// The call by which the subject acted on it.
    pub reaction: Option<String>,
    /// Why none could be given.
    pub refusal: Option<String>,
    /// What a control run showed, if there was one.
    pub reacts_without_faults: Option<bool>,
}

impl Work {
    pub fn observe(&mut self, moment: Moment<'_>, now: Duration) {
        if let Event::Work { stage, .. } = moment.event {
            self.follow(stage, now);
        }
        let Some((attempt, _)) = moment.traffic else { return };
        let call = &attempt.call;
        for work in self.assignments.values_mut().filter(|work| work.reaction.is_none()) {
            let mut names =
                [&call.name, &call.generate_name, &call.namespace].into_iter().flatten();
            let is_acting = moment.event.reply().is_some_and(Reply::is_accepted)
                && call.writes_work()
                && work.name.as_ref().is_some_and(|work| names.any(|name| name.contains(work)));
            work.reaction = is_acting.then(|| call.to_string());
        }
    }

    pub fn follow(&mut self, stage: &WorkStage, now: Duration) {
        match stage.clone() {
            WorkStage::Available => self.is_available = true,
            WorkStage::Given { expectation, what, name } => {
                let work = self.assignments.entry(expectation).or_default();
                work.given.push(what);
                work.last_given = Some(now);
                work.name = name;
            }
            WorkStage::ActedOn { expectation, call } => {
                let work = self.assignments.entry(expectation).or_default();
                work.reaction = work.last_given.map(|_| call);
            }
            WorkStage::Refused { expectation, reason } => {
                self.assignments.entry(expectation).or_default().refusal = Some(reason)
            }
            WorkStage::Control { expectation, reacted } => {
                self.assignments.entry(expectation).or_default().reacts_without_faults =
                    Some(reacted)
            }
        }
    }

    pub fn reacts_without_faults(&self, expectation: usize) -> Option<bool> {
        self.assignments.get(&expectation)?.reacts_without_faults
    }
}
