//! The work that the subject was given, and what became of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use brownout_journal::{Compared, Difference, Event, Reply, Weakness, WorkStage};

use crate::flows::Moment;

#[derive(Default)]
pub struct Work {
    /// This run can give work.
    pub(crate) is_available: bool,
    /// Why the work that the run starts with is not in the cluster.
    pub(crate) obstacle: Option<String>,
    pub weakness: Option<Weakness>,
    pub(crate) loops_anyway: BTreeSet<String>,
    is_comparing: bool,
    /// By the index of its `reconciles`.
    pub(crate) assignments: BTreeMap<usize, Assignment>,
}

#[derive(Default)]
pub(crate) struct Assignment {
    /// What was given, in the words of whoever gave it.
    pub given: Vec<String>,
    pub last_given: Option<Duration>,
    /// A write to an object with this in its name acts on the work.
    name: Option<String>,
    reaction: Option<String>,
    /// From the rehearsal, at the last look since work was last given.
    pub differences: Vec<Difference>,
    pub end: Option<End>,
    /// What a control run showed, if there was one.
    pub reacts_without_faults: Option<bool>,
}

#[derive(Clone)]
pub(crate) enum End {
    Done(Compared),
    /// By this call.
    ActedOn(String),
    Refused(String),
}

impl Work {
    pub(crate) fn observe(&mut self, moment: Moment<'_>, now: Duration) {
        if let Event::Work { stage, .. } = moment.event {
            self.follow(stage, now);
        }
        let accepted =
            moment.traffic.filter(|_| moment.event.reply().is_some_and(Reply::is_accepted));
        let write = accepted.map(|(attempt, _)| &attempt.call).filter(|call| call.writes_work());
        let is_compared = self.is_comparing && self.weakness != Some(Weakness::NotCompared);
        for work in self.assignments.values_mut().filter(|work| work.end.is_none()) {
            if let Some((call, name)) =
                write.zip(work.name.as_ref()).filter(|_| work.reaction.is_none())
            {
                let mut names =
                    [&call.name, &call.generate_name, &call.namespace].into_iter().flatten();
                work.reaction = names.any(|it| it.contains(name)).then(|| call.to_string());
            }
            work.end = work.reaction.clone().filter(|_| !is_compared).map(End::ActedOn);
        }
    }

    pub(crate) fn follow(&mut self, stage: &WorkStage, now: Duration) {
        match stage.clone() {
            WorkStage::Available => self.is_available = true,
            WorkStage::Placing { obstacle } => self.obstacle = obstacle,
            WorkStage::Weak { weakness } => self.weakness = Some(weakness),
            WorkStage::LoopsAnyway { kinds } => self.loops_anyway = kinds,
            WorkStage::Comparing => self.is_comparing = true,
            WorkStage::GivenEarly { .. } => {}
            WorkStage::Given { expectation, what, name } => {
                let work = self.of(expectation);
                work.given.push(what);
                work.last_given = Some(now);
                work.name = name;
                work.differences.clear();
            }
            WorkStage::Differs { expectation, differences } => {
                self.of(expectation).differences = differences
            }
            WorkStage::Done { expectation, compared } => {
                let work = self.of(expectation);
                work.end = work.last_given.map(|_| End::Done(compared));
            }
            WorkStage::ActedOn { expectation, call } => {
                let work = self.of(expectation);
                work.end = work.last_given.map(|_| End::ActedOn(call));
            }
            // It is passed over while earlier work awaits its reaction.
            WorkStage::Refused { expectation, .. } if self.of(expectation).last_given.is_some() => {
            }
            WorkStage::Refused { expectation, reason }
            | WorkStage::Abandoned { expectation, reason } => {
                self.of(expectation).end = Some(End::Refused(reason))
            }
            WorkStage::Control { expectation, reacted } => {
                self.of(expectation).reacts_without_faults = Some(reacted)
            }
        }
    }

    fn of(&mut self, expectation: usize) -> &mut Assignment {
        self.assignments.entry(expectation).or_default()
    }

    pub(crate) fn reacts_without_faults(&self, expectation: usize) -> Option<bool> {
        self.assignments.get(&expectation)?.reacts_without_faults
    }
}
