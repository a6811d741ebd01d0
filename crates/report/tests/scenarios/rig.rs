//! One run with one target, driven by hand.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brownout_journal::{Call, EndReason, Endpoint, Event, Exit, Kind, Record, Reply, RunId};
use brownout_profiles::{LoadedProfile, Protocol};
use brownout_report::{RunReport, waiting_for};
use brownout_rules::{DialMode, DialSwitch, Engine, Flow, Hit, RunPlan, TargetHandle};
use brownout_verdict::{Judge, Patience, Progress, Verdict, Verdicts};

#[derive(Default)]
pub struct FakeSwitch {
    pub state: Mutex<DialMode>,
    dials: Mutex<Vec<SocketAddr>>,
    blind: bool,
}

impl DialSwitch for FakeSwitch {
    fn set(&self, state: DialMode) -> std::io::Result<()> {
        *self.state.lock().unwrap() = state;
        Ok(())
    }

    fn counts_dials(&self) -> bool {
        !self.blind
    }

    fn turned_away(&self) -> Vec<SocketAddr> {
        std::mem::take(&mut self.dials.lock().unwrap())
    }
}

#[derive(Default)]
pub struct Setup {
    pub job: bool,
    pub blind: bool,
    pub no_subject: bool,
    pub indirect: bool,
    pub seed: u64,
    pub protocol: Option<Protocol>,
}

pub struct Rig {
    pub engine: Engine,
    pub target: TargetHandle,
    pub switch: Arc<FakeSwitch>,
    pub run: RunId,
    now: Arc<Mutex<Duration>>,
    verdicts: Verdicts,
    journal: Vec<String>,
}

impl Setup {
    pub fn start(self, profile: &str) -> Rig {
        let now = Arc::new(Mutex::new(Duration::ZERO));
        let clock = now.clone();
        let engine = Engine::new(Box::new(move || *clock.lock().unwrap()));
        let switch = Arc::new(FakeSwitch { blind: self.blind, ..FakeSwitch::default() });
        let Call { upstream, client, .. } =
            Call::on_loopback(Kind::Dial, "api", Protocol::Kubernetes);
        let target = engine.add_target(
            "api",
            self.protocol.unwrap_or(Protocol::Kubernetes),
            vec![(Endpoint { listen: client, upstream }, switch.clone())],
        );
        let profile = LoadedProfile::read("test", profile.as_bytes(), &BTreeMap::new())
            .unwrap_or_else(|error| panic!("{error}"))
            .profile()
            .clone();
        let Self { seed, job, .. } = self;
        let supervised = !self.no_subject;
        let run = engine.arm(RunPlan {
            profile,
            seed,
            job,
            supervised,
            targets: vec!["api".into()],
            indirect: Vec::from_iter(self.indirect.then(|| "api".into())),
            command: Vec::new(),
            runs_after: 0,
            is_control: false,
            servers: Vec::new(),
        });
        engine.start(run, Duration::ZERO, None);
        if supervised {
            engine.record(Event::SubjectStarted { run, output: true });
        }
        Rig { engine, target, switch, run, now, verdicts: Verdicts::default(), journal: Vec::new() }
    }
}

impl Rig {
    pub fn new(profile: &str) -> Self {
        Setup::default().start(profile)
    }

    /// Moves the clock to `seconds`, with every timer firing on time.
    pub fn at(&mut self, seconds: f64) -> &mut Self {
        let goal = Duration::from_secs_f64(seconds);
        while let Some(due) = self.engine.tick().filter(|due| *due < goal) {
            *self.now.lock().unwrap() = due;
        }
        *self.now.lock().unwrap() = goal;
        self.catch_up();
        self
    }

    fn catch_up(&mut self) {
        let (records, now) = self.engine.take_records();
        for record in &records {
            self.verdicts.observe(record);
            self.journal.push(serde_json::to_string(record).unwrap());
        }
        self.verdicts.advance(now);
    }

    /// Opens "VERB RESOURCE".
    pub fn open(&self, what: &str) -> Flow {
        self.open_as(what, |_| {})
    }

