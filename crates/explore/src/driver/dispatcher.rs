//! Gives idle workers the runs that the agenda asks for, and the agenda what they have shown.

use std::cell::LazyCell;
use std::time::Instant;

use brownout_base::Error;
use brownout_end_state::Baseline;
use brownout_verdict::Verdict;

use super::pool::{Order, Pool};
use crate::judge::{self, Agenda, Attempt, NextRun, Outcome, Ran};
use crate::merge::Exploration;
use crate::plan::{Case, Family, Manner, Profiles};

/// One worker in so many may replay a suspicion while cases are still waiting, so that long waits overlap.
const WORKERS_FOR_EACH_REPLAY: usize = 3;

pub(super) struct Dispatcher<'a> {
    pub agenda: Agenda,
    profiles: &'a Profiles,
    cases: Vec<Case>,
    /// When no further case begins, unless it was begun ahead.
    deadline: Option<Instant>,
    was_renamed: bool,
}

impl<'a> Dispatcher<'a> {
    pub fn new(
        exploration: &Exploration,
        baseline: Baseline,
        profiles: &'a Profiles,
        deadline: Option<Instant>,
    ) -> Self {
        let entries = &exploration.entries;
        let untried = entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| matches!(entry.outcome, Outcome::Untried));
        let mut agenda =
            Agenda::new(untried.map(|(index, entry)| (index, entry.case.clone())), baseline);
        for entry in entries {
            entry.failure().inspect(|found| agenda.confirm(&found.cause, entry.case.is_outage()));
        }
        let cases = entries.iter().map(|entry| entry.case.clone()).collect();
        Self { agenda, profiles, cases, deadline, was_renamed: false }
    }

    /// Starts one run, if the pool has room.
    pub fn dispatch(&mut self, pool: &mut Pool<'_>) -> Option<NextRun> {
        if !pool.has_room() {
            return None;
        }
        let replays = pool.awaited().filter(|it| matches!(it, NextRun::Replay(..))).count();
        let may_replay_first = replays < pool.size() / WORKERS_FOR_EACH_REPLAY;
        // One worker stays free for what the running cases may ask for.
        let has_spare = pool.idle.len() > 1 && pool.awaited().next().is_some();
        let may_begin = self.deadline.is_none_or(|deadline| Instant::now() < deadline);
        let Self { agenda, profiles, .. } = self;
        let is_ahead = |case: &Case| {
            let order = LazyCell::new(|| order_of(case, Manner::Brief, profiles));
            pool.offers().any(|offer| *offer == *order)
        };
        let next = agenda
            .next_run(|_| false)
            .or_else(|| may_replay_first.then(|| agenda.spare_run())?)
            .or_else(|| agenda.next_run(|case| may_begin || is_ahead(case)))
            .or_else(|| has_spare.then(|| agenda.spare_run())?)?;
        pool.start(next, self.order(next));
        Some(next)
    }

    fn order(&mut self, next: NextRun) -> Order {
        match next {
            NextRun::Try(index, manner) | NextRun::Replay(index, manner) => {
                order_of(&self.cases[index], manner, self.profiles)
            }
            NextRun::CleanCheck => {
                // A field that names the leader is no difference, so every other clean run has another name.
                let hands_over = self.cases.iter().any(|it| it.fault.family == Family::HandOver);
                self.was_renamed = hands_over && !self.was_renamed;
                let profile = self.profiles.clean_check();
                Order { profile, timeout: None, is_renamed: self.was_renamed }
            }
        }
    }

    /// Returns whether clean runs have turned out to differ in a further place.
    pub fn hand_in(&mut self, purpose: NextRun, ran: &Result<Ran, Error>) -> bool {
        let agenda = &mut self.agenda;
        let unsteady = agenda.baseline.unsteady.len();
        match (purpose, ran) {
            (NextRun::Replay(..), _) => {}
            (NextRun::Try(index, manner), Ok(ran)) => {
                let attempt = judge::attempt(&self.cases[index], manner, self.profiles, ran);
                agenda.finish_try(index, manner, attempt)
            }
            (NextRun::Try(index, manner), Err(error)) => agenda.finish_try(
                index,
                manner,
                Attempt::Unknown(format!("it could not be run: {error}")),
            ),
            (NextRun::CleanCheck, Ok(ran)) if ran.report.verdict == Verdict::Pass => {
                agenda.finish_clean_check(Some(&[]))
            }
            (NextRun::CleanCheck, ran) => {
                let differences = ran.as_ref().ok().and_then(Ran::differences);
                agenda.finish_clean_check(differences.map(|(differences, _)| differences))
            }
        }
        agenda.baseline.unsteady.len() > unsteady
    }
}

fn order_of(case: &Case, manner: Manner, profiles: &Profiles) -> Order {
    let timeout = profiles.timeout(case, manner);
    Order { profile: profiles.case(case, manner), timeout, is_renamed: false }
}
