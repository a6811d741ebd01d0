//! Runs each profile of a spec against a fresh subject.

use std::sync::Arc;
use std::time::Duration;

use brownout_cluster::LocalCluster;
use brownout_cluster::local::ETCD;
use brownout_engine::verdict::{Judge, Report, RunReport};
use brownout_host::profiles::{self, Found};
use brownout_host::signals;
use brownout_profiles::LoadedProfile;
use brownout_server::{Arming, Error, Server};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::stage::Stage;
use crate::{Narration, RunOutcome, RunSpec, conductor, control, preparation};

/// Runs every profile of the spec, and shows each on the terminal. It fails only before the first has started.
pub async fn run(spec: RunSpec, traffic: Handle) -> Result<RunOutcome, Error> {
    let mut session =
        Session::open(spec, traffic, signals::stop_requests()?, Narration::Terminal).await?;
    let mut runs = Vec::new();
    let error = session.run_all(&mut runs).await.err();
    let report = Report::new(runs).of_planned(session.profiles.len());
    Ok(RunOutcome { report, error: error.or(session.close().await.err()) })
}

/// Runs that follow each other, with one server and one journal. Several sessions can go on at once.
pub struct Session {
    stage: Stage,
    profiles: Vec<Found>,
    cluster: Option<LocalCluster>,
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
        let (prepared, plans) =
            preparation::prepare(&spec.setting, &profiles, &traffic, narration).await?;
        let server = Server::start(traffic, spec.journal.as_deref())?;
        plans.into_iter().try_for_each(|plan| server.add_target(plan).map(drop))?;
        Ok(Self {
            stage: Stage { spec, prepared, server, stop, narration },
            profiles,
            cluster: None,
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

    /// Fails if the journal's file is incomplete.
    pub async fn close(self) -> Result<(), Error> {
        if let Some(cluster) = self.cluster {
            cluster.stop(&self.stage.server).await;
        }
        let failure = self.stage.server.journal().failure();
        failure.map_or(Ok(()), |failure| Err(Error::environment(failure, "make room on the disk")))
    }

    async fn run_all(&mut self, runs: &mut Vec<RunReport>) -> Result<(), Error> {
        for (index, Found { source, params, loaded }) in self.profiles.clone().iter().enumerate() {
            let arming = Arming {
                command: self.stage.spec.command_line(source.argument(), params),
                runs_after: self.profiles.len() - index - 1,
                ..Arming::default()
            };
            let Some(report) = self.run_armed(loaded, self.stage.spec.timeout, arming).await?
            else {
                break;
            };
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
        let Self { stage, cluster, .. } = self;
        if !stage.renew(cluster).await? {
            return Ok(None);
        }
        let run = conductor::conduct(stage, loaded, timeout, arming, cluster.as_mut()).await?;
        if let Some(lifetime) =
            stage.judge(run, Judge::suspicious_death)?.filter(|_| !stage.spec.no_control)
        {
            stage.narration.note(
                "the subject died before any request succeeded; starting it once more, with no faults",
            );
            // An API server stays unwell for a while after its etcd is back.
            if !loaded.profile().target_names().contains(&ETCD) || stage.renew(cluster).await? {
                control::run(stage, run, lifetime).await?;
            }
        }
        stage.judge(run, Judge::report).map(Some)
    }
}
