//! What has happened in one run, for all its expectations to share.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Event, Exit, Kind, RunId, RunSetup, Task, WatchedTarget, WorkStage};
use brownout_profiles::{Anchor, Fault, Protocol, Rule};

use super::failed_calls::FailedCalls;
use super::fitness::{Circumstances, Fitness};
use super::ledger::{Attempt, Ledger, Turn};
use super::outages::Outages;
use super::programs::Programs;
use super::seconds;

const FAILED_CALLS_KEPT: usize = 10_000;

/// Whose traffic a judge is shown.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Whose {
    Everyone,
    Process(u32),
    /// What comes from this address, and is not attributed.
    Host(IpAddr),
}

impl Whose {
    pub fn of(call: &Call) -> Self {
        call.program.as_ref().map_or(Self::Host(call.client.ip()), |it| Self::Process(it.pid))
    }

    /// A server's calls to itself are nobody's.
    pub fn makes(self, call: &Call) -> bool {
        !call.to_itself && (self == Self::Everyone || self == Self::of(call))
    }
}

pub(super) struct Facts {
    pub run: RunId,
    pub whose: Whose,
    pub programs: Programs,
    pub setup: Arc<RunSetup>,
    pub now: Duration,
    pub armed: Duration,
    pub zero: Option<Duration>,
    pub cleared: Option<Duration>,
    pub rules: Vec<RuleFacts>,
    /// The indexes of the rules whose target the subject does not dial itself.
    rules_on_dependencies: Vec<usize>,
    pub subject: SubjectFacts,
    /// When each finished step ended.
    pub steps: Vec<Duration>,
    /// The crashes that are done, although a step before them is not.
    pub early_crashes: BTreeSet<usize>,
    pub failed_step: Option<String>,
    pub gap: Option<String>,
    pub outages: Outages,
    pub fitness: Fitness,
    /// The subject's calls that a fault made fail.
    pub failed_calls: FailedCalls,
    /// Connections that do not pass through Brownout.
    pub uncaptured: usize,
    /// When the last rule that can end did.
    pub finite_rules_over: Option<Duration>,
    /// Why the subject was found unable to work before any fault.
    pub unfit: Option<String>,
    pub work_available: bool,
    /// For each `reconciles` that had a control run, whether the subject reacted in it.
    pub work_controls: BTreeMap<usize, bool>,
}

#[derive(Default)]
pub(super) struct RuleFacts {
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
pub(super) struct SubjectFacts {
    pub starts: u32,
    pub output_recorded: bool,
    /// It is being stopped on purpose.
    pub stopping: bool,
    /// Its last exit that nobody asked for, until it starts again.
    pub exit: Option<(Duration, Exit)>,
    /// A server may have changed at its request, so a second start would meet another world.
    pub left_traces: bool,
    /// In its present life, it has opened a watch or written something.
    pub is_under_way: bool,
    /// It was under way when a fault last hit.
    pub was_hit_under_way: bool,
}

impl SubjectFacts {
    pub fn is_running(&self) -> bool {
        self.starts > 0 && self.exit.is_none()
    }
}

impl RuleFacts {
    /// `None` where dials may have been turned away unseen.
    pub fn hits(&self) -> Option<u64> {
        (!self.blind || self.started.is_none()).then_some(self.hits)
    }

    /// The first hit, or the earliest that an unseen one could be.
    fn hit(&self) -> Option<Duration> {
        if self.blind { self.started } else { self.first_hit }
    }
}

impl Facts {
    pub fn new(run: RunId, setup: Arc<RunSetup>, now: Duration) -> Self {
        let counted = |rule: &Rule| {
            setup.targets.iter().any(|target| *target.name == rule.target && target.counts_dials)
        };
        let rule_facts = |rule: &Rule| RuleFacts {
            blind: rule.inject.closes_endpoint() && !counted(rule),
            ..RuleFacts::default()
        };
        let faults = &setup.profile.faults;
        let is_on_dependency = |index: &usize| !is_direct(&setup, &faults[*index].target);
        Self {
            run,
            whose: Whose::Everyone,
            programs: Programs::default(),
            rules: faults.iter().map(rule_facts).collect(),
            rules_on_dependencies: (0..faults.len()).filter(is_on_dependency).collect(),
            setup,
            now,
            armed: now,
            zero: None,
            cleared: None,
            subject: SubjectFacts::default(),
            steps: Vec::new(),
            early_crashes: BTreeSet::new(),
            failed_step: None,
            gap: None,
            outages: Outages::default(),
            fitness: Fitness::default(),
            failed_calls: FailedCalls::owed_until_success(),
            uncaptured: 0,
            finite_rules_over: None,
            unfit: None,
            work_available: false,
            work_controls: BTreeMap::new(),
        }
    }

