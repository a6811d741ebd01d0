//! Which run to make next, so that no cause is waited out twice and no difference is taken on trust.

use std::collections::{BTreeMap, HashMap, HashSet};

use brownout_end_state::{Baseline, Place};
use brownout_journal::Difference;

use super::trial::{Next, Trial};
use super::{Attempt, Cause, Failure, Outcome};
use crate::plan::{Case, Manner};

/// Before a difference is a finding, this many further clean runs must lack it.
const CLEAN_CHECKS: usize = 4;
const MAX_CLEAN_CHECKS: usize = 24;

/// One run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NextRun {
    /// The case with this index.
    Try(usize, Manner),
    CleanCheck,
    /// The case with this index once more, for its finding. It decides nothing here.
    Replay(usize, Manner),
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    /// The case with this index is finding out. Others that look the same wait for it.
    Suspected(usize),
    Confirmed,
    /// An outage hits many calls and replays least surely, so a single fault should show it too.
    ConfirmedByOutage,
    /// It went away for one case, so each must find out for itself.
    Doubtful,
}

struct Item {
    case: Case,
    trial: Trial,
    is_running: bool,
    is_decided: bool,
    is_replayed: bool,
}

pub(crate) struct Agenda {
    /// By index, which is also their order.
    items: BTreeMap<usize, Item>,
    causes: HashMap<Cause, Standing>,
    pub baseline: Baseline,
    seen_before_fault: BTreeMap<Place, usize>,
    checks_running: usize,
    checks_in_a_row: usize,
    checks_made: usize,
    decisions: Vec<(usize, Outcome)>,
}

impl Agenda {
    pub fn new(cases: impl IntoIterator<Item = (usize, Case)>, baseline: Baseline) -> Self {
        let item = |(index, case)| {
            let (trial, is_running, is_decided, is_replayed) = Default::default();
            (index, Item { case, trial, is_running, is_decided, is_replayed })
        };
        Self {
            items: cases.into_iter().map(item).collect(),
            causes: HashMap::new(),
            baseline,
            seen_before_fault: BTreeMap::new(),
            checks_running: 0,
            checks_in_a_row: 0,
            checks_made: 0,
            decisions: Vec::new(),
        }
    }

    /// Notes that a case has shown a cause for certain.
    pub fn confirm(&mut self, cause: &Cause, by_outage: bool) {
        let standing = self.causes.entry(cause.clone()).or_insert(Standing::Doubtful);
        if !by_outage {
            *standing = Standing::Confirmed;
        } else if *standing != Standing::Confirmed {
            *standing = Standing::ConfirmedByOutage;
        }
    }

    pub fn undecided(&self) -> usize {
        self.items.values().filter(|item| !item.is_decided).count()
    }

    /// Those since the last call. A finding that clean runs have since shown too is `Untried` again.
    pub fn take_decisions(&mut self) -> Vec<(usize, Outcome)> {
        std::mem::take(&mut self.decisions)
    }

    /// Cases that have begun come first, and then the others that `may_begin` takes.
    pub fn next_run(&mut self, may_begin: impl Fn(&Case) -> bool) -> Option<NextRun> {
        let open = || self.items.iter().filter(|(_, item)| !item.is_decided);
        let doubts_state = open()
            .any(|(_, item)| item.trial.suspicion().is_some_and(|it| !it.differences.is_empty()));
        if doubts_state
            && !self.is_vetted()
            && self.checks_in_a_row + self.checks_running < CLEAN_CHECKS
        {
            self.checks_running += 1;
            return Some(NextRun::CleanCheck);
        }
        let ready = |begun: bool| {
            let idle =
                open().filter(|(_, item)| !item.is_running && item.trial.has_begun() == begun);
            let allowed = idle.filter(|(_, item)| begun || may_begin(&item.case));
            allowed.filter(|(index, item)| !self.waits(**index, item)).find_map(|(index, item)| {
                if let Next::Run(manner) = self.next_for(item) {
                    Some((*index, manner))
                } else {
                    None
                }
            })
        };
        let (index, manner) = ready(true).or_else(|| ready(false))?;
        let item = self.items.get_mut(&index)?;
        item.is_running = true;
        if let Some(failure) = item.trial.suspicion() {
            let standing =
                self.causes.entry(failure.cause.clone()).or_insert(Standing::Suspected(index));
            if *standing == Standing::ConfirmedByOutage {
                *standing = Standing::Suspected(index);
            }
        }
        Some(NextRun::Try(index, manner))
    }

    /// A replay that a finding is likely to need in the end. A case that is waited out itself needs only a brief one.
    pub fn spare_run(&mut self) -> Option<NextRun> {
        let mut causes = HashSet::new();
        let mut is_due = |item: &Item| {
            let cause = item.trial.suspicion().map(|failure| &failure.cause);
            let stands = |cause: &&Cause| {
                matches!(self.causes.get(cause), Some(Standing::Suspected(_) | Standing::Confirmed))
            };
            let cause = cause.filter(|it| it.may_heal() && !item.case.is_outage()).filter(stands);
            cause.is_some_and(|cause| causes.insert(cause.anywhere())) && !item.is_replayed
        };
        let (index, item) = self.items.iter_mut().find(|(_, item)| is_due(item))?;
        item.is_replayed = true;
        let failure = item.trial.suspicion()?;
        let is_waited_out = failure.is_proven
            || self.causes.get(&failure.cause) == Some(&Standing::Suspected(*index));
        Some(NextRun::Replay(*index, if is_waited_out { Manner::Brief } else { Manner::Patient }))
    }

