//! The shared handle through which profiles are armed and data planes reach the rules.

mod skipping;
mod target;

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use brownout_base::lock;
use brownout_journal::{
    Attribution, Endpoint, Event, Record, RunId, RunSetup, Tolerances, WatchedTarget,
};
use brownout_profiles::{Profile, Protocol};
pub use skipping::ClockHold;
pub use target::TargetHandle;
use tokio::sync::Notify;

use crate::dial_control::{DialControl, Mechanism};
use crate::published::Published;
use crate::state::{Run, State, Target};
use crate::{DialFilter, DialSwitch};

/// The time since the journal began. It never runs backwards.
pub type Clock = Box<dyn Fn() -> Duration + Send + Sync>;

#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    clock: Clock,
    skipping: skipping::Skipping,
    state: Mutex<State>,
    rescheduled: Notify,
    recorded: Condvar,
}

/// A profile to arm, already checked against its targets.
pub struct RunPlan {
    pub profile: Profile,
    pub seed: u64,
    pub job: bool,
    pub supervised: bool,
    /// The targets whose traffic the verdict considers.
    pub targets: Vec<String>,
    /// Those of them that the subject does not dial itself.
    pub indirect: Vec<String>,
    pub command: Vec<String>,
    pub runs_after: usize,
    pub is_control: bool,
    pub servers: Vec<brownout_journal::ServerVersion>,
}

impl Engine {
    pub fn new(clock: Clock) -> Self {
        Self(Arc::new(Shared {
            clock,
            skipping: Default::default(),
            state: Mutex::default(),
            rescheduled: Notify::new(),
            recorded: Condvar::new(),
        }))
    }

