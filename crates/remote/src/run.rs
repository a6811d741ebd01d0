//! A profile that is armed on a server elsewhere.

use std::time::SystemTime;

use brownout_base::Error;
use brownout_conductor::{ArmedRun, Commands, Due, Update};
use brownout_host::process::Environment;
use brownout_journal::{Event, RunId, Task};
use brownout_profiles::Profile;
use brownout_proto::v1;
use brownout_server::control::convert::{from_task, to_subject_event};
use tonic::Code;

use crate::Instance;
use crate::lives::LifeRecorder;

#[derive(Clone)]
pub(crate) struct RemoteRun {
    pub instance: Instance,
    pub id: RunId,
    pub duty: Duty,
}

/// Which of the run's tasks fall to this process, and for how long.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Duty {
    Everything,
    /// The commands of `converges` and `holds`, while the judge waits for anything.
    Polls,
    /// The same, until someone else has fetched the verdict.
    PollsUntilJudged,
}

/// Runs the commands of `converges` and `holds` for a test that holds the profile, until the run has been judged.
pub async fn poll(
    instance: &Instance,
    id: RunId,
    profile: &Profile,
    environment: Environment,
) -> Result<(), Error> {
    let run = RemoteRun { instance: instance.clone(), id, duty: Duty::PollsUntilJudged };
    Commands::new(profile, environment, instance.updates.clone()).attend(&run).await
}

impl RemoteRun {
    pub async fn status(&self) -> Result<Option<v1::RunStatus>, Error> {
        Ok(self.instance.status(self.id).await?.runs.pop())
    }

    async fn report(&self, events: Vec<v1::SubjectEvent>) -> Result<(), Error> {
        match self
            .instance
            .control()
            .report_subject(v1::ReportSubjectRequest { id: self.id, events })
            .await
        {
            // The verdict came first.
            Err(status) if status.code() != Code::FailedPrecondition => {
                Err(self.instance.failure(status))
            }
            _ => Ok(()),
        }
    }
}

impl ArmedRun for RemoteRun {
    fn id(&self) -> RunId {
        self.id
    }

    async fn due(&self) -> Result<Option<Due>, Error> {
        let goes_on = |run: &v1::RunStatus| match self.duty {
            Duty::PollsUntilJudged => run.state() != v1::RunState::Judged,
            Duty::Everything | Duty::Polls => !run.waiting_for.is_empty(),
        };
        let Some(run) = self.status().await?.filter(goes_on) else { return Ok(None) };
        if self.duty != Duty::PollsUntilJudged {
            let Instance { updates, prefix, .. } = &self.instance;
            updates.send(Update::Waiting(&format!("{prefix}waiting for {}", run.waiting_for)));
        }
        let is_ours = |task: &Task| {
            self.duty == Duty::Everything || matches!(task, Task::Converges(_) | Task::Holds(_))
        };
        Ok(Some(Due {
            tasks: run.due.into_iter().filter_map(from_task).filter(is_ours).collect(),
            restart: false,
        }))
    }

    async fn record(&self, event: Event) -> Result<(), Error> {
        self.report(to_subject_event(&event).into_iter().collect()).await
    }
}

impl LifeRecorder for RemoteRun {
    async fn times(&self) -> Result<[Option<SystemTime>; 2], Error> {
        let run = self.status().await?.unwrap_or_default();
        Ok([run.armed_time, run.start_time].map(|time| time?.try_into().ok()))
    }

    async fn record_life(&mut self, events: Vec<v1::SubjectEvent>) -> Result<(), Error> {
        self.report(events).await
    }
}
