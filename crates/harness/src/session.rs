//! Runs one profile after another, each against a fresh subject.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::LocalCluster;
use brownout_cluster::local::ETCD;
use brownout_journal::{EndReason, Event, WorkStage};
use brownout_profiles::LoadedProfile;
use brownout_project::profiles;
use brownout_project::profiles::Found;
use brownout_report::RunReport;
use brownout_server::{Arming, Server};
use brownout_verdict::Judge;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::conductor::Purpose;
use crate::feed::Notices;
use crate::stage::Stage;
use crate::work::{self, Habits, Origin, Rehearsal, Rehearsed, Wanted};
use crate::{Narration, RunSpec, conductor, control, preparation};

/// Runs that follow each other, with one server and one journal. Several sessions can go on at once.
pub struct Session {
    stage: Stage,
    profiles: Vec<Found>,
    cluster: Option<LocalCluster>,
    /// By the work that was given, and how long its reaction was awaited.
    rehearsed: BTreeMap<(Origin, Duration), Habits>,
    is_pod_checked: bool,
    /// Why the subject cannot work at all, once that is known.
    unfit: Option<String>,
}

impl Session {
    /// Checks the spec, and starts its targets. Its profiles decide which targets and what isolation there are.
    pub async fn open(
        spec: RunSpec,
        traffic: Handle,
        stop: CancellationToken,
        narration: Narration,
    ) -> Result<Self, Error> {
        let profiles = profiles::load_sources(&spec.profiles, &spec.params)?;
        let (mut prepared, plans) =
            preparation::prepare(&spec.setting, &profiles, &traffic, narration).await?;
        prepared.local.iter_mut().for_each(|blueprint| blueprint.spares_etcd = spec.rewinds);
        let server = Server::start(traffic, spec.journal.as_deref())?;
        plans.into_iter().try_for_each(|plan| server.add_target(plan).map(drop))?;
        Ok(Self {
            stage: Stage {
                spec,
                prepared,
                server,
                stop,
                narration,
                notices: Notices::new(narration),
                leftovers: Default::default(),
            },
            profiles,
            cluster: None,
            rehearsed: BTreeMap::new(),
            is_pod_checked: false,
            unfit: None,
        })
    }

    /// It has the journal.
    pub fn server(&self) -> &Arc<Server> {
        &self.stage.server
    }

    /// Runs any profile against a fresh subject. There is no report if the session was stopped first.
    pub async fn run(
        &mut self,
        profile: &LoadedProfile,
        timeout: Option<Duration>,
    ) -> Result<Option<RunReport>, Error> {
        self.run_armed(profile, timeout, Arming::default()).await
    }

    /// Fails if work was left in the user's cluster, or if the journal's file is incomplete.
    pub async fn close(self) -> Result<(), Error> {
        if let Some(cluster) = self.cluster {
            cluster.stop(&self.stage.server).await;
        }
        if let Some(leftovers) = brownout_base::lock(&self.stage.leftovers).take() {
            return Err(leftovers);
        }
        let failure = self.stage.server.journal().failure();
        failure.map_or(Ok(()), |failure| Err(Error::environment(failure, "make room on the disk")))
    }

    pub(crate) fn profiles(&self) -> &[Found] {
        &self.profiles
    }

    pub(crate) fn is_isolated(&self) -> bool {
        self.stage.prepared.isolation.is_some()
    }

    pub(crate) fn fall_silent(&mut self) {
        self.stage.narration = Narration::Silent;
    }

    pub(crate) async fn start_cluster(&mut self) -> Result<(), Error> {
        if self.stage.spec.rewinds {
            self.stage.renew(&mut self.cluster).await?;
        }
        Ok(())
    }

    /// Returns whether the subject can work.
    pub(crate) async fn rehearse_all(&mut self) -> Result<bool, Error> {
        for found in self.profiles.clone() {
            self.unfit = self.learn_habits(&found.loaded, &mut Vec::new()).await?;
        }
        Ok(self.unfit.is_none())
    }

    pub(crate) fn learn_from(&mut self, rehearsed: &Self) {
        self.rehearsed.clone_from(&rehearsed.rehearsed);
        self.is_pod_checked = rehearsed.is_pod_checked;
    }

