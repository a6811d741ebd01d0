//! What to explore.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use brownout_base::Error;
use brownout_end_state::IgnoredPath;
use brownout_host::load::cores;
use brownout_profiles::{Clause, LoadedProfile, Profile};
use brownout_project::access::ClusterAccess;
use brownout_project::profiles;
use brownout_spec::Setting;

use crate::plan::Choice;
use crate::{Family, Policy};

const JOBS_FOR_EACH_CORE: usize = 6;
const MAX_USUAL_JOBS: usize = 12;

#[derive(Debug)]
pub struct ExploreSpec {
    pub setting: Setting,
    /// A profile with no faults, for its `steps`, `expect` and `settle`.
    pub profile: Option<String>,
    pub params: BTreeMap<String, String>,
    pub seed: Option<u64>,
    /// Each is a stage. With none, the work's sizes are raised and lowered.
    pub changes: Vec<PathBuf>,
    /// With none, all are tried.
    pub families: Vec<Family>,
    /// Places where a difference does not count.
    pub ignore: Vec<IgnoredPath>,
    /// Calls that get no fault.
    pub skip: Vec<Clause>,
    pub out: PathBuf,
    pub budget: Option<Duration>,
    pub jobs: Option<usize>,
    /// Which share of how many, from 0.
    pub shard: (u64, u64),
    /// A shell command that cleans the user's own cluster.
    pub reset: Option<String>,
    pub within: Duration,
    pub policy: Policy,
}

impl ExploreSpec {
    pub(crate) fn has_cluster(&self) -> bool {
        self.setting.local_cluster || self.setting.targets.cluster.is_named()
    }

    /// Whether each run can start from the same state.
    pub(crate) fn can_renew_cluster(&self) -> bool {
        self.setting.local_cluster || self.reset.is_some()
    }

    /// Whether the work is deleted and created again.
    pub(crate) fn leads_whole_life(&self) -> bool {
        !self.setting.work.is_empty() && !self.setting.job && self.can_renew_cluster()
    }

    /// The user's own cluster, if the exploration has one.
    pub(crate) fn access(&self) -> Result<Option<ClusterAccess>, Error> {
        let choice = &self.setting.targets.cluster;
        choice.is_named().then(|| choice.resolve()).transpose()
    }

    /// Only under `--as` is a token file known to be there.
    pub(crate) fn choice(&self) -> Choice {
        let consistent = self.setting.services.iter().filter(|it| it.is_consistent);
        let consistent = consistent.map(|service| service.name.clone()).collect();
        if !self.families.is_empty() {
            return Choice { families: self.families.clone(), samples: false, consistent };
        }
        let applies = |it: &Family| *it != Family::ExpireToken || self.setting.stand_in.is_some();
        Choice {
            families: Family::ALL.into_iter().filter(applies).collect(),
            samples: true,
            consistent,
        }
    }

    fn shares_a_service(&self) -> bool {
        self.setting.services.iter().any(|service| service.is_shared_state())
    }

    /// Most of a case is waiting. Without a cluster each, cases would meet each other's objects.
    pub(crate) fn jobs(&self) -> usize {
        let can_share = self.setting.local_cluster
            && self.setting.publish.is_empty()
            && !self.shares_a_service();
        self.jobs.unwrap_or(if can_share {
            (JOBS_FOR_EACH_CORE * cores()).min(MAX_USUAL_JOBS)
        } else {
            1
        })
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let Setting { targets, local_cluster, .. } = &self.setting;
        let can_compare = self.has_cluster() && self.can_renew_cluster();
        let refusals = [
            (
                !self.has_cluster() && targets.endpoints.is_empty() && targets.config.is_none(),
                "there is nothing for the subject to call",
                "pass --local-cluster, --kubeconfig FILE or --target SPEC",
            ),
            (
                self.jobs() > 1 && !local_cluster && (self.has_cluster() || self.reset.is_some()),
                "with one cluster, parallel cases would disturb each other",
                "leave out --jobs, or use --local-cluster",
            ),
            (
                self.jobs() > 1 && self.shares_a_service(),
                "with one `upstream` that has a `setup` or a `state`, parallel cases would disturb each other",
                "leave out --jobs, or give the service a `command`",
            ),
            (
                *local_cluster && self.reset.is_some(),
                "--reset has no use on a local cluster",
                "leave it out: Brownout rewinds that by itself",
            ),
            (
                !self.changes.is_empty() && !can_compare,
                "--change needs a cluster that can be brought back to a clean state",
                "pass --local-cluster, or --kubeconfig FILE and --reset COMMAND",
            ),
            (
                self.changes.iter().any(|path| path.as_os_str() == "-" || path.to_str().is_none()),
                "--change needs a path that a finding's profile can name",
                "give it as a file, whose name is UTF-8",
            ),
        ];
        let refusal = refusals.into_iter().find(|(applies, ..)| *applies);
        refusal.map_or(Ok(()), |(_, cause, hint)| Err(Error::invalid(cause, hint)))
    }

    pub(crate) fn base_profile(&self) -> Result<Profile, Error> {
        let found = profiles::load_together(self.profile.as_slice(), &self.params)?;
        match found.iter().map(|found| found.loaded.profile()).collect::<Vec<_>>()[..] {
            [] => Ok(LoadedProfile::read("explore", &b"settle: 10s"[..], &BTreeMap::new())?
                .profile()
                .clone()),
            [base] if base.faults.is_empty() && base.stages.is_empty() => Ok(base.clone()),
            _ => Err(Error::invalid(
                "--profile supplies `steps` and `expect`, and `explore` the faults and stages",
                "give one profile, with no `faults` or `stages`",
            )),
        }
    }
}
