//! `ctl poll`: runs the commands of `converges` and `holds` for a test that holds the profile.

use brownout_base::Error;
use brownout_harness::{Attended, Commands, Finished};
use brownout_host::process::Environment;
use brownout_journal::Task;
use brownout_profiles::Profile;
use brownout_proto::v1::RunState;
use brownout_server::control::convert::from_task;

use crate::Instance;

/// Returns once the run has been judged.
pub async fn poll(
    instance: &Instance,
    id: u64,
    profile: &Profile,
    environment: Environment,
) -> Result<(), Error> {
    Commands::new(profile, environment).attend(&mut Held { instance, id }).await
}

struct Held<'a> {
    instance: &'a Instance,
    id: u64,
}

impl Attended for Held<'_> {
    async fn due(&mut self) -> Result<Option<Vec<Task>>, Error> {
        let run = self.instance.status(self.id).await?.runs.pop();
        Ok(run.filter(|run| run.state() != RunState::Judged).map(|run| polls_among(run.due)))
    }

    async fn report(&mut self, finished: Finished) -> Result<(), Error> {
        self.instance.report(self.id, &finished).await
    }
}

pub(crate) fn polls_among(due: Vec<brownout_proto::v1::Task>) -> Vec<Task> {
    let due = due.into_iter().filter_map(from_task);
    due.filter(|task| matches!(task, Task::Converges(_) | Task::Holds(_))).collect()
}
