//! `recovers`: after the last fault ends, a request succeeds, and every watch is open again and stays so.
//!
//! A subject that got past every failure while the fault lasted, and now only listens to its
//! watches, has no reason to send a request. That is not held against it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brownout_journal::{Call, Event, FlowId, Kind, Reply, Role};
use brownout_profiles::{Protocol, expectations};

use super::State::{Fail, Open, Pass, Unknown};
use super::{Check, Focus, Needs, Phase, Standing, State};
use crate::flows::{Attempt, Moment, Turn};
use crate::hint::Hint;
use crate::observations::{Clients, FailedCalls, Observations, OwedWatches, RunState, Slowdown};
use crate::seconds::Seconds;

/// A run waits this long at most to see that a short watch is renewed.
const SHORT_WATCH: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    AwaitsEndOfFaults,
    AwaitsSuccess(Wanted),
    AwaitsWatches(Vec<Arc<Call>>),
    AwaitsSteadyWatches,
    AwaitsRenewal,
    BackAtWork {
        took: Seconds,
        watches: usize,
        is_slow: bool,
    },
    /// Nothing is left undone, and its watches are open.
    OnlyListens,
    ProgramUnharmed,
    LookupsAnswered,
    JobFinished,
    NothingHit,
    ExitedFirst,
    /// Nothing is left undone, but it has been silent for this long.
    Silent(Seconds),
    Stuck(Lack, Option<Slowness>),
    Slower {
        first: Seconds,
        latest: Seconds,
    },
}

/// The success that is missing.
#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    /// With none, any will do.
    pub target: Option<String>,
    pub is_connection: bool,
    pub must_match: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Lack {
    Success {
        wanted: Wanted,
        after: Seconds,
    },
    Watches {
        missing: Vec<Arc<Call>>,
        after: Seconds,
    },
    /// It still waits for this reply.
    Reply {
        call: Arc<Call>,
        after: Seconds,
    },
    /// They came back, and ended again.
    LapsedWatches {
        missing: Vec<Arc<Call>>,
        at: Seconds,
        after: Seconds,
    },
}

/// What shows that the subject is slow by design, and not stuck.
#[derive(Clone, Debug, PartialEq)]
pub enum Slowness {
    LongWatch(Seconds),
    BacksOffUntil(Seconds),
}

#[derive(Default)]
struct Recovers {
    focus: Focus,
    targets: BTreeMap<Arc<str>, TargetHealth>,
    failed: FailedCalls,
    watches: OwedWatches,
    /// Requests of any role whose replies have not all gone out, with when they began.
    unanswered: BTreeMap<FlowId, (Arc<Call>, Duration)>,
    faults_began: bool,
    recovery: Option<Recovery>,
    slowdown: Slowdown,
}

#[derive(Default)]
struct TargetHealth {
    last_success: Option<Duration>,
    /// A dial or connection failed, or may have unseen, and nothing has succeeded since.
    route_failed: bool,
}

struct Recovery {
    /// The end of faults that has been recovered from.
    since: Duration,
    /// None for a subject that lost nothing, and has had no reason to send a request.
    at: Option<Duration>,
    /// When the last of the short watches that it rests on will have ended.
    tested_by: Option<Duration>,
    /// When it last lost a watch that had been open steadily.
    lapsed: Duration,
}

pub(super) fn check(_: &expectations::Recovers, focus: Focus) -> Box<dyn Check> {
    Box::new(Recovers { focus, ..Recovers::default() })
}

/// A dependency's own traffic matters only where a fault was aimed at it.
fn is_relevant(focus: &Focus, target: &str, run: &RunState) -> bool {
    let is_faulted = || run.rules().any(|(rule, _)| rule.target == target);
    focus.includes_target(target)
        && (focus.target.is_some() || run.is_direct(target) || is_faulted())
}