    /// Every access first catches up with the clock, so that decisions never depend on a timer's punctuality.
    pub(crate) fn state(&self) -> Locked<'_> {
        let mut state = lock(&self.0.state);
        let due = state.next_due;
        let was_empty = state.queue.len() == 0;
        state.now = Duration::from_micros(self.now().as_micros() as u64);
        if due.is_some_and(|due| due <= state.now) {
            state.advance();
        }
        Locked { state, shared: &self.0, due, was_empty }
    }

    pub fn now(&self) -> Duration {
        (self.0.clock)() + self.0.skipping.skipped()
    }

    pub fn add_target(
        &self,
        name: &str,
        protocol: Protocol,
        endpoints: Vec<(Endpoint, Arc<dyn DialSwitch>)>,
    ) -> TargetHandle {
        let mechanisms = endpoints
            .iter()
            .map(|(endpoint, switch)| Mechanism::Switch(endpoint.upstream.clone(), switch.clone()))
            .collect();
        self.add(
            name.into(),
            protocol,
            endpoints.into_iter().map(|(endpoint, _)| endpoint).collect(),
            mechanisms,
            None,
        )
    }

    /// A target with no fixed endpoints.
    pub fn add_captured_target(
        &self,
        name: &str,
        protocol: Protocol,
        filter: Arc<dyn DialFilter>,
        attribution: Arc<dyn Attribution>,
    ) -> TargetHandle {
        self.add(
            name.into(),
            protocol,
            Vec::new(),
            vec![Mechanism::Filter(filter)],
            Some(attribution),
        )
    }

    fn add(
        &self,
        name: Arc<str>,
        protocol: Protocol,
        endpoints: Vec<Endpoint>,
        mechanisms: Vec<Mechanism>,
        attribution: Option<Arc<dyn Attribution>>,
    ) -> TargetHandle {
        let rules = Arc::<Published>::default();
        let dial_controls = mechanisms
            .into_iter()
            .map(|mechanism| DialControl::new(name.clone(), protocol, mechanism))
            .collect();
        let mut state = self.state();
        state
            .targets
            .insert(name.clone(), Target { protocol, dial_controls, rules: rules.clone() });
        state.record(Event::TargetAdded { target: name.clone(), protocol, endpoints });
        TargetHandle::new(self.clone(), name, protocol, rules, attribution)
    }

    /// Removes a target, and clears the runs that watch it.
    pub fn remove_target(&self, name: &str) {
        let mut state = self.state();
        for run in state.runs.values_mut().filter(|run| run.watches(name)) {
            run.clear_at = Some(Duration::ZERO);
        }
        state.advance();
        if let Some((target, _)) = state.targets.remove_entry(name) {
            state.record(Event::TargetRemoved { target });
        }
    }

    /// Arms a profile. Its rules wait for [`Engine::start`].
    pub fn arm(&self, plan: RunPlan) -> RunId {
        let mut state = self.state();
        let watched = |name: &String| {
            let target = state.targets.get(name.as_str())?;
            Some(WatchedTarget {
                name: name.as_str().into(),
                protocol: target.protocol,
                counts_dials: target.dial_controls.iter().all(DialControl::counts_dials),
                is_captured: target.dial_controls.iter().any(DialControl::is_filter),
                indirect: plan.indirect.contains(name),
            })
        };
        let targets = plan.targets.iter().filter_map(watched).collect();
        let setup = Arc::new(RunSetup {
            profile: plan.profile,
            seed: plan.seed,
            job: plan.job,
            supervised: plan.supervised,
            command: plan.command,
            runs_after: plan.runs_after,
            is_control: plan.is_control,
            servers: plan.servers,
            tolerances: Tolerances::default(),
            targets,
        });
        state.last_run += 1;
        state.leader = None;
        let run = state.last_run;
        state.runs.insert(run, Run::new(run, setup.clone()));
        state.record(Event::Armed { run, setup });
        state.advance();
        run
    }

    /// Sets time zero `wait` from now, and clears the run `ttl` after that.
    /// With no wait, the faults due at zero are in force on return.
    pub fn start(&self, run: RunId, wait: Duration, ttl: Option<Duration>) {
        let mut state = self.state();
        let zero = state.now + wait;
        if let Some(run) = state.runs.get_mut(&run) {
            run.start_at = Some(zero);
            run.clear_at = ttl.map(|ttl| zero + ttl);
            state.advance();
        }
    }

    /// Puts the faults due at zero in force. Time zero is the first call to one of its targets, or [`Engine::start_primed`].
    pub fn prime(&self, run: RunId) {
        let mut state = self.state();
        state.runs.entry(run).and_modify(|run| run.primed = !run.started);
        state.advance();
    }

    /// The subject of a primed run had not started yet `at` that time.
    pub fn note_absent(&self, run: RunId, at: Duration) {
        self.state().runs.entry(run).and_modify(|run| run.last_absent = Some(at));
    }

    pub fn start_primed(&self, run: RunId) {
        self.state().start_primed(|id, _| id == run);
    }

    /// Begins a stage, or with `None` ends the last. On return, the rules of `during` have followed.
    pub fn enter_stage(&self, run: RunId, stage: Option<&str>) {
        let mut state = self.state();
        if let Some(stage) = stage {
            state.record(Event::StageStarted { run, stage: stage.into() });
        }
        state.runs.entry(run).and_modify(|run| run.stage = stage.map(Into::into));
        state.advance();
    }

    /// It holds for a run that is no longer armed, too.
    pub fn has_started(&self, run: RunId) -> bool {
        self.state().runs.get(&run).is_none_or(|run| run.started)
    }

    /// Ends the faults of one run, or of all, and returns the runs that were still armed.
    pub fn clear(&self, only: Option<RunId>) -> Vec<RunId> {
        let mut state = self.state();
        let mut cleared = Vec::new();
        for (id, run) in
            state.runs.iter_mut().filter(|(id, _)| only.is_none_or(|only| only == **id))
        {
            run.clear_at = Some(Duration::ZERO);
            cleared.push(*id);
        }
        state.advance();
        cleared
    }

    /// Records an event, after the dials that came before it.
    pub fn record(&self, event: Event) {
        let mut state = self.state();
        if !matches!(event, Event::SubjectOutput { .. }) && state.collect_dials() {
            state.advance();
        }
        state.record(event);
    }

    /// Catches up with the clock, and says when to call again, unless [`Engine::rescheduled`] comes first.
    pub fn tick(&self) -> Option<Duration> {
        let due = self.state().next_due;
        due.into_iter().chain(self.0.skipping.ring(self.now())).min()
    }

    /// The replica that last won or renewed a Lease.
    pub fn leader(&self) -> Option<u8> {
        self.state().leader
    }

    pub async fn rescheduled(&self) {
        self.0.rescheduled.notified().await;
    }

    /// The records not yet taken, and a time that no later record precedes.
    pub fn take_records(&self) -> (Vec<Record>, Duration) {
        let mut state = self.state();
        (state.queue.take(), state.now)
    }

    /// Blocks the thread until there is a record to take, or `timeout` has passed.
    pub fn wait_for_records(&self, timeout: Duration) {
        drop(
            self.0
                .recorded
                .wait_timeout_while(lock(&self.0.state), timeout, |state| state.queue.len() == 0),
        );
    }

    /// How many records wait to be taken.
    pub fn backlog(&self) -> usize {
        lock(&self.0.state).queue.len()
    }

    /// The sequence number of the latest record.
    pub fn cursor(&self) -> u64 {
        lock(&self.0.state).queue.last_seq()
    }

    /// How many rules each armed run has.
    pub fn armed_rule_counts(&self) -> Vec<usize> {
        self.state().runs.values().map(|run| run.setup.profile.faults.len()).collect()
    }

    /// Waits until a run is no longer armed.
    pub async fn cleared(&self, run: RunId) {
        let cleared = self.state().runs.get(&run).map(|run| run.cleared.clone());
        if let Some(cleared) = cleared {
            cleared.cancelled().await;
        }
    }
}

/// The engine's lock, which on release wakes whoever the changes concern.
pub(crate) struct Locked<'a> {
    state: MutexGuard<'a, State>,
    shared: &'a Shared,
    due: Option<Duration>,
    was_empty: bool,
}

impl Deref for Locked<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        if self.state.next_due != self.due {
            self.shared.rescheduled.notify_one();
        }
        if self.was_empty && self.state.queue.len() > 0 {
            self.shared.recorded.notify_one();
        }
    }
}