    /// Takes an event that concerns this run.
    pub fn observe(&mut self, event: &Event, traffic: Option<&(Attempt, Turn)>, ledger: &Ledger) {
        let now = self.now;
        if let Some(traffic) = traffic {
            self.observe_traffic(event, traffic, ledger);
        }
        self.uncaptured += match event {
            Event::Armed { .. } => ledger
                .attempts()
                .filter(|open| open.call.uncaptured && self.watches(&open.call.target))
                .count(),
            Event::Request { call, .. } => usize::from(call.uncaptured),
            _ => 0,
        };
        match event {
            Event::Started { .. } => {
                self.zero = Some(now);
                // Faults may have been in place before, but their time counts from here.
                self.rules.iter_mut().for_each(|rule| rule.started = rule.started.map(|_| now));
            }
            Event::Cleared { .. } => self.cleared = Some(now),
            Event::FaultStarted { rule } => self.update_rule(&rule.rule, |facts| {
                facts.started.get_or_insert(now);
                facts.active = true;
            }),
            Event::FaultSpent { rule } => self.update_rule(&rule.rule, |facts| {
                facts.active = false;
                facts.ended = Some(now);
            }),
            Event::FaultEnded { rule, last } => self.update_rule(&rule.rule, |facts| {
                facts.active = false;
                facts.ended = facts.ended.or(last.then_some(now));
            }),
            Event::Hit { rule, .. } if rule.run == self.run => {
                self.subject.was_hit_under_way = self.subject.is_under_way;
                self.update_rule(&rule.rule, |facts| {
                    facts.first_hit.get_or_insert(now);
                    facts.last_hit = Some(now);
                    facts.hits += 1;
                })
            }
            Event::SubjectStarted { output, .. } => {
                let subject = &mut self.subject;
                subject.output_recorded =
                    *output && (subject.starts == 0 || subject.output_recorded);
                subject.starts += 1;
                subject.exit = None;
                subject.is_under_way = false;
                self.fitness.start_life();
            }
            Event::SubjectStopping { .. } => self.subject.stopping = true,
            Event::SubjectExited { exit, .. } if !self.subject.stopping => {
                self.subject.exit = Some((now, *exit))
            }
            Event::Command { task: Task::Step(index), exit, output, .. }
                if *index == self.steps.len() =>
            {
                self.steps.push(now);
                while self.early_crashes.remove(&self.steps.len()) {
                    self.steps.push(now);
                }
                if !exit.is_success() {
                    self.failed_step = Some(format!("step {} {exit}: {output}", index + 1));
                }
            }
            Event::Command { task: Task::Step(index), .. } if *index > self.steps.len() => {
                self.early_crashes.insert(*index);
            }
            Event::Unfit { reason, .. } => drop(self.unfit.get_or_insert_with(|| reason.clone())),
            Event::Work { stage: WorkStage::Available, .. } => self.work_available = true,
            Event::Gap { reason, .. } => drop(self.gap.get_or_insert_with(|| reason.clone())),
            Event::Armed { .. } | Event::Upstream { .. } => {
                let targets = &self.setup.targets;
                // A machine may be offline, and a subject's private network has its nameservers whether or not it asks them.
                let matters = |it: &&WatchedTarget| !(it.indirect && it.protocol == Protocol::Dns);
                let is_watched =
                    |name: &str| targets.iter().filter(matters).any(|target| &*target.name == name);
                self.outages.follow_upstreams(ledger, is_watched, now);
            }
            _ => return,
        }
        self.finite_rules_over = self.compute_finite_rules_over();
    }

