//! Moves the subject's clock to its next timer, whenever it waits for nothing but time.
//!
//! The cluster's servers get the same date, so that new objects do not look old. Their timers stay real,
//! and the proxy ends watches in their place.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::time::{Duration, Instant};

use brownout_conductor::{LocalRun, LocalTraffic, Traffic, Updates};
use brownout_end_state::calls::changes_state;
use brownout_journal::{Call, Event, FlowId, Kind};
use brownout_net::process::{
    Idle, MovedClock, Ports, are_asleep, children, cpu_time, is_go_program, socket_inodes,
};
use brownout_net::sleep_finely;
use brownout_profiles::{Profile, Protocol};

use super::dials::PendingDials;

const LOOK_EVERY: Duration = Duration::from_micros(120);
/// While something else is being waited for.
const SLOW_LOOK: Duration = Duration::from_millis(2);
const LONGEST_SKIP: Duration = Duration::from_secs(60);
/// A wait that began longer ago has run down by too much to pass over.
const FRESH: Duration = Duration::from_millis(20);
/// Real time for the events of a write or a new watch to arrive, and for Brownout to see a turn of the run.
const AFTER_TURN: Duration = Duration::from_millis(100);
/// Work is given once a fault has begun, and the giver looks at least this often.
const AFTER_FIRST_FAULT: Duration = Duration::from_millis(450);
/// For so long after a turn, a server that is running may have events to send.
const SERVERS_MATTER: Duration = Duration::from_secs(2);
const TELL_STANDSTILL: Duration = Duration::from_secs(60);

pub(crate) struct Skipper<'a> {
    run: &'a LocalRun,
    traffic: LocalTraffic,
    /// Those whose clients are not the subject.
    indirect: &'a [String],
    servers: Vec<(u32, Option<MovedClock>)>,
    subject: Option<Subject>,
    dials: PendingDials,
    skipped: Duration,
    calm_from: Instant,
    last_wake: Instant,
    /// Whether a fault has started, and whether one has hit.
    firsts: [bool; 2],
}

struct Subject {
    pid: u32,
    clock: MovedClock,
    /// What had been skipped before it started.
    born: Duration,
    /// At the last look.
    cpu_time: Option<Duration>,
    /// Its sockets when all of its connections were last seen to lead to Brownout.
    known_sockets: BTreeSet<u64>,
}

impl<'a> Skipper<'a> {
    pub fn new(
        run: &'a LocalRun,
        profile: &Profile,
        indirect: &'a [String],
        servers: Vec<u32>,
    ) -> Self {
        run.server.engine().set_skipping(true);
        Self {
            run,
            traffic: LocalTraffic::from_now(&run.server),
            indirect,
            servers: servers.into_iter().map(|pid| (pid, None)).collect(),
            subject: None,
            dials: PendingDials::new(profile),
            skipped: Duration::ZERO,
            calm_from: Instant::now(),
            last_wake: Instant::now(),
            firsts: [false; 2],
        }
    }

    /// `subject` gives its process, which changes at a restart.
    pub async fn run(mut self, subject: impl Fn() -> Option<u32>, updates: &Updates) -> Infallible {
        loop {
            let stepped = self.attach(subject()).and_then(|()| self.step());
            if stepped.is_err() {
                // It has ended, or has replaced its program.
                self.subject = None;
            }
            let since_wake = self.last_wake.elapsed();
            if since_wake > FRESH {
                self.follow_journal();
            }
            if since_wake > TELL_STANDSTILL {
                updates.note_once(
                    "the fast clock stands still: the subject is busy, has a child, or has a connection that does not lead to Brownout",
                );
            }
            match since_wake < FRESH {
                true => sleep_finely(Instant::now() + LOOK_EVERY).await,
                false => tokio::time::sleep(SLOW_LOOK).await,
            }
            tokio::task::yield_now().await;
        }
    }

    fn attach(&mut self, pid: Option<u32>) -> io::Result<()> {
        self.subject.take_if(|subject| Some(subject.pid) != pid);
        // It is one only after the last `exec` of what starts it.
        let is_go = |pid: &u32| is_go_program(format!("/proc/{pid}/exe").as_ref());
        if let Some(pid) = pid.filter(|pid| self.subject.is_none() && is_go(pid)) {
            let clock = MovedClock::of(pid)?;
            clock.set(self.skipped, Duration::ZERO)?;
            self.subject = Some(Subject {
                pid,
                clock,
                born: self.skipped,
                cpu_time: None,
                known_sockets: BTreeSet::new(),
            });
        }
        Ok(())
    }

    fn is_subjects(&self, call: &Call) -> bool {
        call.protocol == Protocol::Dns || !self.indirect.iter().any(|name| **name == *call.target)
    }

