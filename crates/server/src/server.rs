//! One Brownout: its engine, its journal and its targets.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brownout_base::{Blame, Error, lock};
use brownout_journal::{EndReason, Event, RunId, WorkStage};
use brownout_profiles::{LoadedProfile, suggest};
use brownout_proxy::Effects;
use brownout_rules::{Engine, RunPlan};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::redact::Redactor;
use crate::targets::Target;
use crate::{Journal, TargetInfo, TargetPlan};

const MAX_TARGETS: usize = 256;
const MAX_ARMED_RUNS: usize = 256;
const MAX_ARMED_RULES: usize = 4096;

pub struct Server {
    engine: Engine,
    journal: Arc<Journal>,
    traffic: Handle,
    targets: Mutex<BTreeMap<String, Target>>,
    redactor: Arc<Mutex<Redactor>>,
    /// Those that callers gave for their targets, by the target's name.
    callers_kubeconfigs: Mutex<BTreeMap<String, String>>,
    named_work: Mutex<Option<mpsc::Sender<NamedWork>>>,
    _timer: AbortOnDropHandle<()>,
}

/// Work that a caller of the control service has given by itself.
pub struct NamedWork {
    pub run: RunId,
    pub expectation: usize,
    pub name: String,
    /// Where in the journal it was given.
    pub cursor: u64,
}

/// How to arm a profile.
#[derive(Clone, Debug, Default)]
pub struct Arming {
    pub seed: Option<u64>,
    pub job: bool,
    /// The caller runs the subject, and all traffic is the subject's. Otherwise only that on the profile's targets is.
    pub supervised: bool,
    /// Targets whose traffic counts although the profile does not name them.
    pub also_watched: Vec<String>,
    /// Targets that the subject's dependencies dial, not the subject.
    pub indirect: Vec<String>,
    /// The command that repeats the run, but for its seed.
    pub command: Vec<String>,
    /// How many more runs are planned after this one.
    pub runs_after: usize,
    /// A run with no faults, which no report lists.
    pub is_control: bool,
    pub servers: Vec<brownout_journal::ServerVersion>,
}

