//! One finding for each cause, and the report on them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use brownout_report::exploration::{
    CaseReport, CaseResult, ExplorationReport, Finding, Mistake, NotTried, Reason,
};
use brownout_verdict::Verdict;

use super::kin::Exits;
use super::wording::{effect, mishap, mistake, title};
use super::{Entry, Exploration, Kin, Policy};
use crate::digest::id_of;
use crate::judge::{Cause, Failure, Leak, Outcome, Trigger};
use crate::plan::{Aim, Family};

/// The cases of one finding, by their index. The first stands for them.
pub(crate) struct Group {
    pub kin: Kin,
    /// The ids of their causes.
    causes: BTreeSet<String>,
    pub cases: Vec<usize>,
    /// The case that should stand for them, whichever happened to finish first. It may be unproven.
    pub plainest: usize,
}

impl Group {
    fn id(&self) -> String {
        let only = self.causes.first().filter(|_| self.causes.len() == 1);
        only.cloned().unwrap_or_else(|| id_of(&self.kin))
    }

    /// A shard, or a run on a budget, may see only some of its causes, and so give it another of these.
    fn ids(&self) -> BTreeSet<String> {
        self.causes.iter().cloned().chain([id_of(&self.kin)]).collect()
    }
}

impl Exploration {
    fn failures(&self) -> impl Iterator<Item = (&Entry, &Failure)> {
        self.entries.iter().filter_map(|entry| Some((entry, entry.failure()?)))
    }

    pub(crate) fn groups(&self) -> Vec<Group> {
        let mut groups = Vec::<Group>::new();
        let exits = Exits::of(self);
        for (index, entry) in self.entries.iter().enumerate() {
            let Some(cause) = entry.failure().map(|failure| self.root_cause(entry, failure)) else {
                continue;
            };
            let kin = exits.kin_of(&cause);
            match groups.iter_mut().find(|group| group.kin == kin) {
                Some(group) => {
                    group.causes.insert(cause.id());
                    group.cases.push(index);
                }
                None => {
                    let causes = [cause.id()].into();
                    groups.push(Group { kin, causes, cases: vec![index], plainest: index })
                }
            }
        }
        for group in &mut groups {
            group.cases.sort_by_key(|index| {
                let entry = &self.entries[*index];
                let depth = if let Aim::Field { pointer, .. } = &entry.case.aim {
                    pointer.len()
                } else {
                    0
                };
                // An outage replays least surely.
                (entry.case.is_outage(), Reverse(depth))
            });
            group.plainest = group.cases[0];
            group.cases.sort_by_key(|index| {
                self.entries[*index].failure().map(|it| (!it.has_replayed, !it.is_proven))
            });
        }
        groups
    }

    /// What only the other cases can tell.
    fn root_cause(&self, entry: &Entry, failure: &Failure) -> Cause {
        match &failure.cause {
            // Removing a field removes those inside it, so the innermost that fails is the cause.
            Cause::Exit(Trigger::Field { plural, pointer }) => {
                let inner = self.failures().filter_map(|(_, other)| match &other.cause {
                    Cause::Exit(Trigger::Field { plural: theirs, pointer: inner })
                        if theirs == plural && inner.starts_with(&format!("{pointer}/")) =>
                    {
                        Some((inner, &other.cause))
                    }
                    _ => None,
                });
                let innermost = inner.max_by_key(|(pointer, _)| (pointer.len(), *pointer));
                innermost.map_or(&failure.cause, |(_, cause)| cause).clone()
            }
            // The call is guarded against every other fault, so a later one met the outage.
            Cause::Exit(_)
                if self
                    .failures()
                    .all(|(other, it)| it.cause != failure.cause || other.case.is_outage()) =>
            {
                Cause::Exit(Trigger::Outage { target: entry.case.target().into() })
            }
            // Only a write that is repeated after one error has retries to run out of.
            Cause::OutOfRetries(write) => {
                let target = entry.case.target().into();
                let error = self.entries.iter().find(|other| write.gets_one_error_in(&other.case));
                match error.map(|error| &error.outcome) {
                    Some(Outcome::Passed) => Cause::OutOfRetries(Trigger::Outage { target }),
                    _ => Cause::GivesUp { target, lacks_watches: false },
                }
            }
            cause => cause.clone(),
        }
    }