    fn follow_journal(&mut self) {
        for entry in self.traffic.new_entries() {
            let call = entry.call.as_deref().filter(|call| self.is_subjects(call));
            self.dials.follow(entry.record.at(), &entry.record.event, call);
            let pause = match entry.record.event {
                Event::FaultStarted { .. } if !std::mem::replace(&mut self.firsts[0], true) => {
                    AFTER_FIRST_FAULT
                }
                Event::Hit { .. } if !std::mem::replace(&mut self.firsts[1], true) => {
                    AFTER_FIRST_FAULT
                }
                Event::Response { ref reply, .. }
                    if reply.is_accepted() && call.is_some_and(changes_state) =>
                {
                    AFTER_TURN
                }
                Event::Response { open: true, .. }
                    if call.is_some_and(|it| it.kind == Kind::Watch) =>
                {
                    FRESH
                }
                Event::FaultStarted { .. }
                | Event::FaultEnded { .. }
                | Event::FaultSpent { .. } => FRESH,
                Event::Work { .. } | Event::Command { .. } | Event::SubjectStarted { .. } => {
                    AFTER_TURN
                }
                _ => continue,
            };
            self.calm_from = self.calm_from.max(Instant::now() + pause);
        }
        // A run with a gap cannot pass on this clock.
        if self.dials.take_early_answer() {
            let reason = "a dial was answered sooner than it would be in real time".into();
            self.run.server.engine().record(Event::Gap { target: None, reason });
        }
    }

    /// The order matters: a request is in the subject, or in a traffic thread, or in the journal.
    fn step(&mut self) -> io::Result<()> {
        let engine = self.run.server.engine();
        // To look at every thread of one that is at work would only slow it down.
        let is_quiet = self
            .subject
            .as_mut()
            .is_some_and(|it| std::mem::replace(&mut it.cpu_time, cpu_time(it.pid)) == it.cpu_time);
        let is_free =
            is_quiet && Instant::now() >= self.calm_from && !engine.room_to_skip().is_zero();
        let Some(idle) = self.subject.as_ref().filter(|_| is_free).and_then(|it| Idle::of(it.pid))
        else {
            return Ok(());
        };
        let servers_rest = || {
            self.calm_from.elapsed() > SERVERS_MATTER
                || self.servers.iter().all(|(pid, _)| are_asleep(*pid, |_| true))
        };
        let delayed = engine.delayed_flows();
        if !servers_rest()
            || !are_asleep(std::process::id(), |thread| thread == "traffic")
            || self.awaits_others(&delayed)
        {
            return Ok(());
        }
        let progress = self.run.progress().filter(|it| it.due.is_empty() && !it.restart_subject);
        let room = engine.room_to_skip();
        self.follow_journal();
        let is_unchanged = || engine.delayed_flows() == delayed && idle.has_lasted();
        let Some(progress) =
            progress.filter(|_| Instant::now() >= self.calm_from && is_unchanged())
        else {
            return Ok(());
        };
        let staleness = Some(self.last_wake.elapsed()).filter(|it| *it > FRESH).unwrap_or_default();
        let limits = [
            room,
            self.dials.room(engine.now()),
            idle.until_next_timer().saturating_sub(staleness),
            progress.next_step.unwrap_or(Duration::MAX),
        ];
        self.skip(limits.into_iter().fold(LONGEST_SKIP, Duration::min))?;
        idle.wake();
        self.last_wake = Instant::now();
        Ok(())
    }

    /// Whether it waits for a server or a child, or may. A call that is `delayed` waits only for time.
    fn awaits_others(&mut self, delayed: &BTreeSet<FlowId>) -> bool {
        self.follow_journal();
        let open = self.run.server.journal().verdicts(|verdicts| {
            let calls = verdicts.open_calls().filter(|(_, call, _)| self.is_subjects(call));
            calls
                .map(|(id, call, is_in_flight)| {
                    (!is_in_flight || delayed.contains(&id)).then_some(call.client.port())
                })
                .collect::<Option<BTreeSet<_>>>()
        });
        let Some((subject, proxied)) = self.subject.as_mut().zip(open) else { return true };
        let sockets = socket_inodes(subject.pid);
        let awaits_syn = |dials: &PendingDials| dials.room(self.traffic.now()).is_zero();
        if sockets != subject.known_sockets || awaits_syn(&self.dials) {
            let ports = Ports::of(subject.pid, &sockets).dialing;
            self.dials.keep(&ports);
            if !ports.iter().all(|port| proxied.contains(port) || self.dials.contains(*port)) {
                return true;
            }
        }
        subject.known_sockets = sockets;
        awaits_syn(&self.dials) || !children(subject.pid).is_empty()
    }

    fn skip(&mut self, length: Duration) -> io::Result<()> {
        let length = Duration::from_micros(length.as_micros() as u64);
        let total = self.skipped + length;
        for (pid, clock) in &mut self.servers {
            if clock.is_none() {
                *clock = MovedClock::of(*pid).ok();
            }
            if clock.as_ref().is_none_or(|clock| clock.set(total, Duration::ZERO).is_err()) {
                return Ok(());
            }
        }
        self.subject.iter().try_for_each(|it| it.clock.set(total, total - it.born))?;
        self.skipped = total;
        self.run.server.engine().skip(length);
        Ok(())
    }
}

impl Drop for Skipper<'_> {
    /// The next run's subject starts with the real date.
    fn drop(&mut self) {
        self.run.server.engine().set_skipping(false);
        let clocks = self.servers.iter().filter_map(|(_, clock)| clock.as_ref());
        clocks.for_each(|clock| _ = clock.set(Duration::ZERO, Duration::ZERO));
    }
}