fn counts(focus: &Focus, call: &Call, reply: Option<&Reply>, seen: &Observations) -> bool {
    let role = call.role();
    (role == Role::Work || (role != Role::Transport && focus.matcher.is_some()))
        && seen.clients.made(call)
        && is_relevant(focus, &call.target, &seen.run)
        && focus.includes(call, reply)
}

fn hit_targets(run: &RunState) -> impl Iterator<Item = &str> {
    run.rules().filter(|(_, state)| state.hits() != Some(0)).map(|(rule, _)| rule.target.as_str())
}

fn nothing_hit(run: &RunState) -> bool {
    hit_targets(run).next().is_none() && run.rules().any(|(rule, _)| !rule.optional)
}

fn is_of(protocol: Protocol, target: &str, run: &RunState) -> bool {
    run.target(target).is_some_and(|known| known.protocol == protocol)
}

impl Recovers {
    fn follow_call(&mut self, moment: Moment<'_>, seen: &Observations) {
        let Some((Attempt { call, .. }, turn)) = moment.traffic else { return };
        let run = &seen.run;
        let counts = counts(&self.focus, call, moment.event.reply(), seen);
        if counts || !matches!(moment.event, Event::Hit { .. }) {
            let is_owed = counts && self.faults_began && !call.is_route();
            self.failed.observe(moment, run, || is_owed && run.provoked(moment.event));
        }
        let is_route_to_target = call.is_route() && is_relevant(&self.focus, &call.target, run);
        if !counts && !is_route_to_target {
            return;
        }
        let health = self.targets.entry(call.target.clone()).or_default();
        match turn {
            Turn::Succeeded if counts => {
                *health = TargetHealth { last_success: Some(run.now), route_failed: false };
            }
            Turn::Failed if self.faults_began && call.is_route() => health.route_failed = true,
            _ => {}
        }
    }

    fn follow_request(&mut self, moment: Moment<'_>, seen: &Observations) {
        let Some((Attempt { id, call, began, .. }, _)) = moment.traffic else { return };
        let is_own = call.kind == Kind::Request
            && seen.clients.made(call)
            && is_relevant(&self.focus, &call.target, &seen.run);
        match moment.event {
            Event::Request { .. } | Event::Hit { held: Some(_), .. } if is_own => {
                self.unanswered.insert(*id, (call.clone(), *began));
            }
            Event::Response { .. } | Event::Closed { .. } => _ = self.unanswered.remove(id),
            _ => {}
        }
    }

    fn since(&self, run: &RunState) -> Option<Duration> {
        self.focus.start(run, run.faults_over())
    }

    fn troubled_targets(&self) -> impl Iterator<Item = &str> {
        let targets = self.targets.iter();
        let troubled =
            targets.filter(|(name, health)| health.route_failed || self.failed.trouble(name));
        troubled.map(|(name, _)| &**name)
    }

    /// The success that it has not had since `since`, and needs.
    fn wanted(&self, since: Duration, run: &RunState) -> Option<Wanted> {
        let succeeded =
            |name: &str| self.targets.get(name).is_some_and(|it| it.last_success >= Some(since));
        let must_match = self.focus.matcher.is_some();
        let wanted = |target: Option<&str>| Wanted {
            target: target.map(Into::into),
            is_connection: target.is_some_and(|target| is_of(Protocol::Tcp, target, run)),
            must_match,
        };
        // With `match`, only the user knows which target can produce such a request.
        if !must_match && self.focus.target.is_none() {
            // A name that was resolved need not be asked for again.
            let faulted = hit_targets(run).filter(|name| !is_of(Protocol::Dns, name, run));
            if let Some(name) = faulted.chain(self.troubled_targets()).find(|it| !succeeded(it)) {
                return Some(wanted(Some(name)));
            }
        }
        let is_silent = !self.targets.keys().any(|name| succeeded(name));
        is_silent.then(|| wanted(self.focus.target.as_deref()))
    }

    /// A job needs none.
    fn lacks_watches(&self, run: &RunState) -> bool {
        !run.setup.job && !self.watches.are_all_open()
    }