    /// That of the spec's profiles.
    pub(crate) async fn run_profile(&mut self, index: usize) -> Result<Option<RunReport>, Error> {
        let Found { source, params, loaded } = self.profiles[index].clone();
        let arming = Arming {
            command: self.stage.spec.command_line(source.argument(), &params),
            runs_after: self.profiles.len() - index - 1,
            ..Arming::default()
        };
        self.run_armed(&loaded, self.stage.spec.timeout, arming).await
    }

    pub(crate) async fn run_in_turn(&mut self, runs: &mut Vec<RunReport>) -> Result<(), Error> {
        for index in 0..self.profiles.len() {
            let Some(report) = self.run_profile(index).await? else { break };
            brownout_report::terminal::verdict(&report);
            runs.push(report);
            if runs.iter().any(|run| run.subject_broken) {
                break;
            }
        }
        Ok(())
    }

    async fn run_armed(
        &mut self,
        loaded: &LoadedProfile,
        timeout: Option<Duration>,
        arming: Arming,
    ) -> Result<Option<RunReport>, Error> {
        let mut habits = Vec::new();
        let unfit = self.learn_habits(loaded, &mut habits).await?;
        let Self { stage, cluster, .. } = self;
        if let Some(reason) = unfit {
            let (run, _) = stage.server.arm(loaded, stage.arming(arming))?;
            stage.server.engine().record(Event::Unfit { run, reason });
            stage.record_egress(run);
            stage.server.end(run, EndReason::Finished);
            return stage.judge(run, RunReport::of).map(Some);
        }
        if !stage.renew(cluster).await? {
            return Ok(None);
        }
        let purpose = Purpose::Verdict(&habits);
        let run =
            conductor::conduct(stage, loaded, timeout, arming, purpose, cluster.as_mut()).await?;
        if stage.spec.no_control {
            return stage.judge(run, RunReport::of).map(Some);
        }
        // Work is given only in a form that the subject acted on in its rehearsal.
        for expectation in stage.judge(run, Judge::unanswered_work)? {
            stage.server.engine().record(Event::Work {
                run,
                stage: WorkStage::Control { expectation, reacted: true },
            });
        }
        if let Some(lifetime) = stage.judge(run, Judge::suspicious_death)? {
            stage.narration.note(
                "the subject died before any request succeeded; starting it once more, with no faults",
            );
            // An API server stays unwell for a while after its etcd is back.
            if !loaded.profile().target_names().contains(&ETCD) || stage.renew(cluster).await? {
                control::run(stage, cluster.as_ref(), run, lifetime).await?;
            }
        }
        stage.judge(run, RunReport::of).map(Some)
    }

    /// Finds the habits for each `reconciles` of a profile. Says why, if the subject cannot work at all.
    async fn learn_habits(
        &mut self,
        loaded: &LoadedProfile,
        habits: &mut Vec<(usize, Habits)>,
    ) -> Result<Option<String>, Error> {
        if self.unfit.is_some() {
            return Ok(self.unfit.clone());
        }
        let Self { stage, cluster, rehearsed, .. } = self;
        let RunSpec { setting, no_control, .. } = &stage.spec;
        let mut wanted = work::wanted_by(loaded.profile(), setting.job);
        wanted.retain(|wanted| !stage.prepared.work.models(&wanted.origin).is_empty());
        let checks_pod = setting.stand_in.is_some() && !setting.job && !no_control;
        if wanted.is_empty() && checks_pod && !std::mem::replace(&mut self.is_pod_checked, true) {
            let rehearsal = Rehearsal { models: &[], patience: Duration::ZERO };
            if let Rehearsed::Unfit(reason) = control::rehearse(stage, cluster, rehearsal).await? {
                return Ok(Some(reason));
            }
        }
        for Wanted { expectation, origin, patience } in wanted {
            let models = stage.prepared.work.models(&origin);
            let key = (origin, patience);
            let earlier = rehearsed.iter().find(|((origin, waited), found)| {
                *origin == key.0 && (*waited >= patience || matches!(found, Habits::Reacts(_)))
            });
            let found = match earlier {
                Some((_, found)) => found.clone(),
                None if *no_control => Habits::assumed(models),
                None => {
                    match control::rehearse(stage, cluster, Rehearsal { models, patience }).await? {
                        Rehearsed::Fit(found) => found,
                        Rehearsed::Unfit(reason) => return Ok(Some(reason)),
                    }
                }
            };
            self.is_pod_checked = true;
            rehearsed.insert(key, found.clone());
            habits.push((expectation, found));
        }
        Ok(None)
    }
}
