//! Work: what the subject is meant to act on, and how `reconciles` shows that it gets done.
//!
//! Rehearsals with no faults create, change and delete copies of the work, and record what each step
//! leads to. A run with faults gives the same steps, and must lead to the same.

mod changes;
mod effect;
mod giving;
mod moves;
mod rehearsal;
mod rest;
mod script;
mod supplier;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use brownout_base::Error;
use brownout_cluster::Manifests;
use brownout_profiles::expectations::{DEFAULT_WITHIN, Reconciles};
use brownout_profiles::{Expectation, Profile};
use brownout_project::profiles::Found;
use brownout_spec::Setting;
pub use effect::{Effect, Reaction};
pub(crate) use giving::{Assignment, Giving};
pub(crate) use rehearsal::{Rehearsal, Rehearsed, Round};
pub(crate) use script::{Lesson, Shortfall};
use serde_json::Value;
pub(crate) use supplier::Supplier;

/// Where `reconciles` is optional, a subject that ignores all work should not cost more.
const OPTIONAL_PATIENCE: Duration = Duration::from_secs(24);

/// Where a `reconciles` takes its work from: a path of its own, or else the run.
pub(crate) type Origin = Option<String>;

#[derive(Clone, Default)]
pub struct Work {
    /// Those of `--work`, which each run creates.
    pub to_create: Vec<Value>,
    /// It is empty where Brownout may not write.
    models: BTreeMap<Origin, Vec<Value>>,
}

impl Work {
    /// `applied` is what a local cluster starts with.
    pub async fn read(
        setting: &Setting,
        applied: Option<&Manifests>,
        profiles: &[Found],
    ) -> Result<Self, Error> {
        let read = async |paths: &[PathBuf]| {
            Ok::<Vec<_>, Error>(
                Manifests::read(paths, &setting.rendering).await?.objects().cloned().collect(),
            )
        };
        let to_create = read(&setting.work).await?;
        let of_run = match applied {
            _ if !to_create.is_empty() => to_create.clone(),
            Some(applied) => applied.custom_resources().cloned().collect(),
            None => return Ok(Self::default()),
        };
        let mut models = BTreeMap::from([(None, of_run)]);
        for Found { loaded, .. } in profiles {
            for path in all_reconciles(loaded.profile(), setting.job).filter_map(|(_, it)| it.work)
            {
                models.insert(Some(path.clone()), read(&[path.into()]).await?);
            }
        }
        models.retain(|_, objects| !objects.is_empty());
        Ok(Self { to_create, models })
    }

    /// The objects that new work is modelled on.
    pub(crate) fn models(&self, origins: &[Origin]) -> Vec<Value> {
        origins.iter().filter_map(|origin| self.models.get(origin)).flatten().cloned().collect()
    }

    pub(crate) fn wanted_by(&self, profile: &Profile, job: bool) -> Wanted {
        let mut wanted =
            Wanted { origins: Vec::new(), expectations: Vec::new(), patience: Duration::ZERO };
        for (index, options) in
            all_reconciles(profile, job).filter(|(_, it)| self.models.contains_key(&it.work))
        {
            let within = options.within.unwrap_or(DEFAULT_WITHIN).0;
            let patience =
                if options.is_optional() { within.min(OPTIONAL_PATIENCE) } else { within };
            wanted.patience = wanted.patience.max(patience);
            wanted.expectations.push(index);
            wanted
                .origins
                .extend((!wanted.origins.contains(&options.work)).then_some(options.work));
        }
        wanted
    }
}

/// What the `reconciles` of one profile ask for. They share a cluster, and so their work.
pub(crate) struct Wanted {
    pub expectations: Vec<usize>,
    pub origins: Vec<Origin>,
    /// How long a rehearsal waits for a subject that does nothing.
    pub patience: Duration,
}

impl Wanted {
    pub fn of_run() -> Self {
        Self { expectations: Vec::new(), origins: vec![None], patience: OPTIONAL_PATIENCE }
    }
}

/// Each with its index. A job takes no new work.
fn all_reconciles(profile: &Profile, job: bool) -> impl Iterator<Item = (usize, Reconciles)> {
    profile.expectations(job).into_iter().enumerate().filter_map(move |(index, each)| match each {
        Expectation::Reconciles(options) if !job => Some((index, options)),
        _ => None,
    })
}