    fn has_steady_watches(&self, run: &RunState) -> bool {
        run.setup.job || (self.watches.are_all_open() && self.watches.steady_from() <= run.now)
    }

    /// Something got through, and nothing that failed is still unmade.
    fn is_unharmed(&self, run: &RunState) -> bool {
        let any_success = self.targets.values().any(|health| health.last_success.is_some());
        any_success && self.troubled_targets().next().is_none() && self.has_steady_watches(run)
    }

    fn follow_recovery(&mut self, run: &RunState) {
        // A late optional rule moves the end of faults, and asks for a new recovery.
        let since = self.since(run).filter(|since| *since <= run.now);
        let is_troubled = self.troubled_targets().next().is_some();
        self.recovery.take_if(|it| Some(it.since) != since || (it.at.is_none() && is_troubled));
        let is_shown = self.recovery.as_ref().is_some_and(|recovery| recovery.at.is_some());
        let Some(since) = since.filter(|_| !self.lacks_watches(run) && !is_shown) else { return };
        let at = self.wanted(since, run).is_none().then_some(run.now);
        let only_listens = || {
            self.recovery.is_none()
                && self.is_unharmed(run)
                && self.watches.any_live()
                && !nothing_hit(run)
        };
        if at.is_some() || only_listens() {
            let tested_by = self.watches.last_timeout(run.now + SHORT_WATCH);
            self.recovery = Some(Recovery { since, at, tested_by, lapsed: since });
        }
    }

    fn follow_rounds(&mut self, moment: Moment<'_>, run: &RunState) -> Option<Standing> {
        let (_, state) = run.rules().find(|(rule, _)| rule.every.is_some())?;
        let has_failed = moment.traffic.is_some_and(|(_, turn)| turn == Turn::Failed)
            || (state.blind && matches!(moment.event, Event::FaultEnded { .. }));
        let pauses =
            self.slowdown.observe(self.lacks_watches(run), has_failed, self.focus.within, run)?;
        let [first, latest] = pauses.map(Seconds);
        Some(Fail.because(Reason::Slower { first, latest }).with_hint(Hint::ResetBackOff))
    }

    /// When the watches that it had again were lost, if they still are.
    fn lapse(&self, run: &RunState) -> Option<Duration> {
        Some(self.recovery.as_ref()?.lapsed).filter(|_| !self.has_steady_watches(run))
    }

    fn recovered(&self, recovery: &Recovery, run: &RunState) -> Standing {
        let Some(at) = recovery.at else { return Pass.because(Reason::OnlyListens) };
        let took = at.saturating_sub(recovery.since);
        Pass.because(Reason::BackAtWork {
            took: Seconds(took),
            watches: if run.setup.job { 0 } else { self.watches.owed() },
            is_slow: took > run.tolerances().within.0,
        })
    }

    fn so_far(&self, seen: &Observations) -> Standing {
        let run = &seen.run;
        let awaits_watches = || match self.watches.are_all_open() {
            true => Open.because(Reason::AwaitsSteadyWatches),
            false => Open.because(Reason::AwaitsWatches(self.watches.missing())),
        };
        if let Some(recovery) = &self.recovery {
            return self
                .lapse(run)
                .map_or_else(|| self.recovered(recovery, run), |_| awaits_watches());
        }
        let Some(since) = self.since(run).filter(|since| *since <= run.now) else {
            return Open.because(Reason::AwaitsEndOfFaults);
        };
        let is_about_names = hit_targets(run).next().is_some()
            && hit_targets(run).all(|target| is_of(Protocol::Dns, target, run));
        let is_unharmed = self.is_unharmed(run);
        match self.wanted(since, run) {
            _ if nothing_hit(run) => Unknown.because(Reason::NothingHit),
            _ if is_unharmed && self.watches.any_live() => Pass.because(Reason::OnlyListens),
            // Among a host's programs, many have no reason to call again.
            _ if is_unharmed && seen.clients != Clients::All => {
                Pass.because(Reason::ProgramUnharmed)
            }
            _ if is_unharmed && is_about_names => Pass.because(Reason::LookupsAnswered),
            Some(wanted) => Open.because(Reason::AwaitsSuccess(wanted)),
            None => awaits_watches(),
        }
    }

