//! The first step to a verdict: what has happened in a run, folded from its records.

mod absorbed;
mod crash;
mod crash_site;
mod distinct_calls;
mod failed_calls;
mod fitness;
mod leadership;
mod leases;
mod lookups;
mod outages;
mod output;
mod replicas;
mod run;
mod slowdown;
mod subject;
mod timeline;
mod trail;
mod watches;
mod work;

use std::net::IpAddr;
use std::time::Duration;

use brownout_journal::{Call, ClockUse, Egress, Event, Exit, Kind, Role, WorkStage};
pub use crash::{Crash, CrashKind};
pub use distinct_calls::SeenCall;
pub(crate) use failed_calls::{FailedCall, FailedCalls};
pub use fitness::{Hindrance, Obstacle, Refusal, RefusalCause};
pub use outages::{Outage, Server};
pub use output::shortened;
pub(crate) use replicas::Part;
pub use run::{RuleState, RunState};
pub(crate) use slowdown::Slowdown;
pub(crate) use timeline::Recorder;
pub use timeline::{Lane, Level, Life, ProgramLane, Retry, Span, Tally, Timeline};
pub use trail::Snapshot;
pub(crate) use watches::OwedWatches;
pub(crate) use work::End as WorkEnd;

use crate::flows::{Attempt, Moment, Turn};

const FAILED_CALLS_KEPT: usize = 10_000;

/// The clients whose traffic is observed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Clients {
    All,
    Process(u32),
    /// What comes from this address, and is not attributed to a process.
    Host(IpAddr),
}

impl Clients {
    pub fn behind(call: &Call) -> Self {
        call.program.as_ref().map_or(Self::Host(call.client.ip()), |it| Self::Process(it.pid))
    }

    /// A server's calls to itself are nobody's.
    pub fn made(self, call: &Call) -> bool {
        !call.to_itself && (self == Self::All || self == Self::behind(call))
    }
}

pub struct Observations {
    pub run: RunState,
    pub(crate) clients: Clients,
    pub subject: subject::Subject,
    pub crashes: crash::Crashes,
    pub work: work::Work,
    pub(crate) leases: leases::Leases,
    leadership: leadership::Leadership,
    pub(crate) replicas: replicas::Replicas,
    /// The subject's calls that a fault made fail.
    pub(crate) failed_calls: FailedCalls,
    pub fitness: fitness::Fitness,
    pub outages: outages::Outages,
    pub absorbed: absorbed::Absorbed,
    pub distinct_calls: distinct_calls::DistinctCalls,
    pub(crate) trail: trail::Trail,
    recorder: Recorder,
    /// Connections that do not pass through Brownout.
    pub uncaptured: usize,
    /// Dials were counted for a whole pod, which gives them no port.
    pub has_estimated_dials: bool,
    pub egress: Vec<Egress>,
    pub clock: Vec<ClockUse>,
}

impl Observations {
    pub(crate) fn new(run: RunState, clients: Clients) -> Self {
        Self {
            run,
            clients,
            subject: Default::default(),
            crashes: Default::default(),
            work: Default::default(),
            leases: Default::default(),
            leadership: Default::default(),
            failed_calls: Default::default(),
            fitness: Default::default(),
            outages: Default::default(),
            absorbed: Default::default(),
            distinct_calls: Default::default(),
            trail: Default::default(),
            recorder: Default::default(),
            uncaptured: 0,
            has_estimated_dials: false,
            egress: Vec::new(),
            clock: Vec::new(),
            replicas: Default::default(),
        }
    }

    pub(crate) fn is_concerned_by(&self, moment: Moment<'_>) -> bool {
        let is_watched = |target: &str| self.run.target(target).is_some();
        match (moment.event, moment.traffic) {
            (_, Some((attempt, _))) => is_watched(&attempt.call.target),
            (Event::Gap { target, .. }, _) => target.as_deref().is_none_or(is_watched),
            (Event::Upstream { target, .. }, _) => is_watched(target),
            (Event::ProgramExited { .. }, _) => self.has_programs(),
            (event, _) => event.run() == Some(self.run.id),
        }
    }

