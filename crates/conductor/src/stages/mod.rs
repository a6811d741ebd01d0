//! Leads the work through a profile's `stages`, and records or compares the cluster after each.

mod bystanders;
mod compare;
mod record;

use std::collections::HashSet;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::{Fields, Ledger, Manifests, Patch, Rendering};
use brownout_end_state::{Baseline, Mirror, version_of};
use brownout_host::files;
use brownout_journal::{Event, RunId, StageResult};
use brownout_profiles::expectations::DEFAULT_WITHIN;
use brownout_profiles::{Expectation, Profile, Stage, StageAction};
use brownout_server::Server;
pub use bystanders::check_stages;
use serde_json::{Value, json};

use crate::activity::Activity;
use crate::observer::Observer;
use crate::signals::Signals;
use crate::subject::Ground;
use crate::traffic::LocalTraffic;

/// A profile's stages, with all that they need read and checked.
struct Script {
    profile: Arc<Profile>,
    file: PathBuf,
    /// Empty while it is being recorded.
    baseline: Baseline,
    records: bool,
    within: Duration,
    idle: Option<Duration>,
    work: Vec<Value>,
    /// For each stage, what it applies.
    changes: Vec<Option<Manifests>>,
}

pub(crate) struct StageRunner<'a> {
    script: Script,
    ledger: Ledger,
    server: Arc<Server>,
    observer: Observer,
    signals: &'a Signals,
    /// In this stage, the longest that the subject has rested while the cluster was wrong.
    lull: Duration,
    run: RunId,
    /// The resource versions that stages have made.
    own_versions: HashSet<u64>,
}

impl Script {
    /// `None` for a profile without stages.
    async fn read(
        profile: &Profile,
        work: &[Value],
        rendering: &Rendering,
    ) -> Result<Option<Self>, Error> {
        let expectations = profile.expect.as_deref().unwrap_or_default();
        let Some(Expectation::EndState(options)) =
            expectations.iter().find(|e| matches!(e, Expectation::EndState(_)))
        else {
            return Ok(None);
        };
        let file = PathBuf::from(options.file.clone().unwrap_or_default());
        let records = options.record == Some(true);
        let baseline = if records {
            // Only earlier states may be replaced.
            if file.metadata().is_ok_and(|found| found.len() > 0) {
                files::read_stored::<Baseline>(&file, "a file of end states")?;
            }
            files::check_writable("the `file` of `endState`", &file)?;
            Baseline::default()
        } else {
            files::read_stored(&file, "a file of end states")?
        };
        if !records && baseline.stage(&profile.stages[0].name).is_none() {
            return Err(Error::invalid(
                format!("{} has no stage `{}`", file.display(), profile.stages[0].name),
                "record it again with this profile's stages",
            ));
        }
        let mut changes = Vec::new();
        for stage in &profile.stages {
            changes.push(prepare(stage, work, rendering).await?);
        }
        Ok(Some(Self {
            changes,
            profile: Arc::new(profile.clone()),
            file,
            baseline,
            records,
            within: options.within.unwrap_or(DEFAULT_WITHIN).0,
            idle: options.idle.map(|idle| idle.0),
            work: work.to_vec(),
        }))
    }
}

async fn prepare(
    stage: &Stage,
    work: &[Value],
    rendering: &Rendering,
) -> Result<Option<Manifests>, Error> {
    let lacks = |what: &str| {
        let cause = format!("the stage `{}` needs {what}", stage.name);
        Err(Error::invalid(cause, "give it with --work PATH"))
    };
    match &stage.action {
        Some(StageAction::Apply { path }) => {
            Manifests::read(&[path.into()], rendering).await.map(Some)
        }
        Some(StageAction::Set { object, .. }) if find(work, object).is_none() => lacks(object),
        Some(StageAction::Delete {} | StageAction::Create {}) if work.is_empty() => lacks("work"),
        _ => Ok(None),
    }
}

/// By KIND/NAME.
fn find<'a>(work: &'a [Value], name: &str) -> Option<&'a Value> {
    let (kind, name) = name.split_once('/')?;
    work.iter().find(|object| object.kind().eq_ignore_ascii_case(kind) && object.name() == name)
}