    /// For one that is still open at its deadline.
    fn overdue(&self, seen: &Observations) -> Standing {
        let run = &seen.run;
        let since = self.since(run).unwrap_or(run.now);
        let (missing, after) = (self.watches.missing(), run.since(since));
        let lack = match self.lapse(run) {
            Some(at) if at > since => {
                Lack::LapsedWatches { missing, at: run.clock_at(at), after: run.since(at) }
            }
            _ if self.is_unharmed(run) => {
                let is_old = |(_, began): &&(_, Duration)| {
                    *began + run.tolerances().earnest_wait.0 < run.now
                };
                let Some((call, _)) = self.unanswered.values().find(is_old) else {
                    return Unknown.because(Reason::Silent(after));
                };
                let lack = Lack::Reply { call: call.clone(), after };
                return Fail.because(Reason::Stuck(lack, None)).with_hint(Hint::TimeOutCalls);
            }
            _ if self.lacks_watches(run) => Lack::Watches { missing, after },
            _ => {
                let must_match = self.focus.matcher.is_some();
                let any = Wanted { target: None, is_connection: false, must_match };
                Lack::Success { wanted: self.wanted(since, run).unwrap_or(any), after }
            }
        };
        Fail.because(Reason::Stuck(lack, self.slowness(run))).with_hint(self.hint(seen))
    }

    /// For one that is still open at the run's end, unless it stays so.
    fn at_end(&self, seen: &Observations) -> Option<Standing> {
        let run = &seen.run;
        // The watches of a subject that has exited end with it, which is for `survives` to judge.
        let is_between_watches = |lapsed: Duration| {
            run.now < lapsed + run.tolerances().watch_renewal.0 || seen.subject.exit.is_some()
        };
        if let Some(recovery) = &self.recovery
            && self.lapse(run).is_some_and(|at| at > recovery.since && is_between_watches(at))
        {
            return Some(self.recovered(recovery, run));
        }
        Some(match seen.subject_gone()?.is_success() && run.setup.job && self.is_unharmed(run) {
            true => Pass.because(Reason::JobFinished),
            false => Unknown.because(Reason::ExitedFirst),
        })
    }

    fn slowness(&self, run: &RunState) -> Option<Slowness> {
        let waited = run.since(run.first_hit().unwrap_or(run.now)).0;
        let long_watch = self.watches.longest_silenced().filter(|timeout| *timeout > waited);
        let back_off_ends = self.failed.back_off_ends().filter(|next| *next > run.now);
        (long_watch.map(|timeout| Slowness::LongWatch(Seconds(timeout))))
            .or(back_off_ends.map(|next| Slowness::BacksOffUntil(run.clock_at(next))))
    }

    fn hint(&self, seen: &Observations) -> Option<Hint> {
        if !self.lacks_watches(&seen.run) {
            return Hint::for_stall(seen);
        }
        let is_known = |hint: &Hint| !matches!(hint, Hint::ReturnError | Hint::KeepTrying);
        let has_come_back = self.recovery.as_ref().is_some_and(|it| it.lapsed > it.since);
        let hint = Hint::for_stall(seen).filter(|hint| is_known(hint) && !has_come_back);
        hint.or(Some(Hint::ReopenWatches))
    }
}

