//! Runs of one program that follow each other, with one server and one journal.

use std::cell::Cell;
use std::sync::Arc;

use brownout_base::Error;
use brownout_cluster::LocalCluster;
use brownout_conductor::{Conductor, LocalRun, Options, Plan, Purpose, Subject, Update, Updates};
use brownout_journal::{ClockUse, EndReason, Event, RunId, WorkStage};
use brownout_profiles::Profile;
use brownout_project::profiles::Found;
use brownout_report::RunReport;
use brownout_server::Server;
use brownout_services::Running;
use brownout_spec::{Clock, RunSpec};
use futures_util::future::OptionFuture;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::testbed::Testbed;
use crate::trial::ProcessTrial;
use crate::{clock, preparation};

const LAST_LINES_SHOWN: usize = 12;

/// Several can go on at once.
pub struct Session {
    pub(crate) testbed: Testbed,
    cluster: Option<LocalCluster>,
    /// Those of the latest run.
    services: Option<Running>,
    /// Where in the journal the latest rehearsal began.
    rehearsal_cursor: u64,
    /// The latest that was no rehearsal.
    last_run: Cell<RunId>,
}

/// Checks the spec, and starts its targets. `profiles` decide which targets and what isolation there are.
pub async fn open_session(
    spec: RunSpec,
    profiles: &[Found],
    traffic: Handle,
    stop: CancellationToken,
    updates: Updates,
) -> Result<Conductor<Session>, Error> {
    let setting = &spec.setting;
    let (mut prepared, work, plans) =
        preparation::prepare(setting, profiles, &traffic, &updates).await?;
    prepared.local.iter_mut().for_each(|blueprint| blueprint.spares_etcd = spec.rewinds);
    let server = Server::start(traffic, spec.journal.as_deref())?;
    plans.into_iter().try_for_each(|plan| server.add_target(plan).map(drop))?;
    let options = Options {
        work,
        rendering: setting.rendering.clone(),
        ignored: spec.ignored.clone(),
        job: setting.job,
        no_control: spec.no_control,
        always_rehearses: setting.stand_in.is_some() && !setting.job,
        stop: stop.clone(),
        updates: updates.clone(),
    };
    let testbed = Testbed { spec, prepared, server, stop, updates };
    Ok(Conductor::new(
        Session {
            testbed,
            cluster: None,
            services: None,
            rehearsal_cursor: 0,
            last_run: Cell::default(),
        },
        options,
    ))
}

impl Session {
    /// It has the journal.
    pub fn server(&self) -> &Arc<Server> {
        &self.testbed.server
    }

    /// Each needs a private network.
    pub fn can_have_replicas(&self) -> bool {
        let brownout_spec::Setting { job, replicas, .. } = self.testbed.spec.setting;
        self.testbed.prepared.isolation.is_some() && !job && replicas != Some(1)
    }

    /// Starts its local cluster early. One that is not rewound would be replaced before its first run.
    pub async fn warm_up(&mut self) -> Result<(), Error> {
        if self.testbed.spec.rewinds {
            self.testbed.renew(&mut self.cluster).await?;
        }
        Ok(())
    }

    /// Fails if the journal's file is incomplete.
    pub async fn close(self) -> Result<(), Error> {
        OptionFuture::from(self.services.map(Running::stop)).await;
        if let Some(cluster) = self.cluster {
            cluster.stop(&self.testbed.server).await;
        }
        self.testbed.server.journal().failure().map_or(Ok(()), Err)
    }

    fn show_last_words_of_rehearsal(&self) {
        let entries = self.server().journal().read(self.rehearsal_cursor, usize::MAX).1;
        let of_run =
            entries.iter().take_while(|it| !matches!(it.record.event, Event::Ended { .. }));
        let lines = Vec::from_iter(
            of_run.filter(|it| matches!(it.record.event, Event::SubjectOutput { .. })),
        );
        for entry in &lines[lines.len().saturating_sub(LAST_LINES_SHOWN)..] {
            self.testbed.updates.send(Update::Happened { since_zero: None, entry });
        }
    }
}

impl Subject for Session {
    type Trial<'a> = ProcessTrial<'a>;

    async fn prepare<'a>(&'a mut self, plan: &'a Plan) -> Result<Option<ProcessTrial<'a>>, Error> {
        OptionFuture::from(self.services.take().map(Running::stop)).await;
        if !self.testbed.renew(&mut self.cluster).await? {
            return Ok(None);
        }
        if !self.testbed.spec.setting.services.is_empty() {
            let Some(started) = self.testbed.start_services(self.cluster.as_ref()).await? else {
                return Ok(None);
            };
            self.services = Some(started);
        }
        if plan.purpose == Purpose::Rehearsal {
            self.rehearsal_cursor = self.server().engine().cursor();
        }
        ProcessTrial::new(
            &self.testbed,
            &mut self.cluster,
            self.services.as_ref(),
            plan,
            &self.last_run,
        )
        .await
        .map(Some)
    }

    fn retract_last_failure(&mut self, expectations: &[usize]) {
        let run = self.last_run.get();
        for &expectation in expectations {
            let stage = WorkStage::Control { expectation, reacted: false };
            self.server().engine().record(Event::Work { run, stage });
        }
    }

    fn has_replicas_for(&self, profile: &Profile) -> bool {
        self.testbed.spec.setting.replicas_for(profile) > 1
    }

    fn has_fast_clock_for(&self, profile: &Profile) -> bool {
        let Testbed { spec, updates, .. } = &self.testbed;
        let Some(obstacle) = clock::obstacle(&spec.setting, profile) else { return true };
        if spec.setting.clock == Some(Clock::Fast) {
            updates.note(format_args!("{} runs in real time, since {obstacle}", profile.name));
        }
        false
    }

    fn amend_last(&mut self, what: ClockUse) -> Option<RunReport> {
        let run = LocalRun { server: self.server().clone(), id: self.last_run.get() };
        run.server.engine().record(Event::Clock { run: run.id, what });
        run.report().ok()
    }

    fn declare_unfit(&mut self, plan: &Plan, reason: &str) -> Result<RunReport, Error> {
        if !self.testbed.spec.quiet {
            self.show_last_words_of_rehearsal();
        }
        let (run, _) = self.testbed.arm(plan)?;
        run.server.engine().record(Event::Unfit { run: run.id, reason: reason.into() });
        self.testbed.end(&run, EndReason::Finished);
        run.report()
    }
}
