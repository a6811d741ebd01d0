//! The course of a run: its clock, its rules and its steps.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{
    EndReason, Event, Exit, ReplyClass, RuleRef, RunId, RunSetup, Task, Tolerances, WatchedTarget,
};
use brownout_profiles::{Anchor, Fault, Rule, Step};

use crate::seconds::Seconds;

/// Times are on the journal's clock.
pub struct RunState {
    pub id: RunId,
    pub setup: Arc<RunSetup>,
    pub now: Duration,
    pub armed: Duration,
    pub zero: Option<Duration>,
    pub cleared: Option<Duration>,
    pub ended: Option<EndReason>,
    pub rules: Vec<RuleState>,
    /// How often a rule's window has opened.
    pub(crate) openings: u64,
    /// When the last rule that can end did.
    pub finite_rules_over: Option<Duration>,
    /// A fault has hit what the subject's own server depends on, and so explains that server's trouble.
    pub faults_a_dependency: bool,
    pub steps: Steps,
    /// Why evidence is missing, as the journal first said it.
    pub gap: Option<String>,
}

#[derive(Default)]
pub struct RuleState {
    pub started: Option<Duration>,
    pub active: bool,
    pub first_hit: Option<Duration>,
    last_hit: Option<Duration>,
    pub ended: Option<Duration>,
    hits: u64,
    /// The rule turns dials away, and this host cannot see them.
    pub blind: bool,
}

#[derive(Default)]
pub struct Steps {
    /// How many are done, in order.
    pub done: usize,
    last_ended: Option<Duration>,
    /// The crashes that are done, although a step before them is not.
    pub done_early: BTreeSet<usize>,
    /// Its index, and its output.
    pub failed: Option<(usize, Exit, String)>,
}

impl RuleState {
    /// `None` where dials may have been turned away unseen.
    pub fn hits(&self) -> Option<u64> {
        (!self.blind || self.started.is_none()).then_some(self.hits)
    }

    /// The first hit, or the earliest that an unseen one could be.
    fn hit(&self) -> Option<Duration> {
        if self.blind { self.started } else { self.first_hit }
    }
}

impl Steps {
    fn finish(&mut self, index: usize, exit: Exit, output: &str, now: Duration) {
        if index > self.done {
            self.done_early.insert(index);
        } else if index == self.done {
            self.done += 1;
            while self.done_early.remove(&self.done) {
                self.done += 1;
            }
            self.last_ended = Some(now);
            if !exit.is_success() {
                self.failed = Some((index, exit, output.into()));
            }
        }
    }
}

impl RunState {
    pub(crate) fn new(id: RunId, setup: Arc<RunSetup>, now: Duration) -> Self {
        let counted = |rule: &Rule| {
            setup.targets.iter().any(|target| *target.name == rule.target && target.counts_dials)
        };
        let state = |rule: &Rule| RuleState {
            blind: rule.inject.closes_endpoint() && !counted(rule),
            ..RuleState::default()
        };
        Self {
            id,
            rules: setup.profile.faults.iter().map(state).collect(),
            openings: 0,
            setup,
            now,
            armed: now,
            zero: None,
            cleared: None,
            ended: None,
            finite_rules_over: None,
            faults_a_dependency: false,
            steps: Steps::default(),
            gap: None,
        }
    }

