//! Runs a draft as `brownout run` would: from its file, confined, on a local cluster.

use std::collections::BTreeSet;

use brownout_base::Error;
use brownout_conductor::{Tryout, Updates};
use brownout_harness::{build_subject, open_session};
use brownout_host::signals;
use brownout_spec::{RunSpec, Setting};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::screen::screen;
use super::symptoms::Symptoms;
use crate::draft::Draft;
use crate::output::Output;
use crate::{Need, Outcome};

/// Each takes from a few seconds to most of a minute.
const MOST_REHEARSALS: usize = 12;

pub(super) struct Bench<'a> {
    output: &'a mut Output,
    traffic: Handle,
    updates: &'a Updates,
    stop: CancellationToken,
    built: BTreeSet<Option<String>>,
    rehearsals: usize,
}

impl<'a> Bench<'a> {
    pub fn new(output: &'a mut Output, traffic: Handle, updates: &'a Updates) -> Self {
        let (stop, built) = Default::default();
        Self { output, traffic, updates, stop, built, rehearsals: 0 }
    }

    /// From now on there are servers to stop first.
    pub fn heed_signals(&mut self) -> Result<(), Error> {
        signals::stop_requests().map(|stop| self.stop = stop)
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub fn is_spent(&self) -> bool {
        self.is_stopped() || self.rehearsals >= MOST_REHEARSALS
    }

    fn setting(&mut self, draft: &Draft) -> Result<Setting, Error> {
        Setting::from_project(&self.output.write(draft, &Outcome::Untried)?)
    }

    pub async fn build(&mut self, draft: &Draft) -> Result<Result<(), Need>, Error> {
        let setting = self.setting(draft)?;
        if !self.built.insert(setting.build.clone()) {
            return Ok(Ok(()));
        }
        let what = "a `build` that works on this machine: see its output above.";
        Ok(build_subject(&setting, self.updates).await.map_err(|it| Need::of(what, it.cause())))
    }

    pub async fn screen(&self, draft: &mut Draft) -> Result<Result<(), String>, Error> {
        self.updates.note("checking the manifests and the samples against an API server");
        screen(draft, self.traffic.clone()).await
    }

    /// Only a file that cannot be written is an error. The rest is the draft's fault.
    pub async fn rehearse(&mut self, draft: &Draft) -> Result<(Tryout, Symptoms), Error> {
        let spec = RunSpec { setting: self.setting(draft)?, quiet: true, ..RunSpec::default() };
        self.rehearsals += 1;
        let work = Vec::from_iter(draft.work_parts().map(|part| part.title())).join(", ");
        let work = if work.is_empty() { "no work" } else { &work };
        let pod =
            draft.install.workload.as_ref().map(|_| format!(" as in {}", draft.install.source));
        self.updates.note(format!("trying it{}, with {work}", pod.unwrap_or_default()));
        let (traffic, stop) = (self.traffic.clone(), self.stop.clone());
        let unfit = |error: Error| Tryout::Unfit(error.cause().into());
        let mut conductor = match open_session(spec, &[], traffic, stop, Updates::default()).await {
            Ok(conductor) => conductor,
            Err(error) => return Ok((unfit(error), Symptoms::default())),
        };
        let tryout = conductor.try_out().await.unwrap_or_else(unfit);
        let symptoms = Symptoms::in_journal(conductor.subject.server());
        conductor.subject.close().await?;
        Ok((tryout, symptoms))
    }
}
