//! Everything behind the engine's lock: runs, their schedules, and each target's listeners and snapshot.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use brownout_journal::matching::Traffic;
use brownout_journal::{Event, FlowId, RuleRef, RunId, RunSetup};
use brownout_profiles::{Fault, Protocol, Release, Rule};
use tokio_util::sync::CancellationToken;

use crate::Hit;
use crate::dial_control::DialControl;
use crate::published::Published;
use crate::queue::Queue;
use crate::schedule::{Schedule, Transition, starts_at_zero};
use crate::window::{Snapshot, Window};

/// How late a dial may be recorded.
const DIAL_POLL: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(crate) struct State {
    pub now: Duration,
    pub queue: Queue,
    pub targets: HashMap<Arc<str>, Target>,
    pub runs: BTreeMap<RunId, Run>,
    pub next_due: Option<Duration>,
    pub last_run: RunId,
    pub leader: Option<u8>,
    last_id: u64,
}

pub(crate) struct Target {
    pub protocol: Protocol,
    pub dial_controls: Vec<DialControl>,
    pub rules: Arc<Published>,
}

pub(crate) struct Run {
    pub setup: Arc<RunSetup>,
    rules: Vec<LiveRule>,
    pub started: bool,
    /// The faults due at zero are in place, and the first call will start the clock.
    pub primed: bool,
    /// When the subject of a primed run was last known not to have started.
    pub last_absent: Option<Duration>,
    /// Of the workload's life.
    pub stage: Option<Arc<str>>,
    pub start_at: Option<Duration>,
    pub clear_at: Option<Duration>,
    pub cleared: CancellationToken,
}

struct LiveRule {
    name: RuleRef,
    rule: Arc<Rule>,
    schedule: Schedule,
    window: Option<Arc<Window>>,
    /// The last window, while no other is open.
    passed: Option<Arc<Window>>,
    moment: Arc<OnceLock<Duration>>,
}

impl Run {
    pub fn new(id: RunId, setup: Arc<RunSetup>) -> Self {
        let live = |rule: &Rule| LiveRule {
            name: RuleRef { run: id, rule: rule.name.as_str().into() },
            rule: Arc::new(rule.clone()),
            schedule: Schedule::default(),
            window: None,
            passed: None,
            moment: Arc::default(),
        };
        let rules = setup.profile.faults.iter().map(live).collect();
        Self {
            setup,
            rules,
            started: false,
            primed: false,
            last_absent: None,
            stage: None,
            start_at: None,
            clear_at: None,
            cleared: CancellationToken::new(),
        }
    }

    pub fn watches(&self, target: &str) -> bool {
        self.setup.targets.iter().any(|watched| &*watched.name == target)
    }

    pub fn next_due(&self) -> Option<Duration> {
        let transitions =
            self.rules.iter().filter_map(|live| live.schedule.next_transition(&live.rule));
        transitions.chain(self.start_at).chain(self.clear_at).min()
    }

    /// Starts the clock of each waiting rule that `fires` accepts.
    fn trigger(
        &mut self,
        now: Duration,
        fires: impl Fn(&Rule, &brownout_profiles::Clause) -> bool,
    ) -> bool {
        let mut fired = false;
        for live in self.rules.iter_mut().filter(|live| self.started && !live.schedule.is_started())
        {
            if live
                .rule
                .trigger
                .iter()
                .flat_map(|trigger| trigger.iter())
                .any(|clause| fires(&live.rule, clause))
            {
                fired |= live.schedule.start(now);
            }
        }
        fired
    }
}