    pub(crate) fn observe(&mut self, event: &Event) {
        let now = self.now;
        match event {
            Event::Started { earliest_micros, .. } => {
                let zero = earliest_micros.map_or(now, Duration::from_micros).min(now);
                self.zero = Some(zero);
                // Faults may have been in place before, but their time counts from here.
                self.rules.iter_mut().for_each(|rule| rule.started = rule.started.map(|_| zero));
            }
            Event::Cleared { .. } => self.cleared = Some(now),
            Event::FaultStarted { rule } => {
                self.openings += 1;
                self.update_rule(rule, |state| {
                    state.started.get_or_insert(now);
                    state.active = true;
                });
            }
            Event::FaultSpent { rule } => self.update_rule(rule, |state| {
                state.active = false;
                state.ended = Some(now);
            }),
            Event::FaultEnded { rule, last } => self.update_rule(rule, |state| {
                state.active = false;
                state.ended = state.ended.or(last.then_some(now));
            }),
            Event::Hit { rule, .. } if rule.run == self.id => self.update_rule(rule, |state| {
                state.first_hit.get_or_insert(now);
                state.last_hit = Some(now);
                state.hits += 1;
            }),
            Event::Command { task: Task::Step(index), exit, output, .. } => {
                self.steps.finish(*index, *exit, output, now)
            }
            Event::Gap { reason, .. } => _ = self.gap.get_or_insert_with(|| reason.clone()),
            _ => return,
        }
        self.finite_rules_over = self.compute_finite_rules_over();
    }

    fn update_rule(&mut self, rule: &RuleRef, update: impl FnOnce(&mut RuleState)) {
        let Some(index) = self.setup.profile.rule_index(&rule.rule) else { return };
        update(&mut self.rules[index]);
        self.faults_a_dependency |= self.rules[index].hit().is_some()
            && !self.is_direct(&self.setup.profile.faults[index].target);
    }

    /// Goes back to an earlier moment, until `turn_forward`. Gives which rules are active now.
    pub(crate) fn turn_back(&mut self, at: Duration) -> Vec<bool> {
        self.now = at;
        let turn = |rule: &mut RuleState| {
            let was_active = rule.started.is_some_and(|started| started <= at)
                && rule.ended.is_none_or(|ended| at < ended);
            std::mem::replace(&mut rule.active, was_active)
        };
        self.rules.iter_mut().map(turn).collect()
    }

    pub(crate) fn turn_forward(&mut self, now: Duration, active: Vec<bool>) {
        self.now = now;
        self.rules.iter_mut().zip(active).for_each(|(rule, active)| rule.active = active);
    }

    pub fn tolerances(&self) -> &Tolerances {
        &self.setup.tolerances
    }

    pub fn rule(&self, name: &str) -> Option<(&Rule, &RuleState)> {
        self.rules().nth(self.setup.profile.rule_index(name)?)
    }

    /// Whether this is a hit by one of this run's rules.
    pub fn is_own_hit(&self, event: &Event) -> bool {
        matches!(event, Event::Hit { rule, .. } if rule.run == self.id)
    }

    /// The same, or the start of a rule that turns dials away unseen.
    pub fn may_be_own_hit(&self, event: &Event) -> bool {
        let Event::FaultStarted { rule } = event else { return self.is_own_hit(event) };
        self.rule(&rule.rule).is_some_and(|(_, state)| state.blind)
    }

    /// Whether a rule that repeats opens its window, or makes one of its several hits.
    pub fn begins_round(&self, event: &Event) -> bool {
        let rule = event.rule().filter(|it| it.run == self.id).and_then(|it| self.rule(&it.rule));
        rule.is_some_and(|(rule, _)| match event {
            Event::FaultStarted { .. } => rule.every.is_some(),
            Event::Hit { .. } => rule.every.is_none() && rule.times > Some(1),
            _ => false,
        })
    }

    /// Whether this is a hit on a request that the server carries out all the same.
    pub fn loses_response(&self, event: &Event) -> bool {
        let Event::Hit { rule: hit, .. } = event else { return false };
        self.rule(&hit.rule).is_some_and(|(rule, _)| matches!(rule.inject, Fault::LoseResponse(_)))
    }

    /// Whether a failure is a fault's doing, directly or by way of the real server.
    pub fn provoked(&self, event: &Event) -> bool {
        event.reply().is_none_or(|reply| {
            reply.fault.is_some()
                || (reply.class() == ReplyClass::Transient && self.any_fault_active())
        })
    }

    pub fn is_due(&self, step: &Step, at: Duration) -> bool {
        self.anchor(&step.from).is_some_and(|from| from + step.after.0 <= at)
    }

