//! Work for a subject that someone else runs, in the user's own cluster.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use brownout_base::Error;
use brownout_cluster::Ledger;
use brownout_journal::{RunId, WorkStage};
use brownout_profiles::{LoadedProfile, Profile};

use super::{Giver, Habits, Origin, Rehearsal, Rehearsed, Wanted, Witness, Work, wanted_by};
use crate::Setting;
use crate::feed::Notices;

pub struct DeployedWork {
    work: Work,
    rehearsed: RefCell<BTreeMap<Origin, Habits>>,
    notices: Notices,
}

impl DeployedWork {
    /// Of `setting`, only `work` and its rendering count.
    pub async fn read(setting: &Setting, profiles: &[LoadedProfile]) -> Result<Self, Error> {
        let work = Work::read(setting, None, profiles).await?;
        Ok(Self { work, rehearsed: RefCell::default(), notices: Notices::default() })
    }

    pub fn giver(&self, ledger: Ledger, witness: Arc<dyn Witness>) -> Giver<'_> {
        let waiting = self.work.to_create.iter().cloned().collect();
        Giver::idle(ledger, witness, &self.notices, waiting)
    }

    fn wanted(&self, profile: &Profile) -> Vec<Wanted> {
        let mut wanted = wanted_by(profile, false);
        wanted.retain(|wanted| !self.work.models(&wanted.origin).is_empty());
        wanted
    }

    fn unrehearsed(&self, profile: &Profile) -> Option<Wanted> {
        let is_new = |wanted: &Wanted| !self.rehearsed.borrow().contains_key(&wanted.origin);
        self.wanted(profile).into_iter().find(is_new)
    }

    pub fn needs_rehearsal(&self, profile: &Profile) -> bool {
        self.unrehearsed(profile).is_some()
    }

    /// Learns what a subject with no faults reacts to. It fails if the subject cannot work.
    pub async fn rehearse(&self, giver: &mut Giver<'_>, profile: &Profile) -> Result<(), Error> {
        while let Some(Wanted { origin, patience, .. }) = self.unrehearsed(profile) {
            let models = self.work.models(&origin);
            match giver.rehearse(Rehearsal { models, patience }).await? {
                Rehearsed::Fit(habits) => _ = self.rehearsed.borrow_mut().insert(origin, habits),
                Rehearsed::Unfit(reason) => {
                    return Err(Error::environment(
                        reason,
                        "make the operator work with no faults first",
                    ));
                }
            }
        }
        Ok(())
    }

    /// What the judge must know before the run can end.
    pub fn announcements(&self, profile: &Profile) -> Vec<WorkStage> {
        let wanted = self.wanted(profile);
        let rehearsed = wanted.iter().filter(|it| self.rehearsed.borrow().contains_key(&it.origin));
        let controls =
            rehearsed.map(|it| WorkStage::Control { expectation: it.expectation, reacted: true });
        controls.chain(wanted.first().map(|_| WorkStage::Available)).collect()
    }

    /// Creates the work, and gives new work when it is due. It returns only on failure.
    pub async fn serve(
        &self,
        giver: &mut Giver<'_>,
        run: RunId,
        profile: &Profile,
    ) -> Result<Infallible, Error> {
        let habits_for = |Wanted { expectation, origin, .. }| {
            let known = self.rehearsed.borrow().get(&origin).cloned();
            (expectation, known.unwrap_or_else(|| Habits::assumed(self.work.models(&origin))))
        };
        let habits: Vec<_> = self.wanted(profile).into_iter().map(habits_for).collect();
        giver.serve(run, &habits).await
    }
}