impl Check for Recovers {
    fn observe(&mut self, moment: Moment<'_>, seen: &Observations) -> Option<Standing> {
        let run = &seen.run;
        let had_steady_watches = self.has_steady_watches(run);
        let first = !self.faults_began && run.first_fault().is_some();
        self.faults_began |= first;
        self.watches.follow_lives(moment, run);
        if self.faults_began {
            let counts = |call: &Call| counts(&self.focus, call, None, seen);
            self.watches.observe(moment, first, run, &seen.subject, counts);
        }
        self.follow_call(moment, seen);
        self.follow_request(moment, seen);
        if let Event::FaultStarted { rule } | Event::FaultEnded { rule, .. } = moment.event
            && let Some((rule, _)) = run.rule(&rule.rule).filter(|(_, state)| state.blind)
            && self.focus.includes_target(&rule.target)
        {
            self.targets.entry(rule.target.as_str().into()).or_default().route_failed = true;
        }
        let has_lapsed = had_steady_watches && !self.has_steady_watches(run);
        if let Some(recovery) = self.recovery.as_mut().filter(|_| has_lapsed) {
            recovery.lapsed = run.now;
        }
        self.follow_recovery(run);
        self.follow_rounds(moment, run)
    }

    fn standing(&self, seen: &Observations, phase: Phase) -> Standing {
        let so_far = self.so_far(seen);
        match (so_far.state, phase) {
            (State::Open, Phase::Overdue) => self.overdue(seen),
            (State::Open, Phase::Ended) => self.at_end(seen).unwrap_or(so_far),
            _ => so_far,
        }
    }

    fn deadline(&self, seen: &Observations) -> Option<Duration> {
        let start = match &self.recovery {
            Some(recovery) => self.lacks_watches(&seen.run).then_some(recovery.lapsed)?,
            None => self.since(&seen.run)?,
        };
        Some(self.focus.deadline(start, self.failed.back_off_ends()))
    }

    fn needs(&self, seen: &Observations) -> Needs {
        let run = &seen.run;
        let tested_by =
            self.recovery.as_ref().and_then(|it| it.tested_by).filter(|_| !run.setup.job);
        let renewal = tested_by.filter(|at| run.now < *at + run.tolerances().watch_renewal.0);
        Needs {
            more_time: renewal.map(|_| Reason::AwaitsRenewal.into()),
            // An idle subject has no reason to send a request until it is given work.
            welcomes_work: self.is_unharmed(run),
            ..Needs::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use brownout_journal::RuleRef;
    use brownout_journal::fake::{FakeRun, RUN, call};
    use brownout_profiles::Release;

    use super::*;
    use crate::fake::standing;

    #[test]
    fn a_silent_subject_fails_only_if_it_hangs_on_a_reply() {
        let working = || {
            FakeRun::expecting("recovers: {within: 5s}")
                .succeeds("list pods")
                .at(1.0)
                .fault_starts()
        };
        let hit = |id| Event::Hit {
            id,
            rule: RuleRef { run: RUN, rule: "fault".into() },
            held: Some(Release::Never),
            unanswered: true,
        };
        let discovery = Call { resource: None, path: Some("/apis".into()), ..call("get pods") };
        let hung =
            working().record(Event::Request { id: 9, call: discovery.into() }).record(hit(9));
        assert_eq!(standing(hung.fault_ends().at(9.0).end()).state, Fail);
        let idle = working().fails("get pods", 500).succeeds("get pods").at(2.0).fault_ends();
        assert_eq!(standing(idle.at(9.0).end()).state, Unknown);
    }

    #[test]
    fn a_new_life_owes_only_the_watches_that_a_life_begins_with() {
        let state = |opened_again: &str| {
            let broken = |id| Event::Closed { id, reply: brownout_journal::fake::injected(500) };
            let run = FakeRun::expecting("recovers: {within: 5s}").succeeds("watch widgets");
            let run = run.succeeds("patch widgets").succeeds("watch pods").at(1.0).fault_starts();
            let run =
                run.fails("get pods", 500).record(broken(1)).record(broken(3)).at(2.0).fault_ends();
            let run = run.record(Event::SubjectStarted { run: RUN, output: true });
            standing(run.succeeds("get pods").succeeds(opened_again).at(9.0).end()).state
        };
        assert_eq!([state("watch widgets"), state("watch pods")], [Pass, Fail]);
    }
}