    pub fn open_as(&self, what: &str, adjust: impl FnOnce(&mut Call)) -> Flow {
        let (verb, resource) = what.split_once(' ').unwrap();
        let mut call = Call::on_loopback(
            if verb == "watch" { Kind::Watch } else { Kind::Request },
            "api",
            Protocol::Kubernetes,
        );
        call.verb = Some(verb.into());
        call.resource = Some(resource.into());
        call.connection = Some(0);
        call.whole_state = verb == "list";
        call.user_agent = Some("operator/v1 (linux/amd64) kubernetes/abc".into());
        adjust(&mut call);
        self.target.open(call)
    }

    /// Makes a request as a data plane would. Returns its hits.
    pub fn request(&self, what: &str) -> Vec<Hit> {
        self.request_as(what, |_| {})
    }

    pub fn request_as(&self, what: &str, adjust: impl FnOnce(&mut Call)) -> Vec<Hit> {
        let flow = self.open_as(what, adjust);
        let hits = flow.decide(|offer| !offer.fault.closes_endpoint());
        flow.end(hits.iter().find(|hit| hit.fault().is_final()).map_or(
            Reply::answer(true, 200),
            |hit| match hit.fault() {
                brownout_profiles::Fault::Status(status) => Reply {
                    retry_after_seconds: status.retry_after.map(|wait| wait.0.as_secs()),
                    ..hit.reply().with_code(status.code)
                },
                _ => hit.reply(),
            },
        ));
        hits
    }

    pub fn is_hit(&self, what: &str) -> bool {
        !self.request(what).is_empty()
    }

    pub fn watch(&self, resource: &str) -> Flow {
        self.watch_as(resource, |_| {})
    }

    pub fn watch_as(&self, resource: &str, adjust: impl FnOnce(&mut Call)) -> Flow {
        let flow = self.open_as(&format!("watch {resource}"), adjust);
        flow.opened(Reply::answer(true, 200));
        flow
    }

    /// Dials a closed listener.
    pub fn dial(&self) {
        assert_ne!(*self.switch.state.lock().unwrap(), DialMode::Open);
        if !self.switch.blind {
            self.switch.dials.lock().unwrap().push(([127, 0, 0, 1], 2).into());
        }
    }

    pub fn say(&self, lines: &str) {
        lines.lines().for_each(|line| {
            self.engine.record(Event::SubjectOutput { run: self.run, line: line.into() })
        });
    }

    pub fn exit(&self, code: i32) {
        self.engine.record(Event::SubjectExited {
            run: self.run,
            exit: Exit { code: Some(code), signal: None },
        });
    }

    pub fn judge(&mut self) -> &Judge {
        self.catch_up();
        self.verdicts.judge(self.run).unwrap()
    }

    pub fn progress(&mut self) -> Progress {
        self.catch_up();
        self.verdicts.progress(self.run, Patience::FULL).unwrap()
    }

    pub fn waiting_for(&mut self) -> Option<String> {
        waiting_for(&self.progress())
    }

    /// Ends the run, and checks that a replay of its journal gives the same report.
    pub fn end(&mut self, reason: EndReason) -> RunReport {
        self.engine.record(Event::Ended { run: self.run, reason });
        self.report()
    }

    pub fn report(&mut self) -> RunReport {
        self.catch_up();
        let mut replay = Verdicts::default();
        self.journal
            .iter()
            .for_each(|line| _ = replay.observe(&serde_json::from_str::<Record>(line).unwrap()));
        let report = RunReport::of(self.verdicts.judge(self.run).unwrap());
        assert_eq!(RunReport::of(replay.judge(self.run).unwrap()), report);
        report
    }

    #[track_caller]
    pub fn ends_in(&mut self, verdict: Verdict, said: &str) -> RunReport {
        let report = self.end(EndReason::Finished);
        let text = report.to_text(|_, word| word);
        assert!(
            report.verdict == verdict && text.contains(said),
            "expected {verdict} and `{said}`:\n{text}"
        );
        report
    }
}