    fn observe_traffic(&mut self, event: &Event, traffic: &(Attempt, Turn), ledger: &Ledger) {
        let (attempt, turn) = traffic;
        let call = &attempt.call;
        if !self.is_direct(&call.target) {
            return;
        }
        if let Event::Hit { id, .. } = event {
            self.outages.excuse(ledger.with_carried(*id));
        }
        if !self.faults_a_dependency() {
            self.outages.follow_request(event, attempt, self.now);
        }
        let is_kept = self.failed_calls.count() < FAILED_CALLS_KEPT
            && !call.is_housekeeping()
            && self.provoked(event);
        self.failed_calls.observe(event, traffic, self.now, || is_kept);
        let is_lost = self.loses_response(event);
        if is_lost {
            self.fitness.accept(call);
        } else if let Event::Response { reply, .. } = event {
            let circumstances = Circumstances {
                now: self.now,
                // Only a refusal needs it, and there may be many rules to ask.
                fault_active: !reply.is_accepted() && self.any_fault_active(),
                follows_step: self.steps_have_begun(self.now),
            };
            self.fitness.observe(attempt, reply, circumstances);
        }
        if is_lost || (*turn == Turn::Succeeded && call.is_work()) {
            let writes = call.is_write() && !call.is_housekeeping();
            self.subject.left_traces |= self.fitness.has_written()
                || !matches!(call.protocol, Protocol::Kubernetes | Protocol::Dns);
            self.subject.is_under_way |= writes || call.kind == Kind::Watch;
        }
    }

    /// Whether this is a hit on a request that the server carries out all the same.
    pub fn loses_response(&self, event: &Event) -> bool {
        let Event::Hit { rule: hit, .. } = event else { return false };
        self.rules().any(|(rule, _)| {
            *rule.name == *hit.rule && matches!(rule.inject, Fault::LoseResponse(_))
        })
    }

    /// Whether a failure is a fault's doing, directly or by way of the real server.
    pub fn provoked(&self, event: &Event) -> bool {
        event.reply().is_none_or(|reply| {
            // A real failure that trying again could cure. A client that hangs up has chosen not to wait.
            let is_transient = match reply.code.as_deref() {
                Some(code) => {
                    matches!(code, "429" | "500" | "502" | "503" | "504" | "14" | "SERVFAIL")
                }
                None => !reply.was_given_up(),
            };
            reply.fault.is_some() || (is_transient && self.any_fault_active())
        })
    }

    /// A fault has hit what the subject's own server depends on, and so explains that server's trouble.
    pub fn faults_a_dependency(&self) -> bool {
        self.rules_on_dependencies.iter().any(|index| self.rules[*index].hit().is_some())
    }

    /// Whether the profile's first step was due by `at`.
    pub fn steps_have_begun(&self, at: Duration) -> bool {
        let first = self.setup.profile.steps.first();
        first.is_some_and(|step| {
            self.anchor(&step.from).is_some_and(|from| from + step.after.0 <= at)
        })
    }

    /// The rule that hit last, or may have unseen.
    pub fn last_hitter(&self) -> Option<&Rule> {
        let hits =
            self.rules().filter_map(|(rule, state)| Some((state.last_hit.or(state.hit())?, rule)));
        hits.max_by_key(|(at, _)| *at).map(|(_, rule)| rule)
    }

    /// Shows the facts as of an earlier moment, until [`Facts::turn_forward`]. Gives which rules are active now.
    pub fn turn_back(&mut self, at: Duration) -> Vec<bool> {
        self.now = at;
        let was_active = |rule: &RuleFacts| {
            rule.started.is_some_and(|started| started <= at)
                && rule.ended.is_none_or(|ended| at < ended)
        };
        self.rules
            .iter_mut()
            .map(|rule| {
                let then = was_active(rule);
                std::mem::replace(&mut rule.active, then)
            })
            .collect()
    }

