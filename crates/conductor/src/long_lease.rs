//! The built-ins about replicas suit client-go's usual Lease. A longer one stretches them.

use std::collections::BTreeMap;
use std::time::Duration;

use brownout_base::Error;

use crate::conductor::Conductor;
use crate::subject::{Plan, Subject};
use crate::work::Lesson;

const USUAL_LEASE: Duration = Duration::from_secs(15);
/// Beyond this, the user has to ask for so long a run.
const LONGEST_LEASE: Duration = Duration::from_secs(300);

impl<S: Subject> Conductor<S> {
    /// It gives `None` where the plan suits as it is, or where no rehearsal tells of a Lease.
    pub(crate) async fn stretched_to_lease(&mut self, plan: &Plan) -> Result<Option<Plan>, Error> {
        let (found, profile) = (&plan.found, plan.found.loaded.profile());
        if !found.is_built_in() || !profile.expects("failsOver") {
            return Ok(None);
        }
        let Some(Lesson::Script(script)) = self.lesson_for(&self.wanted_by(found)).await? else {
            return Ok(None);
        };
        let is_long = |lease: &Duration| *lease > USUAL_LEASE && *lease <= LONGEST_LEASE;
        let Some(lease) = script.lease_duration.filter(is_long) else { return Ok(None) };
        let mut params = params_for(&profile.name, lease);
        params.retain(|name, _| !found.params.contains_key(name));
        if params.is_empty() {
            return Ok(None);
        }
        let shown = Vec::from_iter(params.iter().map(|(name, value)| format!("{name}={value}")));
        self.options.updates.note(format_args!(
            "{} runs with {}, since the subject's Lease lasts {} s",
            profile.name,
            shown.join(", "),
            lease.as_secs()
        ));
        Ok(Some(Plan { found: found.with_defaults(params)?, ..plan.clone() }))
    }
}

/// They stand to the Lease as the defaults do to the usual one.
fn params_for(profile: &str, lease: Duration) -> BTreeMap<String, String> {
    let seconds = lease.as_secs();
    let outage = (profile != "leader-killed").then_some(("outage", seconds * 5 / 3));
    let params = outage.into_iter().chain([("within", seconds * 5)]);
    params.map(|(name, seconds)| (name.into(), format!("{seconds}s"))).collect()
}

#[test]
fn each_built_in_about_replicas_takes_its_longer_times() {
    let suite = brownout_profiles::library::find_suite("replicas").unwrap();
    for name in suite.profiles {
        let found = brownout_project::profiles::load(&[name.to_string()], &BTreeMap::new());
        let stretched = found.unwrap()[0].with_defaults(params_for(name, Duration::from_secs(60)));
        let stretched = stretched.unwrap();
        let profile = stretched.loaded.profile();
        let outages = profile.faults.iter().filter_map(|rule| rule.length);
        let mut outages = outages.chain(profile.steps.iter().filter_map(|step| step.freeze));
        assert!(outages.all(|outage| outage.0.as_secs() == 100), "{name}");
        assert_eq!(stretched.params["within"], "300s");
    }
}
