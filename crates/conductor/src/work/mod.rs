//! Work: what the subject is meant to act on, and the new work by which `reconciles` shows that it still does.
//!
//! A rehearsal with no faults learns what the subject reacts to. Each run then gives it just that.

mod habits;
mod new_work;
mod rehearsal;
mod supplier;
mod writes;

use std::collections::BTreeMap;
use std::path::PathBuf;

use brownout_base::Error;
use brownout_cluster::Manifests;
use brownout_profiles::{Expectation, Profile};
use brownout_project::profiles::Found;
use brownout_spec::Setting;
pub(crate) use habits::Habits;
pub(crate) use rehearsal::{Rehearsal, Rehearsed};
use serde_json::Value;
pub(crate) use supplier::Supplier;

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
            for path in wanted_by(loaded.profile(), setting.job)
                .into_iter()
                .filter_map(|wanted| wanted.origin)
            {
                models.insert(Some(path.clone()), read(&[path.into()]).await?);
            }
        }
        models.retain(|_, objects| !objects.is_empty());
        Ok(Self { to_create, models })
    }

    /// The objects that new work is modelled on.
    pub(crate) fn models(&self, origin: &Origin) -> &[Value] {
        self.models.get(origin).map_or(&[], Vec::as_slice)
    }
}

/// One `reconciles` of a profile.
#[derive(Clone)]
pub(crate) struct Wanted {
    pub expectation: usize,
    pub origin: Origin,
    pub patience: std::time::Duration,
}

pub(crate) fn wanted_by(profile: &Profile, job: bool) -> Vec<Wanted> {
    let wanted = |(expectation, each)| match each {
        Expectation::Reconciles(options) if !job => {
            let patience = rehearsal::patience(&options);
            Some(Wanted { expectation, origin: options.work, patience })
        }
        _ => None,
    };
    profile.expectations(job).into_iter().enumerate().filter_map(wanted).collect()
}