impl State {
    pub fn record(&mut self, event: Event) {
        self.queue.push(self.now, event);
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn follow_leader(&mut self, replica: u8) {
        if self.leader.replace(replica) != Some(replica) {
            self.publish();
        }
    }

    /// Starts the primed runs that `cue` accepts.
    pub fn start_primed(&mut self, cue: impl Fn(RunId, &Run) -> bool) {
        let mut any = false;
        for (_, run) in self
            .runs
            .iter_mut()
            .filter(|(id, run)| run.primed && run.start_at.is_none() && cue(**id, run))
        {
            run.start_at = Some(self.now);
            any = true;
        }
        if any {
            self.advance();
        }
    }

    /// Makes every transition that is due, and puts the result in force.
    pub fn advance(&mut self) {
        // Dials belong to the window that turned them away, so they are recorded before it closes.
        self.collect_dials();
        let mut events = Vec::new();
        let mut closed = Vec::new();
        let now = self.now;
        let (last_id, leader) = (&mut self.last_id, self.leader.unwrap_or(1));
        self.runs.retain(|&id, run| {
            if run.clear_at.is_some_and(|at| at <= now) {
                let open = run.rules.iter().filter(|live| live.window.is_some());
                events.extend(
                    open.map(|live| Event::FaultEnded { rule: live.name.clone(), last: true }),
                );
                events.push(Event::Cleared { run: id });
                closed.push(run.cleared.clone());
                return false;
            }
            if run.start_at.take_if(|at| *at <= now).is_some() {
                run.started = true;
                run.primed = false;
                let earliest_micros = run.last_absent.map(|at| at.as_micros() as u64);
                events.push(Event::Started { run: id, earliest_micros });
                for live in run.rules.iter_mut().filter(|live| starts_at_zero(&live.rule)) {
                    live.schedule.start(now);
                }
            }
            if run.started {
                for live in &mut run.rules {
                    live.schedule.follow_stage(&live.rule, run.stage.as_deref(), now);
                }
            }
            for (index, live) in run.rules.iter_mut().enumerate() {
                let mut early = (run.primed && live.schedule.open_early(&live.rule))
                    .then_some(Transition::Opened);
                while let Some(transition) =
                    early.take().or_else(|| live.schedule.step(&live.rule, now))
                {
                    let name = live.name.clone();
                    if let Transition::Closed { last } = transition {
                        let window = live.window.take();
                        closed.extend(window.iter().map(|window| window.closed.clone()));
                        live.passed = window.filter(|_| live.rule.outlasts_its_window());
                        events.push(Event::FaultEnded { rule: name, last });
                        continue;
                    }
                    *last_id += 1;
                    events.push(Event::FaultStarted { rule: name.clone() });
                    let rule = live.rule.pinned(leader).map_or_else(|| live.rule.clone(), Arc::new);
                    let closed = run.cleared.child_token();
                    let cleared = run.cleared.clone();
                    live.passed = None;
                    live.window = Some(Arc::new(Window {
                        id: *last_id,
                        name,
                        index,
                        rule,
                        opened: now,
                        moment: live.moment.clone(),
                        closed,
                        cleared,
                    }));
                }
            }
            true
        });
        events.into_iter().for_each(|event| self.record(event));
        self.publish();
        closed.iter().for_each(CancellationToken::cancel);
        let counting = self
            .targets
            .values()
            .flat_map(|target| &target.dial_controls)
            .any(DialControl::is_counting);
        self.next_due = self
            .runs
            .values()
            .filter_map(Run::next_due)
            .chain(counting.then_some(now + DIAL_POLL))
            .min();
    }

    fn publish(&mut self) {
        let version = self.next_id();
        for (name, target) in &mut self.targets {
            let snapshot = Snapshot {
                leader: self.leader,
                ..snapshot_of(name, self.runs.values().filter(|run| run.watches(name)), version)
            };
            for control in &mut target.dial_controls {
                if let Err(error) = control.follow(&snapshot) {
                    let reason = format!("`{name}` could not follow its rules: {error}");
                    self.queue.push(self.now, Event::Gap { target: Some(name.clone()), reason });
                }
            }
            target.rules.replace(snapshot);
        }
    }

    /// Records the dials that closed listeners have turned away. Returns whether the rules need advancing.
    pub fn collect_dials(&mut self) -> bool {
        let dial_controls = self.targets.values().flat_map(|target| &target.dial_controls);
        let dials: Vec<_> = dial_controls.flat_map(DialControl::turned_away).collect();
        let mut changed = false;
        for (call, window) in dials {
            self.start_primed(|_, run| run.watches(&call.target));
            let id = self.next_id();
            let call = Arc::new(call);
            self.record(Event::Request { id, call: call.clone() });
            changed |= self.record_hit(id, &window, false);
            let detail = if matches!(window.rule.inject, Fault::Refuse(_)) {
                "refused"
            } else {
                "no answer"
            };
            let reply = Hit { window, draw: 0 }.reply().with_detail(detail);
            changed |= self.fire_triggers(Traffic::recorded(&call, Some(&reply)));
            self.record(Event::Response { id, reply, open: false });
        }
        changed
    }

    /// Offers a flow to windows that match it, in order. After a hit that `is_final`, other such rules spend nothing.
    pub fn offer(
        &mut self,
        id: FlowId,
        windows: Vec<Arc<Window>>,
        is_final: fn(&Fault) -> bool,
    ) -> Vec<Hit> {
        let mut hits = Vec::new();
        let mut ended = false;
        let mut changed = false;
        for window in windows {
            let ends = is_final(&window.rule.inject);
            let Some(run) = self.runs.get_mut(&window.name.run).filter(|_| !(ended && ends)) else {
                continue;
            };
            let live = &mut run.rules[window.index];
            let current = live
                .window
                .as_ref()
                .or(live.passed.as_ref())
                .is_some_and(|last| last.id == window.id);
            let Some(draw) =
                current.then(|| live.schedule.offer(&live.rule, run.setup.seed)).flatten()
            else {
                continue;
            };
            let spent = live.schedule.is_spent(&live.rule);
            changed |= self.record_hit(id, &window, window.rule.inject.holds_traffic()) | spent;
            if spent {
                self.record(Event::FaultSpent { rule: window.name.clone() });
            }
            ended |= ends;
            hits.push(Hit { window, draw });
        }
        if changed {
            self.advance();
        }
        hits
    }

    fn record_hit(&mut self, id: FlowId, window: &Window, holds: bool) -> bool {
        let rule = &window.rule;
        let unanswered = holds
            && (rule.release == Release::Never
                || matches!(rule.inject, Fault::Hang(_) | Fault::LoseResponse(_)));
        self.record(Event::Hit {
            id,
            rule: window.name.clone(),
            held: holds.then_some(rule.release),
            unanswered,
        });
        let run = self.runs.get_mut(&window.name.run);
        run.is_some_and(|run| {
            run.trigger(self.now, |_, clause| clause.rule.as_ref() == Some(&rule.name))
        })
    }

    /// Notes the time for each `staleRead` whose `to` this request is the first to match.
    pub fn mark_moments(&self, traffic: Traffic<'_>) {
        for live in self.runs.values().filter(|run| run.started).flat_map(|run| &run.rules) {
            if *live.rule.target == *traffic.call.target
                && live.rule.inject.moment().is_some_and(|to| traffic.matches(to))
            {
                live.moment.get_or_init(|| self.now);
            }
        }
    }

    pub fn fire_triggers(&mut self, traffic: Traffic<'_>) -> bool {
        let fires = |rule: &Rule, clause: &brownout_profiles::Clause| {
            (clause.target.is_some() || *rule.target == *traffic.call.target)
                && traffic.satisfies(clause)
        };
        self.runs.values_mut().fold(false, |fired, run| run.trigger(self.now, fires) | fired)
    }
}

fn snapshot_of<'a>(target: &str, runs: impl Iterator<Item = &'a Run>, version: u64) -> Snapshot {
    let mut snapshot = Snapshot { version, ..Snapshot::default() };
    for run in runs {
        snapshot.stage = snapshot.stage.or_else(|| run.stage.clone());
        let may_hit_late =
            |live: &&LiveRule| live.rule.target == target && !live.schedule.is_spent(&live.rule);
        snapshot
            .passed
            .extend(run.rules.iter().filter(may_hit_late).filter_map(|live| live.passed.clone()));
        for live in run.rules.iter().filter(|live| !live.schedule.is_over(&live.rule)) {
            snapshot.awaits_moments |= live.rule.inject.moment().is_some();
            snapshot.has_triggers |= live.rule.trigger.is_some() && !live.schedule.is_started();
            if live.rule.target == target {
                snapshot.armed.push(live.rule.clone());
                let pinned = live.window.iter().filter(|it| !Arc::ptr_eq(&it.rule, &live.rule));
                snapshot.armed.extend(pinned.map(|window| window.rule.clone()));
                snapshot.windows.extend(live.window.clone());
            }
        }
        for clause in run.setup.profile.expectation_clauses() {
            snapshot
                .journaled_query
                .extend(clause.query.iter().flat_map(|query| query.keys().cloned()));
            snapshot
                .journaled_headers
                .extend(clause.header.iter().flatten().map(|(name, _)| name.to_ascii_lowercase()));
        }
    }
    snapshot
}