    /// Whether the profile's first step was due by `at`.
    pub fn steps_have_begun(&self, at: Duration) -> bool {
        self.setup.profile.steps.first().is_some_and(|step| self.is_due(step, at))
    }

    /// When the last step ended, or time zero if there are none.
    pub fn steps_over(&self) -> Option<Duration> {
        let are_over = self.steps.done >= self.setup.profile.steps.len();
        self.steps.last_ended.or(self.zero).filter(|_| are_over)
    }

    /// The rule that hit last, or may have unseen.
    pub fn last_hitter(&self) -> Option<&Rule> {
        let hits =
            self.rules().filter_map(|(rule, state)| Some((state.last_hit.or(state.hit())?, rule)));
        hits.max_by_key(|(at, _)| *at).map(|(_, rule)| rule)
    }

    pub fn rules(&self) -> impl Iterator<Item = (&Rule, &RuleState)> {
        self.setup.profile.faults.iter().zip(&self.rules)
    }

    /// The rules that the run waits for. An optional rule holds it up only by the clock.
    pub fn pending_rules(&self) -> impl Iterator<Item = (&Rule, &RuleState)> {
        self.rules().filter(|(rule, state)| {
            let on_the_clock = if state.started.is_some() {
                rule.span().is_some()
            } else {
                rule.trigger.is_none()
            };
            let unfinished =
                if rule.is_endless() { state.started.is_none() } else { state.ended.is_none() };
            self.cleared.is_none() && unfinished && (!rule.optional || on_the_clock)
        })
    }

    fn compute_finite_rules_over(&self) -> Option<Duration> {
        if self.pending_rules().next().is_some() {
            return None;
        }
        let last_activity = |(rule, state): (&Rule, &RuleState)| match rule.is_endless() {
            true => state.ended.or(state.started),
            false => state.ended.or(state.last_hit).or(state.started),
        };
        self.rules().filter_map(last_activity).chain(self.zero).max()
    }

    /// When the last fault ended, endless ones included.
    pub fn faults_over(&self) -> Option<Duration> {
        self.finite_rules_over
            .filter(|_| self.cleared.is_some() || !self.setup.profile.has_endless_rule())
    }

    pub fn first_fault(&self) -> Option<Duration> {
        self.rules.iter().filter_map(|rule| rule.started).min()
    }

    /// With no rules at all, time zero stands in.
    pub fn first_hit(&self) -> Option<Duration> {
        if self.rules.is_empty() {
            self.zero
        } else {
            self.rules.iter().filter_map(RuleState::hit).min()
        }
    }

    pub fn any_fault_active(&self) -> bool {
        self.rules.iter().any(|rule| rule.active)
    }

    pub fn anchor(&self, anchor: &Anchor) -> Option<Duration> {
        let rule = |name: &str| self.rule(name).map(|(_, state)| state);
        match anchor {
            Anchor::Start => self.zero,
            Anchor::RuleStart(name) => rule(name)?.started,
            Anchor::RuleHit(name) => rule(name)?.hit(),
            Anchor::RuleEnd(name) => rule(name)?.ended.or(self.cleared),
        }
    }

    pub fn target(&self, name: &str) -> Option<&WatchedTarget> {
        self.setup.targets.iter().find(|target| &*target.name == name)
    }

    /// Whether the subject itself is this target's client.
    pub fn is_direct(&self, target: &str) -> bool {
        self.target(target).is_some_and(|target| !target.indirect)
    }

    /// The time of the run right now.
    pub fn clock(&self) -> Seconds {
        self.clock_at(self.now)
    }

    pub fn clock_at(&self, at: Duration) -> Seconds {
        Seconds(at.saturating_sub(self.zero.unwrap_or(self.armed)))
    }

    pub fn since(&self, at: Duration) -> Seconds {
        Seconds(self.now.saturating_sub(at))
    }
}