    pub fn finish_try(&mut self, index: usize, manner: Manner, mut attempt: Attempt) {
        if let Attempt::Failed(failure) = &mut attempt
            && let Some(cause) = self.cause_without_retries(&failure.cause)
        {
            failure.cause = cause;
        }
        if let Attempt::Unsteady(differences) = &attempt {
            self.note_before_fault(differences, manner);
        }
        if let Some(item) = self.items.get_mut(&index) {
            item.is_running = false;
            item.trial.add(manner, attempt);
        }
        self.decide();
    }

    /// A write that does not survive one error has no retries for an outage to outlast, which needs no wait of its own.
    fn cause_without_retries(&self, cause: &Cause) -> Option<Cause> {
        let Cause::OutOfRetries(write) = cause else { return None };
        let error = self.items.values().find(|item| write.gets_one_error_in(&item.case))?;
        let target = error.case.target().into();
        error.trial.has_only_failed().then_some(Cause::GivesUp { target, lacks_watches: false })
    }

    /// `None` for a run that could not be compared.
    pub fn finish_clean_check(&mut self, differences: Option<&[Difference]>) {
        self.checks_running -= 1;
        self.checks_made += 1;
        match differences {
            Some([]) => self.checks_in_a_row += 1,
            Some(differences) => {
                self.checks_in_a_row = 0;
                self.baseline.unsteady.extend(differences.iter().map(Place::from));
            }
            None => {}
        }
        self.decide();
    }

    /// A first try may only have been hasty, which makes whole objects seem to be missing.
    fn note_before_fault(&mut self, differences: &[Difference], manner: Manner) {
        for place in differences.iter().map(Place::from) {
            let times = self.seen_before_fault.entry(place.clone()).or_default();
            *times += 1;
            if manner == Manner::Patient
                || (*times > 1 && differences.iter().all(|it| !it.path.is_empty()))
            {
                self.baseline.unsteady.insert(place);
            }
        }
    }

    fn is_vetted(&self) -> bool {
        self.checks_in_a_row >= CLEAN_CHECKS || self.checks_made >= MAX_CLEAN_CHECKS
    }

    fn next_for(&self, item: &Item) -> Next {
        item.trial.next(&item.case, |cause| match self.causes.get(cause) {
            Some(Standing::ConfirmedByOutage) => item.case.is_outage(),
            standing => standing == Some(&Standing::Confirmed),
        })
    }

    fn waits(&self, index: usize, item: &Item) -> bool {
        let standing = item.trial.suspicion().and_then(|failure| self.causes.get(&failure.cause));
        matches!(standing, Some(Standing::Suspected(other)) if *other != index)
    }

    fn decide(&mut self) {
        self.void_unsteady_failures();
        // One decision can confirm the cause that others wait for.
        while let Some((index, outcome)) =
            self.items.iter().find_map(|(index, item)| Some((*index, self.decision(item)?)))
        {
            if let Outcome::Found(failure) = &outcome {
                self.confirm(&failure.cause, self.items[&index].case.is_outage());
            }
            self.items.entry(index).and_modify(|item| item.is_decided = true);
            self.decisions.push((index, outcome));
        }
        for (cause, standing) in &mut self.causes {
            let Standing::Suspected(index) = standing else { continue };
            let item = self.items.get(index).filter(|item| !item.is_decided);
            if item.and_then(|item| item.trial.suspicion()).is_none_or(|it| it.cause != *cause) {
                *standing = Standing::Doubtful;
            }
        }
    }

    fn decision(&self, item: &Item) -> Option<Outcome> {
        if item.is_decided || item.is_running {
            return None;
        }
        match self.next_for(item) {
            Next::Run(_) => None,
            Next::Decided(Outcome::Found(failure)) if !failure.differences.is_empty() => {
                if self.checks_in_a_row >= CLEAN_CHECKS {
                    return Some(Outcome::Found(failure));
                }
                let detail =
                    format!("{}, but clean runs keep differing too", failure.report.summary);
                self.is_vetted().then_some(Outcome::Inconclusive { detail })
            }
            Next::Decided(outcome) => Some(outcome),
        }
    }

    fn void_unsteady_failures(&mut self) {
        let is_void = |failure: &Failure| {
            failure.differences.first().is_some_and(|it| !self.baseline.counts(it))
        };
        for (index, item) in &mut self.items {
            let cause = item.trial.suspicion().map(|failure| failure.cause.clone());
            if item.trial.forget_failures(is_void) && std::mem::take(&mut item.is_decided) {
                self.decisions.push((*index, Outcome::Untried));
                self.causes.extend(cause.map(|cause| (cause, Standing::Doubtful)));
            }
        }
    }
}