    pub(crate) fn finding(&self, group: &Group, policy: &Policy) -> Option<Finding> {
        let entry = &self.entries[*group.cases.first()?];
        let failure = entry.failure()?;
        let cause = self.root_cause(entry, failure);
        let severity = cause.severity();
        let mut run = failure.report.clone();
        match cause {
            Cause::Destroyed { .. } => mistake(&entry.case).advise(&mut run),
            Cause::Leak { mistake: Leak::CreatesTwice, .. } => {
                Mistake::CreatesTwice.advise(&mut run)
            }
            Cause::Leak { mistake: Leak::TrustsStaleRead, .. } => {
                Mistake::TrustsStaleRead.advise(&mut run)
            }
            Cause::Leak { mistake: Leak::ForgetsCleanUp, .. } => {
                Mistake::ForgetsCleanUp.advise(&mut run)
            }
            Cause::HotLoop { .. } => Mistake::LoopsOnError.advise(&mut run),
            _ => {}
        }
        // A stage that the case never reached has no writes to miss.
        let stages = Vec::from_iter(
            failure.profile["stages"].as_array().into_iter().flatten().map(|it| &it["name"]),
        );
        let last = failure
            .scene
            .as_ref()
            .and_then(|scene| stages.iter().position(|it| **it == scene.stage));
        let reached = &stages[..last.map_or(stages.len(), |last| last + 1)];
        let has_stage =
            |stage: &String| stages.is_empty() || reached.iter().any(|it| **it == *stage);
        let summary = format!("After {}, {}", entry.case.title(), effect(&cause, failure));
        let title = title(&entry.case, &cause, failure, &self.vocabulary);
        Some(Finding {
            excuse: policy.excuse(&group.ids(), severity),
            id: group.id(),
            severity,
            title: title.unwrap_or_else(|| summary.clone()),
            summary,
            mishap: failure.scene.as_ref().map(|_| mishap(&entry.case)),
            log: failure.scene.iter().flat_map(|scene| scene.log.clone()).collect(),
            profile: failure.file.clone(),
            cases: group.cases.clone(),
            run,
            differences: failure.differences.clone(),
            clean: self.clean_deeds.iter().filter(|deed| has_stage(&deed.stage)).cloned().collect(),
            faulted: failure.deeds.clone(),
        })
    }

    pub(crate) fn report(&self, policy: &Policy) -> ExplorationReport {
        let groups = self.groups();
        let shown: BTreeSet<_> = groups.iter().flat_map(Group::ids).collect();
        let findings: Vec<_> =
            groups.iter().filter_map(|group| self.finding(group, policy)).collect();
        let cases: Vec<_> = self.entries.iter().map(case_report).collect();
        let mut notes = Vec::from_iter(self.notes.iter().cloned());
        let has = |results: &[CaseResult]| cases.iter().any(|case| results.contains(&case.result));
        let is_whole = !has(&[CaseResult::Untried, CaseResult::OtherShard]);
        let gone = policy.known().filter(|id| is_whole && !shown.contains(*id));
        notes.extend(gone.map(|id| format!("The known finding {id} did not show.")));
        let tried_nothing = !has(&[CaseResult::Pass, CaseResult::Fail]);
        notes.extend(tried_nothing.then(|| "No case was decided, so nothing is known.".into()));
        let verdict = if findings.iter().any(|finding| finding.excuse.is_none()) {
            Verdict::Fail
        } else if tried_nothing
            || has(&[CaseResult::Untried, CaseResult::Flaky, CaseResult::Inconclusive])
        {
            Verdict::Inconclusive
        } else {
            Verdict::Pass
        };
        let unreached =
            self.entries.iter().filter(|entry| matches!(entry.outcome, Outcome::Unreached));
        let unreached = unreached.map(|Entry { case, .. }| NotTried {
            call: case.label.clone(),
            reason: match case.fault.family {
                Family::StaleRead if matches!(case.aim, Aim::Past { .. } | Aim::Rules(_)) => {
                    Reason::ReadsConsistently
                }
                Family::WatchBookmark => Reason::AllowsNoBookmarks,
                _ => Reason::DidNotCome,
            },
        });
        let mut not_tried = self.not_tried.clone();
        not_tried.extend(unreached);
        ExplorationReport {
            verdict,
            findings,
            cases,
            not_tried: not_tried.into_iter().collect(),
            notes,
        }
    }
}

pub(crate) fn case_report(Entry { case, outcome }: &Entry) -> CaseReport {
    let (result, detail) = match outcome {
        Outcome::OtherShard => (CaseResult::OtherShard, ""),
        Outcome::Untried => (CaseResult::Untried, ""),
        Outcome::Unreached => (CaseResult::Unreached, ""),
        Outcome::Passed => (CaseResult::Pass, ""),
        Outcome::Inconclusive { detail } => (CaseResult::Inconclusive, &**detail),
        Outcome::Flaky { detail } => (CaseResult::Flaky, &**detail),
        Outcome::Found(failure) => (CaseResult::Fail, &*failure.report.summary),
    };
    CaseReport {
        call: case.label.clone(),
        fault: case.fault.to_string(),
        result,
        detail: detail.into(),
    }
}
