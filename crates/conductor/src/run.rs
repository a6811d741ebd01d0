//! A profile that is armed on a server, which may be in this process or elsewhere.

use std::sync::Arc;

use brownout_base::Error;
use brownout_journal::{Event, RunId, Task};
use brownout_report::RunReport;
use brownout_server::Server;
use brownout_verdict::{Judge, Patience, Progress};

pub trait ArmedRun {
    fn id(&self) -> RunId;

    /// What its judge asks for now, or `None` once it has nothing left to wait for.
    async fn due(&self) -> Result<Option<Due>, Error>;

    async fn record(&self, event: Event) -> Result<(), Error>;
}

#[derive(Clone, Default)]
pub struct Due {
    pub tasks: Vec<Task>,
    /// The subject has exited in a way that the profile allows.
    pub restart: bool,
}

#[derive(Clone)]
pub struct LocalRun {
    pub server: Arc<Server>,
    pub id: RunId,
}

impl LocalRun {
    /// There is none once it has nothing left to wait for.
    pub fn progress(&self) -> Option<Progress> {
        let progress = self.server.journal().verdicts(|it| it.progress(self.id, Patience::FULL));
        progress.filter(|progress| progress.waiting_for.is_some())
    }

    pub fn judge<T>(&self, look: impl FnOnce(&Judge) -> T) -> Result<T, Error> {
        let seen = self.server.journal().verdicts(|verdicts| verdicts.judge(self.id).map(look));
        seen.ok_or_else(|| Error::internal("the run is missing from the journal"))
    }

    /// Whether none of its faults is active.
    pub fn is_calm(&self) -> Result<bool, Error> {
        self.judge(|judge| judge.rules().all(|(_, is_active, _)| !is_active))
    }

    pub fn report(&self) -> Result<RunReport, Error> {
        self.judge(RunReport::of)
    }
}

impl ArmedRun for LocalRun {
    fn id(&self) -> RunId {
        self.id
    }

    async fn due(&self) -> Result<Option<Due>, Error> {
        Ok(self.progress().map(|it| Due { tasks: it.due, restart: it.restart_subject }))
    }

    async fn record(&self, mut event: Event) -> Result<(), Error> {
        if let Event::Command { output, .. } = &mut event {
            *output = self.server.redact(output);
        }
        self.server.engine().record(event);
        Ok(())
    }
}