    pub fn turn_forward(&mut self, now: Duration, active: Vec<bool>) {
        self.now = now;
        self.rules.iter_mut().zip(active).for_each(|(rule, active)| rule.active = active);
    }

    fn update_rule(&mut self, name: &str, update: impl FnOnce(&mut RuleFacts)) {
        if let Some(index) = self.setup.profile.rule_index(name) {
            update(&mut self.rules[index]);
        }
    }

    pub fn rules(&self) -> impl Iterator<Item = (&Rule, &RuleFacts)> {
        self.setup.profile.faults.iter().zip(&self.rules)
    }

    /// The rules that the run waits for. An optional rule holds it up only by the clock.
    pub fn pending_rules(&self) -> impl Iterator<Item = (&Rule, &RuleFacts)> {
        self.rules().filter(|(rule, facts)| {
            let on_the_clock = if facts.started.is_some() {
                rule.span().is_some()
            } else {
                rule.trigger.is_none()
            };
            let unfinished =
                if rule.is_endless() { facts.started.is_none() } else { facts.ended.is_none() };
            self.cleared.is_none() && unfinished && (!rule.optional || on_the_clock)
        })
    }

    fn compute_finite_rules_over(&self) -> Option<Duration> {
        if self.pending_rules().next().is_some() {
            return None;
        }
        let last_activity = |(rule, facts): (&Rule, &RuleFacts)| match rule.is_endless() {
            true => facts.ended.or(facts.started),
            false => facts.ended.or(facts.last_hit).or(facts.started),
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
            self.rules.iter().filter_map(RuleFacts::hit).min()
        }
    }

    pub fn any_fault_active(&self) -> bool {
        self.rules.iter().any(|rule| rule.active)
    }

    pub fn anchor(&self, anchor: &Anchor) -> Option<Duration> {
        let rule = |name: &str| self.rules.get(self.setup.profile.rule_index(name)?);
        match anchor {
            Anchor::Start => self.zero,
            Anchor::RuleStart(name) => rule(name)?.started,
            Anchor::RuleHit(name) => rule(name)?.hit(),
            Anchor::RuleEnd(name) => rule(name)?.ended.or(self.cleared),
        }
    }

    /// When the last step ended, or time zero if there are none.
    pub fn steps_over(&self) -> Option<Duration> {
        self.steps
            .last()
            .copied()
            .or(self.zero)
            .filter(|_| self.steps.len() >= self.setup.profile.steps.len())
    }

    /// When the steps and the faults had all happened. An endless rule has once it hits.
    pub fn calm_since(&self) -> Option<Duration> {
        let faults = match self.subject.exit {
            Some((at, exit)) if self.setup.job && exit.is_success() => at,
            _ if self.setup.profile.has_endless_rule() => {
                self.finite_rules_over?.max(self.first_hit()?)
            }
            _ => self.finite_rules_over?,
        };
        Some(faults.max(self.steps_over()?))
    }

    /// Whether each program has a judge of its own below this one.
    pub fn has_programs(&self) -> bool {
        let targets = &self.setup.targets;
        self.whose == Whose::Everyone
            && !targets.is_empty()
            && targets.iter().all(|target| target.is_captured)
    }

    pub fn watches(&self, target: &str) -> bool {
        self.setup.targets.iter().any(|watched| &*watched.name == target)
    }

    /// Whether the subject itself is this target's client.
    pub fn is_direct(&self, target: &str) -> bool {
        is_direct(&self.setup, target)
    }

    /// The subject has exited, and nobody else will start it again.
    pub fn subject_gone(&self) -> Option<Exit> {
        self.subject.exit.filter(|_| self.setup.supervised || self.setup.job).map(|(_, exit)| exit)
    }

    /// The time of the run at `at`.
    pub fn elapsed(&self, at: Duration) -> Duration {
        at.saturating_sub(self.zero.unwrap_or(self.armed))
    }

    /// The time of the run right now, for messages.
    pub fn clock(&self) -> String {
        seconds(self.elapsed(self.now))
    }
}

fn is_direct(setup: &RunSetup, target: &str) -> bool {
    setup.targets.iter().any(|watched| &*watched.name == target && !watched.indirect)
}