impl<'a> StageRunner<'a> {
    /// `None` for a profile without stages.
    pub async fn new(
        profile: &Profile,
        work: &[Value],
        rendering: &Rendering,
        ground: &Ground,
        signals: &'a Signals,
    ) -> Result<Option<Self>, Error> {
        let Some(script) = Script::read(profile, work, rendering).await? else { return Ok(None) };
        let (ledger, server) =
            ground.ledger.clone().zip(ground.server.clone()).ok_or_else(|| {
                Error::invalid(
                    "`stages` need a cluster",
                    "pass --local-cluster, or --kubeconfig FILE",
                )
            })?;
        check_stages(&profile.stages, work, rendering, &ledger).await?;
        let mut mirror = Mirror::new(ledger.client().clone()).with_services(&ground.services);
        for collection in script.baseline.collections() {
            mirror.follow(collection).await?;
        }
        let traffic = Arc::new(LocalTraffic::from_now(&server));
        let mut activity = Activity::new(traffic, script.profile.clone(), ground.indirect.clone());
        activity.has_election = script.baseline.has_election;
        mirror.mark();
        let observer = Observer::new(mirror, activity);
        Ok(Some(Self {
            script,
            ledger,
            server,
            observer,
            signals,
            lull: Duration::ZERO,
            run: 0,
            own_versions: HashSet::new(),
        }))
    }

    /// Enters the first stage at once. Time zero and the subject's start come next.
    pub fn begin(mut self, run: RunId) -> impl Future<Output = Infallible> {
        self.run = run;
        self.observer.mirror.take_revisions();
        self.server.engine().enter_stage(run, Some(&self.script.profile.stages[0].name));
        self.lead()
    }

    async fn lead(mut self) -> Infallible {
        let (engine, run) = (self.server.engine().clone(), self.run);
        let profile = self.script.profile.clone();
        for (index, stage) in profile.stages.iter().enumerate() {
            let result = self.live_through(index, stage).await.unwrap_or_else(|error| {
                let cause = error.cause().lines().next().unwrap_or_default();
                StageResult::Unknown { reason: format!("in the stage `{}`, {cause}", stage.name) }
            });
            let goes_on = matches!(result, StageResult::Same | StageResult::NotCompared);
            let lull_seconds = self.lull.as_secs_f64();
            engine.record(Event::StageEnded {
                run,
                stage: stage.name.clone(),
                result,
                lull_seconds,
            });
            if !goes_on {
                break;
            }
        }
        engine.enter_stage(run, None);
        std::future::pending().await
    }

    async fn live_through(&mut self, index: usize, stage: &Stage) -> Result<StageResult, Error> {
        if index > 0 {
            self.lull = Duration::ZERO;
            self.observer.activity.begin_stage();
            self.server.engine().enter_stage(self.run, Some(&stage.name));
            self.act(index, stage).await?;
            self.observer.activity.note();
        }
        match stage.compare {
            _ if self.script.records => self.record(index).await,
            true => self.compare(index).await,
            false => self.pass_over(index).await,
        }
    }

    async fn act(&mut self, index: usize, stage: &Stage) -> Result<(), Error> {
        let ledger = &self.ledger;
        let work = &self.script.work;
        let path_of = |object| ledger.client().path_of(object);
        match &stage.action {
            None => {}
            Some(StageAction::Apply { .. }) => {
                if let Some(manifests) = &self.script.changes[index] {
                    let stored = manifests.apply(ledger).await?;
                    self.own_versions.extend(stored.iter().filter_map(version_of));
                }
            }
            Some(StageAction::Set { object, field, to }) => {
                if let Some(object) = find(work, object) {
                    let patch = json!([{"op": "add", "path": field, "value": to}]);
                    let stored = ledger.patch(&path_of(object).await?, Patch::Json, &patch).await?;
                    self.own_versions.extend(version_of(&stored));
                }
            }
            Some(StageAction::Delete {}) => {
                for object in work.iter().rev().filter(|object| is_disposable(object)) {
                    ledger.delete(&path_of(object).await?).await?;
                }
            }
            Some(StageAction::Create {}) => {
                for object in work.iter().filter(|object| is_disposable(object)) {
                    ledger.apply(object).await?;
                }
            }
            Some(StageAction::Crash {}) => {
                let starts = self.observer.activity.starts;
                self.signals.wants_crash.set(true);
                while self.observer.activity.starts == starts {
                    self.look().await;
                }
            }
        }
        Ok(())
    }

    /// Lets a moment pass. Returns whether the cluster changed in it.
    async fn look(&mut self) -> bool {
        let has_changed = self.observer.look().await;
        for revision in self.observer.mirror.take_revisions() {
            if revision.is_last || !self.own_versions.contains(&revision.version) {
                self.server.engine().record(Event::Revised { run: self.run, revision });
            }
        }
        let lacks_work = self.signals.lacks_work.get();
        if std::mem::replace(&mut self.observer.activity.lacks_work, lacks_work) && !lacks_work {
            self.observer.activity.note();
        }
        has_changed
    }
}

/// Deleting these would take the ground from under the rest of the work.
fn is_disposable(object: &Value) -> bool {
    !matches!(object.kind(), "Namespace" | "CustomResourceDefinition")
}