    /// Takes an event that may come after the run's end. Returns whether it was one.
    pub(crate) fn observe_postscript(&mut self, event: &Event) -> bool {
        match event {
            Event::Control { exit, last_words, .. } => {
                let telling_line = output::telling_line(last_words);
                self.subject.second_start =
                    Some(subject::SecondStart { exit: *exit, telling_line });
            }
            Event::Work { stage: stage @ WorkStage::Control { .. }, .. } => {
                self.work.follow(stage, self.run.now)
            }
            Event::Egress { what, .. } => self.egress.push(what.clone()),
            Event::Clock { what, .. } => self.clock.push(what.clone()),
            _ => return false,
        }
        true
    }

    pub(crate) fn observe(&mut self, moment: Moment<'_>) {
        let event = moment.event;
        if let Some((attempt, turn)) = moment.traffic
            && self.run.is_direct(&attempt.call.target)
        {
            self.observe_subjects_call(moment, attempt, turn);
        }
        self.run.observe(event);
        let run = &self.run;
        self.subject.observe(event, run);
        self.crashes.observe(event, self.subject.stopping, run.tolerances());
        self.work.observe(moment, run.now);
        self.leases.observe(moment, run);
        self.replicas.observe(moment, run);
        self.leadership.observe(moment, run);
        self.absorbed.observe(moment, run);
        self.distinct_calls.observe(moment, run);
        self.trail.observe(moment, run);
        self.recorder.observe(moment, run);
        match event {
            Event::Armed { .. } => {
                let uncaptured = moment.flows.attempts().filter(|open| open.call.uncaptured);
                self.uncaptured += uncaptured.filter_map(|it| run.target(&it.call.target)).count();
                self.outages.follow_upstreams(moment.flows, run);
            }
            Event::Upstream { .. } => self.outages.follow_upstreams(moment.flows, run),
            Event::Request { call, .. } => {
                self.uncaptured += usize::from(call.uncaptured);
                self.has_estimated_dials |= call.kind == Kind::Dial && call.client.port() == 0;
            }
            Event::SubjectStarted { .. } => {
                self.fitness.start_life();
                self.recorder.start_life(run);
            }
            Event::SubjectExited { .. } => self.recorder.end_life(self.subject.exit_in(event), run),
            _ => {}
        }
    }

    fn observe_subjects_call(&mut self, moment: Moment<'_>, attempt: &Attempt, turn: Turn) {
        let (event, run, role) = (moment.event, &self.run, attempt.call.role());
        self.subject.has_called = true;
        self.outages.follow_request(moment, attempt, run);
        let has_room = self.failed_calls.count() < FAILED_CALLS_KEPT;
        self.failed_calls.observe(moment, run, || {
            has_room && matches!(role, Role::Work | Role::Transport) && run.provoked(event)
        });
        let is_lost = run.loses_response(event);
        if is_lost {
            self.fitness.accept(&attempt.call);
        } else if let Event::Response { reply, .. } = event {
            self.fitness.observe(&attempt.call, reply, run);
        }
        if is_lost || (turn == Turn::Succeeded && role != Role::Transport) {
            self.subject.succeed(&attempt.call);
        }
    }

    /// Whether each program is also observed by itself.
    pub(crate) fn has_programs(&self) -> bool {
        let targets = &self.run.setup.targets;
        self.clients == Clients::All
            && !targets.is_empty()
            && targets.iter().all(|target| target.is_captured)
    }

    /// When the steps and the faults had all happened. An endless rule has once it hits.
    pub(crate) fn calm_since(&self) -> Option<Duration> {
        let run = &self.run;
        let faults = match self.subject.exit {
            Some((at, exit)) if run.setup.job && exit.is_success() => at,
            _ if run.setup.profile.has_endless_rule() => {
                run.finite_rules_over?.max(run.first_hit()?)
            }
            _ => run.finite_rules_over?,
        };
        Some(faults.max(run.steps_over()?))
    }

    /// The subject has exited, and nobody else will start it again.
    pub(crate) fn subject_gone(&self) -> Option<Exit> {
        let (_, exit) = self.subject.exit?;
        (self.run.setup.supervised || self.run.setup.job).then_some(exit)
    }

    /// For a subject that has just exited: how long its Lease had gone unrenewed, if that is why.
    pub(crate) fn lost_leadership(&self) -> Option<Duration> {
        self.leadership.lost(&self.run).filter(|_| self.crashes.of_this_life().is_none())
    }

    pub fn timeline(&self) -> Timeline {
        Timeline { programs: self.replicas.lanes(&self.run), ..self.recorder.timeline(&self.run) }
    }
}