impl Server {
    /// Timers run on the current runtime, and traffic on `traffic`, so that load cannot delay the end of a fault.
    pub fn start(traffic: Handle, journal_file: Option<&Path>) -> Result<Arc<Self>, Error> {
        let origin = Instant::now();
        let engine = Engine::new(Box::new(move || origin.elapsed()));
        let redactor = Arc::<Mutex<Redactor>>::default();
        let journal = Journal::start(engine.clone(), journal_file, redactor.clone())?;
        let timer = AbortOnDropHandle::new(tokio::spawn(keep_time(engine.clone())));
        Ok(Arc::new(Self {
            engine,
            journal,
            traffic,
            targets: Mutex::default(),
            redactor,
            callers_kubeconfigs: Mutex::default(),
            named_work: Mutex::default(),
            _timer: timer,
        }))
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn traffic(&self) -> &Handle {
        &self.traffic
    }

    /// The runs whose verdict is not final yet.
    pub fn open_runs(&self) -> Vec<RunId> {
        self.journal.verdicts(|verdicts| {
            verdicts.judges().filter(|(_, judge)| !judge.has_ended()).map(|(run, _)| run).collect()
        })
    }

    pub fn journal(&self) -> &Arc<Journal> {
        &self.journal
    }

    /// Whoever takes it must say in the journal what becomes of each piece.
    pub fn take_named_work(&self) -> mpsc::Receiver<NamedWork> {
        let (sender, receiver) = mpsc::channel(MAX_ARMED_RUNS);
        *lock(&self.named_work) = Some(sender);
        receiver
    }

    /// Records what a caller reports, and passes named work on.
    pub(crate) fn record_reported(&self, event: Event) {
        if let Event::Work { run, stage: WorkStage::Given { expectation, name: Some(name), .. } } =
            &event
            && let Some(sender) = &*lock(&self.named_work)
            && let Ok(slot) = sender.try_reserve()
        {
            let (run, expectation, name, cursor) =
                (*run, *expectation, name.clone(), self.engine.cursor());
            self.engine.record(Event::Work { run, stage: WorkStage::Comparing });
            self.engine.record(event);
            return slot.send(NamedWork { run, expectation, name, cursor });
        }
        self.engine.record(event);
    }

    /// It leads past the target,. A file or a program that it names is the caller's, and must not be used.
    pub fn callers_kubeconfig(&self, target: &str) -> Option<String> {
        lock(&self.callers_kubeconfigs).get(target).cloned()
    }

    /// With none, it is forgotten.
    pub(crate) fn keep_callers_kubeconfig(&self, target: &str, kubeconfig: Option<String>) {
        let mut all = lock(&self.callers_kubeconfigs);
        all.remove(target);
        all.extend(kubeconfig.map(|it| (target.into(), it)));
    }

    /// Opens all of a target's listeners, or none.
    pub fn add_target(&self, plan: TargetPlan) -> Result<TargetInfo, Error> {
        self.add(&plan.name.clone(), |engine| Target::start(plan, engine, &self.traffic))
    }

    pub(crate) fn add(
        &self,
        name: &str,
        start: impl FnOnce(&Engine) -> Result<Target, Error>,
    ) -> Result<TargetInfo, Error> {
        let mut targets = lock(&self.targets);
        if targets.contains_key(name) {
            let cause = format!("there is already a target named `{name}`");
            return Err(Error::new(Blame::Exists, cause).with_help("choose another name"));
        }
        if targets.len() >= MAX_TARGETS {
            let cause = format!("there are {MAX_TARGETS} targets, which is the limit");
            return Err(Error::new(Blame::Limit, cause).with_help("remove one"));
        }
        let target = start(&self.engine)?;
        lock(&self.redactor).learn(&target.info.name, &target.secrets);
        let info = target.info.clone();
        targets.insert(info.name.clone(), target);
        Ok(info)
    }

    /// Its ports are free on return.
    pub async fn remove_target(&self, name: &str) -> Result<(), Error> {
        // The rules would go on diverting its port, to nobody.
        if lock(&self.targets).get(name).is_some_and(|target| target.shape.captured) {
            return Err(Error::environment(
                format!("the target `{name}` is captured"),
                "it goes when the capture ends",
            ));
        }
        self.remove_target_even_if_captured(name).await
    }

    pub(crate) async fn remove_target_even_if_captured(&self, name: &str) -> Result<(), Error> {
        let target = {
            let mut targets = lock(&self.targets);
            let target = targets.remove(name).ok_or_else(|| unknown_target(name, &targets))?;
            self.engine.remove_target(name);
            lock(&self.redactor).forget(name);
            target
        };
        target.stop().await;
        Ok(())
    }

    pub fn targets(&self) -> Vec<TargetInfo> {
        lock(&self.targets).values().map(|target| target.info.clone()).collect()
    }

    /// Names the file from which the subject reads its token for a target. `expireToken` replaces it, so it must be Brownout's own.
    pub fn set_token_file(&self, target: &str, path: impl Into<PathBuf>) -> Result<(), Error> {
        let targets = lock(&self.targets);
        let found = targets.get(target).ok_or_else(|| unknown_target(target, &targets))?;
        found.memory.set_token_file(path.into());
        Ok(())
    }

    /// What clients have made through a target.
    pub fn effects(&self, target: &str) -> Option<Arc<Effects>> {
        lock(&self.targets).get(target).map(|found| found.memory.effects.clone())
    }

    pub(crate) fn require_target(&self, name: &str) -> Result<(), Error> {
        let targets = lock(&self.targets);
        if targets.contains_key(name) { Ok(()) } else { Err(unknown_target(name, &targets)) }
    }

    /// Checks a profile against the targets, and arms it. Its rules wait for [`Engine::start`].
    pub fn arm(&self, loaded: &LoadedProfile, arming: Arming) -> Result<(RunId, u64), Error> {
        let profile = loaded.profile();
        let targets = lock(&self.targets);
        let named = profile.target_names();
        let shapes: Vec<_> = targets.values().map(|target| target.shape.clone()).collect();
        let is_missing = named.iter().any(|name| !targets.contains_key(*name));
        let blame = if is_missing { Blame::NotFound } else { Blame::Invalid };
        loaded.check_targets(&shapes).map_err(|error| Error::from(error).blaming(blame))?;
        let armed = self.engine.armed_rule_counts();
        if armed.len() >= MAX_ARMED_RUNS
            || armed.iter().sum::<usize>() + profile.faults.len() > MAX_ARMED_RULES
        {
            let limits = format!("{MAX_ARMED_RUNS} profiles and {MAX_ARMED_RULES} rules");
            let cause = format!("at most {limits} can be armed at once");
            return Err(Error::new(Blame::Limit, cause).with_help("clear those that are done"));
        }
        let watched = targets.keys().filter(|name| {
            arming.supervised
                || named.contains(&name.as_str())
                || arming.also_watched.contains(name)
                || (named.is_empty() && arming.also_watched.is_empty())
        });
        let watched = watched.cloned().collect();
        // Small enough to type, and for JSON readers that hold numbers as doubles.
        let seed = arming.seed.unwrap_or_else(|| fastrand::u32(..).into());
        let Arming { job, supervised, indirect, command, runs_after, is_control, .. } = arming;
        lock(&self.redactor).learn_params(profile);
        let command = command.iter().map(|word| self.redact(word)).collect();
        let run = self.engine.arm(RunPlan {
            profile: profile.clone(),
            seed,
            job,
            supervised,
            targets: watched,
            indirect,
            command,
            runs_after,
            is_control,
            servers: arming.servers,
        });
        // The file lacks this run too.
        self.journal
            .known_failure()
            .into_iter()
            .for_each(|reason| self.engine.record(Event::Gap { target: None, reason }));
        Ok((run, seed))
    }

    /// Makes the verdict final, and then clears the faults, which would otherwise look like their end.
    pub fn end(&self, run: RunId, reason: EndReason) {
        self.engine.record(Event::Ended { run, reason });
        self.engine.clear(Some(run));
    }

    /// Keeps further credentials out of the subject's output.
    pub fn learn_secrets(&self, secrets: &[String]) {
        lock(&self.redactor).learn("", secrets);
    }

    /// A line of a program's output, without the credentials that Brownout knows.
    pub fn redact(&self, line: &str) -> String {
        lock(&self.redactor).clean(line)
    }

    /// Waits while the journal is behind. Output can be slowed, so it need never be lost.
    pub async fn room_for_output(&self) {
        const BACKLOG: usize = 4096;
        while self.engine.backlog() > BACKLOG {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

fn unknown_target(name: &str, targets: &BTreeMap<String, Target>) -> Error {
    Error::new(Blame::NotFound, format!("there is no target named `{name}`"))
        .with_help(suggest(name, &targets.keys().collect::<Vec<_>>()))
}

async fn keep_time(engine: Engine) {
    loop {
        match engine.tick() {
            Some(due) => {
                _ = tokio::time::timeout(due.saturating_sub(engine.now()), engine.rescheduled())
                    .await
            }
            None => engine.rescheduled().await,
        }
    }
}
